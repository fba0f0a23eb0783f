//! `TaskOutput`: shows a task's whole result a page at a time, or a running command's output.

use serde::Deserialize;

use super::bash;
use crate::protocol::{Address, AgentProfile, Notification, Request, Response, TaskId, markup};
use crate::tools::context::unexpected_response;
use crate::tools::{
    CallContext, Caller, CommandLog, Effect, Field, Input, Output, Tool, ToolFuture,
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
        let may_start_commands = caller.does_work() && !caller.spec.is_remote();
        caller.directs_agents() || may_start_commands
    }

    fn is_granted_by(&self, profile: &AgentProfile) -> bool {
        bash::grants_companion(profile, self)
    }

    fn description(&self, caller: &Caller) -> String {
        let short =
            "Get all of a result that was shortened. Results come by themselves: do not poll.";
        caller.wording(include_str!("task_output.md"), short).into()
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
        Effect::HARMLESS
    }

    fn run<'a>(&'a self, input: &'a Input, context: &'a CallContext) -> ToolFuture<'a> {
        Box::pin(async move { show(input.parse()?, context).await })
    }
}

async fn show(args: Args, context: &CallContext<'_>) -> Result<Output, String> {
    let Args { task_id, offset } = args;
    let command = bash::background_command(&task_id);
    if command.is_none() && !context.caller.directs_agents() {
        return Err(format!("{task_id} is not the id of a background command."));
    }

    match (context.ask(Request::Output(task_id)).await?, command) {
        (Response::Ended(ended), _) => Ok(page(&ended, offset, context.limits.max_bytes).into()),
        (Response::Unfinished(_), Some(task)) => output_so_far(task, context).await,
        (Response::Unfinished(activity), None) => {
            Ok(format!("{activity}. End your reply to wait for its result.").into())
        }
        _ => Err(unexpected_response()),
    }
}

async fn output_so_far(task: TaskId, context: &CallContext<'_>) -> Result<Output, String> {
    context
        .run_blocking(move |access, limits| {
            let output = CommandLog::read(&access.team, task, limits.max_bytes);
            let output = markup::inert(&output.map_err(|error| error.to_string())?);
            if output.is_empty() {
                return Ok(format!(
                    "Task {task} is running, and has printed nothing yet."
                ));
            }
            Ok(format!(
                "Task {task} is running. Its output so far:\n{output}"
            ))
        })
        .await
}

/// A part of a result. It is made inert, so that it cannot pose as the runtime's own words.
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
    markup::inert(&page)
}
