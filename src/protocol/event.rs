//! The lines of the journal. Applied in order, they give the whole state of a team.
//!
//! The coordinator's machine makes all events but `Rewound`. A field that is added needs
//! `#[serde(default)]`, and none may change its name or type: `swarm events --json` prints them.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{
    AgentSpec, BoardItem, Cause, CheckResult, Content, FileChanges, MergeResult, Millis,
    ModelLimits, ModelName, Name, Notification, Point, PointNumber, Question, Reply, Rewind, Spend,
    Takeover, TaskId, TaskSpec, ToolOutcome, ToolUse, Usage,
};

/// One line of the journal.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    /// The time since the Unix epoch.
    pub at: Millis,
    /// The entry's sequence number, which rises from 1 through the journal. Lines of format 1 have
    /// none, and the journal's reader gives them their line numbers.
    #[serde(default)]
    pub seq: u64,
    #[serde(flatten)]
    pub event: Event,
}

/// Something that has happened to a team.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, strum::VariantNames)]
#[serde(tag = "event", rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Event {
    /// A coordinator has taken over. Any process of an earlier one is gone.
    TeamStarted {
        pid: u32,
    },
    /// Every process of the team is known to be gone.
    TeamStopped,
    /// The team runs with these settings from here on. Those that may hold a password are left
    /// out, since agents can read the journal.
    SettingsChanged {
        settings: Box<Map<String, Value>>,
    },
    /// The team's budgets count from here.
    BudgetRenewed,
    AgentCreated {
        agent: Box<AgentSpec>,
    },
    /// A standing teammate is an ordinary agent from here on.
    TeammateDismissed {
        agent: Name,
    },
    /// The work of one try is the agent's own from here on.
    TakenOver {
        agent: Name,
        takeover: Box<Takeover>,
    },
    TaskCreated {
        task: TaskSpec,
        /// A task that mail caused has no prompt, and nor has one that runs a job.
        prompt: Option<Content>,
    },
    /// The user has said more to a task that is under way.
    PromptAdded {
        task: TaskId,
        prompt: Content,
    },
    /// The task has a slot, and its clock runs.
    TaskStarted {
        task: TaskId,
    },
    /// The task will end for this cause, once its processes and children are gone.
    TaskStopping {
        task: TaskId,
        #[serde(rename = "ending", with = "super::stored_cause")]
        cause: Cause,
    },
    TaskEnded {
        notification: Arc<Notification>,
    },
    /// The task's notification is in the mailbox of whoever asked for it.
    TaskAnnounced {
        task: TaskId,
    },
    WorkerStarted {
        agent: Name,
        /// A worker on a node has 0.
        pid: u32,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        node: Option<Name>,
    },
    WorkerExited {
        agent: Name,
        /// This is `None` when the coordinator ended the process.
        death: Option<Exit>,
        restart: bool,
    },
    /// A model call is about to be sent.
    CallStarted {
        agent: Name,
        model: ModelName,
        /// Whether the model's price is known.
        priced: bool,
        /// The most that the call can cost.
        reserved: Spend,
        /// What the call counts for if its usage is never reported.
        if_cut: Spend,
        /// The length of the agent's transcript when it asked. Format 1 lacks this.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        position: Option<u64>,
    },
    CallAnswered {
        agent: Name,
        usage: Usage,
        spent: Spend,
        /// A line for people about each tool call in the answer.
        tools: Vec<String>,
        /// The same calls as data. Format 1 lacks them.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        calls: Vec<ToolUse>,
        /// Whether the dollars in `spent` are the service's own figure.
        #[serde(default, skip_serializing_if = "super::is_default")]
        billed: bool,
    },
    CallFailed {
        agent: Name,
        spent: Spend,
        error: String,
        /// This is `None` when the call is given up.
        retry_in_ms: Option<Millis>,
    },
    /// A model keeps failing, so its calls wait while one at a time tries it.
    OutageBegan {
        model: ModelName,
        error: String,
    },
    /// An agent's call waits for the end of a model's outage.
    CallHeld {
        agent: Name,
        model: ModelName,
    },
    /// The model answers again, after an outage or a time on the fallback.
    OutageEnded {
        model: ModelName,
    },
    /// The calls to a model go to the fallback model, until it answers again.
    FallbackBegan {
        model: ModelName,
        fallback: ModelName,
        error: String,
    },
    /// The team stops, since waiting for a model has not helped or cannot help.
    ServiceLost {
        error: String,
    },
    /// A service has refused a call as too large, and said what the model takes.
    LimitsLearned {
        model: ModelName,
        /// What the catalog says of the model. If that changes, what was learned no longer holds.
        listed: ModelLimits,
        learned: ModelLimits,
    },
    /// The journal keeps an answer that its worker may not have lived to record.
    AnswerKept {
        agent: Name,
        position: u64,
        reply: Arc<Reply>,
    },
    /// One of the `calls` of the agent's latest answer has its result.
    ToolEnded {
        agent: Name,
        id: String,
        outcome: ToolOutcome,
    },
    /// A check has begun. `by` is the agent that runs it, or `user` for a check that closes a run
    /// and for those of `swarm merge`.
    CheckStarted {
        by: Name,
        command: String,
    },
    CheckEnded {
        by: Name,
        check: CheckResult,
    },
    /// An agent or the user has merged an agent's work, or tried to.
    MergeEnded {
        by: Name,
        merge: MergeResult,
    },
    /// A new message is in a mailbox, which has its whole text.
    MailArrived {
        id: String,
        from: String,
        to: Name,
        preview: String,
    },
    /// A message was sent to `bridge:NAME`, which has no mailbox.
    Bridged {
        id: String,
        from: String,
        to: Name,
        text: String,
    },
    /// A call waits for the user's approval.
    Asked {
        question: Question,
    },
    /// The user has answered the question with this id.
    Decided {
        id: String,
        approved: bool,
    },
    BoardChanged {
        /// The item as it is now.
        item: BoardItem,
        /// The key of the tool call that made it so.
        call: String,
        /// The agent that made the call. Format 1 lacks this.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        by: Option<Name>,
    },
    /// The board is done or cannot move, and this task of the lead's is told so.
    BoardSettled {
        task: TaskId,
        prompt: Content,
    },
    /// The user can go back to this point. If it is a step's, that step begins.
    PointMarked {
        point: Box<Point>,
    },
    FilesChanged {
        changes: FileChanges,
    },
    /// All that the step has changed is in the journal.
    StepEnded {
        point: PointNumber,
        /// Why its changes are not known after all.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        gap: Option<String>,
    },
    /// The snapshots no longer have the changes of the entries up to this one.
    PointsDropped {
        until_seq: u64,
    },
    /// The user has made an undo or a redo, while the team was down.
    Rewound {
        rewind: Box<Rewind>,
    },
    /// The user should be told this.
    Warning {
        text: String,
    },
}

/// How a worker's process ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Exit {
    Code(i32),
    /// A signal ended it. The text is the signal's name, such as `SIGKILL`.
    Signal(String),
    /// It stopped answering, and the coordinator ended it.
    Hung,
    /// It could not be started, for this reason.
    NotStarted(String),
    /// Its node gave it up, for this reason.
    Lost(String),
    /// The node with this name was stopped, which is no fault of the task.
    HandedBack(Name),
}

impl Event {
    /// Whether this version of swarm has an event with this `event` field.
    pub fn is_known_kind(kind: &str) -> bool {
        <Self as strum::VariantNames>::VARIANTS.contains(&kind)
    }
}

impl Exit {
    /// Whether a person meant the process to end, so that it is not restarted.
    pub fn is_deliberate(&self) -> bool {
        matches!(self, Self::Signal(name) if name == "SIGTERM" || name == "SIGINT")
    }
}

/// Completes "the process …".
impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Code(code) => write!(f, "exited with status {code}"),
            Self::Signal(name) => write!(f, "died of {name}"),
            Self::Hung => f.write_str("stopped answering"),
            Self::NotStarted(reason) => write!(f, "could not be started: {reason}"),
            Self::Lost(reason) => write!(f, "was lost: {reason}"),
            Self::HandedBack(node) => write!(f, "was handed back by the node {node}"),
        }
    }
}
