//! What the journal says of the tasks that the runtime starts by itself.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::State;
use crate::protocol::{ChangedFiles, Errand, Name, Role, Takeover, TaskId, TaskKind, TaskSpec};

/// What the board has had teammates do.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct BoardWork {
    /// The teammates that were woken for each item, by its id.
    pub(super) offers: HashMap<usize, Vec<Name>>,
    /// The tasks of those teammates whose results the lead has not been given.
    pub unreported: Vec<TaskId>,
    /// Whether anything has happened on the board that the lead has neither done nor been told.
    pub has_news: bool,
}

impl BoardWork {
    pub fn was_offered(&self, item: usize, teammate: &Name) -> bool {
        self.offers
            .get(&item)
            .is_some_and(|woken| woken.contains(teammate))
    }

    fn note_offer(&mut self, item: usize, task: &TaskSpec) {
        let woken = self.offers.entry(item).or_default();
        woken.push(task.agent.clone());
        self.unreported.push(task.id);
        self.has_news = true;
    }

    pub(super) fn note_report(&mut self) {
        self.unreported.clear();
        self.has_news = false;
    }
}

impl State {
    /// The names of the standing teammates.
    pub fn teammates(&self) -> impl Iterator<Item = &Name> {
        let specs = self.agents.in_use().map(|agent| &agent.spec);
        specs
            .filter(|spec| spec.role == Role::Teammate)
            .map(|spec| &spec.name)
    }

    /// Takes note of a task that has just been made.
    pub(super) fn note_errand(&mut self, task: &TaskSpec) {
        if task.id.is(TaskKind::Dream) {
            self.completed_since_dream = 0;
        }
        let parent = task.parent.and_then(|id| self.tasks.get_mut(&id));
        match (task.errand, parent) {
            (Some(Errand::BoardItem(item)), _) => self.board_work.note_offer(item, task),
            (Some(Errand::Attempt(_) | Errand::Escalation | Errand::Review), Some(parent)) => {
                parent.helpers.push(task.id);
            }
            _ => {}
        }
    }

    /// Gives an agent the model, the worktree and the changes of one of its tries.
    pub(super) fn adopt_try(&mut self, name: &Name, takeover: &Takeover) {
        let chosen = self.agents[&takeover.from].spec.clone();
        let agent = &mut self.agents[name];
        agent.kept_answer = None;
        agent.spec.model = chosen.model;
        agent.spec.checkout = chosen.checkout;
        agent.spec.takeover = Some(Box::new(takeover.clone()));
        let is_in_worktree = agent.spec.checkout.is_some();

        // A try that was cut short and went on has had several tasks.
        let mut files = ChangedFiles::default();
        let mut tests = ChangedFiles::default();
        for task in self.tasks_of(&takeover.from) {
            if let Some(ended) = task.notification() {
                files.add_all(&ended.files);
            }
            tests.add_all(&task.changed_tests);
        }

        if let Some(task) = self.unfinished_task_mut(name) {
            // What the agent had changed in a worktree of its own is thrown away.
            if is_in_worktree {
                task.changed_files = ChangedFiles::default();
                task.changed_tests = ChangedFiles::default();
            }
            task.changed_files.add_all(&files);
            task.changed_tests.add_all(&tests);
        }
    }
}
