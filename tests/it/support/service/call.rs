//! A request that the service received.

use std::collections::BTreeMap;

use serde_json::Value;

/// The service bills one input token for this many bytes of a request's body.
const BYTES_PER_TOKEN: u64 = 4;

/// The text that a tool gave the model. It is an `Err` if it was marked as an error.
pub type ToolResult = Result<String, String>;

/// One HTTP request, with what a test wants to know about the conversation in it.
///
/// The fields from `tag` on are filled in only for a request to Anthropic's API.
#[derive(Clone, Debug, Default)]
pub struct Call {
    /// How many calls arrived before this one.
    pub index: usize,
    /// How many other calls were waiting for their replies when this one arrived.
    pub in_flight: usize,
    /// The path of the URL, with its query.
    pub path: String,
    pub headers: BTreeMap<String, String>,
    /// The body, or `Null` if it is not JSON.
    pub body: Value,
    /// The length of the body as it was sent.
    pub body_bytes: u64,

    /// What is inside the first `[[tag]]` of the input. It is empty if there is none.
    pub tag: String,
    /// How many replies of the model the conversation holds, so the first call is turn 0.
    pub turn: usize,
    /// The texts and tool results of all the user's messages, each followed by a newline.
    pub all_input: String,
    /// The part of `all_input` that came after the model's last reply.
    pub new_input: String,
    /// The tool results that came after the model's last reply.
    pub tool_results: Vec<ToolResult>,
}

impl Call {
    /// Returns the names of the tools that the model is offered.
    pub fn tool_names(&self) -> Vec<&str> {
        let tools = items(&self.body["tools"]);
        tools
            .iter()
            .filter_map(|tool| tool["name"].as_str())
            .collect()
    }

    /// Returns how many input tokens the service bills for this call.
    pub fn input_tokens(&self) -> u64 {
        self.body_bytes / BYTES_PER_TOKEN
    }
}

/// Says for each call whether its new input contains `text`.
pub fn which_were_told(calls: &[Call], text: &str) -> Vec<bool> {
    calls
        .iter()
        .map(|call| call.new_input.contains(text))
        .collect()
}

/// Returns the items of a JSON array. A field that a request leaves out has none.
pub(super) fn items(value: &Value) -> &[Value] {
    match value {
        Value::Array(items) => items,
        _ => &[],
    }
}
