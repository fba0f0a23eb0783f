//! The lines of the journal. Applied in order, they give the whole state of a team.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{
    AgentSpec, BoardItem, Ending, Millis, Name, Notification, Question, Reply, Spend, TaskId,
    TaskSpec, Usage,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub at: Millis,
    #[serde(flatten)]
    pub event: Event,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Event {
    TeamStarted {
        pid: u32,
    },
    /// Every process of the team is known to be gone.
    TeamStopped,
    /// The team's budgets count from here.
    BudgetRenewed,
    AgentCreated {
        agent: Box<AgentSpec>,
    },
    /// `prompt` is `None` for a task that mail caused.
    TaskCreated {
        task: TaskSpec,
        prompt: Option<String>,
    },
    PromptAdded {
        task: TaskId,
        prompt: String,
    },
    TaskStarted {
        task: TaskId,
    },
    /// The task will end this way, once its processes and children are gone.
    TaskStopping {
        task: TaskId,
        ending: Ending,
    },
    TaskEnded {
        notification: Arc<Notification>,
    },
    /// Its notification is in the mailbox of whoever asked.
    TaskAnnounced {
        task: TaskId,
    },
    WorkerStarted {
        agent: Name,
        /// 0 on a node.
        pid: u32,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        node: Option<Name>,
    },
    /// `death` is `None` when the coordinator ended the process.
    WorkerExited {
        agent: Name,
        death: Option<Exit>,
        restart: bool,
    },
    /// Written before the call is sent. `reserved` is the most it can cost; `if_cut`, what it counts
    /// for if it never reports.
    CallStarted {
        agent: Name,
        model: String,
        priced: bool,
        reserved: Spend,
        if_cut: Spend,
    },
    /// `tools` has a line for each tool call in the answer.
    CallAnswered {
        agent: Name,
        usage: Usage,
        spent: Spend,
        tools: Vec<String>,
    },
    CallFailed {
        agent: Name,
        spent: Spend,
        error: String,
        retry_in_ms: Option<Millis>,
    },
    /// An answer that its worker may not have lived to record.
    AnswerKept {
        agent: Name,
        position: u64,
        reply: Arc<Reply>,
    },
    MailArrived {
        id: String,
        from: String,
        to: Name,
        preview: String,
    },
    /// A message to `bridge:NAME`.
    Bridged {
        id: String,
        from: String,
        to: Name,
        text: String,
    },
    Asked {
        question: Question,
    },
    Decided {
        id: String,
        approved: bool,
    },
    /// An item of the board as it is now. `call` is the tool call that made it so.
    BoardChanged {
        item: BoardItem,
        call: String,
    },
    Warning {
        text: String,
    },
}

/// How a worker's process ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Exit {
    Code(i32),
    /// By name, such as `SIGKILL`.
    Signal(String),
    /// It stopped answering, and the coordinator ended it.
    Hung,
    NotStarted(String),
    /// Its node gave it up, for this reason.
    Lost(String),
    /// This node was stopped, which is no fault of the task.
    HandedBack(Name),
}

impl Exit {
    /// Whether a person meant it.
    pub fn is_deliberate(&self) -> bool {
        matches!(self, Self::Signal(name) if name == "SIGTERM" || name == "SIGINT")
    }
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Code(code) => write!(f, "exited with status {code}"),
            Self::Signal(name) => write!(f, "died of {name}"),
            Self::Hung => f.write_str("stopped answering"),
            Self::Lost(why) => write!(f, "was lost: {why}"),
            Self::HandedBack(node) => write!(f, "was handed back by the node {node}"),
            Self::NotStarted(why) => write!(f, "could not be started: {why}"),
        }
    }
}
