//! A conversation as a request to the Messages API, with marks for the prompt cache.

use std::borrow::Cow;

use serde::Serialize;
use serde_json::{Value, json};

use crate::config::Target;
use crate::model::dialect::encoding::{CacheControl, MARKED_USER_MESSAGES, arguments_of, plain_id};
use crate::protocol::{Block, Content, Conversation, Image, Schema, ToolResult, ToolSpec, Turn};

#[derive(Serialize)]
pub struct Request<'a> {
    model: &'a str,
    stream: bool,
    system: [ContentBlock<'a>; 1],
    /// Services refuse an empty list of tools.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Tool<'a>>,
    messages: Vec<Message<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    output_config: Option<OutputConfig<'a>>,
}

#[derive(Serialize)]
struct OutputConfig<'a> {
    effort: &'a str,
}

#[derive(Serialize)]
struct Tool<'a> {
    name: &'a str,
    description: &'a str,
    input_schema: &'a Schema,
}

#[derive(Serialize)]
struct Message<'a> {
    role: Role,
    content: Vec<ContentBlock<'a>>,
}

#[derive(PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Role {
    User,
    Assistant,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum ContentBlock<'a> {
    Text {
        text: Cow<'a, str>,
        #[serde(skip_serializing_if = "Option::is_none")]
        cache_control: Option<CacheControl>,
    },
    ToolResult {
        tool_use_id: Cow<'a, str>,
        content: ResultContent<'a>,
        is_error: bool,
        #[serde(skip_serializing_if = "Option::is_none")]
        cache_control: Option<CacheControl>,
    },
    Image {
        source: Value,
    },
    ToolUse {
        id: Cow<'a, str>,
        name: &'a str,
        input: Cow<'a, Value>,
    },
    #[serde(untagged)]
    Native(&'a Value),
}

#[derive(Serialize)]
#[serde(untagged)]
enum ResultContent<'a> {
    Text(Cow<'a, str>),
    Blocks(Vec<Value>),
}

impl<'a> Request<'a> {
    pub fn new(
        target: &'a Target,
        conversation: &'a Conversation,
        effort: Option<&'a str>,
    ) -> Self {
        // This mark serves every agent of the same type.
        let mut system = ContentBlock::text(conversation.system.as_ref());
        system.mark_for_cache();

        let mut messages = encode_turns(target, conversation);
        mark_last_user_messages(&mut messages);

        Self {
            model: &target.id,
            stream: true,
            system: [system],
            tools: conversation.tools.iter().map(encode_tool).collect(),
            messages,
            output_config: effort.map(|effort| OutputConfig { effort }),
        }
    }
}

impl<'a> ContentBlock<'a> {
    fn text(text: impl Into<Cow<'a, str>>) -> Self {
        Self::Text {
            text: text.into(),
            cache_control: None,
        }
    }

    /// Asks the service to cache the request up to and including this block.
    fn mark_for_cache(&mut self) {
        match self {
            Self::Text { cache_control, .. } | Self::ToolResult { cache_control, .. } => {
                *cache_control = Some(CacheControl::Ephemeral);
            }
            // None of these ends a message of the user's, and no other message gets a mark.
            Self::Image { .. } | Self::ToolUse { .. } | Self::Native(_) => {}
        }
    }
}

fn encode_tool(tool: &ToolSpec) -> Tool<'_> {
    Tool {
        name: &tool.name,
        description: &tool.description,
        input_schema: &tool.schema,
    }
}

/// Encodes the turns as messages whose roles alternate, and none of which is empty.
fn encode_turns<'a>(target: &Target, conversation: &'a Conversation) -> Vec<Message<'a>> {
    let native_from = conversation.native_from(&target.name.to_string());

    let mut messages: Vec<Message<'a>> = Vec::new();
    for (index, turn) in conversation.turns.iter().enumerate() {
        let message = encode_turn(turn, index >= native_from);
        if message.content.is_empty() {
            continue;
        }
        match messages.last_mut() {
            Some(last) if last.role == message.role => last.content.extend(message.content),
            _ => messages.push(message),
        }
    }
    messages
}

fn encode_turn(turn: &Turn, keeps_native: bool) -> Message<'_> {
    match turn {
        Turn::User(content) => Message {
            role: Role::User,
            content: encode_prompt(content),
        },
        Turn::Results(results) => Message {
            role: Role::User,
            content: results.iter().map(encode_result).collect(),
        },
        Turn::Assistant { blocks, .. } => Message {
            role: Role::Assistant,
            content: encode_reply(blocks, keeps_native),
        },
    }
}

/// The text stands last, since the last block of a message gets its cache mark.
fn encode_prompt(content: &Content) -> Vec<ContentBlock<'_>> {
    let images = content.images().map(|image| ContentBlock::Image {
        source: image_source(image),
    });
    images.chain([ContentBlock::text(content.text())]).collect()
}

fn image_source(image: &Image) -> Value {
    json!({"type": "base64", "media_type": image.media_type, "data": image.base64})
}

fn encode_result(result: &ToolResult) -> ContentBlock<'_> {
    ContentBlock::ToolResult {
        tool_use_id: plain_id(&result.id),
        content: encode_content(&result.content),
        is_error: result.is_error,
        cache_control: None,
    }
}

fn encode_content(content: &Content) -> ResultContent<'_> {
    if !content.has_images() {
        return ResultContent::Text(content.text());
    }
    let mut blocks = vec![json!({"type": "text", "text": content.text()})];
    for image in content.images() {
        blocks.push(json!({"type": "image", "source": image_source(image)}));
    }
    ResultContent::Blocks(blocks)
}

/// With `keeps_native`, the model gets its own thinking back: see [`Conversation::native_from`].
fn encode_reply(blocks: &[Block], keeps_native: bool) -> Vec<ContentBlock<'_>> {
    let mut content = Vec::new();
    for block in blocks {
        match block {
            Block::Text(text) => content.push(ContentBlock::text(text)),
            Block::Call(call) => content.push(ContentBlock::ToolUse {
                id: plain_id(&call.id),
                name: &call.name,
                input: arguments_of(call),
            }),
            Block::Native(native) if keeps_native => content.push(ContentBlock::Native(native)),
            Block::Native(_) => {}
        }
    }

    // A turn that ends in thinking is refused.
    while matches!(content.last(), Some(ContentBlock::Native(_))) {
        content.pop();
    }
    content
}

fn mark_last_user_messages(messages: &mut [Message<'_>]) {
    let user_messages = messages
        .iter_mut()
        .filter(|message| message.role == Role::User);
    for message in user_messages.rev().take(MARKED_USER_MESSAGES) {
        if let Some(last_block) = message.content.last_mut() {
            last_block.mark_for_cache();
        }
    }
}
