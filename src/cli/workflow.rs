//! `swarm run` and `swarm graph`.

use std::path::Path;

use anyhow::Result;

use super::args::WorkflowArgs;
use super::run_result::RunResult;
use super::{Code, escalations, input, plans, stream};
use crate::client::Team;
use crate::coordinator::State;
use crate::protocol::{Notification, Operation, WorkflowRequest};
use crate::ui::{self, figures};
use crate::workflow::Workflow;

const MAX_FILE_BYTES: u64 = 1 << 20;

/// Prints a workflow as a Mermaid flowchart.
pub fn graph(file: &Path) -> Result<()> {
    let yaml = input::read_file(file, MAX_FILE_BYTES)?;
    let workflow = Workflow::parse(&yaml, &file.display().to_string())?;
    Ok(ui::print(&workflow.mermaid())?)
}

/// Runs a workflow, and prints its output.
pub fn run(team: &Team, mut args: WorkflowArgs) -> Result<Code> {
    let yaml = input::read_file(&args.file, MAX_FILE_BYTES)?;
    let source = args.file.display().to_string();
    args.inputs.sort_by(|left, right| left.0.cmp(&right.0));
    // A mistake in the file or the inputs is found before the team is touched.
    Workflow::parse(&yaml, &source)?.check_inputs(&args.inputs)?;

    let target = plans::find_team(team, &args.team_flags, args.stream)?;
    let operation = Operation::Workflow(WorkflowRequest {
        source,
        yaml,
        inputs: args.inputs,
        fresh: args.fresh,
        run: target.options(),
    });
    let Some(run) = plans::start(team, target, operation)? else {
        return Ok(Code::Interrupted);
    };

    let end = plans::narrate(team, run, args.stream)?;
    plans::conclude(end, |ended, state| {
        note_summary(ended, state);
        if args.stream {
            stream::print_result(RunResult::of_task(team, ended.task_id, state))?;
        } else if !ended.result.is_empty() {
            ui::print(&ended.result)?;
        }
        plans::explain_failure(ended);
        Ok(())
    })
}

fn note_summary(ended: &Notification, state: &State) {
    let spent = state.tasks[&ended.task_id].account.spent;
    let spend = figures::spend(spent.tokens, Some(spent.usd));
    let escalations = escalations::summary_of_plan(ended.task_id, state);
    ui::note(&format!("Workflow {}: {spend}{escalations}", ended.status));
}
