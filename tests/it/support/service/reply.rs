//! What the service answers, and when.

use std::sync::{Arc, OnceLock};

use crate::support::tool_use::ToolUse;

/// The answer to one call.
///
/// Start from [`say`], [`use_tools`], [`refuse`], [`raw`] or [`http`], and set rarer fields with
/// struct update syntax: `Reply { is_cut: true, ..say("half") }`.
#[derive(Clone, Default)]
pub struct Reply {
    /// The model's text, or the error message of a refusal.
    pub text: String,
    pub tool_uses: Vec<ToolUse>,
    /// The reason that the model gives for stopping, if it is not `end_turn`.
    pub stop_reason: Option<&'static str>,
    /// The output tokens that are reported and billed, whatever the length of the text.
    pub output_tokens: u64,
    /// Whether the stream breaks off before the events that end the message.
    pub is_cut: bool,
    /// The HTTP status of a refusal, which is sent at once and is not billed.
    pub error_status: Option<u16>,
    /// The status and headers to send in place of the usual ones.
    pub raw_head: Option<String>,
    /// The body to send in place of Anthropic's stream of events.
    pub raw_body: Option<String>,
    /// The gate that must open before the reply is sent.
    pub gate: Option<Gate>,
}

impl Reply {
    /// Holds the reply back until the gate opens.
    pub fn after(mut self, gate: &Gate) -> Self {
        self.gate = Some(gate.clone());
        self
    }

    /// Holds the reply back for good, so that its agent waits until something stops it.
    pub fn never_sent(self) -> Self {
        self.after(&Gate::default())
    }
}

/// Replies with a text and no tool call, which ends the agent's turn.
pub fn say(text: impl Into<String>) -> Reply {
    Reply {
        text: text.into(),
        ..Reply::default()
    }
}

/// Replies with these tool calls, all in one message.
pub fn use_tools(tool_uses: impl IntoIterator<Item = ToolUse>) -> Reply {
    Reply {
        tool_uses: tool_uses.into_iter().collect(),
        ..Reply::default()
    }
}

/// Replies with an HTTP error in Anthropic's form.
pub fn refuse(status: u16, message: &str) -> Reply {
    Reply {
        error_status: Some(status),
        ..say(message)
    }
}

/// Replies with status 200 and exactly this body, as for another provider's dialect.
pub fn raw(body: impl ToString) -> Reply {
    Reply {
        raw_body: Some(body.to_string()),
        ..Reply::default()
    }
}

/// Replies as any web server. `head` is the status and the headers: `"301 Moved\r\nlocation: /"`.
pub fn http(head: impl Into<String>, body: impl ToString) -> Reply {
    Reply {
        raw_head: Some(head.into()),
        ..raw(body)
    }
}

/// Holds replies back, so that a test can act while an agent waits for the model.
///
/// A gate starts closed, and stays open once it is opened. Its clones are the same gate.
#[derive(Clone, Default)]
pub struct Gate {
    opened: Arc<OnceLock<()>>,
}

impl Gate {
    /// Lets through the replies that are waiting, and all later ones.
    pub fn open(&self) {
        self.opened.get_or_init(|| ());
    }

    pub(super) fn wait_until_open(&self) {
        self.opened.wait();
    }
}
