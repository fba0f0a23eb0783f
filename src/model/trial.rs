//! The smallest exchange that shows that a model can do an agent's work: it calls a tool, is given
//! the result, and answers. The second request also shows that its reply is taken back as sent.

use serde_json::json;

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

impl Client {
    /// Makes the exchange, with one attempt of each call. Each reply is added to `replies`, also if
    /// the trial fails, since it was paid for.
    pub async fn try_out(&self, route: &Route, replies: &mut Vec<Reply>) -> Result<(), ModelError> {
        let mut conversation = opening();
        let mut reply = self.ask_once(route, &conversation, replies).await?;

        let mut results = Vec::new();
        for block in &mut reply.blocks {
            if let Block::Call(call) = block {
                if call.id.is_empty() {
                    call.id = format!("call_{}", results.len());
                }
                results.push(ToolResult {
                    id: call.id.clone(),
                    content: "quince".into(),
                    is_error: false,
                });
            }
        }
        if results.is_empty() {
            let said = text::preview(&Block::text_of(&reply.blocks), QUOTED_CHARS);
            return Err(failed(
                route,
                &format!("it made no tool call, and said {said:?}"),
            ));
        }

        let Reply { model, blocks, .. } = reply;
        conversation.turns.push(Turn::Assistant { model, blocks });
        conversation.turns.push(Turn::Results(results));
        let answer = self.ask_once(route, &conversation, replies).await?;
        if answer
            .blocks
            .iter()
            .all(|block| matches!(block, Block::Native(_)))
        {
            return Err(failed(route, "its reply to the tool's result was empty"));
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

        match &reply.stop {
            StopReason::Done => Ok(reply),
            StopReason::Refused(why) => Err(failed(route, &format!("it refused ({why})"))),
            StopReason::Unknown(word) => {
                Err(failed(route, &format!("its reply broke off ({word})")))
            }
            _ => Err(failed(
                route,
                &format!("it did not finish within {cap} tokens"),
            )),
        }
    }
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
        tools: vec![tool],
        turns: vec![Turn::User(prompt.into())],
        ..Conversation::default()
    }
}

fn failed(route: &Route, what: &str) -> ModelError {
    ModelError::new(Fault::Fatal, format!("{}: {what}", route.target.name))
}
