//! Anthropic's Messages API.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{Assembled, Assembler, ModelError, Target, arguments_of, number, parse_arguments, text, with_tools};
use crate::protocol::{Block, Conversation, Stop, ToolCall, Turn, Usage};

pub const VERSION: &str = "2023-06-01";

pub fn request(target: &Target, conversation: &Conversation) -> Value {
    let native_from = conversation.native_from(&target.name);
    let mut messages: Vec<(&str, Vec<Value>)> = Vec::new();
    for (index, turn) in conversation.turns.iter().enumerate() {
        let (role, content) = content_of(turn, index >= native_from);
        match messages.last_mut() {
            _ if content.is_empty() => {}
            Some((last_role, earlier)) if *last_role == role => earlier.extend(content),
            _ => messages.push((role, content)),
        }
    }
    // The last mark writes the cache. The one before reads what the previous call wrote, however
    // many blocks lie between; the one on the system prompt serves every agent of the same type.
    let cached = json!({"type": "ephemeral"});
    for block in messages.iter_mut().rev().filter(|(role, _)| *role == "user").take(2).filter_map(|m| m.1.last_mut()) {
        block["cache_control"] = cached.clone();
    }
    let mut body = json!({"model": target.id, "stream": true});
    body["system"] = json!([{"type": "text", "text": conversation.system, "cache_control": cached}]);
    body = with_tools(
        body,
        conversation,
        |tool| json!({"name": tool.name, "description": tool.description, "input_schema": tool.schema}),
    );
    let message = |(role, content)| Value::from_iter([("role", Value::from(role)), ("content", Value::Array(content))]);
    body["messages"] = messages.into_iter().map(message).collect();
    body
}

fn content_of(turn: &Turn, with_native: bool) -> (&'static str, Vec<Value>) {
    match turn {
        Turn::User(text) => ("user", vec![json!({"type": "text", "text": text})]),
        Turn::Results(results) => {
            let blocks = results.iter().map(|result| {
                json!({"type": "tool_result", "tool_use_id": result.id, "content": result.text, "is_error": result.is_error})
            });
            ("user", blocks.collect())
        }
        // A turn of nothing but thinking is refused, like an empty one.
        Turn::Assistant { blocks, .. } if blocks.iter().all(|block| matches!(block, Block::Native(_))) => {
            ("assistant", Vec::new())
        }
        Turn::Assistant { blocks, .. } => {
            let blocks = blocks.iter().filter_map(|block| match block {
                Block::Text(text) => Some(json!({"type": "text", "text": text})),
                Block::Call(call) => {
                    Some(json!({"type": "tool_use", "id": call.id, "name": call.name, "input": arguments_of(call)}))
                }
                Block::Native(native) => with_native.then(|| native.clone()),
            });
            ("assistant", blocks.collect())
        }
    }
}

#[derive(Default)]
pub struct Stream {
    /// Each block as it started, with the fragments of its tool input.
    blocks: BTreeMap<u64, (Value, String)>,
    stop: Option<Stop>,
    usage: Usage,
    ended: bool,
}

impl Stream {
    /// The figures are running totals.
    fn count(&mut self, usage: &Value) {
        let Usage { input, cache_read, cache_write, output } = &mut self.usage;
        for (field, total) in [
            ("input_tokens", input),
            ("cache_read_input_tokens", cache_read),
            ("cache_creation_input_tokens", cache_write),
            ("output_tokens", output),
        ] {
            *total = usage[field].as_u64().unwrap_or(*total);
        }
    }

    fn extend_block(&mut self, index: u64, delta: &Value) {
        let Some((Value::Object(block), input)) = self.blocks.get_mut(&index) else { return };
        input.push_str(text(&delta["partial_json"]));
        for field in ["text", "thinking", "signature"] {
            if let Some(more) = delta[field].as_str()
                && let Value::String(so_far) = block.entry(field).or_insert_with(|| "".into())
            {
                so_far.push_str(more);
            }
        }
    }
}

impl Assembler for Stream {
    fn feed(&mut self, event: &Value) -> Result<bool, ModelError> {
        let index = number(&event["index"]);
        match text(&event["type"]) {
            "message_start" => self.count(&event["message"]["usage"]),
            "content_block_start" => drop(self.blocks.insert(index, (event["content_block"].clone(), String::new()))),
            "content_block_delta" => self.extend_block(index, &event["delta"]),
            "message_delta" => {
                self.count(&event["usage"]);
                self.stop = event["delta"]["stop_reason"].as_str().map(stop_of).or(self.stop.take());
            }
            "message_stop" => self.ended = true,
            "error" => return Err(ModelError::from_event(event)),
            _ => {}
        }
        Ok(self.ended)
    }

    fn words_in<'a>(&self, event: &'a Value) -> &'a str {
        text(&event["delta"]["text"])
    }

    fn finish(self: Box<Self>) -> Option<Assembled> {
        let Self { blocks, stop, usage, ended } = *self;
        let blocks = blocks.into_values().map(|(block, input)| match text(&block["type"]) {
            "text" => Block::Text(text(&block["text"]).into()),
            "tool_use" => {
                let given_whole = block.get("input").filter(|whole| input.is_empty() && whole.is_object());
                let input = given_whole.cloned().unwrap_or_else(|| parse_arguments(&input));
                Block::Call(ToolCall::new(text(&block["id"]), text(&block["name"]), input))
            }
            _ => Block::Native(block),
        });
        ended.then(|| Assembled { blocks: blocks.collect(), stop: stop.unwrap_or(Stop::Done), usage })
    }
}

fn stop_of(reason: &str) -> Stop {
    match reason {
        "pause_turn" => Stop::Paused,
        "max_tokens" | "model_context_window_exceeded" => Stop::Truncated,
        "refusal" | "schema_enforcement_failed" => Stop::Refused(reason.into()),
        _ => Stop::Done,
    }
}
