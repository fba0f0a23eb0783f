//! Running a workflow's steps, each as soon as what it needs is there.
//!
//! The [`Schedule`] decides which step is next and does no I/O. A [`StepRun`] carries out one run
//! of one step, as one or more tasks. The key of a task is `SCOPE/STEP/RUN`, followed by `/ITEM`
//! for an item of `for_each`, and by `/TURN` for a message of a chat.

mod chat;
mod schedule;
mod step_run;
mod values;

use futures_util::stream::{FuturesUnordered, StreamExt};

use super::{Outcome, Stage, Workflow};
use crate::protocol::ModelName;
use crate::tools::Coordinator;
use schedule::{ReadyStep, Schedule};
use step_run::StepRun;

/// What one run of a workflow is given beside the file.
pub struct RunSettings<'a> {
    /// The name and the value of each input that was given.
    pub inputs: &'a [(String, String)],
    /// The start of every key.
    pub scope: &'a str,
    /// The participants of chats that are also types of agent.
    pub agent_types: &'a [String],
    /// The model for steps that name none.
    pub default_model: Option<&'a ModelName>,
}

/// Runs a workflow until no step can go on. A step that fails holds back only those that need it.
pub async fn run(
    workflow: &Workflow,
    settings: &RunSettings<'_>,
    stage: &Stage<'_, impl Coordinator>,
) -> Outcome {
    let mut schedule = Schedule::new(workflow, settings.inputs);
    let mut running = FuturesUnordered::new();

    loop {
        while let Some(ready) = schedule.start_next() {
            let ReadyStep {
                index,
                run_number,
                context,
            } = ready;
            let node = &workflow.nodes[index];
            let key = format!("{}/{}/{run_number}", settings.scope, node.name);
            let step_run = StepRun {
                node,
                settings,
                stage,
            };
            running.push(async move { (index, step_run.run(&key, context).await) });
        }

        let Some((index, result)) = running.next().await else {
            return schedule.outcome();
        };
        schedule.finish(index, result, stage.warn);
    }
}
