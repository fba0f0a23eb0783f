//! Mail, at each stage of its way.
//!
//! A sender writes a [`Letter`] to a socket, and gets an [`Acknowledgement`]. The mailbox stores it
//! as a [`Message`]. The coordinator hands it to the worker as a [`Delivery`]. One id goes through
//! all of these, so that a message is stored once and shown once.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Content, Millis, Name, Notification, Refusal};

/// The most bytes in one message or prompt.
pub const MAX_TEXT_BYTES: usize = 4 << 20;

/// Refuses text that is blank or too long. `noun` says what it is, such as "message" or "prompt".
pub fn check_text(noun: &str, text: &str) -> Result<(), Refusal> {
    if text.trim().is_empty() {
        return Err(Refusal::Mistake(format!("the {noun} is empty")));
    }
    if text.len() > MAX_TEXT_BYTES {
        let mebibytes = MAX_TEXT_BYTES >> 20;
        return Err(Refusal::Mistake(format!(
            "a {noun} holds at most {mebibytes} MiB; put the text in a file and name the file"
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
    /// When the message was sent. A line that was written by hand may not say.
    pub timestamp: Option<Millis>,
    /// Whether the recipient has taken the message.
    pub read: bool,
}

impl Message {
    /// A message that has not been read yet.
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

/// What anyone may write to an agent's socket.
#[derive(Debug, Serialize, Deserialize)]
pub struct Letter {
    /// A letter that is sent twice with one id is stored once. Without an id, it gets a fresh one.
    pub id: Option<String>,
    pub from: String,
    pub text: String,
}

/// The line that answers a [`Letter`].
#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "status", rename_all = "snake_case")]
pub enum Acknowledgement {
    /// The letter is stored, and has been passed on to its recipient.
    Delivered { id: String },
    /// The letter is stored, and waits in the mailbox.
    Queued { id: String },
    /// The letter was not taken.
    Refused { error: String },
}

/// Something for an agent to take into its conversation, once.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Delivery {
    /// The transcript records this id, and a delivery whose id it has is never shown again.
    pub id: String,
    pub payload: Payload,
}

/// What a delivery holds.
///
/// The coordinator decides which kind it is, so that no sender can pose as another kind.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Payload {
    /// The words of whoever gave the task.
    Prompt(Content),
    /// A prompt that the user has typed. Hooks may refuse it, and it may name a command.
    UsersPrompt(Content),
    /// A message from an agent or a person. It is information, and never an approval.
    Letter { from: String, text: String },
    /// The end of a task that the agent has asked for.
    Result(Arc<Notification>),
    /// A word from the runtime that is worth no model call of its own.
    Reminder(String),
}

impl Payload {
    pub fn is_from_user(&self) -> bool {
        match self {
            Self::UsersPrompt(_) => true,
            Self::Letter { from, .. } => from == Name::user().as_str(),
            Self::Prompt(_) | Self::Result(_) | Self::Reminder(_) => false,
        }
    }
}
