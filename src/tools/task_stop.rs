use serde::Deserialize;
use serde_json::Value;

use super::{Context, Coordinator, Outcome, input, unexpected};
use crate::protocol::{Address, Request, Response, TaskId, TaskKind, Tool};

#[derive(Deserialize)]
pub struct Input {
    #[serde(alias = "shell_id")]
    task_id: Address,
}

pub fn spec() -> (String, Value) {
    let fields = [("task_id", "string", "A task id or an agent's name")];
    (
        "Stop a task for good, with everything that it started.".into(),
        input::schema(&fields),
    )
}

pub fn shell_spec() -> (String, Value) {
    (
        "End a command that you started in the background.".into(),
        input::schema(&[("task_id", "string", "")]),
    )
}

pub async fn run(tool: Tool, input: Input, context: &Context<'_, impl Coordinator>) -> Outcome {
    if tool == Tool::KillShell
        && !input
            .task_id
            .to_string()
            .parse::<TaskId>()
            .is_ok_and(|id| id.is(TaskKind::LocalBash))
    {
        return Err(format!(
            "{} is not the id of a background command.",
            input.task_id
        ));
    }
    match context.ask(Request::Kill(input.task_id)).await? {
        Response::Ended(ended) => Ok(format!(
            "Task {} has ended: {}.",
            ended.task_id, ended.status
        )),
        _ => Err(unexpected()),
    }
}
