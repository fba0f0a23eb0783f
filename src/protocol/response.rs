//! How the coordinator answers a [`Request`](super::Request).

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{
    CheckResult, MergeResult, ModelName, Name, Notification, Permission, Question, Reply, Skill,
    TaskId, ToolSpec,
};

pub type Answer = Result<Response, Refusal>;

/// The answer to a request that was carried out.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Response {
    /// The task exists, though it may wait for a slot.
    Started {
        task: TaskId,
        agent: Name,
        background: bool,
    },
    /// The task of a map or a workflow exists.
    PlanStarted {
        task: TaskId,
        /// The name of its stored plan, which for a map has the key of each item.
        plan: String,
        /// Whether it takes up a workflow's run that did not complete.
        is_continued: bool,
    },
    /// The merge was tried. The result says whether it was made.
    Merged(MergeResult),
    /// The check has run. The result says whether it passed.
    Checked(CheckResult),
    Ended(Arc<Notification>),
    /// The task has not ended. The text says what it is doing.
    Unfinished(String),
    /// The task has not ended, and the user has written to the agent that waits for it.
    UserHasWritten,
    LeadAdded(Name),
    Terms(Terms),
    Sent(Receipt),
    Reply(Arc<Reply>),
    /// The conversation is too long for the model.
    Overflow {
        /// How the service put it.
        error: String,
        /// How many tokens the model is now believed to take.
        context_window: u64,
    },
    /// The user's decision was about this question.
    Decided(Question),
    Text(String),
    /// The ids under which the snapshots have lists of changes, oldest first.
    Changes(Vec<String>),
    Skill(Box<Skill>),
    McpTools(McpOffer),
    News {
        texts: Vec<String>,
        /// Where to go on from. `None` means that there will be no more news.
        cursor: Option<String>,
    },
    /// The journal's file has the entries up to `seq`, and the later ones follow on this socket.
    Watching {
        seq: u64,
    },
    /// The agent has rested for a while, and this background command of its own still runs.
    StillRunning(TaskId),
    /// The service would not take the images in the conversation, and said this.
    ImagesRefused(String),
    /// What an MCP tool returned.
    McpOutput(McpOutput),
    /// The agent has mail or children, so its task goes on.
    MoreToDo,
    Done,
}

/// The settings of a running team that a person keeps an eye on.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Terms {
    pub model: Option<ModelName>,
    /// How many tokens that model takes, if it can be used.
    pub context_window: Option<u64>,
    pub permission: Permission,
    pub max_cost: Option<f64>,
    pub max_tokens: Option<u64>,
}

/// What the team's MCP servers have for agents.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct McpOffer {
    /// This number grows whenever a server's tools are listed anew.
    pub edition: u64,
    pub tools: Vec<McpTool>,
    /// What servers say of how their tools are to be used, by the server's name.
    pub instructions: BTreeMap<String, String>,
}

/// A tool of an MCP server.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct McpTool {
    pub server: String,
    pub spec: ToolSpec,
    /// Whether the server says that the tool changes nothing.
    pub read_only: bool,
    /// Whether models are sent the tool in full, however many others there are.
    #[serde(default)]
    pub is_always_loaded: bool,
}

/// The result of an MCP tool.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct McpOutput {
    pub text: String,
    /// Each image in base64, as the server sent it.
    pub images: Vec<String>,
}

/// What became of a message that is now in its mailbox.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Receipt {
    /// Whether every recipient's process has the message.
    pub delivered: bool,
    /// What the sender should know, such as that nobody will read the message for now.
    pub notes: Vec<String>,
}

/// Why a request was not carried out. The text is for whoever asked.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
pub enum Refusal {
    /// The usage or the settings are wrong, so asking again will not help.
    #[error("{0}")]
    Mistake(String),
    #[error("{0}")]
    Failed(String),
    /// The coordinator is on its way down. The next one may be asked again.
    #[error("the team is stopping")]
    Stopping,
}

impl Receipt {
    /// The word that `swarm send` prints.
    pub fn word(&self) -> &'static str {
        if self.delivered {
            "delivered"
        } else {
            "queued"
        }
    }
}

impl Refusal {
    pub fn mistake(error: impl Display) -> Self {
        Self::Mistake(error.to_string())
    }

    /// Wraps an error together with its causes.
    pub fn failed(error: impl Display) -> Self {
        Self::Failed(format!("{error:#}"))
    }

    /// Describes an answer that does not fit its request, as between two versions of swarm.
    pub fn unexpected() -> Self {
        Self::failed(
            "the coordinator gave an answer that this version of swarm does not expect; \
             restart the team",
        )
    }
}
