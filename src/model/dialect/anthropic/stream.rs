//! The events of the Messages API: blocks start and grow by deltas, and then the message stops.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::model::ModelError;
use crate::model::dialect::{Assembler, StreamState, stop_reasons};
use crate::model::json::{number, parse_arguments, text};
use crate::model::reply::RawReply;
use crate::protocol::{Block, StopReason, ToolCall, Usage};

/// The fields of a block to which a delta adds, by a field of the same name.
const GROWING_FIELDS: [&str; 3] = ["text", "thinking", "signature"];

#[derive(Default)]
pub struct AnthropicAssembler {
    /// The blocks by their index in the message.
    blocks: BTreeMap<u64, PartialBlock>,
    stop: Option<StopReason>,
    usage: Usage,
    state: StreamState,
}

struct PartialBlock {
    /// The block as it started, with the deltas so far.
    json: Value,
    /// The fragments so far of a tool call's input.
    input: String,
}

impl Assembler for AnthropicAssembler {
    fn text_in<'a>(&self, event: &'a Value) -> &'a str {
        text(&event["delta"]["text"])
    }

    fn feed(&mut self, event: &Value) -> Result<StreamState, ModelError> {
        let index = number(&event["index"]);
        match text(&event["type"]) {
            "message_start" => self.update_usage(&event["message"]["usage"]),
            "content_block_start" => {
                let block = PartialBlock {
                    json: event["content_block"].clone(),
                    input: String::new(),
                };
                self.blocks.insert(index, block);
            }
            "content_block_delta" => {
                if let Some(block) = self.blocks.get_mut(&index) {
                    block.extend(&event["delta"]);
                }
            }
            "message_delta" => {
                self.update_usage(&event["usage"]);
                if let Some(reason) = event["delta"]["stop_reason"].as_str() {
                    self.stop = Some(stop_reason(reason, &event["delta"]["stop_details"]));
                }
            }
            "message_stop" => self.state = StreamState::Ended,
            "error" => return Err(ModelError::from_event(event)),
            // Pings, the ends of blocks and kinds that the API may add carry nothing for the reply.
            _ => {}
        }
        Ok(self.state)
    }

    fn has_output(&self) -> bool {
        !self.blocks.is_empty()
    }

    fn finish(self: Box<Self>) -> Option<RawReply> {
        if self.state == StreamState::Open {
            return None;
        }
        let blocks = self.blocks.into_values().map(PartialBlock::finish);
        Some(RawReply {
            blocks: blocks.collect(),
            stop: self.stop.unwrap_or(StopReason::Done),
            usage: self.usage,
            billed_usd: None,
        })
    }
}

impl AnthropicAssembler {
    /// The figures are running totals, and an event may give only some of them.
    fn update_usage(&mut self, reported: &Value) {
        let before = self.usage;
        let latest = |field: &str, before: u64| reported[field].as_u64().unwrap_or(before);
        self.usage = Usage {
            input: latest("input_tokens", before.input),
            cache_read: latest("cache_read_input_tokens", before.cache_read),
            cache_write: latest("cache_creation_input_tokens", before.cache_write),
            output: latest("output_tokens", before.output),
        };
    }
}

impl PartialBlock {
    fn extend(&mut self, delta: &Value) {
        let Value::Object(fields) = &mut self.json else {
            return;
        };

        self.input.push_str(text(&delta["partial_json"]));
        for name in GROWING_FIELDS {
            let Some(more) = delta[name].as_str() else {
                continue;
            };
            if let Value::String(so_far) = fields.entry(name).or_insert_with(|| "".into()) {
                so_far.push_str(more);
            }
        }
    }

    fn finish(self) -> Block {
        match text(&self.json["type"]) {
            "text" => Block::Text(text(&self.json["text"]).to_owned()),
            "tool_use" => {
                let id = text(&self.json["id"]);
                let name = text(&self.json["name"]);
                Block::Call(ToolCall::new(id, name, self.call_input()))
            }
            _ => Block::Native(self.json),
        }
    }

    /// Some servers give the whole input at the start of the block, and send no fragments.
    fn call_input(&self) -> Value {
        let at_start = &self.json["input"];
        if self.input.is_empty() && at_start.is_object() {
            return at_start.clone();
        }
        parse_arguments(&self.input)
    }
}

fn stop_reason(word: &str, details: &Value) -> StopReason {
    match stop_reasons::parse(word) {
        StopReason::Refused(_) => stop_reasons::refusal([
            word,
            text(&details["category"]),
            text(&details["explanation"]),
        ]),
        other => other,
    }
}
