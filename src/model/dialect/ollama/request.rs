//! A conversation as a request to Ollama's chat API.

use std::borrow::Cow;

use serde::Serialize;
use serde_json::Value;

use crate::config::Target;
use crate::model::dialect::encoding::{
    FunctionTool, IMAGES_OF_RESULTS, arguments_of, is_empty_reply,
};
use crate::protocol::{Block, Conversation, ToolCall, ToolResult, Turn};

#[derive(Serialize)]
pub struct Request<'a> {
    model: &'a str,
    stream: bool,
    /// Whether the server may drop old messages to make the prompt fit.
    truncate: bool,
    /// Whether the server may drop the start of the context to make room for the reply.
    shift: bool,
    /// Services refuse an empty list of tools.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<FunctionTool<'a>>,
    messages: Vec<Message<'a>>,
}

#[derive(Serialize)]
#[serde(tag = "role", rename_all = "snake_case")]
enum Message<'a> {
    System {
        content: &'a str,
    },
    User {
        content: Cow<'a, str>,
        /// Each image in base64.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        images: Vec<&'a str>,
    },
    Assistant {
        content: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        thinking: Option<&'a str>,
        tool_calls: Vec<FunctionCall<'a>>,
    },
    Tool {
        tool_call_id: &'a str,
        tool_name: &'a str,
        content: String,
    },
}

#[derive(Serialize)]
struct FunctionCall<'a> {
    id: &'a str,
    function: CalledFunction<'a>,
}

#[derive(Serialize)]
struct CalledFunction<'a> {
    name: &'a str,
    arguments: Cow<'a, Value>,
}

impl<'a> Request<'a> {
    pub fn new(target: &'a Target, conversation: &'a Conversation) -> Self {
        Self {
            model: &target.id,
            stream: true,
            truncate: false,
            shift: false,
            tools: conversation.tools.iter().map(FunctionTool::from).collect(),
            messages: encode_messages(target, conversation),
        }
    }
}

fn encode_messages<'a>(target: &Target, conversation: &'a Conversation) -> Vec<Message<'a>> {
    let own_name = target.name.to_string();
    let mut messages = vec![Message::System {
        content: &conversation.system,
    }];

    // A result must name its tool, which only its call knows.
    let mut latest_calls: Vec<&ToolCall> = Vec::new();
    for turn in &conversation.turns {
        match turn {
            Turn::User(content) => messages.push(Message::User {
                content: content.text(),
                images: Vec::from_iter(content.images().map(|image| image.base64.as_str())),
            }),
            Turn::Assistant { blocks, .. } if is_empty_reply(blocks) => {}
            Turn::Assistant { blocks, model } => {
                let is_own = *model == own_name;
                latest_calls = Block::calls_of(blocks).collect();
                messages.push(Message::Assistant {
                    content: Block::text_of(blocks),
                    thinking: if is_own { thinking_in(blocks) } else { None },
                    tool_calls: Block::calls_of(blocks).map(encode_call).collect(),
                });
            }
            Turn::Results(results) => {
                for (call, result) in latest_calls.iter().zip(results) {
                    messages.push(encode_result(call, result));
                }
                messages.extend(encode_images(results));
            }
        }
    }
    messages
}

fn encode_images(results: &[ToolResult]) -> Option<Message<'_>> {
    let images = results.iter().flat_map(|result| result.content.images());
    let images: Vec<&str> = images.map(|image| image.base64.as_str()).collect();
    if images.is_empty() {
        return None;
    }
    let content = IMAGES_OF_RESULTS.into();
    Some(Message::User { content, images })
}

fn thinking_in(blocks: &[Block]) -> Option<&str> {
    blocks.iter().find_map(|block| match block {
        Block::Native(native) => native["thinking"].as_str(),
        Block::Text(_) | Block::Call(_) => None,
    })
}

fn encode_call(call: &ToolCall) -> FunctionCall<'_> {
    FunctionCall {
        id: &call.id,
        function: CalledFunction {
            name: &call.name,
            arguments: arguments_of(call),
        },
    }
}

fn encode_result<'a>(call: &'a ToolCall, result: &ToolResult) -> Message<'a> {
    Message::Tool {
        tool_call_id: &call.id,
        tool_name: &call.name,
        content: result.flagged_text(),
    }
}
