//! OpenAI's chat completions, as the many servers that copy it really speak it.

mod reasoning;
mod request;
mod stream;

use super::encoding::to_json;
use super::{Assembler, Dialect, Framing, RequestField};
use crate::config::{Quirk, Target};
use crate::protocol::Conversation;

pub struct Chat;

impl Dialect for Chat {
    fn path(&self) -> &'static str {
        "/chat/completions"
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

    fn cap_field(&self, target: &Target, cap: u64) -> RequestField {
        let name = if target.has(Quirk::NeedsMaxCompletionTokens) {
            "max_completion_tokens"
        } else {
            "max_tokens"
        };
        RequestField {
            name,
            value: cap.into(),
        }
    }

    fn framing(&self) -> Framing {
        Framing::ServerSentEvents
    }

    fn assembler(&self) -> Box<dyn Assembler> {
        Box::<stream::ChatAssembler>::default()
    }
}
