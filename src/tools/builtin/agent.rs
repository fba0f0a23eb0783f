//! `Agent`: gives a task to a new agent, or to one that has ended.
//!
//! The limits on delegation are judged here from the caller's own files. The coordinator judges
//! them again from its state.

use serde::Deserialize;

use super::read::Read;
use crate::protocol::{
    Address, AgentSpec, Name, Notification, SpawnRequest, TaskOptions, ToolSpec,
};
use crate::tools::{
    Approval, CallContext, Caller, Effect, Field, Files, Input, Output, PatternKind, Replay,
    Subject, Tool, ToolFuture, Toolset, task_options,
};

pub struct Agent;

/// The fields of a call, apart from the [`TaskOptions`].
#[derive(Deserialize)]
struct Args {
    prompt: String,
    /// Models are told that this is required, but a call without it is still made.
    description: Option<String>,
    subagent_type: Option<String>,
    name: Option<String>,
    resume: Option<String>,
    model: Option<String>,
    #[serde(default)]
    run_in_background: bool,
    budget_tokens: Option<u64>,
}

impl Tool for Agent {
    fn name(&self) -> &str {
        "Agent"
    }

    fn aliases(&self) -> &[&str] {
        &["Task", "dispatch_agent"]
    }

    fn is_offered_to(&self, caller: &Caller) -> bool {
        // An agent that the user started has no ancestors, yet stands below the lead.
        let depth = caller.spec.depth.max(caller.spec.ancestors.len() as u32);
        caller.directs_agents() && depth < caller.setup.max_depth
    }

    fn hint_when_missing(&self, _caller: &Caller) -> Option<&str> {
        Some("You cannot start agents from here: do the work yourself.")
    }

    fn hint_as_substitute(&self, toolset: &Toolset) -> Option<&str> {
        let can_work_itself = toolset.find(Read.name()).is_some();
        if can_work_itself {
            return None;
        }
        Some("Have an agent do it.")
    }

    fn description(&self, caller: &Caller) -> String {
        let short = "Give one task to a new agent and get its result.";
        let purpose = caller.wording(include_str!("agent.md"), short);
        if !caller.model().lists_agent_types {
            return purpose.to_owned();
        }
        format!("{purpose} Types:{}", caller.setup.types)
    }

    /// The stored description is the only record of the types that the model was told of. They
    /// stand at its end.
    fn changes_since(&self, offered: &ToolSpec, caller: &Caller) -> Option<String> {
        let types = &caller.setup.types;
        if !caller.model().lists_agent_types || offered.description.ends_with(types) {
            return None;
        }
        Some(format!("The types of agent are now:{types}"))
    }

    fn guidance(&self, caller: &Caller) -> Option<&str> {
        let full = include_str!("agent_guidance.md");
        Some(caller.wording(full, include_str!("agent_guidance_short.md")))
    }

    fn fields(&self) -> Vec<Field> {
        let mut fields = vec![
            Field::string("prompt").describe(
                "What to do, with which file, and what to report. The agent sees nothing else",
            ),
            Field::string("description").describe(
                "The task in a few words. In a worktree, it is the subject of the commit",
            ),
            Field::string("subagent_type").optional(),
            Field::string("name")
                .optional()
                .describe("One word to address it by"),
            Field::string("resume")
                .optional()
                .describe("An agent that has ended, to go on with in place of a new one"),
            Field::string("model")
                .optional()
                .describe("Leave out, unless the user asked for a model"),
            Field::boolean("run_in_background")
                .optional()
                .describe("Return at once; the result comes later"),
        ];
        fields.extend(task_options::fields());
        fields.push(task_options::schema_field());
        let budget = Field::integer("budget_tokens").optional();
        fields.push(budget.describe("Leave out, unless the user set a budget"));
        fields
    }

    fn pattern_kind(&self) -> Option<PatternKind> {
        Some(PatternKind::Name)
    }

    fn effect(&self, input: &Input) -> Effect {
        let mut subjects = task_options::commands(input);
        let agent_type = input
            .non_blank("subagent_type")
            .unwrap_or(AgentSpec::GENERAL);
        subjects.push(Subject::Name(agent_type.trim().to_owned()));

        Effect {
            // The coordinator knows the new task by the call's key.
            replay: Replay::Safe,
            // What the new agent does is judged, and asked about, call by call.
            approval: Approval::NotNeeded,
            reads: Files::None,
            writes: Files::None,
            subjects,
        }
    }

    fn run<'a>(&'a self, input: &'a Input, context: &'a CallContext) -> ToolFuture<'a> {
        Box::pin(delegate(input, context))
    }
}

async fn delegate(input: &Input<'_>, context: &CallContext<'_>) -> Result<Output, String> {
    let args: Args = input.parse()?;
    if context.is_fork && args.subagent_type.as_deref() == Some(AgentSpec::FORK) {
        return Err("A fork cannot fork. Do the work yourself.".into());
    }

    let mut request = spawn_request(args, task_options::read(input)?)?;
    request.schema = task_options::schema(input)?;
    let started = context.spawn(request).await?;
    let task = started.task;
    if started.background {
        return Ok(Output::from(format!(
            "Started {} as task {task}. \
             Its result will come by itself; end your reply to wait for it.",
            started.agent
        )));
    }

    let show = |ended: &Notification| ended.shortened(context.limits.max_bytes);
    context
        .await_result(task, started.agent.as_str(), show)
        .await
}

fn spawn_request(args: Args, options: TaskOptions) -> Result<SpawnRequest, String> {
    let name = match non_blank(args.name) {
        Some(name) => Some(name.parse::<Name>().map_err(|error| error.to_string())?),
        None => None,
    };
    let resume = non_blank(args.resume).map(|written| written.parse::<Address>());
    Ok(SpawnRequest {
        resume: resume.transpose().map_err(|error| error.to_string())?,
        prompt: args.prompt,
        description: non_blank(args.description),
        name,
        agent_type: non_blank(args.subagent_type),
        model: non_blank(args.model).map(Into::into),
        background: args.run_in_background,
        budget_tokens: args.budget_tokens.filter(|tokens| *tokens > 0),
        options,
        ..SpawnRequest::default()
    })
}

/// Models write an empty string for a field that they mean to leave out.
fn non_blank(field: Option<String>) -> Option<String> {
    field.filter(|text| !text.trim().is_empty())
}
