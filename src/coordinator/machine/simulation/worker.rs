//! A worker process: the real agent loop, with its socket and its transcript in memory.

use std::cell::RefCell;
use std::collections::{HashMap, VecDeque};
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};

use futures_util::future::LocalBoxFuture;

use crate::agent::{Agent, History, Host};
use crate::protocol::{
    AgentSpec, Answer, Assignment, Conversation, Delivery, Exit, Frame, HeldConversation, Order,
    Record, Report, Request, WorkerSetup,
};
use crate::tools::Coordinator;
use crate::workspace::Shell;

pub type Transcript = Rc<RefCell<Vec<Record>>>;

#[derive(Default)]
pub struct Process {
    pub orders: VecDeque<Order>,
    pub frames: VecDeque<Frame>,
    pub exit: Option<Exit>,
    pub frozen: bool,
    /// It is killed just before this many more writes.
    pub fuse: Option<u32>,
    assignments: VecDeque<Assignment>,
    answers: HashMap<u64, Answer>,
    asked: u64,
    mail: Vec<Delivery>,
}

impl Process {
    pub fn kill(&mut self, signal: &str) {
        self.exit.get_or_insert(Exit::Signal(signal.into()));
    }

    fn may_write(&mut self) -> bool {
        match &mut self.fuse {
            Some(0) => self.kill("SIGKILL"),
            Some(left) => *left -= 1,
            None => {}
        }
        self.exit.is_none()
    }

    fn send(&mut self, frame: Frame) {
        if self.may_write() {
            self.frames.push_back(frame);
        }
    }
}

pub struct Worker {
    pub connection: u64,
    pub announced: bool,
    pub process: Rc<RefCell<Process>>,
    program: Pin<Box<dyn Future<Output = ()>>>,
}

struct Simulated {
    process: Rc<RefCell<Process>>,
    transcript: Transcript,
}

async fn until<T>(mut ready: impl FnMut() -> Option<T>) -> T {
    std::future::poll_fn(|context| {
        // Keeps `join_all` polling every call, since nothing here wakes anything.
        context.waker().wake_by_ref();
        ready().map_or(Poll::Pending, Poll::Ready)
    })
    .await
}

impl Worker {
    pub fn start(
        connection: u64,
        setup: WorkerSetup,
        spec: AgentSpec,
        transcript: Transcript,
    ) -> Self {
        let process = Rc::<RefCell<Process>>::default();
        let mut history = History::default();
        transcript
            .borrow()
            .iter()
            .for_each(|record| history.apply(record.clone()));
        let mut agent = Agent::new(
            Simulated {
                process: process.clone(),
                transcript,
            },
            setup,
            spec,
            Shell::new(Default::default()),
            history,
        );
        let own = process.clone();
        let program = Box::pin(async move {
            loop {
                agent
                    .work(&until(|| own.borrow_mut().assignments.pop_front()).await)
                    .await;
            }
        });
        Self {
            connection,
            announced: false,
            process,
            program,
        }
    }

    /// Reads one order, and runs until it needs another.
    pub fn run(&mut self) {
        let mut process = self.process.borrow_mut();
        match process.orders.pop_front() {
            Some(Order::Answer { id, answer }) => drop(process.answers.insert(id, answer)),
            Some(Order::Assign(assignment)) => process.assignments.push_back(assignment),
            Some(Order::Mail(delivery)) => process.mail.push(delivery),
            Some(Order::Ping) => process.send(Frame::Pong),
            _ => {}
        }
        drop(process);
        let _ = self
            .program
            .as_mut()
            .poll(&mut Context::from_waker(Waker::noop()));
    }
}

impl Coordinator for Simulated {
    fn report(&self, report: Report) {
        self.process.borrow_mut().send(Frame::Report(report));
    }

    fn ask(&self, request: Request) -> LocalBoxFuture<'_, Answer> {
        Box::pin(async move {
            let id = self.process.borrow().asked;
            self.process.borrow_mut().asked += 1;
            self.process.borrow_mut().send(Frame::Ask { id, request });
            until(|| self.process.borrow_mut().answers.remove(&id)).await
        })
    }
}

impl Host for Simulated {
    async fn call_model(
        &self,
        position: u64,
        conversation: std::sync::Arc<Conversation>,
    ) -> Answer {
        let handle = HeldConversation::new(position, conversation).handle();
        self.ask(Request::Call(handle)).await
    }

    fn record(&self, record: &Record) -> Result<(), String> {
        if self.process.borrow_mut().may_write() {
            self.transcript.borrow_mut().push(record.clone());
        }
        Ok(())
    }

    fn mail(&self) -> Vec<Delivery> {
        std::mem::take(&mut self.process.borrow_mut().mail)
    }

    fn taken(&self, ids: Vec<String>) {
        self.process.borrow_mut().send(Frame::Taken(ids));
    }

    fn warn(&self, _: String) {}
}
