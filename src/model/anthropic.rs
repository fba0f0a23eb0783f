//! Anthropic's Messages API.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::{Value, json};

use super::{
    Assembled, Assembler, ModelError, Target, arguments_of, number, parse_arguments, text,
};
use crate::protocol::{Block, Conversation, Schema, StopReason, ToolCall, Turn, Usage};

pub const VERSION: &str = "2023-06-01";

/// Borrowed all through, since it is made again for every call.
#[derive(Serialize)]
struct Request<'a> {
    model: &'a str,
    stream: bool,
    system: [Part<'a>; 1],
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Tool<'a>>,
    messages: Vec<Message<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    output_config: Option<Value>,
}

#[derive(Serialize)]
struct Tool<'a> {
    name: &'a str,
    description: &'a str,
    input_schema: &'a Schema,
}

#[derive(Serialize)]
struct Message<'a> {
    role: &'static str,
    content: Vec<Part<'a>>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Part<'a> {
    Text {
        text: Cow<'a, str>,
        #[serde(skip_serializing_if = "Option::is_none")]
        cache_control: Option<Cache>,
    },
    ToolResult {
        tool_use_id: &'a str,
        content: Cow<'a, str>,
        is_error: bool,
        #[serde(skip_serializing_if = "Option::is_none")]
        cache_control: Option<Cache>,
    },
    ToolUse {
        id: &'a str,
        name: &'a str,
        input: Cow<'a, Value>,
    },
    #[serde(untagged)]
    Native(&'a Value),
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Cache {
    Ephemeral,
}

pub fn request<'a>(
    target: &'a Target,
    conversation: &'a Conversation,
    effort: Option<&str>,
) -> impl Serialize + use<'a> {
    let native_from = conversation.native_from(&target.name.to_string());
    let mut messages: Vec<Message<'_>> = Vec::new();
    for (index, turn) in conversation.turns.iter().enumerate() {
        let next = message_of(turn, index >= native_from);
        match messages.last_mut() {
            _ if next.content.is_empty() => {}
            Some(last) if last.role == next.role => last.content.extend(next.content),
            _ => messages.push(next),
        }
    }
    // The last mark writes the cache. The one before reads what the previous call wrote, however
    // many blocks lie between; the one on the system prompt serves every agent of the same type.
    for message in messages
        .iter_mut()
        .rev()
        .filter(|message| message.role == "user")
        .take(2)
    {
        if let Some(Part::Text { cache_control, .. } | Part::ToolResult { cache_control, .. }) =
            message.content.last_mut()
        {
            *cache_control = Some(Cache::Ephemeral);
        }
    }
    let tools = conversation.tools.iter().map(|tool| Tool {
        name: &tool.name,
        description: &tool.description,
        input_schema: &tool.schema,
    });
    let system = [Part::Text {
        text: Cow::Borrowed(&conversation.system),
        cache_control: Some(Cache::Ephemeral),
    }];
    // These refuse it, and agent files name an effort whatever their model.
    let takes_effort = !["haiku-4", "sonnet-4-5"]
        .iter()
        .any(|older| target.id.contains(older));
    let output_config = effort
        .filter(|_| takes_effort)
        .map(|effort| json!({"effort": effort}));
    Request {
        model: &target.id,
        stream: true,
        system,
        tools: tools.collect(),
        messages,
        output_config,
    }
}

fn message_of(turn: &Turn, with_native: bool) -> Message<'_> {
    let (role, content) = match turn {
        Turn::User(content) => (
            "user",
            vec![Part::Text {
                text: content.text(),
                cache_control: None,
            }],
        ),
        Turn::Results(results) => {
            let parts = results.iter().map(|result| Part::ToolResult {
                tool_use_id: &result.id,
                content: result.content.text(),
                is_error: result.is_error,
                cache_control: None,
            });
            ("user", parts.collect())
        }
        // A turn of nothing but thinking is refused, like an empty one.
        Turn::Assistant { blocks, .. }
            if blocks.iter().all(|block| matches!(block, Block::Native(_))) =>
        {
            ("assistant", Vec::new())
        }
        Turn::Assistant { blocks, .. } => {
            let parts = blocks.iter().filter_map(|block| match block {
                Block::Text(text) => Some(Part::Text {
                    text: text.into(),
                    cache_control: None,
                }),
                Block::Call(call) => Some(Part::ToolUse {
                    id: &call.id,
                    name: &call.name,
                    input: arguments_of(call),
                }),
                Block::Native(native) => with_native.then_some(Part::Native(native)),
            });
            ("assistant", parts.collect())
        }
    };
    Message { role, content }
}

#[derive(Default)]
pub struct Stream {
    /// Each block as it started, with the fragments of its tool input.
    blocks: BTreeMap<u64, (Value, String)>,
    stop: Option<StopReason>,
    usage: Usage,
    ended: bool,
}

impl Stream {
    /// The figures are running totals.
    fn count(&mut self, usage: &Value) {
        let Usage {
            input,
            cache_read,
            cache_write,
            output,
        } = &mut self.usage;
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
        let Some((Value::Object(block), input)) = self.blocks.get_mut(&index) else {
            return;
        };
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
            "content_block_start" => drop(
                self.blocks
                    .insert(index, (event["content_block"].clone(), String::new())),
            ),
            "content_block_delta" => self.extend_block(index, &event["delta"]),
            "message_delta" => {
                self.count(&event["usage"]);
                self.stop = event["delta"]["stop_reason"]
                    .as_str()
                    .map(stop_of)
                    .or(self.stop.take());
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
        let Self {
            blocks,
            stop,
            usage,
            ended,
        } = *self;
        let blocks = blocks
            .into_values()
            .map(|(block, input)| match text(&block["type"]) {
                "text" => Block::Text(text(&block["text"]).into()),
                "tool_use" => {
                    let given_whole = block
                        .get("input")
                        .filter(|whole| input.is_empty() && whole.is_object());
                    let input = given_whole
                        .cloned()
                        .unwrap_or_else(|| parse_arguments(&input));
                    Block::Call(ToolCall::new(
                        text(&block["id"]),
                        text(&block["name"]),
                        input,
                    ))
                }
                _ => Block::Native(block),
            });
        ended.then(|| Assembled {
            blocks: blocks.collect(),
            stop: stop.unwrap_or(StopReason::Done),
            usage,
        })
    }
}

fn stop_of(reason: &str) -> StopReason {
    match reason {
        "pause_turn" => StopReason::Paused,
        "max_tokens" | "model_context_window_exceeded" => StopReason::Truncated,
        "refusal" | "schema_enforcement_failed" => StopReason::Refused(reason.into()),
        _ => StopReason::Done,
    }
}
