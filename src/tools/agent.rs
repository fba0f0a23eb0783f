use serde::Deserialize;
use serde_json::Value;

use super::{Context, Coordinator, Outcome, Output, input, unexpected};
use crate::protocol::{
    Address, AgentSpec, Isolation, Name, Request, Response, SpawnRequest, TaskOptions,
};

/// What an agent may start, going by its own files. The coordinator checks the same from its state.
#[derive(Clone, Default)]
pub struct Delegation {
    pub at_max_depth: bool,
    pub is_fork: bool,
}

#[derive(Deserialize)]
pub struct Input {
    prompt: String,
    description: Option<String>,
    subagent_type: Option<String>,
    name: Option<String>,
    model: Option<String>,
    #[serde(default)]
    run_in_background: bool,
    budget_tokens: Option<u64>,
    isolation: Option<String>,
    base: Option<String>,
    check: Option<String>,
}

pub fn spec(types: Option<&str>) -> (String, Value) {
    let fields = [
        (
            "prompt",
            "string",
            "What to do, with which file, and what to report. The agent sees nothing else",
        ),
        ("description", "string", "The task in a few words"),
        ("subagent_type?", "string", ""),
        ("name?", "string", "One word to address it by"),
        (
            "model?",
            "string",
            "Leave out, unless the user asked for a model",
        ),
        (
            "run_in_background?",
            "boolean",
            "Return at once; the result comes later",
        ),
        (
            "isolation?",
            "string",
            "worktree, for edits on a git branch of its own. Leave out for reading",
        ),
        (
            "base?",
            "string",
            "The ref or agent that its worktree starts from",
        ),
        (
            "check?",
            "string",
            "A shell command, such as the tests, that must pass after its edits",
        ),
        (
            "budget_tokens?",
            "integer",
            "Leave out, unless the user set a budget",
        ),
    ];
    let types = types
        .map(|types| format!(" Types:{types}"))
        .unwrap_or_default();
    (
        format!("Give one task to a new agent and get its result.{types}"),
        input::schema(&fields),
    )
}

pub async fn run(input: Input, context: &Context<'_, impl Coordinator>) -> Outcome<Output> {
    let given = |field: Option<String>| field.filter(|text| !text.trim().is_empty());
    let kind = given(input.subagent_type);
    if context.delegation.at_max_depth {
        return Err(
            "You are at the depth limit and cannot start agents. Do the work yourself.".into(),
        );
    }
    if context.delegation.is_fork && kind.as_deref() == Some(AgentSpec::FORK) {
        return Err("A fork cannot fork. Do the work yourself.".into());
    }
    let isolation = |word: String| {
        <Isolation as clap::ValueEnum>::from_str(&word, true)
            .map_err(|_| format!("There is no isolation {word:?}. Use worktree, or leave it out."))
    };
    let spawn = SpawnRequest {
        prompt: input.prompt,
        description: given(input.description),
        name: given(input.name)
            .map(|name| name.parse::<Name>())
            .transpose()
            .map_err(|error| error.to_string())?,
        kind,
        model: given(input.model).map(Into::into),
        background: input.run_in_background,
        budget_tokens: input.budget_tokens.filter(|tokens| *tokens > 0),
        call: Some((context.key.clone(), context.position)),
        options: TaskOptions {
            isolation: given(input.isolation)
                .filter(|word| word != "none")
                .map(isolation)
                .transpose()?,
            base: given(input.base),
            check: given(input.check),
        },
        ..SpawnRequest::default()
    };
    let Response::Started {
        task,
        agent,
        background,
    } = context.ask(Request::Spawn(spawn.into())).await?
    else {
        return Err(unexpected());
    };
    if background {
        return Ok(format!(
            "Started {agent} as task {task}. Its result will come by itself; end your reply to wait for it."
        )
        .into());
    }
    let Response::Ended(notification) = context.ask(Request::Wait(Address::from(task))).await?
    else {
        return Err(unexpected());
    };
    Ok(Output {
        text: notification.shortened(context.place.room),
        mail: Some(task.into()),
    })
}
