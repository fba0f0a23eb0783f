//! The worker's end of its connection to the coordinator.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::io;
use std::rc::Rc;
use std::sync::Arc;

use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::sync::oneshot;
use tracing::debug;

use crate::os::duplex::{Inlet, Outlet};
use crate::os::socket::{Lines, write_lines};
use crate::protocol::{
    Answer, Assignment, Conversation, Delivery, DeltaEncoder, Frame, Order, Refusal, Request,
};

/// Sends frames to the coordinator, and sorts the orders that come back.
///
/// Frames leave in the order in which they are sent, and many requests may be open at once. Nothing
/// is answered, not even a ping, unless [`Link::listen`] is being polled.
pub struct Link {
    /// A channel makes room for 32 values at once, so both of these carry boxes.
    frames: UnboundedSender<Box<Frame>>,
    assignments: UnboundedSender<Box<Assignment>>,
    next_request_id: Cell<u64>,
    /// Whoever waits for the answer to each open request.
    requesters: RefCell<HashMap<u64, oneshot::Sender<Answer>>>,
    /// Knows how much of the conversation the coordinator has, so that only the rest is sent.
    encoder: RefCell<DeltaEncoder>,
    /// The mail that has come, and that the agent has not looked at.
    mail: RefCell<Vec<Delivery>>,
}

impl Link {
    /// Returns the link, and the queue in which it puts the tasks that are assigned.
    pub fn new(writer: Outlet) -> (Rc<Self>, UnboundedReceiver<Box<Assignment>>) {
        let (frames, outgoing_frames) = unbounded_channel();
        tokio::spawn(write_lines(writer, outgoing_frames));

        let (assignments, incoming_assignments) = unbounded_channel();
        let link = Self {
            frames,
            assignments,
            next_request_id: Cell::new(0),
            requesters: RefCell::default(),
            encoder: RefCell::default(),
            mail: RefCell::default(),
        };
        (Rc::new(link), incoming_assignments)
    }

    /// Takes orders until the coordinator is gone.
    pub async fn listen(&self, mut orders: Lines<Inlet>) -> io::Result<()> {
        while let Some(order) = orders.next().await? {
            match order {
                Order::Answer { id, answer } => self.pass_on(id, answer),
                Order::Assign(assignment) => self.assign(assignment),
                Order::Mail(delivery) => self.mail.borrow_mut().push(delivery),
                Order::Ping => self.tell(Frame::Pong),
                Order::Setup(_) | Order::Entry(_) | Order::Text { .. } => {
                    debug!("ignoring an order that is not for a running worker");
                }
            }
        }
        Ok(())
    }

    /// Sends a frame, and does not wait.
    pub fn tell(&self, frame: Frame) {
        // If this fails the coordinator is gone, which `listen` is about to find.
        let _ = self.frames.send(Box::new(frame));
    }

    /// Sends a request, and waits for its answer.
    pub async fn ask(&self, request: Request) -> Answer {
        if request.is_pause() {
            self.encoder.borrow_mut().reset();
        }
        self.exchange(|id| Frame::Ask { id, request }).await
    }

    /// Asks for a model call, and waits for its answer.
    pub async fn call_model(&self, position: u64, conversation: Arc<Conversation>) -> Answer {
        let delta = self.encoder.borrow_mut().encode(conversation);
        let call = |id| Frame::Call {
            id,
            position,
            delta,
        };
        self.exchange(call).await
    }

    /// The mail that has come since this was last called.
    pub fn take_mail(&self) -> Vec<Delivery> {
        self.mail.take()
    }

    async fn exchange(&self, frame_with_id: impl FnOnce(u64) -> Frame) -> Answer {
        let id = self.next_request_id.get();
        self.next_request_id.set(id + 1);
        let (requester, answer) = oneshot::channel();
        self.requesters.borrow_mut().insert(id, requester);

        self.tell(frame_with_id(id));
        match answer.await {
            Ok(answer) => answer,
            Err(_) => Err(Refusal::failed("the coordinator is gone")),
        }
    }

    fn pass_on(&self, id: u64, answer: Answer) {
        let Some(requester) = self.requesters.borrow_mut().remove(&id) else {
            debug!(id, "an answer belongs to no open request");
            return;
        };
        if requester.send(answer).is_err() {
            debug!(id, "nobody waits for an answer any more");
        }
    }

    fn assign(&self, assignment: Box<Assignment>) {
        if self.assignments.send(assignment).is_err() {
            debug!("a task is assigned to a worker that is ending");
        }
    }
}
