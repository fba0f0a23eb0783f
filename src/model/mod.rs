//! The model APIs. A dialect turns a [`Conversation`] into a request and a stream into a [`Reply`];
//! [`Client`] carries them.

mod anthropic;
mod chat;
mod client;
mod error;
mod ollama;
mod plain_call;
mod responses;
mod script;
#[cfg(test)]
mod tests;

use std::borrow::Cow;

use bytes::Bytes;
use serde_json::{Map, Value, json};

pub use client::Client;
pub use error::{Fault, ModelError};
pub use script::Script;

use crate::protocol::{
    Api, Block, Conversation, ModelClass, ModelName, Name, Reply, StopReason, ToolCall, ToolSpec,
    Usage,
};

/// JSON is read to a depth of 128, and the records that hold a reply need some of that.
const MAX_NESTING: usize = 100;

/// A model, and how to reach it. It has no `Debug`, so that the key cannot reach a log.
pub struct Target {
    pub name: ModelName,
    pub id: String,
    pub api: Api,
    pub base_url: String,
    pub key: Option<String>,
    /// Where the key comes from, to tell the user when the service refuses it.
    pub key_variable: Option<String>,
    pub headers: Vec<(String, String)>,
    pub context_window: u64,
    pub class: ModelClass,
}

/// What is known of a reply before it is whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReplyProgress<'a> {
    /// The service has taken the call and begun to answer. This comes once, before any text.
    Began,
    /// The next piece of the reply's text, which is never empty.
    Text(&'a str),
}

/// A request that lacks only its output cap, which is decided when it is sent.
#[derive(Clone, Debug)]
pub struct EncodedRequest {
    json: Bytes,
    offered_tools: Vec<String>,
    size: u64,
}

impl EncodedRequest {
    pub fn new(
        target: &Target,
        agent: &Name,
        conversation: &Conversation,
        effort: Option<&str>,
    ) -> Self {
        let body = match target.api {
            Api::Anthropic => serde_json::to_vec(&anthropic::request(target, conversation, effort)),
            Api::OpenaiResponses => {
                serde_json::to_vec(&responses::request(target, conversation, effort))
            }
            // These get no effort, since servers refuse what they do not know.
            Api::OpenaiChat => serde_json::to_vec(&chat::request(target, conversation)),
            Api::Ollama => serde_json::to_vec(&ollama::request(target, conversation)),
            Api::Script => serde_json::to_vec(&script::request(agent, conversation)),
        };
        let offered_tools = conversation
            .tools
            .iter()
            .map(|tool| tool.name.clone())
            .collect();
        // Writing strings and JSON values to memory cannot fail.
        let json = Bytes::from(body.unwrap_or_else(|_| b"{}".into()));
        Self {
            size: json.len() as u64 + 100,
            json,
            offered_tools,
        }
    }

    pub fn offers_tools(&self) -> bool {
        !self.offered_tools.is_empty()
    }

    /// An upper bound on the size of the request as sent.
    pub fn size(&self) -> u64 {
        self.size
    }

    fn with_cap(&self, target: &Target, cap: u64) -> Vec<u8> {
        let field = match target.api {
            Api::Anthropic | Api::Script => format!(r#""max_tokens":{cap}"#),
            Api::OpenaiChat => format!(r#""{}":{cap}"#, chat::cap_field(target)),
            Api::OpenaiResponses => format!(r#""max_output_tokens":{cap}"#),
            Api::Ollama => format!(r#""options":{}"#, ollama::options(target, cap)),
        };
        [
            &self.json[..self.json.len() - 1],
            b",",
            field.as_bytes(),
            b"}",
        ]
        .concat()
    }

    /// Makes a reply safe to act on and to record.
    fn settle(
        &self,
        target: &Target,
        Assembled {
            mut blocks,
            stop,
            mut usage,
        }: Assembled,
    ) -> Reply {
        if usage.total() == 0 {
            let written = serde_json::to_string(&blocks).map_or(0, |json| json.len() as u64);
            usage = Usage {
                input: self.size() / 3,
                output: written / 3,
                ..Usage::default()
            };
        }
        blocks.retain(|block| match block {
            Block::Text(text) => !text.trim().is_empty(),
            // The calls of an unfinished reply may be cut, or be what was refused.
            Block::Call(_) => matches!(stop, StopReason::Done | StopReason::Paused),
            Block::Native(native) => !nests_deeper(native, MAX_NESTING),
        });
        if stop == StopReason::Done && Block::calls_of(&blocks).next().is_none() {
            let calls = plain_call::parse(&Block::text_of(&blocks), &self.offered_tools);
            if !calls.is_empty() {
                blocks.retain(|block| matches!(block, Block::Native(_)));
                blocks.extend(calls.into_iter().map(Block::Call));
            }
        }
        for block in &mut blocks {
            if let Block::Call(call) = block {
                call.native
                    .retain(|_, field| !nests_deeper(field, MAX_NESTING));
                if nests_deeper(&call.input, MAX_NESTING) {
                    call.input = call.input.to_string().into();
                }
            }
        }
        Reply {
            model: target.name.to_string(),
            blocks,
            stop,
            usage,
        }
    }
}

#[derive(Debug, PartialEq)]
struct Assembled {
    blocks: Vec<Block>,
    stop: StopReason,
    usage: Usage,
}

/// Builds one reply from the events of a stream.
trait Assembler: Send {
    /// Takes one event, and says whether it was the last.
    fn feed(&mut self, event: &Value) -> Result<bool, ModelError>;

    /// The piece of the answer's text that an event brings, for showing as it comes.
    fn words_in<'a>(&self, event: &'a Value) -> &'a str;
    /// `None` unless the stream said that the reply is whole.
    fn finish(self: Box<Self>) -> Option<Assembled>;
}

fn nests_deeper(value: &Value, levels: usize) -> bool {
    let mut inner = items(value)
        .iter()
        .chain(value.as_object().into_iter().flat_map(Map::values));
    inner.any(|value| levels == 0 || nests_deeper(value, levels - 1))
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn number(value: &Value) -> u64 {
    value.as_u64().unwrap_or_default()
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Text that is not JSON is kept as a string, so that the model can be told what was wrong with it.
fn parse_arguments(json: &str) -> Value {
    if json.trim().is_empty() {
        json!({})
    } else {
        serde_json::from_str(json).unwrap_or_else(|_| json.into())
    }
}

/// Services refuse a history in which a call's input is not an object.
fn arguments_of(call: &ToolCall) -> Cow<'_, Value> {
    if call.input.is_object() {
        Cow::Borrowed(&call.input)
    } else {
        Cow::Owned(json!({}))
    }
}

fn function_of(tool: &ToolSpec) -> Value {
    json!({"name": tool.name, "description": tool.description, "parameters": tool.schema})
}

/// Services refuse an empty list of tools.
fn with_tools(
    mut body: Value,
    conversation: &Conversation,
    encode: impl Fn(&ToolSpec) -> Value,
) -> Value {
    if !conversation.tools.is_empty() {
        body["tools"] = conversation.tools.iter().map(encode).collect();
    }
    body
}

fn merge(into: &mut Value, fields: &Map<String, Value>) {
    fields
        .iter()
        .for_each(|(key, value)| into[key] = value.clone());
}
