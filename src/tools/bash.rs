use serde::Deserialize;
use serde_json::Value;

use super::{Capture, Context, Coordinator, Outcome, input, unexpected};
use crate::protocol::{Job, Millis, Permission, Request, Response, SpawnRequest};
use crate::workspace::Shell;

const DEFAULT_TIMEOUT: Millis = 120_000;
const MAX_TIMEOUT: Millis = 3_600_000;

#[derive(Deserialize)]
pub struct Input {
    command: String,
    timeout: Option<Millis>,
    #[serde(default)]
    run_in_background: bool,
}

pub fn spec() -> (String, Value) {
    let fields = [
        ("command", "string", ""),
        ("timeout?", "integer", "In milliseconds; 120000 if left out"),
        (
            "run_in_background?",
            "boolean",
            "Return at once; the output comes later",
        ),
    ];
    let description = "Run a bash command and return its output. Each call starts afresh in the working folder, \
        with no input. What it leaves running ends with your task.";
    (description.into(), input::schema(&fields))
}

pub async fn run(input: Input, context: &Context<'_, impl Coordinator>) -> Outcome {
    let (limit, access) = (
        input
            .timeout
            .filter(|ms| *ms > 0)
            .unwrap_or(DEFAULT_TIMEOUT)
            .min(MAX_TIMEOUT),
        &context.place.access,
    );
    if input.run_in_background {
        return start_in_background(input.command, limit, context).await;
    }
    let mut output = Capture::new(&context.place);
    let ran = context
        .shell
        .run(&input.command, access, Some(limit), None, |bytes| {
            output.push(bytes)
        })
        .await;
    let output = output.finish("(no output)");
    match ran {
        Ok(()) => Ok(output),
        Err(how) => Err(Shell::with_advice(
            format!("{output}\n[The command {how}.]"),
            access,
        )),
    }
}

async fn start_in_background(
    command: String,
    limit: Millis,
    context: &Context<'_, impl Coordinator>,
) -> Outcome {
    let loopback = match context.place.access.policy.permission {
        Permission::Full => None,
        _ => context
            .shell
            .loopback()
            .await
            .map_err(|error| format!("Cannot start the command: {error}"))?,
    };
    let spawn = SpawnRequest {
        prompt: command.clone(),
        job: Some(Job::Bash {
            command,
            timeout_ms: Some(limit),
            only_stdout: false,
            loopback,
        }),
        background: true,
        call: Some((context.key.clone(), context.position)),
        ..SpawnRequest::default()
    };
    let Response::Started { task, .. } = context.ask(Request::Spawn(spawn.into())).await? else {
        return Err(unexpected());
    };
    Ok(format!(
        "Started as task {task}. Its output will come by itself; end your reply to wait for it, or end it with KillShell."
    ))
}
