use serde::Deserialize;
use serde_json::Value;

use super::{Context, Outcome, Output, Team, input};
use crate::protocol::{Address, AgentSpec, Name, Refusal, Request, Response, Spawn};

/// What an agent may start, going by its own files. The coordinator checks the same from its state.
#[derive(Clone, Default)]
pub struct Delegation {
    /// Names and descriptions.
    pub types: Vec<(String, String)>,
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
}

pub fn spec(delegation: &Delegation) -> (String, Value) {
    let fields = [
        ("prompt", "string", "What to do, with which file, and what to report. The agent sees nothing else"),
        ("description", "string", "The task in a few words"),
        ("subagent_type?", "string", ""),
        ("name?", "string", "One word to address it by"),
        ("model?", "string", "Leave out, unless the user asked for a model"),
        ("run_in_background?", "boolean", "Return at once; the result comes later"),
        ("budget_tokens?", "integer", "Leave out, unless the user set a budget"),
    ];
    let types: String = delegation.types.iter().map(|(name, purpose)| format!("\n- {name}: {purpose}")).collect();
    (format!("Give one task to a new agent and get its result. Types:{types}"), input::schema(&fields))
}

pub async fn run(input: Input, context: &Context<'_, impl Team>) -> Outcome<Output> {
    let given = |field: Option<String>| field.filter(|text| !text.trim().is_empty());
    let kind = given(input.subagent_type);
    if context.delegation.at_max_depth {
        return Err("You are at the depth limit and cannot start agents. Do the work yourself.".into());
    }
    if context.delegation.is_fork && kind.as_deref() == Some(AgentSpec::FORK) {
        return Err("A fork cannot fork. Do the work yourself.".into());
    }
    let spawn = Spawn {
        prompt: input.prompt,
        description: given(input.description),
        name: given(input.name).map(|name| name.parse::<Name>()).transpose().map_err(|error| error.to_string())?,
        kind,
        model: given(input.model),
        background: input.run_in_background,
        budget_tokens: input.budget_tokens.filter(|tokens| *tokens > 0),
        call: Some((context.key.clone(), context.position)),
    };
    let Response::Started { task, agent } = context.ask(Request::Spawn(spawn)).await? else {
        return Err(Refusal::unexpected().to_string());
    };
    if input.run_in_background {
        return Ok(format!(
            "Started {agent} as task {task}. Its result will come by itself; end your reply to wait for it."
        )
        .into());
    }
    let Response::Ended(notification) = context.ask(Request::Wait(Address::from(task))).await? else {
        return Err(Refusal::unexpected().to_string());
    };
    Ok(Output { text: notification.shortened(context.place.room), mail: Some(task.into()) })
}
