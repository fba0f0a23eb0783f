//! `TaskCreate`: puts an item on the team's board.

use serde::Deserialize;

use crate::protocol::BoardRequest;
use crate::tools::board::{self, ItemId};
use crate::tools::{CallContext, Caller, Effect, Field, Input, Tool, ToolFuture};

pub struct TaskCreate;

#[derive(Deserialize)]
struct Args {
    subject: String,
    #[serde(default)]
    description: String,
    #[serde(default)]
    blocked_by: Vec<ItemId>,
}

impl Tool for TaskCreate {
    fn name(&self) -> &str {
        "TaskCreate"
    }

    fn is_offered_to(&self, caller: &Caller) -> bool {
        caller.has_teammates
    }

    fn description(&self, _caller: &Caller) -> String {
        "Put an item on the team's board. An idle teammate takes it as soon as nothing blocks it, \
         and knows only what the item says. The lead hears when all is done or nothing can move."
            .into()
    }

    fn fields(&self) -> Vec<Field> {
        vec![
            Field::string("subject"),
            Field::string("description").optional(),
            Field::integer("blocked_by")
                .list()
                .optional()
                .describe("Items to be completed first"),
        ]
    }

    fn effect(&self, _input: &Input) -> Effect {
        Effect::HARMLESS
    }

    fn run<'a>(&'a self, input: &'a Input, context: &'a CallContext) -> ToolFuture<'a> {
        Box::pin(async move {
            let args: Args = input.parse()?;
            let request = BoardRequest::Create {
                subject: args.subject,
                description: args.description,
                blocked_by: args.blocked_by.into_iter().map(|id| id.0).collect(),
            };
            board::ask(request, context).await
        })
    }
}
