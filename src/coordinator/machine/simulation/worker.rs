//! A worker process: the real agent loop, with its socket and its transcript in memory.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap, VecDeque};
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use futures_util::future::LocalBoxFuture;

use super::rewind;
use crate::agent::{Agent, History, Host};
use crate::protocol::{
    AgentSpec, Answer, Assignment, Conversation, Delivery, Exit, Frame, HeldConversation, Millis,
    Name, Order, Record, Report, Request, Scope, Step, TaskId, WorkerSetup,
};
use crate::store::TeamDir;
use crate::tools::Coordinator;
use crate::workspace::{Access, Shell};

/// An agent's transcript, which outlives its workers.
pub type Transcript = Rc<RefCell<Vec<Record>>>;

/// The part of a worker that both the agent loop and the world around it reach.
#[derive(Default)]
pub struct Process {
    /// What the coordinator has sent and the worker has not read.
    pub orders: VecDeque<Order>,
    /// What the worker has sent and the coordinator has not read.
    pub frames: VecDeque<Frame>,
    /// Once this is set the process is dead, and nothing that it writes has any effect.
    pub exit: Option<Exit>,
    /// Whether it has stopped reading its orders.
    pub is_frozen: bool,
    /// How many more writes it lives to make, to its socket or its transcript.
    pub writes_until_killed: Option<u32>,
    assignments: VecDeque<Assignment>,
    /// The answers that it has read, by the id of their request.
    answers: HashMap<u64, Answer>,
    next_request_id: u64,
    mail: Vec<Delivery>,
}

impl Process {
    /// Ends the process with a signal, unless it is dead already.
    pub fn kill(&mut self, signal: &str) {
        if self.exit.is_none() {
            self.exit = Some(Exit::Signal(signal.into()));
        }
    }

    /// Counts a write, and returns whether the process lives to make it.
    fn survives_write(&mut self) -> bool {
        match &mut self.writes_until_killed {
            Some(0) => self.kill("SIGKILL"),
            Some(left) => *left -= 1,
            None => {}
        }
        self.exit.is_none()
    }

    fn send(&mut self, frame: Frame) {
        if self.survives_write() {
            self.frames.push_back(frame);
        }
    }

    /// Sends a request, and returns its id.
    fn send_request(&mut self, request: Request) -> u64 {
        let id = self.next_request_id;
        self.next_request_id += 1;
        self.send(Frame::Ask { id, request });
        id
    }

    fn read_order(&mut self) {
        match self.orders.pop_front() {
            Some(Order::Answer { id, answer }) => {
                self.answers.insert(id, answer);
            }
            Some(Order::Assign(assignment)) => self.assignments.push_back(*assignment),
            Some(Order::Mail(delivery)) => self.mail.push(delivery),
            Some(Order::Ping) => self.send(Frame::Pong),
            Some(Order::Setup(_) | Order::Entry(_) | Order::Text { .. }) | None => {}
        }
    }
}

/// A worker as the driver sees it. It runs only when it is told to.
pub struct Worker {
    pub connection: u64,
    pub is_launch_reported: bool,
    pub process: Rc<RefCell<Process>>,
    /// The agent loop, which never ends.
    program: LocalBoxFuture<'static, ()>,
}

impl Worker {
    pub fn start(
        connection: u64,
        setup: WorkerSetup,
        spec: AgentSpec,
        transcript: Transcript,
        others: BTreeMap<Name, Transcript>,
    ) -> Self {
        let history = history_in(&transcript);

        let process = Rc::<RefCell<Process>>::default();
        let host = SimulatedHost {
            process: process.clone(),
            transcript,
            others,
        };
        let agent = Agent::new(host, setup, spec, Shell::new(Default::default()), history);

        Self {
            connection,
            is_launch_reported: false,
            program: Box::pin(work_for_ever(agent, process.clone())),
            process,
        }
    }

    /// Puts an order on the worker's socket.
    pub fn send(&self, order: Order) {
        self.process.borrow_mut().orders.push_back(order);
    }

    /// Reads one order, and runs until it needs another.
    pub fn run(&mut self) {
        self.process.borrow_mut().read_order();

        let mut context = Context::from_waker(Waker::noop());
        let progress = self.program.as_mut().poll(&mut context);
        assert!(progress.is_pending(), "the agent loop has ended");
    }
}

fn history_in(transcript: &Transcript) -> History {
    let mut history = History::default();
    for (position, record) in rewind::remembered(&transcript.borrow()) {
        history.move_to(position);
        history.apply(record);
    }
    history.move_to(transcript.borrow().len() as u64);
    history
}

async fn work_for_ever(mut agent: Agent<SimulatedHost>, process: Rc<RefCell<Process>>) {
    loop {
        let assignment = until(|| process.borrow_mut().assignments.pop_front()).await;
        agent.work(&assignment).await;
    }
}

/// Waits until `ready` gives a value.
async fn until<T>(mut ready: impl FnMut() -> Option<T>) -> T {
    std::future::poll_fn(|context| {
        // Nothing here wakes anything, and this keeps `join_all` polling every call.
        context.waker().wake_by_ref();
        match ready() {
            Some(value) => Poll::Ready(value),
            None => Poll::Pending,
        }
    })
    .await
}

/// What the agent loop is given in place of a socket and a file.
struct SimulatedHost {
    process: Rc<RefCell<Process>>,
    transcript: Transcript,
    /// The transcripts that there were when the worker started.
    others: BTreeMap<Name, Transcript>,
}

impl Coordinator for SimulatedHost {
    fn report(&self, report: Report) {
        self.process.borrow_mut().send(Frame::Report(report));
    }

    fn ask(&self, request: Request) -> LocalBoxFuture<'_, Answer> {
        Box::pin(async move {
            // No file changes here, so the sending of a message stands in for a step.
            if !matches!(request, Request::Send { .. }) {
                return self.exchange(request).await;
            }
            let serial = self.process.borrow().next_request_id;
            let step = Box::new(Step {
                serial,
                call: None,
                scope: Scope::Everything,
                worktree: None,
            });
            let what = String::new();
            self.exchange(Request::BeginStep { what, step }).await?;
            let answer = self.exchange(request).await;
            self.exchange(Request::EndStep { serial }).await?;
            answer
        })
    }
}

impl SimulatedHost {
    async fn exchange(&self, request: Request) -> Answer {
        let id = self.process.borrow_mut().send_request(request);
        until(|| self.process.borrow_mut().answers.remove(&id)).await
    }
}

impl Host for SimulatedHost {
    async fn call_model(&self, position: u64, conversation: Arc<Conversation>) -> Answer {
        let handle = HeldConversation::new(position, conversation).handle();
        self.ask(Request::Call(handle)).await
    }

    fn record(&self, record: &Record) -> Result<(), String> {
        if self.process.borrow_mut().survives_write() {
            self.transcript.borrow_mut().push(record.clone());
        }
        Ok(())
    }

    fn history_of(&self, _team: &TeamDir, agent: &Name) -> Result<History, String> {
        Ok(history_in(&self.others[agent]))
    }

    fn mail(&self) -> Vec<Delivery> {
        std::mem::take(&mut self.process.borrow_mut().mail)
    }

    fn taken(&self, ids: Vec<String>) {
        self.process.borrow_mut().send(Frame::Taken(ids));
    }

    async fn surroundings(&self, _access: &Access, _request: TaskId) -> String {
        "A simulated machine.".into()
    }

    fn now(&self) -> Millis {
        0
    }

    fn warn(&self, _: String) {}
}
