//! OpenAI's Responses API, with nothing stored on the service.

use serde_json::{Value, json};

use super::{
    Assembled, Assembler, ModelError, Target, arguments_of, function_of, items, merge, number,
    parse_arguments, text, with_tools,
};
use crate::protocol::{Block, Conversation, StopReason, ToolCall, Turn, Usage};

pub fn request(target: &Target, conversation: &Conversation, effort: Option<&str>) -> Value {
    let native_from = conversation.native_from(&target.name.to_string());
    let mut input = Vec::new();
    for (index, turn) in conversation.turns.iter().enumerate() {
        match turn {
            Turn::User(text) => input.push(json!({"role": "user", "content": text.text()})),
            Turn::Assistant { blocks, .. } => input.extend(output_items(blocks, index >= native_from)),
            Turn::Results(results) => input.extend(results.iter().map(
                |result| json!({"type": "function_call_output", "call_id": result.id, "output": result.flagged_text()}),
            )),
        }
    }
    let mut body = json!({"model": target.id, "stream": true, "store": false, "instructions": conversation.system});
    // Current models send encrypted reasoning unasked, earlier ones only if asked, and GPT-4 refuses the question.
    if !target.id.starts_with("gpt-4") {
        body["include"] = json!(["reasoning.encrypted_content"]);
    }
    body = with_tools(body, conversation, |tool| {
        let mut function = function_of(tool);
        (function["type"], function["strict"]) = ("function".into(), false.into());
        function
    });
    effort
        .into_iter()
        .for_each(|effort| body["reasoning"] = json!({"effort": effort.replace("max", "xhigh")}));
    body["input"] = input.into();
    body
}

/// A message item is stored as a native block without its content, followed by that content as text.
fn output_items(blocks: &[Block], with_native: bool) -> Vec<Value> {
    let (mut output, mut envelope) = (Vec::new(), None);
    for block in blocks {
        match block {
            Block::Native(_) if !with_native => {}
            Block::Native(item) if item["type"] == "message" => envelope = Some(item.clone()),
            Block::Native(item) => output.push(item.clone()),
            Block::Text(text) => output.push(match envelope.take() {
                Some(mut item) => {
                    item["content"] =
                        json!([{"type": "output_text", "text": text, "annotations": []}]);
                    item
                }
                None => json!({"role": "assistant", "content": text}),
            }),
            Block::Call(call) => {
                let arguments = arguments_of(call).to_string();
                let mut item = json!({"type": "function_call", "call_id": call.id, "name": call.name, "arguments": arguments});
                if with_native {
                    merge(&mut item, &call.native);
                }
                output.push(item);
            }
        }
    }
    // Reasoning is refused without the item that it led to.
    while output.pop_if(|item| item["type"] == "reasoning").is_some() {}
    output
}

#[derive(Default)]
pub struct Stream {
    items: Vec<Value>,
    ended: Option<(StopReason, Usage)>,
}

impl Stream {
    fn end(&mut self, response: &Value, stop: StopReason) {
        if self.items.is_empty() {
            self.items = items(&response["output"]).to_vec();
        }
        let (usage, details) = (
            &response["usage"],
            &response["usage"]["input_tokens_details"],
        );
        let usage = Usage::from_inclusive(
            number(&usage["input_tokens"]),
            number(&details["cached_tokens"]),
            number(&details["cache_write_tokens"]),
            number(&usage["output_tokens"]),
        );
        self.ended = Some((stop, usage));
    }
}

impl Assembler for Stream {
    fn feed(&mut self, event: &Value) -> Result<bool, ModelError> {
        let response = &event["response"];
        match text(&event["type"]) {
            "response.output_item.done" => self.items.push(event["item"].clone()),
            "response.completed" => self.end(response, StopReason::Done),
            "response.incomplete" => match text(&response["incomplete_details"]["reason"]) {
                "content_filter" => {
                    self.end(response, StopReason::Refused("content_filter".into()))
                }
                _ => self.end(response, StopReason::Truncated),
            },
            "response.failed" => return Err(ModelError::from_event(response)),
            "error" => return Err(ModelError::from_event(event)),
            _ => {}
        }
        Ok(self.ended.is_some())
    }

    fn words_in<'a>(&self, event: &'a Value) -> &'a str {
        if event["type"] == "response.output_text.delta" {
            text(&event["delta"])
        } else {
            ""
        }
    }

    fn finish(self: Box<Self>) -> Option<Assembled> {
        let ((mut stop, usage), mut blocks) = (self.ended?, Vec::new());
        for item in self.items {
            let Value::Object(mut item) = item else {
                continue;
            };
            let kind = item.get("type").cloned().unwrap_or_default();
            let mut take = |field: &str| item.shift_remove(field).unwrap_or_default();
            match text(&kind) {
                "message" => {
                    let content = take("content");
                    if items(&content).iter().any(|part| part["type"] == "refusal") {
                        stop = StopReason::Refused("refusal".into());
                    }
                    let said = items(&content)
                        .iter()
                        .flat_map(|part| [text(&part["text"]), text(&part["refusal"])]);
                    blocks.extend([Block::Native(item.into()), Block::Text(said.collect())]);
                }
                "function_call" => {
                    let [id, name, arguments, _] =
                        ["call_id", "name", "arguments", "type"].map(take);
                    let call =
                        ToolCall::new(text(&id), text(&name), parse_arguments(text(&arguments)));
                    blocks.push(Block::Call(ToolCall {
                        native: item,
                        ..call
                    }));
                }
                _ => blocks.push(Block::Native(item.into())),
            }
        }
        Some(Assembled {
            blocks,
            stop,
            usage,
        })
    }
}
