//! What a team's journal adds up to.
//!
//! The coordinator's machine, a replay and every view build their [`State`] with the same
//! [`State::apply`], so they cannot disagree. Nothing here does I/O or reads a clock.

mod accounts;
mod activity;
mod agent;
mod apply;
mod errands;
mod models;
mod points;
mod shelf;
mod shelving;
mod task;
#[cfg(test)]
mod tests;

use std::collections::{BTreeSet, HashMap, HashSet};

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::protocol::{BoardItem, Millis, Name, Question, Role, Status, TaskId, TaskKind};

pub use accounts::{Account, ModelSpend, Tally};
pub use activity::{Activity, CurrentActivity};
pub use agent::Agent;
pub use errands::BoardWork;
pub use models::Models;
pub use points::Points;
pub use shelf::Shelf;
pub use shelving::AgentSummary;
pub use task::{Phase, Task};

/// A team as of one entry of its journal.
///
/// The fields are for reading. [`State::apply`] changes them, and [`State::interrupt`] adds what
/// follows from a coordinator's death, which leaves no entry.
///
/// These hold even where lines of the journal were damaged:
///
/// - No agent or task is ever removed, and both are kept in the order of their creation.
/// - Every task id in the state is a key of `tasks`, and every task's agent is a key of `agents`.
/// - An agent has at most one unfinished task, which is its latest.
/// - A task that has ended never changes its phase again.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct State {
    /// The number of the last entry that was applied.
    pub seq: u64,
    /// The settings as the journal last had them. A journal of format 1 has none.
    pub settings: Option<Map<String, Value>>,
    /// The settings before their last change. This is empty until they have changed.
    pub earlier_settings: Map<String, Value>,
    /// The pid of the coordinator that started last, unless it is known to have stopped.
    pub coordinator: Option<u32>,
    /// Those that are shelved are all [retired](AgentSummary::is_retired).
    #[serde(skip)]
    pub agents: Shelf<Name, Agent, AgentSummary>,
    /// None that is shelved is open.
    #[serde(skip)]
    pub tasks: Shelf<TaskId, Task>,
    /// The task that each tool call has started, by the call's key.
    pub by_call: foldhash::HashMap<String, TaskId>,
    /// The tasks whose end has not been announced.
    pub open: BTreeSet<TaskId>,
    /// The work that was unfinished when the last coordinator started.
    pub interrupted: Vec<TaskId>,
    /// What the team has spent since its budgets were last renewed, and what it has reserved.
    pub account: Account,
    /// How many tasks agents have caused since the budgets were last renewed.
    pub tasks_by_agents: u32,
    /// How many of the oldest tasks had all ended when the budgets were last renewed.
    pub tasks_before_renewal: usize,
    /// The questions that wait for the user, by id, from the oldest to the newest.
    pub questions: IndexMap<String, Question>,
    /// The items of the team's board, in the order of their ids.
    pub board: Vec<BoardItem>,
    /// The id of the item that each tool call has changed, by the call's key.
    pub board_calls: HashMap<String, usize>,
    pub board_work: BoardWork,
    /// How many tasks models have completed since a dream was last started.
    pub completed_since_dream: u32,
    /// The ids of the messages to `bridge:` addresses.
    pub bridged: HashSet<String>,
    pub models: Models,
    pub points: Points,
    /// When the last entry was written.
    last_at: Millis,
}

impl State {
    /// When the last entry was written, if there is one.
    pub fn last_at(&self) -> Option<Millis> {
        if self.seq == 0 {
            return None;
        }
        Some(self.last_at)
    }

    /// The open tasks that will end by themselves, which are all but the monitors.
    pub fn work(&self) -> impl Iterator<Item = &TaskId> {
        self.open
            .iter()
            .filter(|task| !task.is(TaskKind::MonitorMcp))
    }

    /// Whether any open task will end by itself.
    pub fn has_work(&self) -> bool {
        self.work().next().is_some()
    }

    /// The tasks of maps and workflows, from the oldest to the newest.
    pub fn plans(&self) -> impl DoubleEndedIterator<Item = &Task> {
        let ids = self
            .tasks
            .keys()
            .filter(|id| id.is(TaskKind::LocalWorkflow));
        ids.map(|id| &self.tasks[id])
    }

    /// A task, and all those below it.
    pub fn tasks_within(&self, top: TaskId) -> impl Iterator<Item = &Task> {
        let first = self.tasks.get_index_of(&top).unwrap_or(self.tasks.len());
        let later = self.tasks.values_from(first);
        later.filter(move |task| self.is_within(task.spec.id, top))
    }

    /// The task that an agent was given last, whether it has ended or not.
    pub fn latest_task(&self, agent: &Name) -> Option<&Task> {
        let id = self.agents.get(agent)?.latest?;
        self.tasks.get(&id)
    }

    /// The task that an agent has yet to end.
    pub fn unfinished_task(&self, agent: &Name) -> Option<&Task> {
        self.latest_task(agent).filter(|task| !task.has_ended())
    }

    /// The status of an agent whose latest task failed or was killed, or is about to. Mail does not
    /// wake such an agent.
    pub fn halted(&self, agent: &Name) -> Option<Status> {
        let status = match &self.latest_task(agent)?.phase {
            Phase::Pending | Phase::Running => return None,
            Phase::Stopping(cause) => Status::after(Some(cause.reason())),
            Phase::Ended(notification) => notification.status,
        };
        if status == Status::Completed {
            return None;
        }
        Some(status)
    }

    /// Whether the user talks to this agent: it is the team's lead, or that of an editor's session.
    pub fn talks_to_user(&self, name: &Name) -> bool {
        let agent = self.agents.get(name);
        agent.is_some_and(|agent| agent.spec.role == Role::Lead)
    }

    /// The lead whose conversation an agent's latest task is part of. Work that no lead has asked
    /// for belongs with the team's own.
    pub fn lead_over(&self, name: &Name) -> Name {
        let latest = self.latest_task(name);
        let top = latest.and_then(|task| self.lineage(task.spec.id).last());
        match top.map(|task| &task.spec.agent) {
            Some(agent) if self.talks_to_user(agent) => agent.clone(),
            _ => Name::lead(),
        }
    }

    /// The task, then the one that asked for it, and so on up.
    pub fn lineage(&self, task: TaskId) -> impl Iterator<Item = &Task> {
        std::iter::successors(self.tasks.get(&task), |task| self.parent_of(task))
    }

    /// Whether a task is `top`, or is below it.
    pub fn is_within(&self, task: TaskId, top: TaskId) -> bool {
        self.lineage(task).any(|above| above.spec.id == top)
    }

    /// Whose mailbox gets a task's result.
    pub fn result_recipient(&self, task: TaskId) -> Name {
        let parent = self.tasks.get(&task).and_then(|task| self.parent_of(task));
        match parent {
            Some(parent) => parent.spec.agent.clone(),
            None => Name::user(),
        }
    }

    /// The questions of one agent that wait for the user, from the oldest to the newest.
    pub fn questions_of(&self, agent: &Name) -> impl Iterator<Item = &Question> {
        self.questions
            .values()
            .filter(move |question| question.agent == *agent)
    }

    /// An agent's tasks, from the oldest to the newest. No other agent's are read from the shelf.
    fn tasks_of(&self, agent: &Name) -> Vec<&Task> {
        let previous = |task: &&Task| self.tasks.get(&task.previous?);
        let mut tasks = Vec::from_iter(std::iter::successors(self.latest_task(agent), previous));
        tasks.reverse();
        tasks
    }

    fn parent_of(&self, task: &Task) -> Option<&Task> {
        self.tasks.get(&task.spec.parent?)
    }

    fn unfinished_task_mut(&mut self, agent: &Name) -> Option<&mut Task> {
        let id = self.agents.get(agent)?.latest?;
        self.tasks.get_mut(&id).filter(|task| !task.has_ended())
    }
}
