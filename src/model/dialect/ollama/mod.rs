//! Ollama's own chat API. Its OpenAI-style one cannot set the context size, and drops old messages
//! in silence when they do not fit.

mod request;
mod stream;

use serde_json::json;

use super::encoding::to_json;
use super::{Assembler, Dialect, Framing, RequestField};
use crate::config::Target;
use crate::model::{Fault, ModelError};
use crate::protocol::Conversation;

/// Hardly any text has tokens this long on average, so a guess with it errs towards too few.
const MAX_BYTES_PER_TOKEN: u64 = 5;

pub struct Ollama;

impl Dialect for Ollama {
    fn path(&self) -> &'static str {
        "/api/chat"
    }

    /// The effort is not sent, since servers refuse a field that they do not know.
    fn encode(
        &self,
        target: &Target,
        conversation: &Conversation,
        _effort: Option<&str>,
    ) -> serde_json::Result<Vec<u8>> {
        to_json(&request::Request::new(target, conversation))
    }

    /// The cap is one of the options, so all of them are written with it.
    fn cap_field(&self, target: &Target, cap: u64) -> RequestField {
        let mut options = json!({"num_ctx": target.context_window, "num_predict": cap});
        if let Some(penalty) = target.class.profile().repeat_penalty {
            options["repeat_penalty"] = penalty.into();
        }
        if let Some(temperature) = target.class.profile().temperature {
            options["temperature"] = temperature.into();
        }
        RequestField {
            name: "options",
            value: options,
        }
    }

    fn framing(&self) -> Framing {
        Framing::Lines
    }

    fn assembler(&self) -> Box<dyn Assembler> {
        Box::<stream::OllamaAssembler>::default()
    }

    /// Releases that do not know `truncate` would drop messages, so plain cases are caught here.
    fn check_size(&self, target: &Target, request_bytes: u64) -> Result<(), ModelError> {
        if request_bytes / MAX_BYTES_PER_TOKEN > target.context_window {
            let message = "the conversation exceeds the context window";
            return Err(ModelError::new(Fault::Overflow, message));
        }
        Ok(())
    }

    fn not_found_hint(&self, target: &Target) -> String {
        format!("try `ollama pull {}`", target.id)
    }
}
