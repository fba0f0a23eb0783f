//! Ollama's own chat API. Its OpenAI-style one cannot set the context size, and drops old messages
//! in silence when they do not fit.

use serde_json::{Value, json};

use super::{
    Assembled, Assembler, ModelError, Target, arguments_of, function_of, items, number, text,
    with_tools,
};
use crate::protocol::{Block, Conversation, StopReason, ToolCall, Turn, Usage};

pub fn request(target: &Target, conversation: &Conversation) -> Value {
    let mut messages = vec![json!({"role": "system", "content": conversation.system})];
    let mut asked: Vec<&ToolCall> = Vec::new();
    for turn in &conversation.turns {
        match turn {
            Turn::User(text) => messages.push(json!({"role": "user", "content": text.text()})),
            Turn::Assistant { blocks, .. } => {
                asked = Block::calls_of(blocks).collect();
                let encode = |call: &&ToolCall| {
                    json!({"id": call.id, "function": {"name": call.name, "arguments": arguments_of(call)}})
                };
                let calls: Vec<Value> = asked.iter().map(encode).collect();
                messages.push(json!({"role": "assistant", "content": Block::text_of(blocks), "tool_calls": calls}));
            }
            Turn::Results(results) => messages.extend(results.iter().zip(&asked).map(|(result, call)| {
                json!({"role": "tool", "tool_call_id": call.id, "tool_name": call.name, "content": result.flagged_text()})
            })),
        }
    }
    let mut body = json!({"model": target.id, "stream": true, "truncate": false, "shift": false});
    body = with_tools(
        body,
        conversation,
        |tool| json!({"type": "function", "function": function_of(tool)}),
    );
    body["messages"] = messages.into();
    body
}

pub fn options(target: &Target, cap: u64) -> Value {
    let mut options = json!({"num_ctx": target.context_window, "num_predict": cap});
    if let Some(penalty) = target.class.profile().repeat_penalty {
        options["repeat_penalty"] = penalty.into();
    }
    options
}

#[derive(Default)]
pub struct Stream {
    content: String,
    calls: Vec<Block>,
    ended: Option<(StopReason, Usage)>,
}

impl Assembler for Stream {
    fn feed(&mut self, event: &Value) -> Result<bool, ModelError> {
        if !event["error"].is_null() {
            return Err(ModelError::from_event(event));
        }
        self.content.push_str(text(&event["message"]["content"]));
        self.calls
            .extend(items(&event["message"]["tool_calls"]).iter().map(|call| {
                let function = &call["function"];
                let input = if function["arguments"].is_null() {
                    json!({})
                } else {
                    function["arguments"].clone()
                };
                Block::Call(ToolCall::new(
                    text(&call["id"]),
                    text(&function["name"]),
                    input,
                ))
            }));
        if event["done"] == true {
            let stop = if event["done_reason"] == "length" {
                StopReason::Truncated
            } else {
                StopReason::Done
            };
            let usage = Usage::from_inclusive(
                number(&event["prompt_eval_count"]),
                0,
                0,
                number(&event["eval_count"]),
            );
            self.ended = Some((stop, usage));
        }
        Ok(self.ended.is_some())
    }

    fn words_in<'a>(&self, event: &'a Value) -> &'a str {
        text(&event["message"]["content"])
    }

    fn finish(self: Box<Self>) -> Option<Assembled> {
        let (stop, usage) = self.ended?;
        Some(Assembled {
            blocks: [vec![Block::Text(self.content)], self.calls].concat(),
            stop,
            usage,
        })
    }
}
