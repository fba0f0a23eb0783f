//! The board: the team's shared list of things to do.
//!
//! Agents reach it through the tools `TaskCreate`, `TaskList`, `TaskClaim` and `TaskUpdate`. An
//! item is not a task, but one that is free wakes an idle teammate.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::Name;

/// One thing to do.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BoardItem {
    /// Items are numbered from 1, in the order in which they were created.
    pub id: usize,
    pub subject: String,
    pub description: String,
    /// The items that must be completed before this one can be claimed.
    pub blocked_by: Vec<usize>,
    pub status: ItemStatus,
    /// The agent that has claimed the item.
    pub owner: Option<Name>,
}

/// How far an item has come. The aliases are other words that models use for the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ItemStatus {
    #[serde(alias = "open")]
    Pending,
    InProgress,
    #[serde(alias = "done")]
    Completed,
}

/// What an agent can ask of the board.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BoardRequest {
    Create {
        subject: String,
        description: String,
        blocked_by: Vec<usize>,
    },
    List,
    /// Takes the item with this id, or with `None` the first that is free.
    Claim(Option<usize>),
    /// Sets the status of the item with this id.
    Update(usize, ItemStatus),
}

impl BoardItem {
    pub fn is_open(&self) -> bool {
        self.status != ItemStatus::Completed
    }
}

/// A status is shown as it is stored.
impl fmt::Display for ItemStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
