//! The events of the Responses API. Each item is taken whole when it is done, so the deltas serve
//! only to show the text as it comes.

use serde_json::{Map, Value};

use crate::model::ModelError;
use crate::model::dialect::{Assembler, StreamState};
use crate::model::json::{items, number, parse_arguments, text};
use crate::model::reply::RawReply;
use crate::protocol::{Block, StopReason, ToolCall, Usage};

#[derive(Default)]
pub struct ResponsesAssembler {
    output: Vec<Value>,
    /// The reply is whole once this is known.
    stop: Option<StopReason>,
    usage: Usage,
}

impl Assembler for ResponsesAssembler {
    fn text_in<'a>(&self, event: &'a Value) -> &'a str {
        if event["type"] == "response.output_text.delta" {
            text(&event["delta"])
        } else {
            ""
        }
    }

    fn feed(&mut self, event: &Value) -> Result<StreamState, ModelError> {
        let response = &event["response"];
        match text(&event["type"]) {
            "response.output_item.done" => {
                self.output.push(event["item"].clone());
                Ok(StreamState::Open)
            }
            "response.completed" => Ok(self.end(response, StopReason::Done)),
            "response.incomplete" => Ok(self.end(response, incomplete_reason(response))),
            "response.failed" => Err(ModelError::from_event(response)),
            "error" => Err(ModelError::from_event(event)),
            _ => Ok(StreamState::Open),
        }
    }

    fn finish(self: Box<Self>) -> Option<RawReply> {
        let mut stop = self.stop?;
        if self.output.iter().any(is_refusal) {
            stop = StopReason::Refused("refusal".into());
        }

        let mut blocks = Vec::new();
        for item in self.output {
            if let Value::Object(item) = item {
                blocks.extend(blocks_of(item));
            }
        }
        Some(RawReply {
            blocks,
            stop,
            usage: self.usage,
        })
    }
}

impl ResponsesAssembler {
    fn end(&mut self, response: &Value, stop: StopReason) -> StreamState {
        // Some servers give the items only in the closing event.
        if self.output.is_empty() {
            self.output = items(&response["output"]).to_vec();
        }
        self.usage = parse_usage(&response["usage"]);
        self.stop = Some(stop);
        StreamState::Ended
    }
}

fn incomplete_reason(response: &Value) -> StopReason {
    match text(&response["incomplete_details"]["reason"]) {
        "content_filter" => StopReason::Refused("content_filter".into()),
        _ => StopReason::Truncated,
    }
}

fn parse_usage(usage: &Value) -> Usage {
    let prompt = number(&usage["input_tokens"]);
    let cache_read = number(&usage["input_tokens_details"]["cached_tokens"]);
    let cache_write = number(&usage["input_tokens_details"]["cache_write_tokens"]);
    let output = number(&usage["output_tokens"]);
    Usage::from_inclusive(prompt, cache_read, cache_write, output)
}

fn is_refusal(item: &Value) -> bool {
    let parts = items(&item["content"]);
    item["type"] == "message" && parts.iter().any(|part| part["type"] == "refusal")
}

fn blocks_of(mut item: Map<String, Value>) -> Vec<Block> {
    match item.get("type").map(text) {
        Some("message") => {
            let content = take_field(&mut item, "content");
            vec![Block::Native(item.into()), Block::Text(text_of(&content))]
        }
        Some("function_call") => vec![Block::Call(call_of(item))],
        _ => vec![Block::Native(item.into())],
    }
}

/// All that a message's content says, be it an answer or a refusal.
fn text_of(content: &Value) -> String {
    let mut whole = String::new();
    for part in items(content) {
        whole.push_str(text(&part["text"]));
        whole.push_str(text(&part["refusal"]));
    }
    whole
}

/// Takes the fields that we know out of the item. The rest goes back with the call.
fn call_of(mut item: Map<String, Value>) -> ToolCall {
    item.shift_remove("type");
    let id = take_field(&mut item, "call_id");
    let name = take_field(&mut item, "name");
    let arguments = take_field(&mut item, "arguments");
    ToolCall {
        id: text(&id).to_owned(),
        name: text(&name).to_owned(),
        input: parse_arguments(text(&arguments)),
        native: item,
    }
}

/// Removes a field, and keeps the others in their order.
fn take_field(item: &mut Map<String, Value>, name: &str) -> Value {
    item.shift_remove(name).unwrap_or(Value::Null)
}
