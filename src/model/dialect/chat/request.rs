//! A conversation as a request for a chat completion.

use std::borrow::Cow;

use serde::Serialize;
use serde_json::{Map, Value};

use crate::config::{Quirk, Target};
use crate::model::dialect::encoding::{FunctionTool, arguments_of};
use crate::protocol::{Block, Conversation, ToolCall, ToolResult, Turn};

#[derive(Serialize)]
pub struct Request<'a> {
    model: &'a str,
    stream: bool,
    stream_options: StreamOptions,
    /// Services refuse an empty list of tools.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<FunctionTool<'a>>,
    messages: Vec<Message<'a>>,
}

#[derive(Serialize)]
struct StreamOptions {
    include_usage: bool,
}

#[derive(Serialize)]
#[serde(tag = "role", rename_all = "snake_case")]
enum Message<'a> {
    System {
        content: &'a str,
    },
    User {
        content: Cow<'a, str>,
    },
    Tool {
        tool_call_id: &'a str,
        content: String,
    },
    Assistant {
        content: String,
        /// The model's reasoning, in the fields in which it came.
        #[serde(flatten)]
        native: Map<String, Value>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        tool_calls: Vec<FunctionCall<'a>>,
    },
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct FunctionCall<'a> {
    id: &'a str,
    function: CalledFunction<'a>,
    #[serde(flatten)]
    native: Option<&'a Map<String, Value>>,
}

#[derive(Serialize)]
struct CalledFunction<'a> {
    name: &'a str,
    /// The input, as JSON inside a string.
    arguments: String,
}

impl<'a> Request<'a> {
    pub fn new(target: &'a Target, conversation: &'a Conversation) -> Self {
        Self {
            model: &target.id,
            stream: true,
            stream_options: StreamOptions {
                include_usage: true,
            },
            tools: conversation.tools.iter().map(FunctionTool::from).collect(),
            messages: encode_messages(target, conversation),
        }
    }
}

fn encode_messages<'a>(target: &Target, conversation: &'a Conversation) -> Vec<Message<'a>> {
    let native_from = conversation.native_from(&target.name.to_string());

    let mut messages = vec![Message::System {
        content: &conversation.system,
    }];
    for (index, turn) in conversation.turns.iter().enumerate() {
        match turn {
            Turn::User(content) => messages.push(Message::User {
                content: content.text(),
            }),
            Turn::Assistant { blocks, .. } => {
                messages.push(encode_reply(target, blocks, index >= native_from));
            }
            Turn::Results(results) => messages.extend(results.iter().map(encode_result)),
        }
    }
    messages
}

fn encode_result(result: &ToolResult) -> Message<'_> {
    Message::Tool {
        tool_call_id: &result.id,
        content: result.flagged_text(),
    }
}

/// With `keeps_native`, the model gets its own thinking back: see [`Conversation::native_from`].
fn encode_reply<'a>(target: &Target, blocks: &'a [Block], keeps_native: bool) -> Message<'a> {
    let mut native = Map::new();
    if target.has(Quirk::NeedsReasoningContent) {
        // The real reasoning replaces this, if there is any.
        native.insert("reasoning_content".into(), "".into());
    }

    let mut tool_calls = Vec::new();
    for block in blocks {
        match block {
            Block::Call(call) => tool_calls.push(encode_call(call, keeps_native)),
            Block::Native(Value::Object(fields)) if keeps_native => native.extend(fields.clone()),
            Block::Native(_) | Block::Text(_) => {}
        }
    }

    Message::Assistant {
        content: Block::text_of(blocks),
        native,
        tool_calls,
    }
}

fn encode_call(call: &ToolCall, keeps_native: bool) -> FunctionCall<'_> {
    FunctionCall {
        id: &call.id,
        function: CalledFunction {
            name: &call.name,
            arguments: arguments_of(call).to_string(),
        },
        native: if keeps_native {
            Some(&call.native)
        } else {
            None
        },
    }
}
