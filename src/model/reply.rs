//! Makes what a service sent safe to act on and to record.

use tracing::debug;

use super::json::nests_deeper_than;
use super::text_calls;
use crate::config::Target;
use crate::protocol::{Block, MAX_REPLY_BYTES, Reply, StopReason, ToolCall, Usage};

/// JSON is read to a depth of 128, and the records that hold a reply need some of that.
const MAX_NESTING: usize = 100;
/// The guess for a service that counts no tokens. It errs on the side of too many tokens.
const BYTES_PER_TOKEN: u64 = 3;

/// A whole reply, as the service sent it.
#[derive(Debug, PartialEq)]
pub struct RawReply {
    pub blocks: Vec<Block>,
    pub stop: StopReason,
    pub usage: Usage,
    pub billed_usd: Option<f64>,
}

impl RawReply {
    /// A reply of which nothing can be used, for this reason.
    pub fn broken_off(reason: String) -> Self {
        Self {
            blocks: Vec::new(),
            stop: StopReason::Unknown(reason),
            usage: Usage::default(),
            billed_usd: None,
        }
    }

    /// Returns a reply that counts against the budgets, has only calls that may be run, and can be
    /// read back once it is stored.
    pub fn clean_up(
        mut self,
        target: &Target,
        offered_tools: &[String],
        request_bytes: u64,
    ) -> Reply {
        if self.usage.total() == 0 {
            self.usage = self.estimate_usage(request_bytes);
            debug!(model = %target.name, "the service counted no tokens, so they are estimated");
        }

        self.drop_unusable_blocks();
        // A hosted service makes a call of all that its model means as one.
        if !target.is_hosted {
            self.take_text_as_calls(offered_tools);
        }
        for block in &mut self.blocks {
            if let Block::Call(call) = block {
                limit_nesting(call);
            }
        }

        let mut reply = Reply {
            model: target.name.to_string(),
            blocks: self.blocks,
            stop: self.stop,
            usage: self.usage,
            billed_usd: self.billed_usd,
        };
        if reply.bytes() > MAX_REPLY_BYTES as u64 {
            debug!(model = %target.name, "a reply is too large to be stored");
            reply.blocks = Vec::new();
            reply.stop = StopReason::TooLarge;
        }
        reply
    }

    fn estimate_usage(&self, request_bytes: u64) -> Usage {
        // Writing strings and JSON values to memory cannot fail.
        let reply_json = serde_json::to_vec(&self.blocks).unwrap_or_default();
        Usage {
            input: request_bytes / BYTES_PER_TOKEN,
            output: reply_json.len() as u64 / BYTES_PER_TOKEN,
            ..Usage::default()
        }
    }

    fn drop_unusable_blocks(&mut self) {
        let is_finished = matches!(self.stop, StopReason::Done | StopReason::Paused);
        self.blocks.retain(|block| match block {
            Block::Text(text) => !text.trim().is_empty(),
            // The calls of an unfinished reply may be cut, or be what was refused.
            Block::Call(_) => is_finished,
            Block::Native(native) => !nests_deeper_than(native, MAX_NESTING),
        });
    }

    /// Replaces the text with the calls that it writes out, if it is nothing else.
    fn take_text_as_calls(&mut self, offered_tools: &[String]) {
        let has_calls = Block::calls_of(&self.blocks).next().is_some();
        if has_calls || self.stop != StopReason::Done {
            return;
        }
        let text = Block::text_of(&self.blocks);
        let Some(calls) = text_calls::parse(&text, offered_tools) else {
            return;
        };

        debug!(calls = calls.len(), "taking a reply's text as tool calls");
        self.blocks.retain(|block| !matches!(block, Block::Text(_)));
        self.blocks.extend(calls.into_iter().map(Block::Call));
    }
}

/// An input that nests too deeply becomes a string, which the model is told is not valid.
fn limit_nesting(call: &mut ToolCall) {
    call.native
        .retain(|_, field| !nests_deeper_than(field, MAX_NESTING));
    if nests_deeper_than(&call.input, MAX_NESTING) {
        debug!(tool = %call.name, "a call's input nests too deeply to be stored as JSON");
        call.input = call.input.to_string().into();
    }
}
