//! A conversation in our own terms, apart from any API. `model` turns it into each dialect.

use std::io;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::{Content, Image, Usage, text};

/// The most that a dialect adds around a whole request: the output cap, cache marks, and a model's
/// id of up to 128 bytes.
const REQUEST_OVERHEAD_BYTES: u64 = 600;
/// What a dialect may add to a call in place of a signature that it lacks.
const STAND_IN_SIGNATURE_BYTES: u64 = 90;
/// The most that a dialect adds to our own JSON for a tool, a turn, a block or a result.
const ITEM_OVERHEAD_BYTES: u64 = 44;
/// The largest reply that is kept, as JSON. It leaves room in a frame and in a line of a log.
pub const MAX_REPLY_BYTES: usize = 48 << 20;
const HEADLINE_CHARS: usize = 100;

/// The dialect that a service speaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Api {
    Anthropic,
    OpenaiChat,
    OpenaiResponses,
    Ollama,
    /// Replies are played from a file. No provider in the settings can have this.
    #[serde(skip)]
    Script,
}

/// All that a model is sent.
///
/// Between compactions it only grows at its end, because thinking signatures and prompt caches
/// are tied to what came before.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Conversation {
    pub system: Arc<str>,
    pub tools: Arc<[ToolSpec]>,
    pub turns: Vec<Turn>,
    /// The index of the first turn before which nothing has changed since it was written.
    #[serde(default, skip_serializing_if = "super::is_default")]
    pub signed_from: usize,
    /// Counts from 1, and is raised by any change other than a new turn. A conversation that will
    /// not be continued has 0.
    #[serde(skip)]
    pub edition: u64,
}

/// A tool as a model is told of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolSpec {
    pub name: String,
    pub description: String,
    pub schema: Schema,
}

/// A JSON Schema as text, which is copied into each request and never looked into.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(from = "Value")]
pub struct Schema(Box<RawValue>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Turn {
    User(Content),
    Assistant {
        /// The model that wrote the turn, which alone can be given its native blocks back.
        model: String,
        blocks: Vec<Block>,
    },
    /// One result for each call of the turn before, in the same order.
    Results(Vec<ToolResult>),
}

/// One piece of a model's reply.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Block {
    Text(String),
    Call(ToolCall),
    /// A block that means something only to the model that wrote it, which wants it back
    /// unchanged. Most are thinking.
    Native(Value),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolCall {
    /// Pairs the call with its result in the conversation.
    pub id: String,
    pub name: String,
    /// The arguments as an object. Where the model wrote broken JSON, this is that text.
    pub input: Value,
    /// Fields that the service wants back with the call.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub native: Map<String, Value>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolResult {
    /// The id of the call that this answers.
    pub id: String,
    #[serde(rename = "text")]
    pub content: Content,
    pub is_error: bool,
}

/// A whole answer of a model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reply {
    pub model: String,
    pub blocks: Vec<Block>,
    pub stop: StopReason,
    pub usage: Usage,
    /// What the call cost in dollars, if the service has said so.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub billed_usd: Option<f64>,
}

/// Why a model stopped writing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StopReason {
    /// The model finished its turn, with or without tool calls.
    Done,
    /// The service wants the reply sent back, to go on with it.
    Paused,
    /// The reply was cut off at the output cap.
    Truncated,
    /// The reply was cut off at a cap that a budget had lowered, and no larger one can be paid for.
    OutOfBudget,
    /// The reply was cut off because the model's context was full.
    ContextFull,
    /// The reply was refused or withheld. The text is the service's reason.
    Refused(String),
    /// The reply was larger than [`MAX_REPLY_BYTES`], and its blocks were dropped.
    TooLarge,
    /// The service gave this word for the end, which is not known to mean that the reply is whole.
    Unknown(String),
}

impl StopReason {
    /// Whether nothing in the reply can be relied on, so that the conversation goes on without it.
    pub fn voids_reply(&self) -> bool {
        matches!(self, Self::Unknown(_) | Self::ContextFull | Self::TooLarge)
    }
}

impl Reply {
    /// The size of the reply's blocks as JSON.
    pub fn bytes(&self) -> u64 {
        json_bytes(&self.blocks)
    }
}

impl Conversation {
    /// Notes a change other than a new turn. That voids the signatures in the native blocks so far,
    /// which cover the conversation as it was.
    pub fn void_signatures(&mut self) {
        self.edition += 1;
        self.signed_from = self.turns.len();
    }

    /// The index of the first turn whose signed blocks `model` can be given back.
    ///
    /// They may be dropped from the start of a conversation but never from its middle, so only the
    /// model's latest unbroken run of replies counts.
    pub fn native_from(&self, model: &str) -> usize {
        let is_foreign = |turn: &Turn| match turn {
            Turn::Assistant { model: author, .. } => author != model,
            Turn::User(_) | Turn::Results(_) => false,
        };
        match self.turns.iter().rposition(is_foreign) {
            Some(last_foreign) => self.signed_from.max(last_foreign + 1),
            None => self.signed_from,
        }
    }

    /// The images of prompts and of results, in order.
    pub fn images(&self) -> impl Iterator<Item = &Image> {
        let contents = self.turns.iter().flat_map(|turn| {
            let (message, results) = match turn {
                Turn::User(message) => (Some(message), [].as_slice()),
                Turn::Results(results) => (None, results.as_slice()),
                Turn::Assistant { .. } => (None, [].as_slice()),
            };
            message
                .into_iter()
                .chain(results.iter().map(|result| &result.content))
        });
        contents.flat_map(Content::images)
    }

    /// Lets `change` alter each image in turn. The text of an error takes the image's place.
    pub fn change_images(&mut self, mut change: impl FnMut(&mut Image) -> Result<(), String>) {
        for turn in &mut self.turns {
            match turn {
                Turn::User(message) => message.change_images(&mut change),
                Turn::Results(results) => {
                    for result in results {
                        result.content.change_images(&mut change);
                    }
                }
                Turn::Assistant { .. } => {}
            }
        }
    }

    /// An upper bound on the bytes that all but the turns take in a request, in any dialect.
    pub fn prefix_bytes(&self) -> u64 {
        let tool_bytes = json_bytes(&self.tools) + ITEM_OVERHEAD_BYTES * self.tools.len() as u64;
        REQUEST_OVERHEAD_BYTES + json_bytes(&self.system) + tool_bytes
    }
}

impl Turn {
    /// An upper bound on the bytes that the turn takes in a request, in any dialect. An image
    /// counts by its [weight](Image::WEIGHT).
    pub fn request_bytes(&self) -> u64 {
        let mut bytes = json_bytes(self) + ITEM_OVERHEAD_BYTES;
        match self {
            Self::User(message) => bytes += message.image_weight() as u64,
            Self::Results(results) => {
                for result in results {
                    bytes += ITEM_OVERHEAD_BYTES + result.content.image_weight() as u64;
                }
            }
            Self::Assistant { blocks, .. } => {
                bytes += ITEM_OVERHEAD_BYTES * blocks.len() as u64;
                for call in Block::calls_of(blocks) {
                    // OpenAI's dialects send the input as JSON inside a string, escaped again.
                    let input = call.input.to_string();
                    bytes += json_bytes(&input) - input.len() as u64;
                    // Ollama's dialect names the tool again in the call's result.
                    bytes += json_bytes(&call.name);
                }
                if Block::calls_of(blocks).next().is_some() {
                    bytes += STAND_IN_SIGNATURE_BYTES;
                }
            }
        }
        bytes
    }
}

impl Block {
    /// The text blocks of a reply, a line break between each two.
    pub fn text_of(blocks: &[Self]) -> String {
        let mut texts = Vec::new();
        for block in blocks {
            if let Self::Text(text) = block {
                texts.push(text.as_str());
            }
        }
        texts.join("\n")
    }

    pub fn calls_of(blocks: &[Self]) -> impl Iterator<Item = &ToolCall> {
        blocks.iter().filter_map(|block| match block {
            Self::Call(call) => Some(call),
            Self::Text(_) | Self::Native(_) => None,
        })
    }
}

impl ToolCall {
    pub fn new(id: impl Into<String>, name: impl Into<String>, input: Value) -> Self {
        Self {
            id: id.into(),
            name: name.into(),
            input,
            native: Map::new(),
        }
    }

    /// The field of the input that says most about the call, or nothing if it has none such.
    ///
    /// This goes by the names of fields and not by the tool, so that it also serves for the tools
    /// of MCP servers.
    pub fn subject(&self) -> &str {
        Self::subject_of(&self.input)
    }

    /// The [subject](Self::subject) of a call that has this input.
    pub fn subject_of(input: &Value) -> &str {
        const TELLING_FIELDS: [&str; 13] = [
            "file_path",
            "command",
            "pattern",
            "subject",
            "description",
            "to",
            "task_id",
            "url",
            "repo",
            "prompt",
            "skill",
            "tool",
            "query",
        ];
        let subject = TELLING_FIELDS
            .iter()
            .find_map(|field| input.get(field)?.as_str());
        subject.unwrap_or_default()
    }

    /// One short line for people, such as `Read src/main.rs`.
    pub fn headline(&self) -> String {
        let line = format!("{} {}", self.name, self.subject());
        text::preview(&line, HEADLINE_CHARS)
    }
}

impl ToolResult {
    /// The text for an API that has no flag for errors.
    pub fn flagged_text(&self) -> String {
        if self.is_error {
            format!("Error: {}", self.content)
        } else {
            self.content.to_string()
        }
    }
}

impl Schema {
    pub fn of(schema: &impl Serialize) -> Self {
        // To write JSON to memory cannot fail.
        Self(serde_json::value::to_raw_value(schema).unwrap_or_default())
    }
}

impl From<Value> for Schema {
    fn from(schema: Value) -> Self {
        Self::of(&schema)
    }
}

impl PartialEq for Schema {
    fn eq(&self, other: &Self) -> bool {
        self.0.get() == other.0.get()
    }
}

/// The length of a value as JSON, found without keeping the JSON.
fn json_bytes(value: &impl Serialize) -> u64 {
    let mut counter = ByteCounter(0);
    let written = serde_json::to_writer(&mut counter, value);
    debug_assert!(written.is_ok(), "a conversation is always valid JSON");
    counter.0
}

struct ByteCounter(u64);

impl io::Write for ByteCounter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0 += bytes.len() as u64;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
