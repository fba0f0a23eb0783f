//! Which tasks are at work (`--max-workers`), and for how long (`--task-timeout`).
//!
//! A task gives up its slot while it waits for its children, and needs one again for its next model
//! call, so parents cannot starve the children they wait for. Some tasks need none.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashSet};

use super::Machine;
use crate::coordinator::state::Phase;
use crate::protocol::{Event, Millis, Name, TaskId, TaskKind};

#[derive(Default)]
pub(super) struct Slots {
    held: HashSet<TaskId>,
    /// At work without a slot.
    exempt: HashSet<TaskId>,
    queue: BTreeSet<(Rank, TaskId)>,
}

/// What has begun goes before what has not, and deeper before shallower, so that few processes sit waiting.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    is_worker: bool,
    is_new: bool,
    depth: Reverse<u32>,
    age: Option<usize>,
}

#[derive(Clone, Copy, Default)]
pub(super) enum Clock {
    #[default]
    Unset,
    RunsOutAt(Millis),
    /// The lead's clock stops while it waits, or it would always run out before its agents do.
    Stopped {
        left: Millis,
    },
}

impl Slots {
    pub fn working(&self) -> usize {
        self.held.len()
    }

    pub fn holds(&self, task: TaskId) -> bool {
        self.held.contains(&task) || self.exempt.contains(&task)
    }
}

impl Machine {
    pub(super) fn queue_for_slot(&mut self, id: TaskId) {
        let task = &self.state.tasks[&id];
        // An agent may be about to talk to its background command, and would wait for it for ever.
        let is_exempt = task.spec.agent.is_lead()
            || only_waits(id)
            || id.is(TaskKind::LocalBash) && task.spec.by_agent;
        let rank = Rank {
            is_worker: !is_exempt,
            is_new: task.phase == Phase::Pending,
            depth: Reverse(self.state.agents[&task.spec.agent].spec.depth),
            age: self.state.tasks.get_index_of(&id),
        };
        self.slots.queue.insert((rank, id));
    }

    pub(super) fn release_slot(&mut self, id: TaskId) {
        let (name, now) = (self.state.tasks[&id].spec.agent.clone(), self.now.steady);
        self.slots.held.remove(&id);
        self.slots.exempt.remove(&id);
        if let (true, Clock::RunsOutAt(at)) = (name.is_lead(), self.live(&name).run.clock) {
            self.live(&name).run.clock = Clock::Stopped {
                left: at.saturating_sub(now),
            };
        }
    }

    /// Gives one task a slot, and says whether there may be more to do.
    pub(super) fn fill_slot(&mut self) -> bool {
        let is_full = self.slots.working() >= self.settings.max_workers as usize;
        if !self.is_active()
            || self
                .slots
                .queue
                .first()
                .is_none_or(|(rank, _)| rank.is_worker && is_full)
        {
            return false;
        }
        let Some((rank, id)) = self.slots.queue.pop_first() else {
            return false;
        };
        match self.state.tasks[&id].phase {
            Phase::Pending => self.record(Event::TaskStarted { task: id }),
            Phase::Running => {}
            Phase::Stopping(_) | Phase::Ended(_) => return true,
        }
        let name = self.state.tasks[&id].spec.agent.clone();
        if rank.is_worker {
            &mut self.slots.held
        } else {
            &mut self.slots.exempt
        }
        .insert(id);
        self.start_clock(&name, id);
        self.submit_parked_call(&name);
        self.settle(&name);
        true
    }

    fn start_clock(&mut self, name: &Name, id: TaskId) {
        let Some(limit) = self.settings.task_timeout.filter(|_| !only_waits(id)) else {
            return;
        };
        let left = match self.live(name).run.clock {
            Clock::RunsOutAt(_) => return,
            Clock::Stopped { left } => left,
            Clock::Unset if name.is_lead() => limit,
            Clock::Unset => limit.saturating_sub(self.state.tasks[&id].duration(self.now.wall)),
        };
        self.live(name).run.clock = Clock::RunsOutAt(self.remind(name, left));
    }

    pub(super) fn time_left(&self, name: &Name) -> Option<Millis> {
        match self.live.get(name)?.run.clock {
            Clock::RunsOutAt(at) => Some(at.saturating_sub(self.now.steady)),
            Clock::Unset | Clock::Stopped { .. } => None,
        }
    }
}

fn only_waits(task: TaskId) -> bool {
    task.is(TaskKind::LocalWorkflow) || task.is(TaskKind::MonitorMcp)
}
