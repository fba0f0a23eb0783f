//! Requests that need slow work, such as reading many files or running git, before the machine
//! can decide anything.
//!
//! The coordinator runs each on a thread of its own. See `coordinator::operations`.

use serde::{Deserialize, Serialize};

use super::ModelName;

/// A piece of slow work that a client or an agent asks of the coordinator.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Operation {
    /// Starts a task that distils finished transcripts into the team's memory.
    /// The answer is `Response::Started`.
    Dream { model: Option<ModelName> },
}

impl Operation {
    /// Whether the operation acts with the user's own permissions, so that no agent may ask for it.
    pub fn is_users_only(&self) -> bool {
        match self {
            Self::Dream { .. } => true,
        }
    }
}
