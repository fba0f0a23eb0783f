//! Anthropic's Messages API: reading a conversation, judging it, and streaming a reply.
//!
//! Every reply starts with a signed thinking block. The signature holds only while all that came
//! before it is unchanged, so every test also checks that a conversation is append-only.

use std::collections::VecDeque;
use std::hash::{DefaultHasher, Hasher};

use serde_json::{Value, json};

use super::call::{Call, items};
use super::reply::Reply;

/// The path at which the API is served.
pub(super) const PATH: &str = "/v1/messages";

/// A cache mark moves to the end of the conversation with each call, so no signature covers it.
const CACHE_MARK: &str = r#","cache_control":{"type":"ephemeral"}"#;

/// Fills in the fields of a call that describe its conversation.
pub(super) fn read_conversation(call: &mut Call) {
    for message in items(&call.body["messages"]) {
        if message["role"] == "assistant" {
            call.turn += 1;
            call.new_input.clear();
            call.tool_results.clear();
        }
        if message["role"] != "user" {
            continue;
        }

        for block in items(&message["content"]) {
            let text = block_text(block);
            let line = format!("{text}\n");
            call.all_input.push_str(&line);
            call.new_input.push_str(&line);

            if block["type"] != "tool_result" {
                continue;
            }
            if block["is_error"] == true {
                call.tool_results.push(Err(text.to_owned()));
            } else {
                call.tool_results.push(Ok(text.to_owned()));
            }
        }
    }

    if let Some(tag) = first_tag(&call.all_input) {
        call.tag = tag.to_owned();
    }
}

/// Returns the text of a text block or a tool result. Other blocks have none.
fn block_text(block: &Value) -> &str {
    let text = block["text"].as_str().or(block["content"].as_str());
    text.unwrap_or("")
}

fn first_tag(input: &str) -> Option<&str> {
    let (_, after_start) = input.split_once("[[")?;
    let (tag, _) = after_start.split_once("]]")?;
    Some(tag)
}

/// Checks a request against the rules of the real API, and names the first that it breaks.
pub(super) fn validate(body: &Value) -> Result<(), &'static str> {
    let messages = items(&body["messages"]);
    if !messages.last().is_some_and(|last| last["role"] == "user") {
        return Err("the last message must be the user's");
    }

    for (position, message) in messages.iter().enumerate() {
        for block in items(&message["content"]) {
            validate_block(body, position, block)?;
        }
    }
    validate_tool_pairs(messages)
}

/// Checks one block of the message at `position`.
fn validate_block(body: &Value, position: usize, block: &Value) -> Result<(), &'static str> {
    let Some(block_type) = block["type"].as_str() else {
        return Err("a block has no type");
    };
    match block_type {
        "thinking" if block["signature"] != signature(body, position) => {
            Err("thinking is bound to a different conversation")
        }
        "thinking" | "image" | "tool_use" | "tool_result" => Ok(()),
        _ if block_text(block).trim().is_empty() => Err("a text is empty"),
        _ => Ok(()),
    }
}

/// Checks that each tool call has its result, in order, before the model speaks again.
fn validate_tool_pairs(messages: &[Value]) -> Result<(), &'static str> {
    let mut unanswered = VecDeque::new();
    for message in messages {
        if message["role"] == "assistant" && !unanswered.is_empty() {
            return Err("a call has no result");
        }
        for block in items(&message["content"]) {
            if block["type"] == "tool_use" {
                unanswered.push_back(&block["id"]);
            } else if block["type"] == "tool_result" {
                let oldest_call = unanswered.pop_front();
                if oldest_call != Some(&block["tool_use_id"]) {
                    return Err("a result has no call");
                }
            }
        }
    }

    if !unanswered.is_empty() {
        return Err("a call has no result");
    }
    Ok(())
}

/// Signs the thinking of the message at `position`.
///
/// Like a real signature, it covers the system prompt, the tools and the messages before.
fn signature(body: &Value, position: usize) -> String {
    let mut covered = Vec::new();
    covered.extend(items(&body["system"]));
    covered.extend(items(&body["tools"]));
    for message in &items(&body["messages"])[..position] {
        covered.extend(items(&message["content"]));
    }

    let mut hasher = DefaultHasher::new();
    for block in covered {
        if block["type"] != "thinking" {
            let unmarked = block.to_string().replace(CACHE_MARK, "");
            hasher.write(unmarked.as_bytes());
        }
    }
    hasher.finish().to_string()
}

/// Encodes a reply as server-sent events. Each block comes whole in the event that starts it.
pub(super) fn event_stream(call: &Call, reply: &Reply) -> String {
    let mut events = Vec::new();

    let usage = json!({"input_tokens": call.input_tokens()});
    events.push(json!({"type": "message_start", "message": {"usage": usage}}));

    for (index, block) in content_blocks(call, reply).iter().enumerate() {
        events.push(json!({"type": "content_block_start", "index": index, "content_block": block}));
    }

    if !reply.is_cut {
        let delta = json!({"stop_reason": reply.stop_reason.unwrap_or("end_turn")});
        let usage = json!({"output_tokens": reply.output_tokens});
        events.push(json!({"type": "message_delta", "delta": delta, "usage": usage}));
        events.push(json!({"type": "message_stop"}));
    }

    events
        .iter()
        .map(|event| format!("data: {event}\n\n"))
        .collect()
}

fn content_blocks(call: &Call, reply: &Reply) -> Vec<Value> {
    let position = items(&call.body["messages"]).len();
    let signature = signature(&call.body, position);

    let mut blocks = vec![
        json!({"type": "thinking", "thinking": "", "signature": signature}),
        json!({"type": "text", "text": reply.text}),
    ];
    for (number, tool_use) in reply.tool_uses.iter().enumerate() {
        blocks.push(json!({
            "type": "tool_use",
            "id": format!("toolu_{}_{number}", call.index),
            "name": tool_use.name,
            "input": tool_use.input,
        }));
    }
    blocks
}
