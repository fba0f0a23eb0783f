//! A conversation as a request for a chat completion.

use std::borrow::Cow;

use serde::Serialize;
use serde_json::{Map, Value, json};

use super::reasoning::{CONTENT, DETAILS, THINKING_PART};
use crate::config::{Quirk, Target};
use crate::model::dialect::encoding::{
    CacheControl, FunctionTool, IMAGES_OF_RESULTS, MARKED_USER_MESSAGES, arguments_of, cache_key,
    is_empty_reply,
};
use crate::protocol::{Block, Conversation, Image, ToolCall, ToolResult, Turn};
use crate::store;

/// What Gemini takes in place of the signature of a call that another model has made.
const STAND_IN_SIGNATURE: &str = "skip_thought_signature_validator";
/// What the model is shown to have said between a tool's result and a message.
const STAND_IN_REPLY: &str = "OK.";
const SHORT_ID_CHARS: usize = 9;

#[derive(Serialize)]
pub struct Request<'a> {
    model: &'a str,
    stream: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    stream_options: Option<StreamOptions>,
    #[serde(skip_serializing_if = "Option::is_none")]
    prompt_cache_key: Option<String>,
    /// Services refuse an empty list of tools.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<FunctionTool<'a>>,
    messages: Vec<Message<'a>>,
}

#[derive(Serialize)]
struct StreamOptions {
    include_usage: bool,
}

#[derive(Serialize)]
#[serde(tag = "role", rename_all = "snake_case")]
enum Message<'a> {
    System {
        content: Content<'a>,
    },
    User {
        content: Content<'a>,
    },
    Tool {
        tool_call_id: Cow<'a, str>,
        content: Content<'a>,
    },
    Assistant {
        content: Content<'a>,
        /// The model's reasoning, in the fields in which it came.
        #[serde(flatten)]
        reasoning: Map<String, Value>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        tool_calls: Vec<FunctionCall<'a>>,
    },
}

/// Every server takes plain text, so parts are used only for what text cannot say.
#[derive(Serialize)]
#[serde(untagged)]
enum Content<'a> {
    Text(Cow<'a, str>),
    Parts(Value),
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct FunctionCall<'a> {
    id: Cow<'a, str>,
    function: CalledFunction<'a>,
    #[serde(flatten)]
    native: Map<String, Value>,
}

#[derive(Serialize)]
struct CalledFunction<'a> {
    name: &'a str,
    /// The input, as JSON inside a string.
    arguments: String,
}

/// How much a model can be given back of the native blocks of one reply.
#[derive(Clone, Copy, PartialEq)]
enum Replay {
    /// Another model wrote the reply.
    Nothing,
    /// What came before the reply has changed, so signatures that cover it are void.
    Unsigned,
    Everything,
}

impl<'a> Request<'a> {
    pub fn new(target: &'a Target, conversation: &'a Conversation) -> Self {
        let mut messages = encode_messages(target, conversation);
        if target.has(Quirk::TakesCacheMarks) {
            mark_for_cache(&mut messages);
        }

        let mut stream_options = None;
        if !target.has(Quirk::RefusesStreamOptions) {
            stream_options = Some(StreamOptions {
                include_usage: true,
            });
        }

        Self {
            model: &target.id,
            stream: true,
            stream_options,
            prompt_cache_key: cache_key(target, conversation),
            tools: conversation.tools.iter().map(FunctionTool::from).collect(),
            messages,
        }
    }
}

fn encode_messages<'a>(target: &Target, conversation: &'a Conversation) -> Vec<Message<'a>> {
    let own_name = target.name.to_string();
    let native_from = conversation.native_from(&own_name);

    let mut messages = vec![Message::System {
        content: Content::Text(conversation.system.as_ref().into()),
    }];
    for (index, turn) in conversation.turns.iter().enumerate() {
        match turn {
            Turn::User(content) => {
                add_images_of_prompt(target, &mut messages, content.images());
                add_user_message(target, &mut messages, content.text());
            }
            Turn::Assistant { blocks, .. } if is_empty_reply(blocks) => {}
            Turn::Assistant { blocks, model } => {
                let replay = if *model != own_name {
                    Replay::Nothing
                } else if index < native_from {
                    Replay::Unsigned
                } else {
                    Replay::Everything
                };
                messages.push(encode_reply(target, blocks, replay));
            }
            Turn::Results(results) => {
                messages.extend(results.iter().map(|result| encode_result(target, result)));
                add_images_of_results(target, &mut messages, results);
            }
        }
    }
    messages
}

fn add_user_message<'a>(target: &Target, messages: &mut Vec<Message<'a>>, text: Cow<'a, str>) {
    match messages.last_mut() {
        Some(Message::User {
            content: Content::Text(earlier),
        }) if target.has(Quirk::NeedsAlternatingRoles) => {
            let earlier = earlier.to_mut();
            earlier.push_str("\n\n");
            earlier.push_str(&text);
            return;
        }
        Some(Message::User {
            content: Content::Parts(Value::Array(earlier)),
        }) => {
            earlier.push(text_part(&text));
            return;
        }
        Some(Message::Tool { .. }) => add_stand_in_reply(target, messages),
        _ => {}
    }
    messages.push(Message::User {
        content: Content::Text(text),
    });
}

/// Adds images to the user's message at the end, or begins one with them.
fn add_images_of_prompt<'a>(
    target: &Target,
    messages: &mut Vec<Message<'_>>,
    images: impl Iterator<Item = &'a Image>,
) {
    let mut parts = Vec::from_iter(images.map(encode_image));
    if parts.is_empty() {
        return;
    }

    match messages.pop_if(|last| matches!(last, Message::User { .. })) {
        Some(Message::User {
            content: Content::Text(text),
        }) => {
            parts.insert(0, text_part(&text));
        }
        Some(Message::User {
            content: Content::Parts(Value::Array(earlier)),
        }) => {
            parts.splice(..0, earlier);
        }
        _ if matches!(messages.last(), Some(Message::Tool { .. })) => {
            add_stand_in_reply(target, messages);
        }
        _ => {}
    }
    messages.push(Message::User {
        content: Content::Parts(parts.into()),
    });
}

fn text_part(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

fn encode_image(image: &Image) -> Value {
    json!({"type": "image_url", "image_url": {"url": image.data_url()}})
}

/// A tool's message can only be text, so the images of results follow as the user's.
fn add_images_of_results(target: &Target, messages: &mut Vec<Message<'_>>, results: &[ToolResult]) {
    let images = results.iter().flat_map(|result| result.content.images());
    let mut parts = Vec::from_iter(images.map(encode_image));
    if parts.is_empty() {
        return;
    }

    parts.insert(0, text_part(IMAGES_OF_RESULTS));
    add_stand_in_reply(target, messages);
    messages.push(Message::User {
        content: Content::Parts(parts.into()),
    });
}

/// Sets a user's message apart from the results before it, for a service that needs that.
fn add_stand_in_reply(target: &Target, messages: &mut Vec<Message<'_>>) {
    if target.has(Quirk::NeedsReplyAfterResults) {
        messages.push(Message::Assistant {
            content: Content::Text(STAND_IN_REPLY.into()),
            reasoning: Map::new(),
            tool_calls: Vec::new(),
        });
    }
}

fn encode_result<'a>(target: &Target, result: &'a ToolResult) -> Message<'a> {
    Message::Tool {
        tool_call_id: call_id(target, &result.id),
        content: Content::Text(result.flagged_text().into()),
    }
}

fn encode_reply<'a>(target: &Target, blocks: &'a [Block], replay: Replay) -> Message<'a> {
    let calls = Block::calls_of(blocks);
    let mut tool_calls: Vec<_> = calls
        .map(|call| encode_call(target, call, replay))
        .collect();
    if let Some(first) = tool_calls.first_mut()
        && target.has(Quirk::NeedsThoughtSignature)
    {
        let stand_in = json!({"google": {"thought_signature": STAND_IN_SIGNATURE}});
        first.native.entry("extra_content").or_insert(stand_in);
    }

    let mut reasoning = reasoning_in(target, blocks, replay);
    adapt_reasoning(target, &mut reasoning, !tool_calls.is_empty());

    let text = Block::text_of(blocks);
    let content = match reasoning.shift_remove(THINKING_PART) {
        Some(thinking) => after_thinking(thinking, text),
        None => Content::Text(text.into()),
    };
    Message::Assistant {
        content,
        reasoning,
        tool_calls,
    }
}

/// The fields of reasoning that go back with a reply.
fn reasoning_in(target: &Target, blocks: &[Block], replay: Replay) -> Map<String, Value> {
    let mut reasoning = Map::new();
    if replay == Replay::Nothing {
        return reasoning;
    }

    for block in blocks {
        if let Block::Native(Value::Object(fields)) = block {
            reasoning.extend(fields.clone());
        }
    }
    if replay == Replay::Unsigned && !target.has(Quirk::NeedsAllReasoningDetails) {
        reasoning.shift_remove(DETAILS);
    }
    reasoning
}

/// Some services refuse a reply with reasoning as text, and others one without it.
fn adapt_reasoning(target: &Target, reasoning: &mut Map<String, Value>, has_calls: bool) {
    let lacks_reasoning = reasoning.get(CONTENT).is_none_or(|it| it == "");
    if target.has(Quirk::RefusesReasoningContent) {
        reasoning.shift_remove(CONTENT);
    } else if lacks_reasoning && target.has(Quirk::NeedsReasoningWithCalls) && has_calls {
        reasoning.insert(CONTENT.into(), " ".into());
    } else if lacks_reasoning && target.has(Quirk::NeedsReasoningContent) {
        reasoning.insert(CONTENT.into(), "".into());
    }
}

/// A reply's text after its thinking, as Mistral sends them.
fn after_thinking(thinking: Value, text: String) -> Content<'static> {
    let thinking = json!([{"type": "text", "text": thinking}]);
    let mut parts = vec![json!({"type": "thinking", "thinking": thinking})];
    if !text.is_empty() {
        parts.push(text_part(&text));
    }
    Content::Parts(parts.into())
}

fn encode_call<'a>(target: &Target, call: &'a ToolCall, replay: Replay) -> FunctionCall<'a> {
    FunctionCall {
        id: call_id(target, &call.id),
        function: CalledFunction {
            name: &call.name,
            arguments: arguments_of(call).to_string(),
        },
        // Gemini's signature of a call does not cover the messages before it.
        native: match replay {
            Replay::Nothing => Map::new(),
            Replay::Unsigned | Replay::Everything => call.native.clone(),
        },
    }
}

/// A call's id in a form that the model takes.
fn call_id<'a>(target: &Target, id: &'a str) -> Cow<'a, str> {
    let is_short = id.len() == SHORT_ID_CHARS && id.chars().all(char::is_alphanumeric);
    if is_short || !target.has(Quirk::NeedsShortCallIds) {
        return id.into();
    }
    let mut hash = store::fingerprint(id.as_bytes());
    hash.truncate(SHORT_ID_CHARS);
    hash.into()
}

/// Marks the system prompt, and the end of what the model was told before its last replies.
fn mark_for_cache(messages: &mut [Message<'_>]) {
    let mut marks_left = MARKED_USER_MESSAGES;
    let mut ends_a_turn = true;
    for message in messages.iter_mut().rev() {
        match message {
            Message::System { content } => content.mark_for_cache(),
            Message::Assistant { .. } => ends_a_turn = true,
            Message::User { content } | Message::Tool { content, .. } => {
                if ends_a_turn && marks_left > 0 {
                    content.mark_for_cache();
                    marks_left -= 1;
                }
                ends_a_turn = false;
            }
        }
    }
}

impl Content<'_> {
    fn mark_for_cache(&mut self) {
        // An empty part is refused.
        if let Self::Text(text) = self
            && !text.is_empty()
        {
            let part =
                json!({"type": "text", "text": text, "cache_control": CacheControl::Ephemeral});
            *self = Self::Parts(json!([part]));
        }
    }
}
