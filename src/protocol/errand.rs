//! The tasks that the runtime starts by itself, and what becomes of their work.

use serde::{Deserialize, Serialize};

use super::{Cause, Name, TaskId};

/// Why the runtime has started a task. No model is shown the notification of such a task.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Errand {
    /// One of several tries at its parent's work, side by side. They are numbered from 1.
    Attempt(u32),
    /// One more try at its parent's work, on another model.
    Escalation,
    /// A review of its parent's work.
    Review,
    /// A teammate is to take the item of the board that has this id.
    BoardItem(usize),
    /// A dream that has come due.
    Memory,
}

/// An errand that an agent's worker asks for. Asked for twice, it is started once.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ErrandRequest {
    Attempt(u32),
    Escalation {
        /// How the earlier tries have failed.
        failures: String,
        /// The messages that the first try has read, as a model is shown them.
        letters: Vec<String>,
    },
    /// `position` is where the transcript says that the work has passed its check.
    Review {
        position: u64,
        prompt: String,
    },
}

/// How far an agent has come with its attempts and its escalation.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Tries {
    /// It has none, or they are over.
    #[default]
    Closed,
    Open,
    /// The escalation has been started, after the failures that the text describes.
    Escalated(String),
}

/// The choice of one try as an agent's work.
///
/// From then on the agent has that try's conversation, worktree and model, so it can be merged,
/// written to and resumed like any other.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Takeover {
    /// The agent's own task in which the choice was made.
    pub during: TaskId,
    /// The agent that made the chosen try, and its task.
    pub from: Name,
    pub task: TaskId,
    /// The tasks of the other tries.
    pub others: Vec<TaskId>,
    /// The owners of the worktrees that are no longer needed.
    pub discarded: Vec<Name>,
    /// The ids of the agent's prompts that the try was given.
    pub prompts: Vec<String>,
    /// This is set if no try has passed, so that the chosen one is only partial work.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<TriesFailure>,
}

/// The end of a task none of whose tries has passed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TriesFailure {
    pub cause: Cause,
    /// Says how each try has failed.
    pub account: String,
}

impl Errand {
    /// Whether the task does its parent's own work.
    pub fn is_try(self) -> bool {
        matches!(self, Self::Attempt(_) | Self::Escalation)
    }
}

impl ErrandRequest {
    pub fn errand(&self) -> Errand {
        match self {
            Self::Attempt(number) => Errand::Attempt(*number),
            Self::Escalation { .. } => Errand::Escalation,
            Self::Review { .. } => Errand::Review,
        }
    }
}
