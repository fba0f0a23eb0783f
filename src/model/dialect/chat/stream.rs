//! The chunks of a chat completion: deltas of one choice, then its finish reason, then the usage.

use serde_json::{Map, Value};

use super::reasoning::Reasoning;
use crate::model::ModelError;
use crate::model::dialect::{Assembler, END_MARKER, StreamState, stop_reasons};
use crate::model::json::{billed_usd, items, number, parse_arguments, text};
use crate::model::reply::RawReply;
use crate::protocol::{Block, StopReason, ToolCall, Usage};

#[derive(Default)]
pub struct ChatAssembler {
    content: String,
    refusal: String,
    reasoning: Reasoning,
    calls: Vec<PartialCall>,
    /// The reply is whole once this is known. Some servers never send the end marker.
    stop: Option<StopReason>,
    usage: Usage,
    billed_usd: Option<f64>,
}

#[derive(Default)]
struct PartialCall {
    index: Option<u64>,
    id: String,
    name: String,
    arguments: String,
    native: Map<String, Value>,
}

/// One piece of a tool call. Servers omit the index, send 0 for every call, or leave the id empty.
struct CallFragment<'a> {
    index: Option<u64>,
    id: &'a str,
    name: &'a str,
    arguments: &'a Value,
    /// Gemini's signature of the thinking that led to the call.
    extra_content: Option<&'a Value>,
}

impl Assembler for ChatAssembler {
    fn text_in<'a>(&self, event: &'a Value) -> &'a str {
        let content = &event["choices"][0]["delta"]["content"];
        texts_in(content).next().unwrap_or_default()
    }

    fn feed(&mut self, event: &Value) -> Result<StreamState, ModelError> {
        if event == END_MARKER {
            return Ok(StreamState::Ended);
        }

        // Servers put an error in the event, in an array in its place, in the choice, or in a
        // field of their own.
        let choice = &event["choices"][0];
        for place in [event, &event[0], choice, &event["x_groq"]] {
            if !place["error"].is_null() {
                return Err(ModelError::from_event(place));
            }
        }

        // Moonshot puts the usage in the choice, and Groq in a field of its own.
        let places = [&event["usage"], &choice["usage"], &event["x_groq"]["usage"]];
        if let Some(usage) = places.into_iter().find(|usage| usage.is_object()) {
            self.usage = parse_usage(usage);
            self.billed_usd = billed_usd(usage);
        }
        self.add_delta(&choice["delta"]);
        self.note_finish_reason(choice)?;
        Ok(StreamState::Open)
    }

    fn has_output(&self) -> bool {
        !self.content.is_empty() || !self.calls.is_empty() || !self.reasoning.is_empty()
    }

    fn finish(self: Box<Self>) -> Option<RawReply> {
        let mut stop = self.stop?;
        if !self.refusal.is_empty() {
            stop = stop_reasons::refusal(["refusal", &self.refusal]);
        }

        let native = self.reasoning.finish();
        let mut blocks = Vec::new();
        if !native.is_empty() {
            blocks.push(Block::Native(native.into()));
        }
        blocks.push(Block::Text(self.content + &self.refusal));
        blocks.extend(self.calls.into_iter().map(PartialCall::finish));

        Some(RawReply {
            blocks,
            stop,
            usage: self.usage,
            billed_usd: self.billed_usd,
        })
    }
}

impl ChatAssembler {
    fn add_delta(&mut self, delta: &Value) {
        self.content.extend(texts_in(&delta["content"]));
        self.refusal.push_str(text(&delta["refusal"]));
        self.reasoning.add(delta);

        for fragment in items(&delta["tool_calls"]) {
            self.add_call_fragment(&CallFragment::from(fragment));
        }
    }

    /// Adds a fragment to the latest call that it can belong to, or starts a call with it.
    fn add_call_fragment(&mut self, fragment: &CallFragment<'_>) {
        let latest_match = self.calls.iter_mut().rfind(|call| fragment.matches(call));
        if let Some(call) = latest_match
            && !fragment.starts_call_after(call)
        {
            call.extend(fragment);
            return;
        }

        let mut call = PartialCall {
            index: fragment.index,
            id: fragment.id.to_owned(),
            ..PartialCall::default()
        };
        call.extend(fragment);
        self.calls.push(call);
    }

    fn note_finish_reason(&mut self, choice: &Value) -> Result<(), ModelError> {
        match text(&choice["finish_reason"]) {
            "" => {}
            "error" | "insufficient_system_resource" => return Err(ModelError::from_event(choice)),
            word => match stop_reasons::parse(word) {
                // An ordinary reason does not undo a cut or a refusal that came before it.
                StopReason::Done if self.stop.is_some() => {}
                stop => self.stop = Some(stop),
            },
        }
        Ok(())
    }
}

impl<'a> From<&'a Value> for CallFragment<'a> {
    fn from(json: &'a Value) -> Self {
        Self {
            index: json["index"].as_u64(),
            id: text(&json["id"]),
            name: text(&json["function"]["name"]),
            arguments: &json["function"]["arguments"],
            extra_content: json.get("extra_content"),
        }
    }
}

impl CallFragment<'_> {
    /// Whether the id and the index, as far as the fragment has them, are those of the call.
    fn matches(&self, call: &PartialCall) -> bool {
        let id_fits = self.id.is_empty() || self.id == call.id;
        let index_fits = self.index.is_none() || self.index == call.index;
        id_fits && index_fits
    }

    /// Whether a fragment that matches a call is the start of the next one all the same. With no
    /// id to go by, that shows in a name that comes after a call is complete.
    fn starts_call_after(&self, call: &PartialCall) -> bool {
        if !self.id.is_empty() || self.name.is_empty() || call.name.is_empty() {
            return false;
        }
        // Some servers repeat the name in each fragment, also before any arguments have come.
        if call.arguments.is_empty() {
            return self.name != call.name;
        }
        parse_arguments(&call.arguments).is_object()
    }
}

impl PartialCall {
    fn extend(&mut self, fragment: &CallFragment<'_>) {
        if self.name.is_empty() {
            self.name = fragment.name.to_owned();
        }

        // Some servers send the arguments whole and as an object, not as pieces of a string.
        if fragment.arguments.is_object() {
            self.arguments = fragment.arguments.to_string();
        } else {
            self.arguments.push_str(text(fragment.arguments));
        }

        if let Some(extra) = fragment.extra_content {
            self.native.insert("extra_content".into(), extra.clone());
        }
    }

    fn finish(self) -> Block {
        Block::Call(ToolCall {
            id: self.id,
            name: self.name,
            input: parse_arguments(&self.arguments),
            native: self.native,
        })
    }
}

/// The text in a delta's content, which is a string or, from Mistral, a list of parts.
fn texts_in(content: &Value) -> impl Iterator<Item = &str> {
    let in_parts = items(content)
        .iter()
        .filter_map(|part| part["text"].as_str());
    content.as_str().into_iter().chain(in_parts)
}

fn parse_usage(usage: &Value) -> Usage {
    let prompt = number(&usage["prompt_tokens"]);
    // Moonshot and DeepSeek have their own names for what was read from the cache.
    let cache_read = number(&usage["prompt_tokens_details"]["cached_tokens"])
        .max(number(&usage["cached_tokens"]))
        .max(number(&usage["prompt_cache_hit_tokens"]));
    let cache_write = number(&usage["prompt_tokens_details"]["cache_write_tokens"]);

    // Gemini and xAI count reasoning in the total only.
    let beyond_prompt = number(&usage["total_tokens"]).saturating_sub(prompt);
    let output = number(&usage["completion_tokens"]).max(beyond_prompt);

    Usage::from_inclusive(prompt, cache_read, cache_write, output)
}
