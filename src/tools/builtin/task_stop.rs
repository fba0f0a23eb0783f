//! `TaskStop`: stops a task and all that it started.

use serde::Deserialize;

use crate::protocol::{Address, Request, Response};
use crate::tools::context::unexpected_response;
use crate::tools::{CallContext, Caller, Effect, Field, Input, Output, Tool, ToolFuture};

pub struct TaskStop;

#[derive(Deserialize)]
pub(super) struct Args {
    #[serde(alias = "shell_id")]
    pub task_id: Address,
}

impl Tool for TaskStop {
    fn name(&self) -> &str {
        "TaskStop"
    }

    fn is_offered_to(&self, caller: &Caller) -> bool {
        caller.directs_agents()
    }

    fn description(&self, _caller: &Caller) -> String {
        "Stop a task, with everything that it started. Its changes so far stay.".into()
    }

    fn fields(&self) -> Vec<Field> {
        vec![Field::string("task_id").describe("A task id or an agent's name")]
    }

    fn effect(&self, _input: &Input) -> Effect {
        Effect::HARMLESS
    }

    fn run<'a>(&'a self, input: &'a Input, context: &'a CallContext) -> ToolFuture<'a> {
        Box::pin(async move {
            let Args { task_id } = input.parse()?;
            stop(task_id, context).await
        })
    }
}

/// Stops a task, and waits until it is gone.
pub(super) async fn stop(task: Address, context: &CallContext<'_>) -> Result<Output, String> {
    let Response::Ended(ended) = context.ask(Request::Kill(task)).await? else {
        return Err(unexpected_response());
    };
    Ok(format!("Task {} has ended: {}.", ended.task_id, ended.status).into())
}
