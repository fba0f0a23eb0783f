//! Work that needs no lead: `swarm map` and `swarm run`.
//!
//! A plan runs as a task that starts other tasks, each under a key that says what it is for. It keeps
//! no state: after a crash it runs again from the top, and the keys lead it to the tasks it had started.

mod file;
mod graph;
mod items;
mod map;
mod steps;
mod template;

use serde::{Deserialize, Serialize};
use std::sync::Arc;

pub use file::Workflow;
pub use items::{Item, MAX_ITEMS, from_csv, from_words};
pub use map::Map;

use crate::protocol::{
    Cause, ModelName, Notification, Reason, Refusal, Request, Response, SpawnRequest,
};
use crate::tools::Coordinator;
use steps::Cast;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Plan {
    Map(Box<Map>),
    /// The file's text, so that editing it does not change a run under way.
    Workflow {
        source: String,
        yaml: String,
        inputs: Vec<(String, String)>,
        /// Starts every key. A run that takes up a failed one has the same.
        scope: String,
        /// The participants of chats that are also types of agent.
        types: Vec<String>,
        /// For steps that name none.
        model: Option<ModelName>,
    },
}

/// What a plan runs with.
pub struct Stage<'a, T> {
    pub team: &'a T,
    pub warn: &'a dyn Fn(String),
    /// How many tasks to have open at once.
    pub window: usize,
    pub context_window: u64,
}

/// What a plan has to show, and why it did not complete, if it did not.
pub type Outcome = (String, Option<Cause>);

impl Plan {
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
            } => match Workflow::parse(yaml, source) {
                Ok(workflow) => {
                    steps::run(
                        &workflow,
                        inputs,
                        scope,
                        &Cast {
                            types,
                            model: model.as_ref(),
                        },
                        stage,
                    )
                    .await
                }
                Err(mistake) => (String::new(), Some(Cause::runtime_error(mistake))),
            },
        }
    }
}

impl<T: Coordinator> Stage<'_, T> {
    /// The task under this key, started if need be, once it has ended.
    async fn task(&self, key: String, spawn: SpawnRequest) -> Result<Arc<Notification>, Refusal> {
        let spawn = SpawnRequest {
            call: Some((key, 0)),
            ..spawn
        };
        let Response::Started { task, .. } = self.team.ask(Request::Spawn(spawn.into())).await?
        else {
            return Err(Refusal::unexpected());
        };
        match self.team.ask(Request::Wait(task.into())).await? {
            Response::Ended(ended) => Ok(ended),
            _ => Err(Refusal::unexpected()),
        }
    }
}

/// The result of a task that completed. One that someone stopped makes the plan fail, not count as killed.
fn result_of(ended: Result<Arc<Notification>, Refusal>) -> Result<String, Cause> {
    let ended = ended.map_err(|refusal| Cause::SubtaskRefused {
        error: refusal.to_string(),
    })?;
    match ended.cause.clone() {
        None => Ok(ended.result.clone()),
        Some(cause) if cause.reason() == Reason::Stopped => Err(Cause::SubtaskStopped {
            cause: Box::new(cause),
        }),
        Some(cause) => Err(cause),
    }
}
