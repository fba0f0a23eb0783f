//! The lines of Ollama's answer: pieces of text and whole calls, until one says that it is done.

use serde_json::{Value, json};

use crate::model::ModelError;
use crate::model::dialect::{Assembler, StreamState, stop_reasons};
use crate::model::json::{items, number, text};
use crate::model::reply::RawReply;
use crate::protocol::{Block, StopReason, ToolCall, Usage};

#[derive(Default)]
pub struct OllamaAssembler {
    content: String,
    thinking: String,
    calls: Vec<ToolCall>,
    /// The reply is whole once this is known.
    stop: Option<StopReason>,
    usage: Usage,
}

impl Assembler for OllamaAssembler {
    fn text_in<'a>(&self, event: &'a Value) -> &'a str {
        text(&event["message"]["content"])
    }

    fn feed(&mut self, event: &Value) -> Result<StreamState, ModelError> {
        if !event["error"].is_null() {
            return Err(ModelError::from_event(event));
        }

        let message = &event["message"];
        self.content.push_str(text(&message["content"]));
        self.thinking.push_str(text(&message["thinking"]));
        for call in items(&message["tool_calls"]) {
            self.calls.push(parse_call(call));
        }
        if event["done"] != true {
            return Ok(StreamState::Open);
        }

        self.stop = match text(&event["done_reason"]) {
            // Older releases give no reason.
            "" => Some(StopReason::Done),
            word => Some(stop_reasons::parse(word)),
        };
        self.usage = Usage {
            input: number(&event["prompt_eval_count"]),
            output: number(&event["eval_count"]),
            ..Usage::default()
        };
        Ok(StreamState::Ended)
    }

    fn has_output(&self) -> bool {
        !self.content.is_empty() || !self.thinking.is_empty() || !self.calls.is_empty()
    }

    fn finish(self: Box<Self>) -> Option<RawReply> {
        let stop = self.stop?;

        let mut blocks = Vec::new();
        if !self.thinking.is_empty() {
            blocks.push(Block::Native(json!({"thinking": self.thinking})));
        }
        blocks.push(Block::Text(self.content));
        blocks.extend(self.calls.into_iter().map(Block::Call));
        Some(RawReply {
            blocks,
            stop,
            usage: self.usage,
            billed_usd: None,
        })
    }
}

fn parse_call(call: &Value) -> ToolCall {
    let function = &call["function"];
    let input = match &function["arguments"] {
        Value::Null => json!({}),
        arguments => arguments.clone(),
    };
    ToolCall::new(text(&call["id"]), text(&function["name"]), input)
}
