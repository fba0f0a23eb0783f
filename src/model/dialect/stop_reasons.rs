//! The words with which services say why a reply has ended.
//!
//! Servers that copy one API mix in the words of others, so all dialects share this list. A word
//! that is not here is never taken for a proper end.

use crate::protocol::{StopReason, text};

/// How much is kept of a service's word or explanation.
const MAX_CHARS: usize = 500;

pub fn parse(word: &str) -> StopReason {
    match word.to_lowercase().as_str() {
        "stop" | "end" | "end_turn" | "stop_sequence" | "eos" | "eos_token" | "complete"
        | "completed" | "tool_calls" | "tool_call" | "tool_use" | "function_call" => {
            StopReason::Done
        }
        "pause_turn" => StopReason::Paused,
        "length" | "max_tokens" | "max_output_tokens" => StopReason::Truncated,
        "model_context_window_exceeded" | "context_length_exceeded" | "model_length" => {
            StopReason::ContextFull
        }
        "refusal" | "content_filter" | "sensitive" | "safety" | "schema_enforcement_failed" => {
            refusal([word])
        }
        _ => StopReason::Unknown(text::preview(word, MAX_CHARS)),
    }
}

/// A refusal, with what the service has said of it: its word, its category or its explanation.
pub fn refusal<'a>(details: impl IntoIterator<Item = &'a str>) -> StopReason {
    let given: Vec<&str> = details.into_iter().filter(|it| !it.is_empty()).collect();
    StopReason::Refused(text::preview(&given.join(": "), MAX_CHARS))
}
