use serde::Deserialize;
use serde_json::Value;

use super::{Context, Outcome, Team, input};
use crate::protocol::{Address, Refusal, Request, Response};

#[derive(Deserialize)]
pub struct Input {
    task_id: Address,
}

pub fn spec() -> (String, Value) {
    let fields = [("task_id", "string", "A task id or an agent's name")];
    ("Stop a task for good, with everything that it started.".into(), input::schema(&fields))
}

pub async fn run(input: Input, context: &Context<'_, impl Team>) -> Outcome {
    match context.ask(Request::Kill(input.task_id)).await? {
        Response::Ended(ended) => Ok(format!("Task {} has ended: {}.", ended.task_id, ended.status)),
        _ => Err(Refusal::unexpected().to_string()),
    }
}
