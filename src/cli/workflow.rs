//! `swarm run` and `swarm graph`.

use std::path::Path;

use anyhow::Result;

use super::Code;
use super::args::RunWorkflow;
use super::plans::{self, TargetTeam};
use crate::client::Team;
use crate::protocol::{Status, TaskKind};
use crate::store::fingerprint;
use crate::ui::{self, Progress, figures};
use crate::workflow::{Plan, Workflow};

const MAX_BYTES: u64 = 1 << 20;

pub fn graph(file: &Path) -> Result<()> {
    Ok(ui::print(
        &Workflow::parse(
            &plans::read_file(file, MAX_BYTES)?,
            &file.display().to_string(),
        )?
        .mermaid(),
    )?)
}

pub fn run(
    team: &Team,
    RunWorkflow {
        file,
        mut inputs,
        fresh,
        hosting,
    }: RunWorkflow,
) -> Result<Code> {
    let (yaml, source) = (
        plans::read_file(&file, MAX_BYTES)?,
        file.display().to_string(),
    );
    let workflow = Workflow::parse(&yaml, &source)?;
    inputs.sort_by(|a, b| a.0.cmp(&b.0));
    workflow.check_inputs(&inputs)?;
    let mut target = TargetTeam::find(team, &hosting)?;
    for node in workflow.nodes.iter().filter(|node| node.step.run.is_none()) {
        let [kind, model] =
            [&node.step.agent, &node.step.model].map(|word| word.as_ref().map(|word| &*word.value));
        target
            .check_agent(
                kind,
                model.map(crate::protocol::ModelName::from).as_ref(),
                node.step.isolation,
            )
            .map_err(|refusal| workflow.mistake(node.line, format!("{}: {refusal}", node.name)))?;
    }
    let speakers = workflow
        .nodes
        .iter()
        .flat_map(|node| node.step.chat.iter().flatten());
    let types = speakers
        .filter(|speaker| target.definitions.named(speaker).is_some())
        .cloned()
        .collect();

    // A run that did not complete is taken up under its own key, and so finds the steps that did.
    let job = format!(
        "run-{}",
        fingerprint(serde_json::json!([yaml, inputs]).to_string().as_bytes())
    );
    let state = crate::coordinator::Snapshot::read(&team.dir)?.state;
    let is_this_job = |task: &&crate::coordinator::Task| {
        task.spec.id.is(TaskKind::LocalWorkflow)
            && task
                .spec
                .call
                .as_ref()
                .is_some_and(|key| key.starts_with(&job))
    };
    let unfinished = state
        .tasks
        .values()
        .rfind(is_this_job)
        .filter(|task| !fresh && task.status() != Status::Completed);
    let scope = unfinished
        .and_then(|task| task.spec.call.clone())
        .unwrap_or_else(|| format!("{job}-{}", state.tasks.len()));
    if unfinished.is_some() {
        ui::note("Going on from where the last run stopped; --fresh starts over.");
    }
    let plan = Plan::Workflow {
        source: source.clone(),
        yaml,
        inputs,
        scope: scope.clone(),
        types,
        model: target.model.clone(),
    };
    let spawn = target.task_for(&plan, &format!("run {source}"), scope)?;
    let mut progress = Progress::start(team.name())?;
    let (state, ended) =
        target.see_through(spawn, |entry, state, _| progress.show(entry, state))?;
    drop(progress);
    ended.map_or_else(Ok, |ended| {
        let spent = state.tasks[&ended.task_id].account.spent;
        ui::note(&format!(
            "Workflow {}: {}",
            ended.status,
            figures::spend(spent.tokens, Some(spent.usd))
        ));
        if !ended.result.is_empty() {
            ui::print(&ended.result)?;
        }
        Ok(plans::code_of(&ended))
    })
}
