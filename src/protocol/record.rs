//! The lines of a transcript.

use serde::{Deserialize, Serialize};

use super::{Content, Conversation, Mode, Reply, TaskId, ToolSpec};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Record {
    /// Fixes the system prompt and the tools from here on. It recurs only when the team's mode has
    /// changed or lines before it were found damaged.
    System {
        prompt: String,
        tools: Vec<ToolSpec>,
        mode: Mode,
        damaged_lines: usize,
    },
    /// What a fork starts from.
    Inherited {
        conversation: Conversation,
        mode: Mode,
    },
    /// A task begins.
    Task {
        id: TaskId,
    },
    /// `mail` holds the ids of the messages in the text; an id recorded here is never shown again.
    User {
        #[serde(rename = "text")]
        content: Content,
        mail: Vec<String>,
    },
    Assistant(Reply),
    /// A call with side effects is about to run. Without a result after it, it is never run again.
    ToolStarted {
        id: String,
    },
    ToolResult {
        id: String,
        #[serde(rename = "text")]
        content: Content,
        is_error: bool,
        /// The mailbox copy of this same text.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        mail: Option<String>,
    },
    /// The next reply is a summary of all but the last `keep` turns, from a digest of `room` bytes.
    Summarising {
        keep: usize,
        room: usize,
    },
    /// From here on, this text stands in for those turns.
    Compacted {
        text: String,
    },
    /// How far a monitor has reported.
    Cursor {
        at: String,
    },
    /// What a task with no model has to show for itself, having failed.
    Output {
        text: String,
    },
}

impl Record {
    /// The ids of the messages that this record takes into the conversation.
    pub fn mail(&self) -> &[String] {
        match self {
            Self::User { mail, .. } => mail,
            Self::ToolResult { mail, .. } => mail.as_slice(),
            _ => &[],
        }
    }
}
