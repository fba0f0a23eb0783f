//! When the machine must look again although nothing has happened.
//!
//! A timer is only a reminder to look. What is due is decided from the state, so no timer is ever
//! cancelled.

use std::collections::BTreeSet;

use super::Machine;
use crate::protocol::{Millis, Name};

/// The reminders that have not come due, in steady time.
#[derive(Default)]
pub(super) struct Timers {
    queue: BTreeSet<(Millis, Timer)>,
    /// Whether the queue holds a [`Timer::Heartbeat`], of which there is at most one.
    has_heartbeat: bool,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Timer {
    /// The workers are to be pinged.
    Heartbeat,
    /// The agent is to be settled.
    Agent(Name),
}

impl Timers {
    /// Sets the time of the next round of pings, unless one is set.
    pub fn ensure_heartbeat(&mut self, due: Millis) {
        if !self.has_heartbeat {
            self.has_heartbeat = true;
            self.queue.insert((due, Timer::Heartbeat));
        }
    }

    fn earliest(&self) -> Option<Millis> {
        self.queue.first().map(|(due, _)| *due)
    }

    fn pop_due(&mut self, now: Millis) -> Option<Timer> {
        if self.earliest()? > now {
            return None;
        }
        let (_, timer) = self.queue.pop_first()?;
        if timer == Timer::Heartbeat {
            self.has_heartbeat = false;
        }
        Some(timer)
    }
}

impl Machine {
    /// When the next [`Input::Tick`](super::Input::Tick) is due, in steady time.
    pub fn deadline(&self) -> Option<Millis> {
        match (self.timers.earliest(), self.gateway.deadline()) {
            (Some(timer), Some(gateway)) => Some(timer.min(gateway)),
            (timer, gateway) => timer.or(gateway),
        }
    }

    pub(super) fn tick(&mut self) {
        while let Some(timer) = self.timers.pop_due(self.now.steady) {
            match timer {
                Timer::Heartbeat => self.check_heartbeats(),
                Timer::Agent(name) => self.settle(&name),
            }
        }
    }

    /// Has the agent settled after a delay, and returns when that is.
    pub(super) fn settle_after(&mut self, name: &Name, delay: Millis) -> Millis {
        let due = self.now.steady + delay;
        self.timers.queue.insert((due, Timer::Agent(name.clone())));
        due
    }

    /// Acts on whichever of an agent's deadlines have passed. A team that is stopping leaves its
    /// tasks as they are.
    pub(super) fn enforce_deadlines(&mut self, name: &Name) {
        if self.is_stopping() {
            return;
        }
        self.enforce_shutdown_grace(name);
        self.enforce_task_timeout(name);
    }
}
