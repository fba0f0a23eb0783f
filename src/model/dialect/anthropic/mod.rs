//! Anthropic's Messages API.

mod request;
mod stream;

use reqwest::RequestBuilder;

use super::encoding::to_json;
use super::{Assembler, Dialect, Framing, RequestField};
use crate::config::Target;
use crate::protocol::Conversation;

const VERSION: &str = "2023-06-01";

pub struct Anthropic;

impl Dialect for Anthropic {
    fn path(&self) -> &'static str {
        "/v1/messages"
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
            name: "max_tokens",
            value: cap.into(),
        }
    }

    fn framing(&self) -> Framing {
        Framing::ServerSentEvents
    }

    fn assembler(&self) -> Box<dyn Assembler> {
        Box::<stream::AnthropicAssembler>::default()
    }

    fn add_headers(&self, request: RequestBuilder) -> RequestBuilder {
        request.header("anthropic-version", VERSION)
    }
}
