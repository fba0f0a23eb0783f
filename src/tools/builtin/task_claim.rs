//! `TaskClaim`: takes an item from the team's board.

use serde::Deserialize;

use crate::protocol::BoardRequest;
use crate::tools::board::{self, ItemId};
use crate::tools::{CallContext, Caller, Effect, Field, Input, Tool, ToolFuture};

pub struct TaskClaim;

#[derive(Deserialize)]
struct Args {
    id: Option<ItemId>,
}

impl Tool for TaskClaim {
    fn name(&self) -> &str {
        "TaskClaim"
    }

    fn is_offered_to(&self, caller: &Caller) -> bool {
        caller.has_teammates
    }

    fn description(&self, _caller: &Caller) -> String {
        "Take an item from the board for yourself.".into()
    }

    fn fields(&self) -> Vec<Field> {
        vec![
            Field::integer("id")
                .optional()
                .describe("If left out, the first that is free"),
        ]
    }

    fn effect(&self, _input: &Input) -> Effect {
        Effect::HARMLESS
    }

    fn run<'a>(&'a self, input: &'a Input, context: &'a CallContext) -> ToolFuture<'a> {
        Box::pin(async move {
            let args: Args = input.parse()?;
            let item = args.id.map(|id| id.0);
            board::ask(BoardRequest::Claim(item), context).await
        })
    }
}
