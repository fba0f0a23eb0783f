//! The worker's end of its connection to the coordinator.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::io;
use std::rc::Rc;

use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::sync::oneshot;

use crate::os::duplex::{Inlet, Outlet};
use crate::os::socket::{Lines, write_lines};
use crate::protocol::{
    Answer, Assignment, Conversation, Delivery, DeltaEncoder, Frame, Order, Refusal, Request,
};

pub struct Link {
    frames: UnboundedSender<Frame>,
    assignments: UnboundedSender<Assignment>,
    asked: Cell<u64>,
    encoder: RefCell<DeltaEncoder>,
    unanswered: RefCell<HashMap<u64, oneshot::Sender<Answer>>>,
    mail: RefCell<Vec<Delivery>>,
}

impl Link {
    pub fn new(writer: Outlet) -> (Rc<Self>, UnboundedReceiver<Assignment>) {
        let ((frames, outgoing), (assignments, incoming)) =
            (unbounded_channel(), unbounded_channel());
        tokio::spawn(write_lines(writer, outgoing));
        let link = Self {
            frames,
            assignments,
            asked: Cell::new(0),
            encoder: RefCell::default(),
            unanswered: RefCell::default(),
            mail: RefCell::default(),
        };
        (Rc::new(link), incoming)
    }

    /// Returns when the coordinator is gone.
    pub async fn listen(&self, mut orders: Lines<Inlet>) -> io::Result<()> {
        while let Some(order) = orders.next().await? {
            match order {
                Order::Answer { id, answer } => drop(
                    self.unanswered
                        .borrow_mut()
                        .remove(&id)
                        .map(|asker| asker.send(answer)),
                ),
                Order::Assign(assignment) => drop(self.assignments.send(assignment)),
                Order::Mail(delivery) => self.mail.borrow_mut().push(delivery),
                Order::Ping => self.tell(Frame::Pong),
                Order::Setup(_) | Order::Entry(_) | Order::Text(_) => {}
            }
        }
        Ok(())
    }

    pub fn tell(&self, frame: Frame) {
        // If this fails the coordinator is gone, which `listen` is about to find.
        let _ = self.frames.send(frame);
    }

    pub async fn ask(&self, request: Request) -> Answer {
        if request.is_pause() {
            self.encoder.borrow_mut().reset();
        }
        self.exchange(|id| Frame::Ask { id, request }).await
    }

    pub async fn call_model(
        &self,
        position: u64,
        conversation: std::sync::Arc<Conversation>,
    ) -> Answer {
        let delta = self.encoder.borrow_mut().encode(conversation);
        self.exchange(|id| Frame::Call {
            id,
            position,
            delta,
        })
        .await
    }

    async fn exchange(&self, frame: impl FnOnce(u64) -> Frame) -> Answer {
        let (id, (asker, answer)) = (self.asked.replace(self.asked.get() + 1), oneshot::channel());
        self.unanswered.borrow_mut().insert(id, asker);
        self.tell(frame(id));
        answer
            .await
            .unwrap_or_else(|_| Err(Refusal::failed("the coordinator is gone")))
    }

    pub fn take_mail(&self) -> Vec<Delivery> {
        self.mail.take()
    }
}
