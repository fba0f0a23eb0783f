//! OpenAI's chat completions, as the many servers that copy it really speak it.

use serde::Serialize;
use serde_json::{Map, Value, json};

use super::{
    Assembled, Assembler, ModelError, Target, arguments_of, items, number, parse_arguments, text,
};
use crate::protocol::{Block, Conversation, Schema, StopReason, ToolCall, ToolSpec, Turn, Usage};

/// OpenAI's reasoning models refuse the older name; Ollama and DeepSeek ignore the newer.
pub fn cap_field(target: &Target) -> &'static str {
    let numbered = |prefix| {
        target
            .id
            .strip_prefix(prefix)
            .is_some_and(|rest: &str| rest.starts_with(char::is_numeric))
    };
    let is_openai = numbered("gpt-") || numbered("o") || target.base_url.contains(".openai.");
    if is_openai {
        "max_completion_tokens"
    } else {
        "max_tokens"
    }
}

/// Borrowed all through, since it is made again for every call.
#[derive(Serialize)]
struct Request<'a> {
    model: &'a str,
    stream: bool,
    stream_options: Value,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Wrapped<'a>>,
    messages: Vec<Message<'a>>,
}

#[derive(Serialize)]
#[serde(tag = "role", rename_all = "snake_case")]
enum Message<'a> {
    System {
        content: &'a str,
    },
    User {
        content: std::borrow::Cow<'a, str>,
    },
    Tool {
        tool_call_id: &'a str,
        content: String,
    },
    Assistant {
        content: String,
        #[serde(flatten)]
        native: Map<String, Value>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        tool_calls: Vec<Wrapped<'a>>,
    },
}

/// A tool, or a call of one.
#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Wrapped<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<&'a str>,
    function: Function<'a>,
    #[serde(flatten)]
    native: Option<&'a Map<String, Value>>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Function<'a> {
    Offered {
        name: &'a str,
        description: &'a str,
        parameters: &'a Schema,
    },
    Called {
        name: &'a str,
        arguments: String,
    },
}

pub fn request<'a>(target: &'a Target, conversation: &'a Conversation) -> impl Serialize + use<'a> {
    let native_from = conversation.native_from(&target.name.to_string());
    let mut messages = vec![Message::System {
        content: &conversation.system,
    }];
    for (index, turn) in conversation.turns.iter().enumerate() {
        match turn {
            Turn::User(content) => messages.push(Message::User {
                content: content.text(),
            }),
            Turn::Assistant { blocks, .. } => {
                messages.push(assistant(target, blocks, index >= native_from))
            }
            Turn::Results(results) => messages.extend(results.iter().map(|result| Message::Tool {
                tool_call_id: &result.id,
                content: result.flagged_text(),
            })),
        }
    }
    let tools = conversation.tools.iter().map(
        |ToolSpec {
             name,
             description,
             schema,
         }| Wrapped {
            id: None,
            function: Function::Offered {
                name,
                description,
                parameters: schema,
            },
            native: None,
        },
    );
    let stream_options = json!({"include_usage": true});
    Request {
        model: &target.id,
        stream: true,
        stream_options,
        tools: tools.collect(),
        messages,
    }
}

fn assistant<'a>(target: &Target, blocks: &'a [Block], with_native: bool) -> Message<'a> {
    let (mut native, mut tool_calls) = (Map::new(), Vec::new());
    if target.id.contains("deepseek") {
        // Required on every assistant message, even one that had no reasoning.
        native.insert("reasoning_content".into(), "".into());
    }
    for block in blocks {
        match block {
            Block::Native(Value::Object(fields)) if with_native => native.extend(fields.clone()),
            Block::Call(call) => tool_calls.push(Wrapped {
                id: Some(&call.id),
                function: Function::Called {
                    name: &call.name,
                    arguments: arguments_of(call).to_string(),
                },
                native: with_native.then_some(&call.native),
            }),
            _ => {}
        }
    }
    Message::Assistant {
        content: Block::text_of(blocks),
        native,
        tool_calls,
    }
}

#[derive(Default)]
pub struct Stream {
    content: String,
    refusal: String,
    reasoning: Option<String>,
    reasoning_details: Vec<Value>,
    calls: Vec<PartialCall>,
    stop: Option<StopReason>,
    usage: Usage,
}

#[derive(Default)]
struct PartialCall {
    index: Option<u64>,
    id: String,
    name: String,
    arguments: String,
    native: Map<String, Value>,
}

impl Stream {
    /// Servers omit `index`, send 0 for every call, or leave `id` empty; a call is told from the one
    /// before by whatever they do send.
    fn extend_call(&mut self, fragment: &Value) {
        let (index, id, function) = (
            fragment["index"].as_u64(),
            text(&fragment["id"]),
            &fragment["function"],
        );
        let name = text(&function["name"]);
        let candidate = self.calls.iter().rposition(|call| match (id, index) {
            ("", None) => true,
            ("", _) => call.index == index,
            _ => call.id == id && (index.is_none() || call.index == index),
        });
        let starts_another = |call: &PartialCall| {
            !name.is_empty()
                && !call.name.is_empty()
                && id.is_empty()
                && parse_arguments(&call.arguments).is_object()
                && (!call.arguments.is_empty() || call.name != name)
        };
        let at = candidate
            .filter(|at| !starts_another(&self.calls[*at]))
            .unwrap_or_else(|| {
                self.calls.push(PartialCall {
                    index,
                    id: id.into(),
                    ..PartialCall::default()
                });
                self.calls.len() - 1
            });
        let call = &mut self.calls[at];
        if call.name.is_empty() {
            call.name = name.into();
        }
        match &function["arguments"] {
            whole @ Value::Object(_) => call.arguments = whole.to_string(),
            part => call.arguments.push_str(text(part)),
        }
        call.native.extend(
            fragment
                .get("extra_content")
                .map(|extra| ("extra_content".to_owned(), extra.clone())),
        );
    }
}

impl Assembler for Stream {
    fn feed(&mut self, event: &Value) -> Result<bool, ModelError> {
        if event == "[DONE]" {
            return Ok(true);
        }
        let choice = &event["choices"][0];
        if let Some(failed) = [event, &event[0], choice]
            .into_iter()
            .find(|part| !part["error"].is_null())
        {
            return Err(ModelError::from_event(failed));
        }
        if let usage @ Value::Object(_) = &event["usage"] {
            let (details, prompt) = (
                &usage["prompt_tokens_details"],
                number(&usage["prompt_tokens"]),
            );
            // Gemini and xAI count reasoning in the total only.
            let output = number(&usage["completion_tokens"])
                .max(number(&usage["total_tokens"]).saturating_sub(prompt));
            self.usage = Usage::from_inclusive(
                prompt,
                number(&details["cached_tokens"]),
                number(&details["cache_write_tokens"]),
                output,
            );
        }
        let delta = &choice["delta"];
        self.content.push_str(text(&delta["content"]));
        self.refusal.push_str(text(&delta["refusal"]));
        if let Some(more) = delta["reasoning_content"].as_str() {
            self.reasoning.get_or_insert_default().push_str(more);
        }
        self.reasoning_details
            .extend_from_slice(items(&delta["reasoning_details"]));
        items(&delta["tool_calls"])
            .iter()
            .for_each(|fragment| self.extend_call(fragment));
        match text(&choice["finish_reason"]) {
            "" => {}
            "length" => self.stop = Some(StopReason::Truncated),
            "content_filter" => self.stop = Some(StopReason::Refused("content_filter".into())),
            "error" | "insufficient_system_resource" => return Err(ModelError::from_event(choice)),
            _ => self.stop = self.stop.take().or(Some(StopReason::Done)),
        }
        Ok(false)
    }

    fn words_in<'a>(&self, event: &'a Value) -> &'a str {
        text(&event["choices"][0]["delta"]["content"])
    }

    fn finish(self: Box<Self>) -> Option<Assembled> {
        let Self {
            content,
            refusal,
            reasoning,
            reasoning_details,
            calls,
            stop,
            usage,
        } = *self;
        let stop = stop.map(|stop| {
            if refusal.is_empty() {
                stop
            } else {
                StopReason::Refused("refusal".into())
            }
        })?;
        let mut native = Map::new();
        native
            .extend(reasoning.map(|reasoning| ("reasoning_content".to_owned(), reasoning.into())));
        if !reasoning_details.is_empty() {
            native.insert("reasoning_details".into(), reasoning_details.into());
        }
        let mut blocks = Vec::from_iter((!native.is_empty()).then(|| Block::Native(native.into())));
        blocks.push(Block::Text(content + &refusal));
        blocks.extend(calls.into_iter().map(
            |PartialCall {
                 id,
                 name,
                 arguments,
                 native,
                 ..
             }| {
                Block::Call(ToolCall {
                    id,
                    name,
                    input: parse_arguments(&arguments),
                    native,
                })
            },
        ));
        Some(Assembled {
            blocks,
            stop,
            usage,
        })
    }
}
