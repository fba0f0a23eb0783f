//! The lines of a transcript.
//!
//! A worker appends a record before it acts on it, and picks each step from the records alone. So a
//! worker that replaces a dead one goes on where that one stopped.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{
    Cause, Content, Conversation, FileEdit, Millis, Mode, Name, Reply, TaskId, ToolSpec, is_default,
};

/// A message of up to this size fits any context in which an agent can work at all.
const SMALL_MESSAGE_BYTES: usize = 4096;

/// One line of an agent's transcript.
///
/// Positions in a transcript key calls and forks, so no record is ever moved or removed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Record {
    /// Fixes the system prompt and the tools from here on. It recurs only when the team's mode has
    /// changed, the agent has gained a tool, or lines before it were found damaged.
    System {
        prompt: String,
        tools: Vec<ToolSpec>,
        mode: Mode,
        /// How many damaged lines were known when this was written.
        damaged_lines: usize,
    },
    /// A fork starts from this copy of its parent's conversation.
    Inherited {
        conversation: Conversation,
        mode: Mode,
        /// The version of each file that the conversation shows, by its path.
        #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
        files: BTreeMap<String, String>,
    },
    /// The conversation of a try takes the place of all before it.
    TakenOver(Box<TakenOver>),
    /// A task begins.
    Task {
        id: TaskId,
        /// When the agent's checkout was ready. A file that has changed since must be read before
        /// it is replaced.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        began_at: Option<Millis>,
        /// Whether the task before it was cut short, so that its request is still open.
        #[serde(default, skip_serializing_if = "is_default")]
        takes_up_work: bool,
    },
    /// The model is told something: a prompt, mail, or a word from the runtime.
    User {
        #[serde(rename = "text")]
        content: Content,
        /// The ids of the messages in the content. An id that is here is never shown again.
        mail: Vec<String>,
        /// How many bytes at the start of the text are the runtime's own briefing, on the task or
        /// on a flaw in a reply. That part is never restated, and never a reason to withdraw it.
        #[serde(default, skip_serializing_if = "is_default")]
        briefing_bytes: usize,
    },
    /// The conversation gets a message that asks for no answer.
    Noted {
        #[serde(rename = "text")]
        content: Content,
        mail: Vec<String>,
    },
    /// The user has had the conversation start anew. The mail with these ids goes with it.
    Cleared { mail: Vec<String> },
    /// The model has replied.
    Assistant(Reply),
    /// A call with side effects is about to run. Without a result after it, it is never run again.
    ToolStarted { id: String },
    /// The call with this id has ended.
    ToolResult {
        id: String,
        #[serde(rename = "text")]
        content: Content,
        is_error: bool,
        /// The id of a message that has the same text, and so must not be shown as well.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        mail: Option<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        file: Option<FileUse>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        edit: Option<Box<FileEdit>>,
    },
    /// The message with these ids, which the model has not answered, leaves the conversation
    /// because it does not fit the context. Its mail counts as not taken, unless it is refused.
    Withdrawn {
        mail: Vec<String>,
        /// The service's error, if the message is a prompt that is refused for good.
        refusal: Option<String>,
    },
    /// The prompts with these ids are refused, and the model is never shown them.
    Dropped { mail: Vec<String> },
    /// The task must end, since a hook says so or since the prompt with this id is refused.
    Halted {
        cause: Cause,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        mail: Vec<String>,
    },
    /// The work as it stands has passed its check, and is to be reviewed.
    Passed,
    /// A reviewer has found this in the work as it stands.
    Reviewed { findings: Vec<String> },
    /// A skill is in use from here on. Its text is restated after each compaction.
    Skill { name: String, text: String },
    /// The next reply is a summary of all but the last `keep` turns, shortened to `room` bytes.
    Summarising {
        keep: usize,
        room: usize,
        /// If the user has asked for the summary, this is what they want it to dwell on.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        focus: Option<String>,
    },
    /// From here on, this text stands in for those turns.
    Compacted { text: String },
    /// The service refused the conversation's images. From here on, its words stand in for them.
    ImagesRefused { error: String },
    /// A monitor has reported all that happened up to this point of its source.
    Cursor { at: String },
    /// A task has failed with no words of its own model's, and has this much to show.
    Output { text: String },
    /// An undo or a redo has taken back the records from this position on, up to this one.
    Rewound { from: u64 },
}

/// All that an agent needs in order to go on from where one of its tries has ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TakenOver {
    /// The agent that made the try.
    pub from: Name,
    pub conversation: Conversation,
    pub mode: Mode,
    /// The version of each file that the conversation shows, by its path.
    pub files: BTreeMap<String, String>,
    /// The name and the text of each skill in use, the oldest first.
    pub skills: Vec<(String, String)>,
    /// What the try was asked.
    pub prompts: Vec<String>,
    /// The ids that those prompts have for this agent.
    pub mail: Vec<String>,
    /// The try's result or, with a `failure`, how each try has failed.
    pub result: String,
    pub failure: Option<Cause>,
}

/// What a call has done with one file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "use", rename_all = "snake_case")]
pub enum FileUse {
    Read {
        path: String,
        version: String,
    },
    Changed {
        path: String,
        /// `None` if the file also has changes that the agent has not seen.
        version: Option<String>,
    },
}

impl Record {
    /// Whether a message of this size may turn out not to fit, and so may be withdrawn.
    pub fn is_large(message_bytes: usize) -> bool {
        message_bytes > SMALL_MESSAGE_BYTES
    }

    /// A message to the model that has no briefing in it.
    pub fn message(content: impl Into<Content>, mail: Vec<String>) -> Self {
        Self::User {
            content: content.into(),
            mail,
            briefing_bytes: 0,
        }
    }

    /// The ids of the messages that this record deals with for good.
    pub fn mail(&self) -> &[String] {
        match self {
            Self::User { mail, .. }
            | Self::Dropped { mail }
            | Self::Halted { mail, .. }
            | Self::Noted { mail, .. }
            | Self::Cleared { mail } => mail,
            Self::TakenOver(taken) => &taken.mail,
            Self::ToolResult { mail, .. } => mail.as_slice(),
            _ => &[],
        }
    }
}
