//! What travels over the coordinator's sockets, one JSON object a line.
//!
//! Workers and commands speak to the coordinator in the same words: they send [`Frame`]s and
//! receive [`Order`]s. Both ends are the same version of swarm, so none of this is stored.

use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{
    Answer, ConventionSetup, ConversationDelta, Delivery, Entry, Mode, ModelClass, Name, Policy,
    Report, Request, TaskId, Tries, WorktreeSetup,
};

/// The limit on one line, on a socket or in a log.
pub const MAX_FRAME_BYTES: usize = 64 << 20;

/// The id of a request on a connection that carries no other. Any number would do.
pub const ONLY_REQUEST_ID: u64 = 0;

/// A line to the coordinator.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Frame {
    /// Asks for something. The [`Order::Answer`] has the same `id`.
    Ask { id: u64, request: Request },
    /// Asks for a model call. Whoever receives this keeps the conversation, and passes on an `Ask`
    /// for a [`Request::Call`] with the same `id`.
    Call {
        id: u64,
        position: u64,
        delta: ConversationDelta,
    },
    /// The deliveries with these ids are in the transcript.
    Taken(Vec<String>),
    /// The journal should have this.
    Report(Report),
    /// The user should be told this.
    Warning(String),
    /// Answers an [`Order::Ping`].
    Pong,
}

/// A line from the coordinator.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Order {
    Answer {
        id: u64,
        answer: Answer,
    },
    /// The first line that a worker receives.
    Setup(Box<WorkerSetup>),
    Assign(Box<Assignment>),
    Mail(Delivery),
    /// Asks a worker for a sign of life.
    Ping,
    /// Gives a watcher a new line of the journal.
    Entry(Box<Entry>),
    /// Gives a watcher more of the reply that a lead is receiving.
    Text {
        lead: Name,
        text: String,
    },
}

/// What a worker must know for as long as it lives.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WorkerSetup {
    pub team: Name,
    pub team_dir: PathBuf,
    pub workspace: PathBuf,
    /// The name of the worker's agent.
    pub name: Name,
    pub mode: Mode,
    pub max_depth: u32,
    #[serde(default)]
    pub max_repeats: u32,
    /// The command that must pass for the agent's work to count as done.
    #[serde(default)]
    pub check: Option<String>,
    /// How often that may fail before the task does.
    #[serde(default)]
    pub check_rounds: u32,
    pub policy: Policy,
    pub worktree_setup: WorktreeSetup,
    /// The body of the file that defines the agent's type.
    pub prompt: Option<String>,
    /// The types of agent that it may start, as its model is told of them.
    pub types: String,
    /// Whether the team has MCP servers, whose tools the worker must ask for.
    pub has_mcp: bool,
    pub max_workers: u32,
    #[serde(default)]
    pub conventions: ConventionSetup,
}

/// What a worker must know for one task.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Assignment {
    pub task: TaskId,
    /// The task at the top of its tree, which stands for the user's request.
    #[serde(default)]
    pub root_task: Option<TaskId>,
    /// Whether the agent's work before this task was cut short.
    #[serde(default)]
    pub takes_up_work: bool,
    #[serde(default)]
    pub tries: Tries,
    pub budget_tokens: Option<u64>,
    /// A JSON Schema that the result must fit.
    #[serde(default)]
    pub schema: Option<Arc<str>>,
    pub context_window: u64,
    pub model_class: ModelClass,
    /// The standing teammates, with their types.
    pub teammates: Vec<(Name, String)>,
    /// The position of a model call that an earlier process of this agent made and did not collect.
    pub open_call: Option<u64>,
    /// The processes of the agent's background commands, which hold its private network.
    pub background_pids: Vec<u32>,
}
