//! Work that needs no lead: `swarm map` and `swarm run`.
//!
//! The command reads the items or the [`Workflow`], finds what mistakes it can, and stores a
//! [`Plan`]. A worker then runs the plan as a task that starts other tasks, each under a key that
//! says what it is for.
//!
//! A plan keeps no state. After a crash it runs again from the top, and since a key starts only one
//! task, the keys lead it to the tasks that it had started. Keys are in the journal, so a change to
//! how one is made loses the results that are stored under it.

mod file;
mod graph;
mod items;
mod map;
mod stage;
mod steps;
mod template;

use serde::{Deserialize, Serialize};

use crate::protocol::{Cause, ModelName};
use crate::tools::Coordinator;
pub use file::Workflow;
pub use items::{Item, MAX_ITEMS, from_csv, from_words};
pub use map::Map;
pub use stage::Stage;
use steps::RunSettings;

/// All that is needed to run a map or a workflow, or to take it up again.
///
/// It is stored as JSON under the team's `plans/`, and a plan of an earlier version must still
/// load.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Plan {
    Map(Box<Map>),
    Workflow {
        /// Names the file in mistakes.
        source: String,
        /// The file's text, so that editing the file does not change a run under way.
        yaml: String,
        /// The name and the value of each `--input`.
        inputs: Vec<(String, String)>,
        /// The start of every key. A run that takes up a failed one has the same scope.
        scope: String,
        /// The participants of chats that are also types of agent.
        types: Vec<String>,
        /// The model for steps that name none.
        model: Option<ModelName>,
    },
}

/// What a plan has to show, and why it did not complete, if it did not. A plan that fails may still
/// have something to show.
pub type Outcome = (String, Option<Cause>);

impl Plan {
    /// Runs the plan to its end. Tasks that an earlier run has started are not started again.
    pub async fn run(&self, stage: &Stage<'_, impl Coordinator>) -> Outcome {
        match self {
            Self::Map(map) => map.run(stage).await,
            Self::Workflow {
                source,
                yaml,
                inputs,
                scope,
                types,
                model,
            } => {
                let settings = RunSettings {
                    inputs,
                    scope,
                    agent_types: types,
                    default_model: model.as_ref(),
                };
                match Workflow::parse(yaml, source) {
                    Ok(workflow) => steps::run(&workflow, &settings, stage).await,
                    // The command has parsed the same text, so this is no mistake of the user's.
                    Err(error) => (String::new(), Some(Cause::runtime_error(error))),
                }
            }
        }
    }
}

#[cfg(test)]
mod tests;
