//! Finding the result of each of a map's items.

use anyhow::{Result, bail};

use super::Run;
use crate::coordinator::{State, Task};
use crate::protocol::{Refusal, Status, TaskId};
use crate::store;
use crate::workflow::{Map, Plan};

/// One run of a map, with the plan that the coordinator has made for it.
pub struct MapRun {
    /// The task that runs the whole map.
    pub task: TaskId,
    pub plan: Box<Map>,
}

impl MapRun {
    /// Reads the plan of a run that an `Operation::Map` has started.
    pub fn load(run: &Run) -> Result<Self> {
        let Some(name) = &run.plan else {
            bail!(Refusal::unexpected());
        };
        let path = run.team.dir.plan(name);
        let Some(Plan::Map(plan)) = store::read_json(&path)? else {
            bail!("the plan of the map is missing from {}", path.display());
        };
        Ok(Self {
            task: run.task,
            plan,
        })
    }

    /// Returns the task that has, or will have, this run's result for the item with this key.
    pub fn task_of<'a>(&self, key: &str, state: &'a State) -> Option<&'a Task> {
        let task = state.tasks.get(state.by_call.get(key)?)?;
        let can_be_reused = self.plan.each.reuse && task.status() == Status::Completed;
        if self.has_started(task) || can_be_reused {
            return Some(task);
        }
        None
    }

    /// Whether this run started the task, and did not reuse it from an earlier one.
    pub fn has_started(&self, task: &Task) -> bool {
        task.spec.parent == Some(self.task)
    }
}
