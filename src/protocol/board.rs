//! The team's shared list of things to do.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::Name;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BoardItem {
    /// Counted from 1.
    pub id: usize,
    pub subject: String,
    pub description: String,
    pub blocked_by: Vec<usize>,
    pub status: ItemStatus,
    pub owner: Option<Name>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ItemStatus {
    #[serde(alias = "open")]
    Pending,
    InProgress,
    #[serde(alias = "done")]
    Completed,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BoardRequest {
    Create {
        subject: String,
        description: String,
        blocked_by: Vec<usize>,
    },
    List,
    Claim(Option<usize>),
    Update(usize, ItemStatus),
}

impl fmt::Display for ItemStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
