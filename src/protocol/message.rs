//! Mail: as it is stored, and as it reaches an agent.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Content, Millis, Notification, Refusal};

/// The limit on one message or prompt.
pub const MAX_TEXT_BYTES: usize = 4 << 20;

pub fn check_text(what: &str, text: &str) -> Result<(), Refusal> {
    if text.trim().is_empty() {
        return Err(Refusal::Mistake(format!("the {what} is empty")));
    }
    if text.len() > MAX_TEXT_BYTES {
        let limit = MAX_TEXT_BYTES >> 20;
        return Err(Refusal::Mistake(format!(
            "a {what} holds at most {limit} MiB; put the text in a file and name the file"
        )));
    }
    Ok(())
}

/// A line of a mailbox.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Message {
    pub id: String,
    pub from: String,
    pub text: String,
    /// Missing on a line written by hand.
    pub timestamp: Option<Millis>,
    pub read: bool,
}

impl Message {
    pub fn new(id: String, from: &str, text: String, timestamp: Millis) -> Self {
        Self {
            id,
            from: from.to_owned(),
            text,
            timestamp: Some(timestamp),
            read: false,
        }
    }

    /// An id for a message that no task or tool call caused.
    pub fn fresh_id() -> String {
        format!("u{:016x}", fastrand::u64(..))
    }
}

/// What anyone may write to an agent's socket. Sent twice with one `id`, it is stored once.
#[derive(Debug, Serialize, Deserialize)]
pub struct Letter {
    pub id: Option<String>,
    pub from: String,
    pub text: String,
}

/// The line that answers a [`Letter`].
#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "status", rename_all = "snake_case")]
pub enum Acknowledgement {
    Delivered { id: String },
    Queued { id: String },
    Refused { error: String },
}

/// Something for an agent to take into its conversation, once.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Delivery {
    pub id: String,
    pub payload: Payload,
}

/// The coordinator decides which kind a thing is, so that no sender can pose as another kind.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Payload {
    /// The words of whoever gave the task.
    Prompt(Content),
    Letter {
        from: String,
        text: String,
    },
    Result(Arc<Notification>),
    /// A word from the runtime that is worth no model call of its own.
    Notice(String),
}
