use serde::Deserialize;
use serde_json::Value;

use super::{Capture, Context, Coordinator, Outcome, input, unexpected};
use crate::protocol::{Job, MonitorSource, Request, Response, Service, SpawnRequest, text};

#[derive(Deserialize)]
pub struct Input {
    repo: String,
    number: u64,
}

pub fn spec() -> (String, Value) {
    let fields = [("repo", "string", "owner/name"), ("number", "integer", "")];
    (
        "Get a GitHub pull request's new comments, reviews and checks as mail.".into(),
        input::schema(&fields),
    )
}

pub async fn run(
    Input { repo, number }: Input,
    context: &Context<'_, impl Coordinator>,
) -> Outcome {
    let source = MonitorSource::PullRequest { repo, number };
    // The first look shows at once whether it can be watched, and fixes what counts as new.
    let first_look = Request::Service(Service::News {
        source: source.clone(),
        cursor: None,
    });
    let Response::News { texts, cursor } = context.ask(first_look).await? else {
        return Err(unexpected());
    };
    let job = Job::Monitor {
        source: source.clone(),
        to: context.setup.name.clone(),
        since: cursor.ok_or("That pull request is closed.")?,
    };
    let call = Some((context.key.clone(), context.position));
    let spawn = SpawnRequest {
        prompt: format!("watch {source}"),
        job: Some(job),
        call,
        ..SpawnRequest::default()
    };
    let Response::Started { task, .. } = context.ask(Request::Spawn(spawn.into())).await? else {
        return Err(unexpected());
    };
    let mut output = Capture::new(&context.place);
    output.line(&format!(
        "Watching {source} as task {task}, until it closes or you stop that task."
    ));
    texts
        .iter()
        .for_each(|so_far| output.line(&format!("So far: {}", text::xml(so_far))));
    Ok(output.finish(""))
}
