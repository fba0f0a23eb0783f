//! The smallest exchange that shows that a model can do an agent's work: it calls a tool, is given
//! the result, and answers. The second request also shows that its reply is taken back as sent.

use serde_json::json;

use super::dialect::is_empty_reply;
use super::{Client, EncodedRequest, Fault, ModelError};
use crate::config::Route;
use crate::protocol::{
    Block, Conversation, Name, Reply, StopReason, ToolResult, ToolSpec, Turn, text,
};

/// This leaves a model room to think, and keeps the cost of one that never stops at a few cents.
const MAX_CAP: u64 = 2000;
const TOOL: &str = "Read";
/// How much of an unexpected reply is quoted.
const QUOTED_CHARS: usize = 120;
const NEEDS_TOOLS: &str = "choose a model that can use tools with --model";

impl Client {
    /// Makes the exchange, with one attempt of each call. Each reply is added to `replies`, also if
    /// the trial fails, since it was paid for.
    pub async fn try_out(&self, route: &Route, replies: &mut Vec<Reply>) -> Result<(), ModelError> {
        let mut conversation = opening();
        let mut reply = self.ask_once(route, &conversation, replies).await?;

        let results = answer_calls(&mut reply);
        if results.is_empty() {
            let said = text::preview(&Block::text_of(&reply.blocks), QUOTED_CHARS);
            let what = format!("it made no tool call, and said {said:?}; {NEEDS_TOOLS}");
            return Err(failed(route, &what));
        }

        let Reply { model, blocks, .. } = reply;
        conversation.turns.push(Turn::Assistant { model, blocks });
        conversation.turns.push(Turn::Results(results));
        let answer = self.ask_once(route, &conversation, replies).await?;
        if is_empty_reply(&answer.blocks) {
            let what = format!("its reply to the tool's result was empty; {NEEDS_TOOLS}");
            return Err(failed(route, &what));
        }
        Ok(())
    }

    async fn ask_once(
        &self,
        route: &Route,
        conversation: &Conversation,
        replies: &mut Vec<Reply>,
    ) -> Result<Reply, ModelError> {
        let request = EncodedRequest::new(&route.target, &Name::lead(), conversation, None);
        let cap = route.max_output.min(MAX_CAP);
        let reply = self.call(&route.target, request, cap, 0, |_| {}).await?;
        replies.push(reply.clone());

        let what = match &reply.stop {
            StopReason::Done => return Ok(reply),
            StopReason::Refused(why) => format!("it refused ({why})"),
            StopReason::Unknown(word) => format!("its reply broke off ({word})"),
            _ => format!("it did not finish within {cap} tokens"),
        };
        Err(failed(
            route,
            &format!("{what}; try again, or choose another model with --model"),
        ))
    }
}

/// Makes up a result for each call of a reply, and gives an id to each call that has none.
fn answer_calls(reply: &mut Reply) -> Vec<ToolResult> {
    let mut results = Vec::new();
    for block in &mut reply.blocks {
        let Block::Call(call) = block else {
            continue;
        };
        if call.id.is_empty() {
            call.id = format!("call_{}", results.len());
        }
        results.push(ToolResult {
            id: call.id.clone(),
            content: "quince".into(),
            is_error: false,
        });
    }
    results
}

fn opening() -> Conversation {
    let schema = json!({
        "type": "object",
        "properties": {"file_path": {"type": "string"}},
        "required": ["file_path"],
    });
    let tool = ToolSpec {
        name: TOOL.into(),
        description: "Reads a file.".into(),
        schema: schema.into(),
    };
    let prompt = format!("Call {TOOL} on notes.txt, and then reply with the one word in it.");
    Conversation {
        system: "To use tools, reply with the tool calls at once.".into(),
        tools: [tool].into(),
        turns: vec![Turn::User(prompt.into())],
        ..Conversation::default()
    }
}

fn failed(route: &Route, what: &str) -> ModelError {
    ModelError::new(Fault::Fatal, format!("{}: {what}", route.target.name))
}
