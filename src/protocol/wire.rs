//! What travels over sockets, a JSON object a line.
//!
//! Workers and commands speak to the coordinator in the same words: [`Frame`]s in, [`Order`]s out.

use std::fmt::Display;
use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{
    Address, BoardRequest, Conversation, Delivery, Ending, Entry, Isolation, Job, Mode,
    MonitorSource, Name, Notification, Policy, Question, Reply, TaskId, ToolSpec, Turn,
    WorktreeSetup,
};

pub const MAX_FRAME_BYTES: usize = 64 << 20;

/// To the coordinator.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Frame {
    Ask {
        id: u64,
        request: Request,
    },
    /// Asks for a [`Request::Call`] on the last conversation with these turns added.
    Continue {
        id: u64,
        position: u64,
        turns: Vec<Turn>,
    },
    /// These deliveries are in the transcript.
    Taken(Vec<String>),
    /// Something that the user should be told.
    Warning(String),
    Pong,
}

/// From the coordinator.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Order {
    Answer {
        id: u64,
        answer: Answer,
    },
    Setup(Box<WorkerSetup>),
    Assign(Assignment),
    Mail(Delivery),
    Ping,
    /// To a watcher: a new line of the journal.
    Entry(Box<Entry>),
    /// To a watcher: more of the reply that the lead is being given.
    Text(String),
}

pub type Answer = Result<Response, Refusal>;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    /// The user speaks to the lead.
    Prompt(String),
    /// The user has given a new job a budget of its own.
    Renew,
    Spawn(Box<SpawnRequest>),
    /// Answered once the task has ended.
    Wait(Address),
    /// Answered at once, ended or not.
    Output(Address),
    /// Answered once the task and all below it are gone.
    Kill(Address),
    Resume {
        agent: Address,
        budgets: Budgets,
    },
    /// From an agent's own tool call.
    Send {
        id: String,
        to: Address,
        text: String,
    },
    /// From outside the team.
    Post {
        id: String,
        from: String,
        to: Address,
        text: String,
    },
    /// A model call. Asked twice at one position, it is made once.
    Call {
        position: u64,
        conversation: Arc<Conversation>,
    },
    /// The same from a node, which keeps the request and tells only its size.
    CallAfar {
        position: u64,
        bytes: u64,
    },
    /// Answered once what is in the transcript has reached the team.
    Sync,
    /// Answered once the user has decided about a call.
    Permit {
        id: String,
        what: String,
    },
    /// The user decides a question, named by its id or its agent; with `None`, the only one.
    Decide {
        about: Option<Address>,
        approved: bool,
    },
    /// What the asker has started that has not ended.
    Children,
    /// Made twice with one `call`, a change is made once.
    Board {
        call: String,
        request: BoardRequest,
    },
    Service(Service),
    /// Answered with the journal's length; its later lines follow as they are written.
    Watch,
    /// The model has nothing more to do. Answered once there is more, or the task may end.
    Rest,
    /// The task's commands are gone, and this is its result.
    Complete(String),
    Fail(Ending),
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SpawnRequest {
    pub prompt: String,
    pub description: Option<String>,
    pub name: Option<Name>,
    pub kind: Option<String>,
    pub model: Option<String>,
    pub background: bool,
    pub budget_tokens: Option<u64>,
    /// The tool call that asks, and where it stands in the caller's transcript.
    pub call: Option<(String, u64)>,
    /// A completed task with the same key will do, whoever started it.
    pub reuse: bool,
    /// How many tasks that the asker started under this key have failed already.
    pub attempt: u32,
    pub isolation: Option<Isolation>,
    pub base: Option<String>,
    pub merging: Option<String>,
    pub check: Option<String>,
    /// It comes by the user's socket, but a model wrote it.
    #[serde(default)]
    pub is_relayed: bool,
    pub schema: Option<Arc<str>>,
    /// In place of an agent.
    pub job: Option<Job>,
}

/// What the coordinator fetches from outside, since it has the connections and the keys.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Service {
    McpTools,
    McpCall {
        tool: String,
        input: serde_json::Value,
    },
    /// Answered once there is news since `cursor`, or at once if there is none to go by.
    News {
        source: MonitorSource,
        cursor: Option<String>,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct McpTool {
    pub server: String,
    pub spec: ToolSpec,
    pub read_only: bool,
}

/// New figures for the team's budgets; `None` leaves one as it is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Budgets {
    pub max_tokens: Option<u64>,
    pub max_cost: Option<f64>,
    pub max_tasks: Option<u32>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Response {
    Started {
        task: TaskId,
        agent: Name,
        background: bool,
    },
    Ended(Arc<Notification>),
    /// The task has not ended; this says what it is doing.
    Unfinished(String),
    Sent(Receipt),
    Reply(Arc<Reply>),
    /// The conversation is too long for the model; this is how the service put it.
    Overflow(String),
    Decided(Question),
    Text(String),
    McpTools(Vec<McpTool>),
    /// No `cursor` means that there will be no more.
    News {
        texts: Vec<String>,
        cursor: Option<String>,
    },
    Watching {
        journal_bytes: u64,
    },
    MoreMail,
    Done,
}

/// What became of a message that is now in its mailbox.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Receipt {
    /// Every recipient's process has it.
    pub delivered: bool,
    /// What the sender should know, such as that nobody will read it for now.
    pub notes: Vec<String>,
}

impl Receipt {
    pub fn word(&self) -> &'static str {
        if self.delivered {
            "delivered"
        } else {
            "queued"
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
pub enum Refusal {
    /// Wrong usage or settings: asking again will not help.
    #[error("{0}")]
    Mistake(String),
    #[error("{0}")]
    Failed(String),
}

impl Refusal {
    pub fn mistake(why: impl Display) -> Self {
        Self::Mistake(why.to_string())
    }

    pub fn failed(why: impl Display) -> Self {
        Self::Failed(format!("{why:#}"))
    }

    /// For an answer that does not belong to its question: the two sides are different versions.
    pub fn unexpected() -> Self {
        Self::failed(
            "the coordinator gave an answer that this version of swarm does not expect; restart the team",
        )
    }
}

/// The first thing that a worker hears.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WorkerSetup {
    pub team: Name,
    pub team_dir: PathBuf,
    pub workspace: PathBuf,
    pub name: Name,
    pub mode: Mode,
    pub max_depth: u32,
    pub policy: Policy,
    pub worktree_setup: WorktreeSetup,
    /// The body of its definition.
    pub prompt: Option<String>,
    /// The types of agent that it may start, as its model is told of them.
    pub types: String,
    pub has_mcp: bool,
    pub max_workers: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Assignment {
    pub task: TaskId,
    pub budget_tokens: Option<u64>,
    pub context_window: u64,
    /// Its model does better with fewer choices and a firmer word.
    pub is_small: bool,
    /// The standing teammates, with their types.
    pub teammates: Vec<(Name, String)>,
    /// The position of a model call that an earlier process of this agent made and did not collect.
    pub open_call: Option<u64>,
    /// The processes of the background commands that it left running, which hold its private network.
    pub background_pids: Vec<u32>,
}
