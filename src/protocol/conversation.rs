//! A conversation in our own terms; `model` turns it into each API's.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::Usage;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Api {
    Anthropic,
    OpenaiChat,
    OpenaiResponses,
    Ollama,
    #[serde(skip)]
    Script,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Conversation {
    pub system: String,
    pub tools: Vec<ToolSpec>,
    pub turns: Vec<Turn>,
    /// From 1 up, and raised by any change but a new turn; 0 if it will not go on.
    #[serde(skip)]
    pub edition: u64,
}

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

impl From<Value> for Schema {
    fn from(schema: Value) -> Self {
        // Writing a value to memory cannot fail.
        Self(serde_json::value::to_raw_value(&schema).unwrap_or_default())
    }
}

impl PartialEq for Schema {
    fn eq(&self, other: &Self) -> bool {
        self.0.get() == other.0.get()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Turn {
    User(String),
    Assistant {
        model: String,
        blocks: Vec<Block>,
    },
    /// One for each call of the turn before, in the same order.
    Results(Vec<ToolResult>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Block {
    Text(String),
    Call(ToolCall),
    /// Means something only to the model that wrote it, which wants it back unchanged: thinking, mostly.
    Native(Value),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    /// An object; or, where the model wrote broken JSON, that text as a string.
    pub input: Value,
    /// Fields that the service wants back with the call.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub native: Map<String, Value>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolResult {
    pub id: String,
    pub text: String,
    pub is_error: bool,
}

/// A whole answer of a model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reply {
    pub model: String,
    pub blocks: Vec<Block>,
    pub stop: StopReason,
    pub usage: Usage,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StopReason {
    /// The model finished its turn, with or without tool calls.
    Done,
    /// The service wants the reply sent back, to go on.
    Paused,
    /// Cut off at the output cap or the context window.
    Truncated,
    /// Cut off at a cap that a budget had lowered.
    OutOfBudget,
    /// Refused or withheld, with the service's word for it.
    Refused(String),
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

    /// One short line for people: `Read src/main.rs`.
    pub fn headline(&self) -> String {
        const TELLING: [&str; 10] = [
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
        ];
        let subject = TELLING
            .iter()
            .find_map(|key| self.input.get(key)?.as_str())
            .unwrap_or_default();
        super::text::preview(&format!("{} {subject}", self.name), 100)
    }
}

impl ToolResult {
    /// For an API with no flag for errors.
    pub fn flagged_text(&self) -> String {
        if self.is_error {
            format!("Error: {}", self.text)
        } else {
            self.text.clone()
        }
    }
}

impl Block {
    pub fn text_of(blocks: &[Self]) -> String {
        let texts = blocks.iter().filter_map(|block| {
            if let Self::Text(text) = block {
                Some(&**text)
            } else {
                None
            }
        });
        texts.collect::<Vec<_>>().join("\n")
    }

    pub fn calls_of(blocks: &[Self]) -> impl Iterator<Item = &ToolCall> {
        blocks.iter().filter_map(|block| {
            if let Self::Call(call) = block {
                Some(call)
            } else {
                None
            }
        })
    }
}

impl Conversation {
    /// Removes what is signed against the conversation as it was, before that changes.
    pub fn forget_native(&mut self) {
        self.edition += 1;
        for turn in &mut self.turns {
            if let Turn::Assistant { model, .. } = turn {
                model.clear();
            }
        }
    }

    /// The first turn whose native parts `model` can be given back. They may be dropped from the
    /// start of a conversation but never from its middle, so only its latest unbroken run counts.
    pub fn native_from(&self, model: &str) -> usize {
        let foreign =
            |turn: &Turn| matches!(turn, Turn::Assistant { model: other, .. } if other != model);
        self.turns
            .iter()
            .rposition(foreign)
            .map_or(0, |index| index + 1)
    }
}
