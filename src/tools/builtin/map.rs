//! `Map`: runs an agent for each file or item, and gives the results by item.

use serde::Deserialize;
use serde_json::Value;

use super::{DELEGATION, glob};
use crate::os::thread::offload;
use crate::protocol::{
    AgentProfile, MapCall, MapItems, MapRequest, ModelName, Notification, Operation, Request,
    Response, Rule, RunOptions, TaskOptions, markup,
};
use crate::store::BoundedLog;
use crate::store::bounded::HEAD_BYTES;
use crate::tools::context::unexpected_response;
use crate::tools::{
    CallContext, Caller, Effect, Field, Files, Input, Output, PatternKind, Tool, ToolFuture,
    task_options,
};
use crate::workspace::Secrets;

pub struct Map;

/// The fields of a call, apart from the [`TaskOptions`] and those that may be blank.
#[derive(Deserialize)]
struct Args {
    prompt: String,
    #[serde(default)]
    items: Vec<Value>,
    #[serde(default)]
    fresh: bool,
}

impl Tool for Map {
    fn name(&self) -> &str {
        "Map"
    }

    fn is_offered_to(&self, caller: &Caller) -> bool {
        DELEGATION.is_offered_to(caller)
    }

    fn description(&self, _caller: &Caller) -> String {
        include_str!("map.md").trim().into()
    }

    fn fields(&self) -> Vec<Field> {
        let text = |name| Field::string(name).optional();
        let mut fields = vec![
            Field::string("prompt").describe("The task, with {} where the item goes"),
            text("glob").describe("The items are the files that match, such as src/**/*.py"),
            text("items").list().describe("Paths or any other words"),
            text("reduce").describe("The prompt for an agent that combines the results"),
            task_options::schema_field(),
            text("subagent_type"),
            text("model"),
            Field::boolean("fresh")
                .optional()
                .describe("Reuse no earlier result"),
        ];
        fields.extend(task_options::fields().map(Field::without_description));
        fields
    }

    fn pattern_kind(&self) -> Option<PatternKind> {
        Some(PatternKind::Name)
    }

    /// A map starts agents, so the rules about that hold for it too.
    fn is_named_by(&self, rule: &Rule) -> bool {
        self.answers_to(&rule.tool) || DELEGATION.is_named_by(rule)
    }

    fn is_granted_by(&self, profile: &AgentProfile) -> bool {
        DELEGATION.is_granted_by(profile)
    }

    fn effect(&self, input: &Input) -> Effect {
        Effect {
            reads: Files::Any,
            ..DELEGATION.effect(input)
        }
    }

    fn run<'a>(&'a self, input: &'a Input, context: &'a CallContext) -> ToolFuture<'a> {
        Box::pin(run_map(input, context))
    }
}

async fn run_map(input: &Input<'_>, context: &CallContext<'_>) -> Result<Output, String> {
    let request = map_request(input, context).await?;
    let operation = Request::Operation(Box::new(Operation::Map(Box::new(request))));
    let Response::PlanStarted { task, .. } = context.ask(operation).await? else {
        return Err(unexpected_response());
    };
    context
        .await_result(task, "the map", |ended| show(ended, context))
        .await
}

async fn map_request(input: &Input<'_>, context: &CallContext<'_>) -> Result<MapRequest, String> {
    let args: Args = input.parse()?;
    let text_of = |field| input.non_blank(field).map(str::to_owned);
    let options: TaskOptions = task_options::read(input)?;

    let mut words = Vec::from_iter(args.items.iter().map(as_text));
    match text_of("glob") {
        Some(pattern) => words.extend(matching_files(pattern, context).await?),
        None if words.is_empty() => return Err("Give glob or items.".into()),
        None => {}
    }

    Ok(MapRequest {
        prompt: args.prompt,
        items: MapItems::Words(words),
        agent_type: text_of("subagent_type"),
        options,
        schema: task_options::schema(input)?,
        reduce: text_of("reduce"),
        // Stored results are about the user's checkout, and not about the caller's worktree.
        fresh: args.fresh || context.caller.spec.checkout.is_some(),
        run: RunOptions {
            model: text_of("model").map(ModelName::from),
            ..RunOptions::default()
        },
        call: Some(MapCall {
            key: context.key.clone(),
            skills_in_use: context.skills_in_use.clone(),
        }),
    })
}

fn as_text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

async fn matching_files(pattern: String, context: &CallContext<'_>) -> Result<Vec<String>, String> {
    let access = context.access_for_search("");
    let search = move || {
        let mut files = glob::find(&pattern, "", &access)?.files;
        if files.is_empty() {
            return Err(format!("No file matches {pattern}."));
        }
        // The order must not depend on the times of the files.
        files.sort();
        Ok(files)
    };
    let searched = offload(search).await;
    searched.map_err(|error| error.to_string())?
}

/// The map's result. The failures stand first, so what does not fit is cut from the end.
fn show(ended: &Notification, context: &CallContext) -> String {
    let mut shown = String::new();
    if ended.reason.is_some() {
        shown = format!("The map is {}: {}\n\n", ended.status, ended.summary);
    }
    let result = &ended.result;
    let end = result.floor_char_boundary(context.limits.max_bytes);
    shown += &result[..end];

    if end < result.len() {
        let file = &context.limits.spill_path;
        let masked = Secrets::own().mask(result);
        let saved = BoundedLog::create(file).and_then(|mut log| log.append(masked.as_bytes()));
        let whereabouts = match saved {
            Ok(()) if masked.len() as u64 > HEAD_BYTES => format!(
                "The first {} MiB and the end are in {}, for an agent to search.",
                HEAD_BYTES >> 20,
                file.display()
            ),
            Ok(()) => format!(
                "All of it is in {}, for an agent to search.",
                file.display()
            ),
            Err(error) => format!("It cannot be kept in a file: {error}."),
        };
        shown += &format!(
            "\n[There is more. {whereabouts} TaskOutput with task_id {} and offset {end} goes \
             on. The same call with reduce combines the results, and reuses them.]",
            ended.task_id
        );
    }
    markup::inert(&shown)
}
