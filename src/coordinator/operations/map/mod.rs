//! Starting a map: an agent for each item whose result is not stored yet.

mod contents;
mod keys;
mod reads;
mod staged;

use tracing::debug;

use super::OperationContext;
use super::models::ModelChooser;
use super::plan::{PlanRun, RunHistory};
use crate::coordinator::State;
use crate::os::git::top_above;
use crate::protocol::{
    Answer, Isolation, MapItems, MapRequest, ModelName, Permission, Refusal, SpawnRequest,
    check_text, parse_schema,
};
use crate::workflow::{self, Item, Map, Plan};
use contents::FileContents;
pub use staged::StagedItems;

/// Answers an `Operation::Map`.
pub async fn start(request: MapRequest, context: &OperationContext) -> Answer {
    check_text("prompt", &request.prompt)?;
    if let Some(reduce) = &request.reduce {
        check_text("prompt", reduce)?;
    }
    let schema = match &request.schema {
        Some(schema) => Some(parse_schema(schema, "the schema")?),
        None => None,
    };
    let model = choose_model(&request, &mut ModelChooser::for_running_team(context))?;

    let skills_in_use = request.call.as_ref().map(|call| call.skills_in_use.clone());
    let each = SpawnRequest {
        agent_type: request.agent_type,
        model: request.run.model,
        options: request.options,
        schema,
        reuse: !request.fresh,
        skills_in_use: skills_in_use.unwrap_or_default(),
        ..SpawnRequest::default()
    };
    let items = match request.items {
        MapItems::Words(words) => workflow::from_words(&request.prompt, words)?,
        MapItems::Staged(id) => staged::take(&context.team, id)?,
    };
    let history = RunHistory::read(&context.team)?;
    let items = with_keys(items, &each, &model, &history.state, context).await?;

    let key = match &request.call {
        Some(call) => call.key.clone(),
        None => key_of_run(&items, request.reduce.as_deref(), request.fresh),
    };
    debug!(items = items.len(), %model, key, "starting a map");

    let map = Map {
        items,
        each,
        reduce: request.reduce,
        model,
        lists_results: request.call.is_some(),
    };
    let run = PlanRun {
        plan: Plan::Map(Box::new(map)),
        title: format!("map {}", request.prompt),
        key,
        is_continued: false,
        has_own_budget: request.run.has_own_budget,
    };
    run.start(history, context).await
}

fn key_of_run(items: &[(String, Item)], reduce: Option<&str>, is_fresh: bool) -> String {
    let key = keys::map_key(items, reduce);
    if is_fresh {
        // With the key of a run that is under way, the request would only find that run.
        return format!("{key}-{}", fastrand::u64(..));
    }
    key
}

/// Returns the full name of the model that each item's agent gets.
pub fn choose_model(request: &MapRequest, models: &mut ModelChooser) -> Result<ModelName, Refusal> {
    models.check_options(request.agent_type.as_deref(), &request.options)?;
    models.choose(
        request.agent_type.as_deref(),
        request.run.model.as_ref(),
        request.options.isolation,
    )
}

/// Pairs each item with the key under which its result is stored.
async fn with_keys(
    items: Vec<Item>,
    each: &SpawnRequest,
    model: &ModelName,
    state: &State,
    context: &OperationContext,
) -> Result<Vec<(String, Item)>, Refusal> {
    let agent_type = each.agent_type.as_deref();
    let definition = agent_type.and_then(|agent_type| context.definitions.named(agent_type));
    let shared_part = keys::shared_part(model, each, definition);

    let of_type = definition
        .map(|known| known.profile.clone())
        .unwrap_or_default();
    let may_write = context.policy.permission > Permission::Readonly
        && of_type.permission != Some(Permission::Readonly);
    let options = each.options.clone().or(of_type.options);
    let isolation = options.implied_isolation(may_write && top_above(&context.workspace).is_some());
    let files = if isolation.is_some_and(Isolation::has_branch) {
        let committed = FileContents::committed(&context.workspace, each.options.base.as_deref());
        committed.await.map_err(Refusal::failed)?
    } else {
        FileContents::on_disk(&context.workspace)
    };

    let mut keyed = Vec::with_capacity(items.len());
    for item in items {
        let key = keys::item_key(&item, &shared_part, &files).await;
        keyed.push((keys::latest_in_line(key, state), item));
    }
    if each.reuse {
        let outdated = reads::find_outdated(&keyed, state, &context.team, &files).await;
        for (index, task) in outdated.map_err(Refusal::failed)? {
            keyed[index].0 = keys::next_in_line(task);
        }
    }
    Ok(keyed)
}
