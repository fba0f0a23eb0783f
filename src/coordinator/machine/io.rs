//! What goes into the machine, and what comes out: its contract with the driver.
//!
//! The driver hands the machine one [`Input`] at a time. It writes the entries of the [`Effects`]
//! to the journal, and then takes the actions in order. An action that has an outcome names the
//! input that brings it back. That input may come after any number of others.

use crate::config::Settings;
use crate::gateway::Attempt;
use crate::model::{ModelError, RateLimits};
use crate::protocol::{
    AgentSpec, Answer, Changes, Entry, Exit, FileChanges, Frame, Message, Millis, Name, Operation,
    Order, PointNumber, Reply, Report, Request, Rule, Service, Step, TaskId, WorkerSetup,
};

/// The time at which an input is handled, by two clocks.
#[derive(Clone, Copy)]
pub struct Now {
    /// The time since the Unix epoch, which goes into the journal and the mailboxes.
    pub wall: Millis,
    /// The time for timers. It is never set back, and stands still while the computer sleeps.
    pub steady: Millis,
}

/// Where the answer to one request goes. An answer to a connection that has closed goes nowhere.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Requester {
    /// The driver's number for the connection, which it never uses for another.
    pub connection: u64,
    /// The request's number on that connection.
    pub id: u64,
}

impl Requester {
    /// Stands for the machine itself, which waits for no answer.
    pub const NOBODY: Self = Self {
        connection: u64::MAX,
        id: 0,
    };
}

/// Something that has happened, about which the machine must decide.
#[derive(Clone)]
pub enum Input {
    /// The coordinator has started. This is the first input, and the machine is paused until it is
    /// sent `Request::Activate`.
    Start {
        /// The coordinator's process.
        pid: u32,
        /// The unread messages of each mailbox.
        mail: Vec<(Name, Vec<Message>)>,
    },
    /// No agent may work from now on, but requests are still served.
    Pause,
    /// Every worker must end. Unfinished tasks are left for the next coordinator.
    Stop,
    /// The machine's deadline has come.
    Tick,
    /// The user asks for something, by a command or through an operation.
    Command {
        requester: Requester,
        request: Request,
    },
    /// An agent's worker has sent a frame, or an operation has sent one in the agent's name.
    Frame {
        agent: Name,
        connection: u64,
        frame: Frame,
    },
    /// The worker of an [`Action::Launch`] runs, and can be given orders.
    Launched {
        agent: Name,
        pid: u32,
        /// The node that runs the worker, if it is remote.
        node: Option<Name>,
    },
    /// The worker is gone, with its commands, and no more of its frames will come. Each
    /// [`Action::Launch`] ends in one of these, also if the worker never ran.
    Exited { agent: Name, exit: Exit },
    /// The worker with this `pid` and its commands use `bytes`, which is more than they may.
    OverMemory { agent: Name, pid: u32, bytes: u64 },
    /// The reply to an [`Action::Send`] has begun to arrive.
    CallBegan {
        agent: Name,
        rate_limits: Box<RateLimits>,
    },
    /// The attempt of an [`Action::Send`] is over. One that was cancelled is ignored.
    CallEnded {
        agent: Name,
        attempt_id: u64,
        outcome: Result<Reply, ModelError>,
    },
    /// A mailbox has new unread lines, whoever wrote them. Each line is reported once.
    Mail { to: Name, messages: Vec<Message> },
    /// An [`Action::Post`] is over. This directly follows the `Mail` inputs of that post.
    Posted {
        purpose: Purpose,
        /// Why the message could not be stored in every mailbox.
        error: Option<String>,
    },
    /// An [`Action::WrapUp`] is over.
    WrappedUp {
        task: TaskId,
        /// The task's partial work, if the action asked to salvage it.
        work: Option<String>,
        /// What the worktree's branch holds, or why the commit failed.
        changes: Result<Option<Changes>, String>,
    },
    /// The step of a [`LookOccasion::Begin`] may begin.
    StepBegun { requester: Requester },
    /// Running steps have changed files.
    FilesChanged(FileChanges),
    /// The look after a step is over. This follows the step's last `FilesChanged`.
    StepEnded {
        point: PointNumber,
        /// Why its changes are not known, if they are not.
        gap: Option<String>,
    },
    /// The snapshots no longer have the changes of the journal's entries up to this one.
    PointsDropped { until_seq: u64 },
    /// An agent cannot work at all, and starting it again would not help.
    Unfit { agent: Name, cause: String },
    /// An operation has news for the journal.
    Report { by: Name, report: Report },
    /// The user should be told this.
    Warning(String),
}

/// Why a message is posted. The driver hands this back unchanged in [`Input::Posted`].
#[derive(Clone)]
pub enum Purpose {
    /// Someone has sent a message, and waits for the receipt.
    Message {
        requester: Requester,
        /// The agent that wrote it. `None` is anyone outside the team.
        sender: Option<Name>,
        to: Vec<Name>,
    },
    /// The message is this task's notification. If it cannot be stored, the team cannot go on.
    Announcement(TaskId),
}

/// Something that the driver must do.
pub enum Action {
    /// Answers a request.
    Answer { to: Requester, answer: Answer },
    /// Sends an order to an agent's worker.
    Tell { agent: Name, order: Order },
    /// Starts a worker for an agent that has none. [`Input::Launched`] follows if it runs.
    Launch {
        spec: Box<AgentSpec>,
        setup: Box<WorkerSetup>,
    },
    /// Ends an agent's worker, which may still be starting. [`Input::Exited`] follows.
    EndWorker {
        agent: Name,
        /// Whether commands may be running, which must be gone before the exit is reported.
        sweep: bool,
    },
    /// Sends one attempt of a model call. [`Input::CallEnded`] follows.
    Send(Attempt),
    /// Gives up the agent's attempt that is in flight.
    Cancel { agent: Name },
    /// Appends a message to each of these mailboxes that does not hold its id yet.
    /// [`Input::Posted`] follows. Posts to one mailbox complete in order.
    Post {
        to: Vec<Name>,
        message: Message,
        purpose: Purpose,
    },
    /// Flags messages as read in an agent's mailbox. Ids that it does not hold are ignored.
    MarkRead { agent: Name, ids: Vec<String> },
    /// Gathers what a task leaves behind. [`Input::WrappedUp`] follows.
    WrapUp {
        agent: Name,
        task: TaskId,
        /// Whether to read the task's partial work from the agent's transcript.
        salvage: bool,
        commit: Option<Commit>,
    },
    /// Looks at the files, and reports the changes of running steps in [`Input::FilesChanged`].
    Look {
        occasion: LookOccasion,
        /// What is found counts as made by the time of the entry with this number.
        seq: u64,
    },
    /// Fetches something from outside the team. The driver answers the request.
    Serve {
        requester: Requester,
        service: Service,
    },
    /// Runs an operation. The driver answers the request.
    Operate {
        requester: Requester,
        /// The agent that asks. `None` is the user.
        agent: Option<Name>,
        operation: Box<Operation>,
    },
    /// Lets go of an agent's conversation, since its task has ended.
    ReleaseConversation { agent: Name },
    /// Writes the settings to the team's file, for the next coordinator.
    StoreSettings(Box<Settings>),
    /// Adds to the allow rules that the team has at every start.
    KeepRules(Vec<Rule>),
}

/// Why the driver is to look at the files.
pub enum LookOccasion {
    /// A step waits to begin. [`Input::StepBegun`] follows.
    Begin(PointNumber, Box<Step>, Requester),
    /// A step has ended, perhaps one of an earlier coordinator. [`Input::StepEnded`] follows.
    End(PointNumber, Box<Step>),
    /// A prompt has come, and what running steps have changed so far is not to be undone with it.
    Prompt,
}

/// A commit of all that has changed in a worktree.
pub struct Commit {
    /// The agent after whom the worktree is named.
    pub owner: Name,
    pub message: String,
}

/// What the machine has decided about one input.
#[derive(Default)]
pub struct Effects {
    /// These must be in the journal before any of the actions is taken.
    pub entries: Vec<Entry>,
    pub actions: Vec<Action>,
}
