//! `TaskUpdate`: sets the status of an item on the team's board.

use serde::Deserialize;

use crate::protocol::{BoardRequest, ItemStatus};
use crate::tools::board::{self, ItemId};
use crate::tools::{CallContext, Caller, Effect, Field, Input, Tool, ToolFuture};

pub struct TaskUpdate;

#[derive(Deserialize)]
struct Args {
    id: ItemId,
    status: ItemStatus,
}

impl Tool for TaskUpdate {
    fn name(&self) -> &str {
        "TaskUpdate"
    }

    fn is_offered_to(&self, caller: &Caller) -> bool {
        caller.has_teammates
    }

    fn description(&self, _caller: &Caller) -> String {
        "Set an item's status.".into()
    }

    fn fields(&self) -> Vec<Field> {
        vec![
            Field::integer("id"),
            Field::string("status").describe("completed, in_progress, or pending to give it back"),
        ]
    }

    fn effect(&self, _input: &Input) -> Effect {
        Effect::HARMLESS
    }

    fn run<'a>(&'a self, input: &'a Input, context: &'a CallContext) -> ToolFuture<'a> {
        Box::pin(async move {
            let Args { id, status } = input.parse()?;
            board::ask(BoardRequest::Update(id.0, status), context).await
        })
    }
}
