//! A task is one run of an agent.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::Name;

const ID_LENGTH: usize = 9;
const ALPHABET: &[u8; 36] = b"0123456789abcdefghijklmnopqrstuvwxyz";
const KIND_PREFIXES: &[u8] = b"abrtwmd";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[repr(u8)]
pub enum TaskKind {
    LocalAgent = b'a',
    LocalBash = b'b',
    RemoteAgent = b'r',
    InProcessTeammate = b't',
    LocalWorkflow = b'w',
    MonitorMcp = b'm',
    Dream = b'd',
}

/// The kind's letter and eight random characters of `0-9a-z`.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct TaskId([u8; ID_LENGTH]);

#[derive(Debug, thiserror::Error)]
#[error("not a task id")]
pub struct BadTaskId;

impl TaskId {
    pub fn random(kind: TaskKind, rng: &mut fastrand::Rng) -> Self {
        let mut id = [0; ID_LENGTH].map(|_| ALPHABET[rng.usize(..ALPHABET.len())]);
        id[0] = kind as u8;
        Self(id)
    }

    pub fn is(self, kind: TaskKind) -> bool {
        self.0[0] == kind as u8
    }

    pub fn as_str(&self) -> &str {
        str::from_utf8(&self.0).unwrap_or_default()
    }
}

impl FromStr for TaskId {
    type Err = BadTaskId;

    fn from_str(word: &str) -> Result<Self, BadTaskId> {
        let id: [u8; ID_LENGTH] = word.as_bytes().try_into().map_err(|_| BadTaskId)?;
        let valid = KIND_PREFIXES.contains(&id[0]) && id.iter().all(|byte| ALPHABET.contains(byte));
        valid.then_some(Self(id)).ok_or(BadTaskId)
    }
}

impl TryFrom<String> for TaskId {
    type Error = BadTaskId;

    fn try_from(word: String) -> Result<Self, BadTaskId> {
        word.parse()
    }
}

impl From<TaskId> for String {
    fn from(id: TaskId) -> Self {
        id.as_str().to_owned()
    }
}

impl fmt::Display for TaskId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl fmt::Debug for TaskId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// What is fixed about a task when it is made.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TaskSpec {
    pub id: TaskId,
    pub agent: Name,
    pub description: String,
    /// The task that asked for this one. It gets the result, and cannot finish first. `None` is the user.
    pub parent: Option<TaskId>,
    /// The tool call that started it: a caller that was restarted finds its child by this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub call: Option<String>,
    /// Counts the earlier tasks that its parent started under the same `call`.
    #[serde(default, skip_serializing_if = "super::is_default")]
    pub attempt: u32,
    pub background: bool,
    /// An agent caused it, so it counts against `--max-tasks`.
    pub by_agent: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub budget_tokens: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Pending,
    Running,
    Completed,
    Failed,
    Killed,
}

/// Why a task ended without completing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    BudgetExceeded,
    Crashed,
    ModelError,
    CheckFailed,
    OutOfMemory,
    ExitStatus,
    Stopped,
}

impl Status {
    pub const ALL: [Self; 5] = [
        Self::Running,
        Self::Pending,
        Self::Completed,
        Self::Failed,
        Self::Killed,
    ];

    /// The status of a task that has ended.
    pub fn after(reason: Option<Reason>) -> Self {
        match reason {
            None => Self::Completed,
            Some(Reason::Stopped) => Self::Killed,
            Some(_) => Self::Failed,
        }
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for TaskKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
