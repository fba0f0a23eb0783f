//! OpenAI's Responses API, with nothing stored on the service.
//!
//! The service wants its output items back as they came, with their ids. So a message item is kept
//! as a native block without its content, the envelope, followed by that content as a text block.

mod request;
mod stream;

use super::encoding::to_json;
use super::{Assembler, Dialect, Framing, RequestField};
use crate::config::Target;
use crate::protocol::Conversation;

pub struct Responses;

impl Dialect for Responses {
    fn path(&self) -> &'static str {
        "/responses"
    }

    fn encode(
        &self,
        target: &Target,
        conversation: &Conversation,
        effort: Option<&str>,
    ) -> serde_json::Result<Vec<u8>> {
        to_json(&request::Request::new(target, conversation, effort))
    }

    fn cap_field(&self, _target: &Target, cap: u64) -> RequestField {
        RequestField {
            name: "max_output_tokens",
            value: cap.into(),
        }
    }

    fn framing(&self) -> Framing {
        Framing::ServerSentEvents
    }

    fn assembler(&self) -> Box<dyn Assembler> {
        Box::<stream::ResponsesAssembler>::default()
    }
}
