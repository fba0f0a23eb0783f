//! The events of the Responses API. Each item is taken whole when it is done, so the deltas serve
//! only to show the text as it comes.

use serde_json::{Map, Value};

use crate::model::ModelError;
use crate::model::dialect::{Assembler, StreamState, stop_reasons};
use crate::model::json::{billed_usd, items, number, parse_arguments, text};
use crate::model::reply::RawReply;
use crate::protocol::{Block, StopReason, ToolCall, Usage};

#[derive(Default)]
pub struct ResponsesAssembler {
    output: Vec<Value>,
    has_begun_item: bool,
    /// The reply is whole once this is known.
    stop: Option<StopReason>,
    usage: Usage,
    billed_usd: Option<f64>,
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
            "response.output_item.added" => {
                self.has_begun_item = true;
                Ok(StreamState::Open)
            }
            "response.output_item.done" => {
                self.output.push(event["item"].clone());
                Ok(StreamState::Open)
            }
            "response.completed" if response["status"] != "incomplete" => {
                Ok(self.end(response, StopReason::Done))
            }
            "response.completed" | "response.incomplete" => {
                Ok(self.end(response, incomplete_reason(response)))
            }
            "response.failed" => Err(ModelError::from_event(response)),
            "error" => Err(ModelError::from_event(event)),
            _ => Ok(StreamState::Open),
        }
    }

    fn has_output(&self) -> bool {
        self.has_begun_item || !self.output.is_empty()
    }

    fn finish(self: Box<Self>) -> Option<RawReply> {
        let mut stop = self.stop?;
        if let Some(refusal) = self.output.iter().find(|item| is_refusal(item)) {
            stop = stop_reasons::refusal(["refusal", &text_of(&refusal["content"])]);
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
            billed_usd: self.billed_usd,
        })
    }
}

impl ResponsesAssembler {
    fn end(&mut self, response: &Value, stop: StopReason) -> StreamState {
        // Some servers give the items only in the closing event.
        if self.output.is_empty() {
            self.output = items(&response["output"]).to_vec();
        }
        for final_item in items(&response["output"]) {
            self.add_late_reasoning(final_item);
        }
        self.usage = parse_usage(&response["usage"]);
        self.billed_usd = billed_usd(&response["usage"]);
        self.stop = Some(stop);
        StreamState::Ended
    }

    /// Azure gives an item's encrypted reasoning only in the closing event.
    fn add_late_reasoning(&mut self, final_item: &Value) {
        const FIELD: &str = "encrypted_content";

        let has_same_id = |item: &&mut Value| item["id"] == final_item["id"];
        if final_item[FIELD].is_string()
            && let Some(item) = self.output.iter_mut().find(has_same_id)
            && item.is_object()
            && text(&item[FIELD]).is_empty()
        {
            item[FIELD] = final_item[FIELD].clone();
        }
    }
}

fn incomplete_reason(response: &Value) -> StopReason {
    match text(&response["incomplete_details"]["reason"]) {
        "" => StopReason::Truncated,
        word => match stop_reasons::parse(word) {
            StopReason::Done => StopReason::Unknown(word.to_owned()),
            other => other,
        },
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
