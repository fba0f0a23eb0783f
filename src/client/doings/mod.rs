//! What agents say and do, in full.
//!
//! The journal knows only that a call was made and how it ended. The call's input and its result
//! are in the agent's transcript, from where this module puts them among the journal's entries.

mod detailed;
mod reader;

use std::sync::Arc;

use anyhow::Result;

use super::Team;
use crate::protocol::{FileEdit, Name, TaskId, ToolCall};
use crate::store::TranscriptReader;
pub use detailed::{Detail, DetailedFeed};
use reader::DoingReader;

/// One thing in an agent's conversation.
#[derive(Clone, Debug)]
pub struct Doing {
    pub agent: Name,
    pub task: TaskId,
    /// The place of its record in the transcript.
    pub position: u64,
    pub kind: DoingKind,
}

#[derive(Clone, Debug)]
pub enum DoingKind {
    /// The agent is given a prompt.
    Prompted(String),
    Said(String),
    Called(Call),
    Returned(CallResult),
    /// The conversation starts anew.
    Cleared,
}

#[derive(Clone, Debug)]
pub struct Call {
    /// The call's key, by which the journal knows it.
    pub key: String,
    pub call: Arc<ToolCall>,
}

#[derive(Clone, Debug)]
pub struct CallResult {
    pub of: Call,
    pub output: String,
    pub is_error: bool,
    pub edit: Option<Box<FileEdit>>,
}

/// An agent's conversation as it remembers it.
#[derive(Default)]
pub struct Recollection {
    pub doings: Vec<Doing>,
    /// How many tokens the conversation had at its latest reply, unless it was compacted since.
    pub tokens: u64,
}

impl Recollection {
    pub fn read(team: &Team, agent: &Name) -> Result<Self> {
        let transcript = TranscriptReader::new(&team.dir, agent);
        let mut reader = DoingReader::new(agent.clone(), transcript);

        let mut doings = Vec::new();
        reader.read(|doing| match doing.kind {
            DoingKind::Cleared => doings.clear(),
            _ => doings.push(doing),
        })?;
        let tokens = reader.tokens;
        Ok(Self { doings, tokens })
    }
}
