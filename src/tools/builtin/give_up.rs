//! `GiveUp`: ends a task whose check cannot be passed honestly.

use serde::Deserialize;

use crate::protocol::{AgentProfile, Cause, text};
use crate::tools::{CallContext, Caller, Effect, Field, Input, Output, Tool, ToolFuture};

/// How much of the reason the task's summary repeats.
const MAX_REASON_BYTES: usize = 4000;

pub struct GiveUp;

#[derive(Deserialize)]
struct Args {
    reason: String,
}

impl Tool for GiveUp {
    fn name(&self) -> &str {
        "GiveUp"
    }

    fn is_offered_to(&self, caller: &Caller) -> bool {
        caller.setup.check.is_some()
    }

    /// An agent whose type lists its tools must have an honest way out too.
    fn is_granted_by(&self, _profile: &AgentProfile) -> bool {
        true
    }

    fn description(&self, caller: &Caller) -> String {
        let full = "End your task as failed, when its check cannot be passed honestly: the tests \
                    contradict each other or the task, something is missing that you cannot get, \
                    or you have run out of ways to try. Your changes so far are kept.";
        let short = "Only if the task cannot be done: stop, and say why.";
        caller.wording(full, short).into()
    }

    fn fields(&self) -> Vec<Field> {
        vec![Field::string("reason").describe("What is in the way, and what you have tried")]
    }

    fn effect(&self, _input: &Input) -> Effect {
        Effect::HARMLESS
    }

    fn run<'a>(&'a self, input: &'a Input, _context: &'a CallContext) -> ToolFuture<'a> {
        Box::pin(async move {
            let Args { reason } = input.parse()?;
            if reason.trim().is_empty() {
                return Err("Give your reason.".into());
            }
            let reason = text::keep_ends(reason.trim(), MAX_REASON_BYTES, "see its transcript");
            Ok(Output {
                halt: Some(Cause::GaveUp {
                    reason: reason.into_owned(),
                }),
                ..Output::from("You have given up.".to_owned())
            })
        })
    }
}
