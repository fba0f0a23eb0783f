//! `TaskList`: shows the team's board.

use crate::protocol::BoardRequest;
use crate::tools::board;
use crate::tools::{CallContext, Caller, Effect, Field, Input, Tool, ToolFuture};

pub struct TaskList;

impl Tool for TaskList {
    fn name(&self) -> &str {
        "TaskList"
    }

    fn is_offered_to(&self, caller: &Caller) -> bool {
        caller.has_teammates
    }

    fn description(&self, _caller: &Caller) -> String {
        "Show the team's board.".into()
    }

    fn fields(&self) -> Vec<Field> {
        Vec::new()
    }

    fn effect(&self, _input: &Input) -> Effect {
        Effect::HARMLESS
    }

    fn run<'a>(&'a self, _input: &'a Input, context: &'a CallContext) -> ToolFuture<'a> {
        Box::pin(board::ask(BoardRequest::List, context))
    }
}
