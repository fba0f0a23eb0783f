//! The pieces that the requests of several dialects have in common.

use std::borrow::Cow;

use serde::Serialize;
use serde_json::{Value, json};

use crate::protocol::{Schema, ToolCall, ToolSpec};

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

/// A call's input as an object. Services refuse a history in which it is anything else.
pub fn arguments_of(call: &ToolCall) -> Cow<'_, Value> {
    if call.input.is_object() {
        Cow::Borrowed(&call.input)
    } else {
        Cow::Owned(json!({}))
    }
}
