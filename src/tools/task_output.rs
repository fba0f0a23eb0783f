use serde::Deserialize;
use serde_json::Value;

use super::{Context, Coordinator, Outcome, input, unexpected};
use crate::protocol::{Address, Notification, Request, Response};

#[derive(Deserialize)]
pub struct Input {
    task_id: Address,
    #[serde(default)]
    offset: usize,
}

pub fn spec() -> (String, Value) {
    let fields = [
        ("task_id", "string", "A task id or an agent's name"),
        ("offset?", "integer", "The byte to start at"),
    ];
    (
        "Get all of a result that was shortened. Results come by themselves: do not poll.".into(),
        input::schema(&fields),
    )
}

pub async fn run(input: Input, context: &Context<'_, impl Coordinator>) -> Outcome {
    match context.ask(Request::Output(input.task_id)).await? {
        Response::Ended(ended) => Ok(page(&ended, input.offset, context.place.room)),
        Response::Unfinished(doing) => {
            Ok(format!("{doing}. End your reply to wait for its result."))
        }
        _ => Err(unexpected()),
    }
}

fn page(
    Notification {
        task_id,
        status,
        summary,
        result,
        ..
    }: &Notification,
    offset: usize,
    room: usize,
) -> String {
    let start = result.floor_char_boundary(offset);
    let end = result.floor_char_boundary(start + room);
    let more = if end < result.len() {
        format!("\n[There is more: ask again with offset {end}.]")
    } else {
        String::new()
    };
    crate::protocol::text::xml(&format!(
        "Task {task_id}, {status}: {summary}\n{}{more}",
        &result[start..end]
    ))
}
