//! What goes into the machine, and what comes out.

use crate::config::Settings;
use crate::gateway::Attempt;
use crate::model::ModelError;
use crate::protocol::{
    AgentSpec, Answer, Changes, Entry, Exit, Frame, Message, Millis, Name, Operation, Order, Reply,
    Report, Request, Service, TaskId, WorkerSetup,
};

#[derive(Clone, Copy)]
pub struct Now {
    /// For the record.
    pub wall: Millis,
    /// For timers: it is never set back, and stands still while the machine sleeps.
    pub steady: Millis,
}

/// A question on one connection. An answer to a connection that has closed goes nowhere.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Requester {
    pub connection: u64,
    pub id: u64,
}

#[derive(Clone)]
pub enum Input {
    /// The first input, with the unread mail in the files. The machine is paused until it is sent
    /// `Request::Activate`.
    Start {
        pid: u32,

        mail: Vec<(Name, Vec<Message>)>,
    },
    /// No agent may work from now on, but requests are still served.
    Pause,
    Stop,
    /// The machine's deadline has come.
    Tick,
    Command {
        asker: Requester,
        request: Request,
    },
    Frame {
        agent: Name,
        connection: u64,
        frame: Frame,
    },
    Launched {
        agent: Name,
        pid: u32,
        node: Option<Name>,
    },
    /// The process is gone, with its commands, and no more of its frames will come.
    Exited {
        agent: Name,
        exit: Exit,
    },
    OverMemory {
        agent: Name,
        pid: u32,
        bytes: u64,
    },
    CallBegan {
        agent: Name,
    },
    CallEnded {
        agent: Name,
        flight: u64,
        outcome: Result<Reply, ModelError>,
    },
    /// New unread lines in a mailbox, whoever wrote them.
    Mail {
        to: Name,
        messages: Vec<Message>,
    },
    /// Follows the `Mail` inputs of an [`Action::Post`], with nothing between.
    Posted {
        purpose: Purpose,
        error: Option<String>,
    },
    WrappedUp {
        task: TaskId,
        work: Option<String>,
        changes: Result<Option<Changes>, String>,
    },
    /// An agent cannot work at all, and starting it again would not help.
    Unfit {
        agent: Name,
        cause: String,
    },
    /// News from an operation, for the journal.
    Report {
        by: Name,
        report: Report,
    },
    Warning(String),
}

#[derive(Clone)]
pub enum Purpose {
    Letter {
        asker: Requester,
        sender: Option<Name>,
        to: Vec<Name>,
    },
    Announcement(TaskId),
}

pub enum Action {
    Answer {
        to: Requester,
        answer: Answer,
    },
    Tell {
        agent: Name,
        order: Order,
    },
    Launch(Box<(AgentSpec, WorkerSetup)>),
    /// With `sweep`, commands may be running, and must be gone before `Exited`.
    EndWorker {
        agent: Name,
        sweep: bool,
    },
    Send(Attempt),
    Cancel {
        agent: Name,
    },
    /// Appends to each mailbox that does not hold the message yet.
    Post {
        to: Vec<Name>,
        message: Message,
        purpose: Purpose,
    },
    MarkRead {
        agent: Name,
        ids: Vec<String>,
    },
    /// With `salvage`, reads a task's partial work from its transcript. With `commit`, the owner of a
    /// worktree and a message, commits there.
    WrapUp {
        agent: Name,
        task: TaskId,
        salvage: bool,
        commit: Option<(Name, String)>,
    },
    /// The driver answers.
    Serve {
        asker: Requester,
        service: Service,
    },
    /// Runs an operation for an agent, or with `None` for the user. The driver answers.
    Operate {
        asker: Requester,
        agent: Option<Name>,
        operation: Box<Operation>,
    },
    /// The agent's task has ended, so the driver need not hold its conversation any longer.
    ReleaseConversation {
        agent: Name,
    },
    StoreSettings(Settings),
}

/// The entries must be in the journal before any of the actions is taken.
#[derive(Default)]
pub struct Effects {
    pub entries: Vec<Entry>,
    pub actions: Vec<Action>,
}
