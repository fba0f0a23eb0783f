//! Every model call of a team passes here: one queue and one limiter for each provider.
//!
//! The gateway decides when a call is sent, with what output cap, and whether it is tried again.
//! It does no I/O and is told the time, so it runs the same under the simulation. Of a
//! conversation it sees only the handle; whoever makes an attempt encodes it for the route.

mod call;
mod lane;
mod ledger;
mod limiter;
mod retry;
mod routes;
#[cfg(test)]
mod tests;
mod warm_up;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt::Debug;

use tracing::debug;

pub use crate::config::Route;
pub use call::{Attempt, Call};
pub use ledger::{Admission, Allowance, Measured, admit};
pub use routes::Routes;

use crate::model::{Fault, ModelError};
use crate::protocol::{Millis, Name};
use lane::{Decision, Lane, Place, Verdict};
use warm_up::WarmUps;

/// The calls of one team that wait or are in flight. An agent has at most one.
///
/// The machine drives each call through these steps:
///
/// 1. [`submit`](Self::submit) queues it.
/// 2. [`next`](Self::next) gives it out as an [`Attempt`], or refuses it for good. The machine asks
///    after every input and at the [`deadline`](Self::deadline), until it gets `None`.
/// 3. [`take_attempt`](Self::take_attempt) returns the attempt once it has ended. That must go to
///    [`answered`](Self::answered) or [`failed`](Self::failed), which free its room in the limiter.
///
/// [`cancel`](Self::cancel) drops a call at any step.
pub struct Gateway {
    /// The most calls that one provider is sent at once.
    max_requests: u32,
    /// The lanes by the names of their providers.
    lanes: BTreeMap<String, Lane>,
    in_flight: HashMap<Name, Attempt>,
    warm_ups: WarmUps,
    /// The times at which a wait ends.
    wake_at: BTreeSet<Millis>,
    /// The latest number that was given to a place in a queue or to an attempt.
    last_number: u64,
}

/// What the machine must do about a call that has left the queue.
pub enum Dispatch<Budget> {
    Send(Attempt),
    /// The call would not fit this budget even with nothing else in flight.
    Refuse {
        agent: Name,
        budget: Budget,
    },
}

impl Gateway {
    pub fn new(max_requests: u32) -> Self {
        Self {
            max_requests,
            lanes: BTreeMap::new(),
            in_flight: HashMap::new(),
            warm_ups: WarmUps::default(),
            wake_at: BTreeSet::new(),
            last_number: 0,
        }
    }

    pub fn submit(&mut self, call: Call) {
        debug!(
            agent = %call.agent,
            model = %call.route.target.name,
            bytes = call.conversation.bytes,
            estimate = call.estimate,
            "a call is queued"
        );
        let place = Place::new(&call.agent, self.next_number());
        self.lane(&call.route).enqueue(place, call);
    }

    /// The next call that can be sent, or that never can. `admit` speaks for the budgets.
    pub fn next<Budget: Debug>(
        &mut self,
        now: Millis,
        admit: impl Fn(&Call) -> Admission<Budget>,
    ) -> Option<Dispatch<Budget>> {
        while self.wake_at.first().is_some_and(|at| *at <= now) {
            self.wake_at.pop_first();
        }

        let mut lanes = self.lanes.values_mut();
        let decision = lanes.find_map(|lane| lane.take_next(now, &self.warm_ups, &admit))?;
        let Decision {
            place,
            call,
            verdict,
        } = decision;

        match verdict {
            Verdict::Send { cap } => Some(Dispatch::Send(self.start(call, place, cap, now))),
            Verdict::Refuse(budget) => {
                let agent = call.agent;
                debug!(%agent, ?budget, estimate = call.estimate, "a budget refuses a call");
                Some(Dispatch::Refuse { agent, budget })
            }
        }
    }

    /// Notes that an agent's reply has begun to come, so its prefix is in the service's cache.
    pub fn began(&mut self, agent: &Name, now: Millis) {
        if let Some(attempt) = self.in_flight.get(agent) {
            self.warm_ups.finish(&attempt.call, now);
        }
    }

    /// Takes an attempt off the list of those in flight. Returns `None` if it was cancelled.
    pub fn take_attempt(&mut self, agent: &Name, id: u64) -> Option<Attempt> {
        let current_id = self.in_flight.get(agent).map(|attempt| attempt.id);
        if current_id != Some(id) {
            debug!(%agent, id, "ignoring the end of an attempt that was cancelled");
            return None;
        }
        self.in_flight.remove(agent)
    }

    pub fn answered(&mut self, attempt: &Attempt) {
        let lane = self.lane(&attempt.call.route);
        lane.limiter.succeeded(attempt.permit);
        lane.health.answered();
    }

    /// Queues the call again and returns how long it will wait, or `None` if it is given up.
    pub fn failed(
        &mut self,
        attempt: Attempt,
        error: &ModelError,
        now: Millis,
        rng: &mut fastrand::Rng,
    ) -> Option<Millis> {
        let fault = error.fault;
        let mut call = attempt.call;
        call.count_failure(fault);

        let lane = self.lane(&call.route);
        let Some(wait_ms) = lane.health.wait_after(error, call.failures, now, rng) else {
            debug!(agent = %call.agent, ?fault, attempts = call.attempt, "a call is given up");
            lane.limiter.released();
            return None;
        };
        debug!(agent = %call.agent, ?fault, attempts = call.attempt, wait_ms, "a call will retry");

        let retry_at = now + wait_ms;
        if fault == Fault::Throttled {
            lane.limiter.throttled(attempt.permit, retry_at);
        } else {
            lane.limiter.released();
        }
        call.not_before = retry_at;
        lane.enqueue(attempt.place, call);
        self.wake_at.insert(retry_at);
        Some(wait_ms)
    }

    /// Drops an agent's call, and returns the attempt if one was in flight.
    pub fn cancel(&mut self, agent: &Name) -> Option<Attempt> {
        let attempt = self.in_flight.remove(agent);
        debug!(%agent, was_in_flight = attempt.is_some(), "a call is cancelled");

        for lane in self.lanes.values_mut() {
            lane.remove(agent);
        }
        if let Some(attempt) = &attempt {
            self.lane(&attempt.call.route).limiter.released();
        }
        attempt
    }

    /// When [`Gateway::next`] may have a new answer although nothing else has happened.
    pub fn deadline(&self) -> Option<Millis> {
        self.wake_at.first().copied()
    }

    /// Puts an admitted call in flight.
    fn start(&mut self, call: Call, place: Place, cap: u64, now: Millis) -> Attempt {
        if let Some(warm_at) = self.warm_ups.start(&call, now) {
            self.wake_at.insert(warm_at);
        }

        let id = self.next_number();
        debug!(
            agent = %call.agent,
            id,
            attempt = call.attempt,
            cap,
            full_cap = call.full_cap(),
            "a call is admitted"
        );
        let attempt = Attempt {
            id,
            cap,
            place,
            permit: self.lane(&call.route).limiter.acquire(),
            call,
        };

        let agent = attempt.call.agent.clone();
        let earlier = self.in_flight.insert(agent, attempt.clone());
        debug_assert!(earlier.is_none(), "an agent makes one call at a time");
        attempt
    }

    fn lane(&mut self, route: &Route) -> &mut Lane {
        let entry = self.lanes.entry(route.provider.clone());
        entry.or_insert_with(|| Lane::new(self.max_requests))
    }

    fn next_number(&mut self) -> u64 {
        self.last_number += 1;
        self.last_number
    }
}
