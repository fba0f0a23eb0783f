//! `TaskOutput`: shows a task's whole result, a page at a time.

use serde::Deserialize;

use crate::protocol::{Address, Notification, Request, Response, text};
use crate::tools::context::unexpected_response;
use crate::tools::{
    Approval, CallContext, Caller, Effect, Field, Files, Input, Replay, Tool, ToolFuture,
};

pub struct TaskOutput;

#[derive(Deserialize)]
struct Args {
    task_id: Address,
    #[serde(default)]
    offset: usize,
}

impl Tool for TaskOutput {
    fn name(&self) -> &str {
        "TaskOutput"
    }

    fn is_offered_to(&self, caller: &Caller) -> bool {
        caller.directs_agents()
    }

    fn description(&self, _caller: &Caller) -> String {
        "Get all of a result that was shortened. Results come by themselves: do not poll.".into()
    }

    fn fields(&self) -> Vec<Field> {
        vec![
            Field::string("task_id").describe("A task id or an agent's name"),
            Field::integer("offset")
                .optional()
                .describe("The byte to start at"),
        ]
    }

    fn effect(&self, _input: &Input) -> Effect {
        Effect {
            replay: Replay::Safe,
            approval: Approval::NotNeeded,
            reads: Files::None,
            writes: Files::None,
            subjects: Vec::new(),
        }
    }

    fn run<'a>(&'a self, input: &'a Input, context: &'a CallContext) -> ToolFuture<'a> {
        Box::pin(async move {
            let Args { task_id, offset } = input.parse()?;
            let text = match context.ask(Request::Output(task_id)).await? {
                Response::Ended(ended) => page(&ended, offset, context.limits.max_bytes),
                Response::Unfinished(activity) => {
                    format!("{activity}. End your reply to wait for its result.")
                }
                _ => return Err(unexpected_response()),
            };
            Ok(text.into())
        })
    }
}

/// A part of a result. It is escaped, so that it cannot pose as the runtime's own words.
fn page(ended: &Notification, offset: usize, max_bytes: usize) -> String {
    let result = &ended.result;
    let start = result.floor_char_boundary(offset);
    let end = result.floor_char_boundary(start + max_bytes);

    let mut page = format!(
        "Task {}, {}: {}\n",
        ended.task_id, ended.status, ended.summary
    );
    page += &result[start..end];
    if end < result.len() {
        page += &format!("\n[There is more: ask again with offset {end}.]");
    }
    text::xml(&page)
}
