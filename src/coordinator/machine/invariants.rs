//! What must hold between the machine's steps. A build with debug assertions checks it.
//!
//! No check here grows with the team. Those that do are in the simulation.

use super::conclusion::WrapUp;
use super::supervision::Process;
use super::{Machine, Outstanding};
use crate::protocol::Name;

impl Machine {
    /// Checks what holds after each input.
    pub(super) fn check_team_invariants(&self) {
        debug_assert!(
            self.slots.in_use() <= self.settings.max_workers as usize,
            "more tasks are at work than --max-workers allows"
        );
        debug_assert!(
            self.slots.in_use() <= self.state.open.len(),
            "a task that is over holds a slot"
        );
        debug_assert!(
            self.outstanding.workers <= self.state.agents.len(),
            "an agent has two workers"
        );
        debug_assert!(
            self.outstanding.wrap_ups <= self.state.open.len(),
            "a task that is over is being wrapped up"
        );
        debug_assert!(
            self.state.coordinator.is_some() || self.outstanding.workers == 0,
            "a worker runs although the journal says that the team has stopped"
        );
        debug_assert!(
            !self.has_stopped() || self.outstanding == Outstanding::default(),
            "the team has stopped with {:?}",
            self.outstanding
        );
    }

    /// Checks what holds for an agent once it is settled.
    pub(super) fn check_agent_invariants(&self, name: &Name) {
        if !cfg!(debug_assertions) {
            return;
        }
        let Some(live) = self.live.get(name) else {
            return;
        };
        let agent = &self.state.agents[name];
        let has_task = self.state.unfinished_task(name).is_some();

        if matches!(live.process, Process::Starting | Process::Up { .. }) {
            debug_assert!(self.is_active(), "{name} works in a team that is inactive");
            debug_assert!(
                has_task || agent.spec.is_resident(),
                "{name} has a worker but no task"
            );
        }
        if live.task.is_assigned || live.task.resting.is_some() {
            debug_assert!(
                matches!(live.process, Process::Up { .. } | Process::Ending { .. }),
                "{name} still counts on a worker that is gone"
            );
        }
        if !has_task {
            debug_assert!(
                live.task.result.is_none() && matches!(live.task.wrap_up, WrapUp::NotBegun),
                "{name} is ending a task that it does not have"
            );
            debug_assert!(
                agent.latest.is_none_or(|task| !self.slots.holds(task)),
                "{name} holds a slot without a task"
            );
        }
    }
}
