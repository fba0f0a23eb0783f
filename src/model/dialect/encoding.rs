//! The pieces that the requests of several dialects have in common.

use std::borrow::Cow;

use serde::Serialize;
use serde_json::{Value, json};

use crate::config::{Quirk, Target};
use crate::protocol::{Block, Conversation, Schema, ToolCall, ToolSpec};
use crate::store;

/// How many of the last user messages get a cache mark. The last mark writes the cache, and the
/// one before it reads what the previous call wrote, however many blocks lie between.
pub const MARKED_USER_MESSAGES: usize = 2;

/// The words beside the images of tools' results, in an API whose results can only be text.
pub const IMAGES_OF_RESULTS: &str = "These are the images in the results above, in order.";

/// The system prompt, the tools and the first few turns fit this, so the buffer need not grow.
const USUAL_REQUEST_BYTES: usize = 32 << 10;

/// Asks a service to cache the request up to and including the block that has this.
#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum CacheControl {
    Ephemeral,
}

/// A tool as OpenAI describes it.
#[derive(Serialize)]
pub struct FunctionSpec<'a> {
    name: &'a str,
    description: &'a str,
    parameters: &'a Schema,
}

impl<'a> From<&'a ToolSpec> for FunctionSpec<'a> {
    fn from(tool: &'a ToolSpec) -> Self {
        Self {
            name: &tool.name,
            description: &tool.description,
            parameters: &tool.schema,
        }
    }
}

/// A tool as chat completions offer it, which Ollama copies.
#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
pub struct FunctionTool<'a> {
    function: FunctionSpec<'a>,
}

impl<'a> From<&'a ToolSpec> for FunctionTool<'a> {
    fn from(tool: &'a ToolSpec) -> Self {
        Self {
            function: tool.into(),
        }
    }
}

/// The bytes of a request.
pub fn to_json(request: &impl Serialize) -> serde_json::Result<Vec<u8>> {
    let mut json = Vec::with_capacity(USUAL_REQUEST_BYTES);
    serde_json::to_writer(&mut json, request)?;
    Ok(json)
}

/// A call's input as an object. Services refuse a history in which it is anything else.
pub fn arguments_of(call: &ToolCall) -> Cow<'_, Value> {
    if call.input.is_object() {
        Cow::Borrowed(&call.input)
    } else {
        Cow::Owned(json!({}))
    }
}

/// Whether a reply has no text and no call. Services refuse a history with such a turn.
pub fn is_empty_reply(blocks: &[Block]) -> bool {
    blocks.iter().all(|block| matches!(block, Block::Native(_)))
}

/// A call's id with only the characters that every service takes.
pub fn plain_id(id: &str) -> Cow<'_, str> {
    const KIMI_PUNCTUATION: [char; 2] = ['.', ':'];

    if id.contains(KIMI_PUNCTUATION) {
        id.replace(KIMI_PUNCTUATION, "_").into()
    } else {
        id.into()
    }
}

/// The key that leads all agents with this system prompt to the same cache, if the model takes one.
pub fn cache_key(target: &Target, conversation: &Conversation) -> Option<String> {
    if !target.has(Quirk::TakesCacheKey) {
        return None;
    }
    Some(store::fingerprint(conversation.system.as_bytes()))
}
