//! Every model call of a team passes here: one queue and one limiter for each model.
//!
//! The gateway decides when a call is sent, with what output cap, and whether it is tried again.
//! It does no I/O and is told the time, so it runs the same under the simulation. Of a
//! conversation it sees only the handle; whoever makes an attempt encodes it for the route.

mod call;
mod failure;
mod fallback;
mod health;
mod lane;
mod ledger;
mod limiter;
mod pacing;
mod routes;
#[cfg(test)]
mod tests;
mod warm_up;

use std::collections::{BTreeSet, HashMap};
use std::fmt::Debug;

use tracing::debug;

pub use call::{Attempt, Call};
pub use failure::{AfterFailure, Failure};
pub use ledger::{Admission, Allowance, Demand, MIN_CAP, Measured, admit};
pub use routes::Routes;

use crate::config::Settings;
use crate::model::RateLimits;
use crate::protocol::{Event, Millis, ModelName, Name};
use health::Outage;
use lane::{Decision, Lane, QueuePlace, Verdict};
use warm_up::WarmUps;

/// The calls of one team that wait or are in flight. An agent has at most one.
///
/// The machine drives each call through these steps:
///
/// 1. [`submit`](Self::submit) queues it.
/// 2. [`next`](Self::next) gives it out as an [`Attempt`], or refuses it for good. The machine asks
///    after every input and at the [`deadline`](Self::deadline), until it gets `None`.
/// 3. [`take_attempt`](Self::take_attempt) returns the attempt once it has ended. That must go to
///    [`answered`](Self::answered), [`failed`](Self::failed) or [`abandon`](Self::abandon), which
///    free its room in the limiter.
///
/// [`cancel`](Self::cancel) drops a call at any step. After each, there may be
/// [events](Self::take_events).
pub struct Gateway {
    /// The most calls that one provider is sent at once.
    max_requests: u32,
    outage_timeout: Millis,
    /// A lane for each model that has been called. They are few.
    lanes: Vec<Lane>,
    /// The changes in how the models are doing, until the machine has taken them for the journal.
    events: Vec<Event>,
    in_flight: HashMap<Name, Attempt>,
    warm_ups: WarmUps,
    /// The times at which a wait ends.
    wake_at: BTreeSet<Millis>,
    /// The latest number that was given to a place in a queue or to an attempt.
    last_number: u64,
}

/// What the machine must do about a call that has left the queue.
pub enum Dispatch<Budget> {
    Send(Box<Attempt>),
    /// The call would not fit this budget even with nothing else in flight.
    Refuse {
        agent: Name,
        budget: Budget,
    },
}

impl Gateway {
    pub fn new(settings: &Settings) -> Self {
        Self {
            max_requests: settings.max_requests,
            outage_timeout: settings.outage_timeout,
            lanes: Vec::new(),
            events: Vec::new(),
            in_flight: HashMap::new(),
            warm_ups: WarmUps::default(),
            wake_at: BTreeSet::new(),
            last_number: 0,
        }
    }

    pub fn submit(&mut self, mut call: Call, now: Millis) {
        debug!(
            agent = %call.agent,
            model = %call.model(),
            bytes = call.conversation.bytes,
            estimate = call.estimate,
            "a call is queued"
        );
        call.submitted_at = now;
        self.choose_route(&mut call, now);
        let place = QueuePlace::new(&call.agent, self.next_number());
        self.enqueue(place, call);
    }

    /// Queues the call of an attempt that has ended, in its old place. The caller has changed it
    /// so that the next attempt can do better.
    pub fn resubmit(&mut self, attempt: Attempt) {
        let mut call = attempt.call;
        call.attempt += 1;
        self.enqueue(attempt.place, call);
    }

    /// The next call that can be sent, or that never can.
    ///
    /// `admit` speaks for the budgets. It is also given the output tokens of a long reply.
    pub fn next<Budget: Debug>(
        &mut self,
        now: Millis,
        admit: impl Fn(&Call, u64) -> Admission<Budget>,
    ) -> Option<Dispatch<Budget>> {
        self.pass_time(now);

        // Models of one provider compete for its room, so the oldest call is looked at first.
        self.lanes.sort_by_key(Lane::head);
        let decision = (0..self.lanes.len()).find_map(|index| {
            if self.is_provider_full(&self.lanes[index].model) {
                return None;
            }
            self.lanes[index].take_next(now, &self.warm_ups, &admit)
        })?;
        let Decision {
            place,
            call,
            verdict,
        } = decision;

        match verdict {
            Verdict::Send { cap } => {
                let attempt = self.start(call, place, cap, now);
                Some(Dispatch::Send(Box::new(attempt)))
            }
            Verdict::Refuse(budget) => {
                let agent = call.agent;
                debug!(%agent, ?budget, estimate = call.estimate, "a budget refuses a call");
                Some(Dispatch::Refuse { agent, budget })
            }
        }
    }

    /// Notes that an agent's reply has begun to come, with these limits in its headers.
    pub fn began(&mut self, agent: &Name, limits: &RateLimits, now: Millis) {
        let Some(attempt) = self.in_flight.get(agent).cloned() else {
            return;
        };
        self.warm_ups.finish(&attempt, now);

        let lane = self.lane(attempt.call.model());
        lane.pacer.taken(&attempt, limits, now);
        if let Some(taken_at) = lane.health.began(attempt.id, now) {
            self.wake_at.insert(taken_at);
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

    /// Ends an attempt that was answered with a reply of so many tokens.
    pub fn answered(&mut self, attempt: &Attempt, output_tokens: u64, now: Millis) {
        let model = attempt.call.model();
        let lane = self.lane(model);
        lane.limiter.succeeded(attempt.permit);
        lane.count_reply(output_tokens);

        let had_outage = lane.health.answered().is_some_and(was_told);
        let had_fallback = lane.next_trial.take().is_some();
        if had_outage || had_fallback {
            let model = model.clone();
            self.events.push(Event::OutageEnded { model });
        }
        if had_fallback {
            self.reroute_calls_of(model, now);
        }
    }

    /// Ends an attempt in a way that says nothing of the service's limits or its health.
    pub fn abandon(&mut self, attempt: &Attempt) {
        let lane = self.lane(attempt.call.model());
        lane.limiter.released();
        lane.health.abandoned(attempt.id);
    }

    /// Drops an agent's call, and returns the attempt if one was in flight.
    pub fn cancel(&mut self, agent: &Name) -> Option<Attempt> {
        let attempt = self.in_flight.remove(agent);
        debug!(%agent, was_in_flight = attempt.is_some(), "a call is cancelled");

        for lane in &mut self.lanes {
            lane.remove(agent);
        }
        if let Some(attempt) = &attempt {
            self.abandon(attempt);
        }
        attempt
    }

    /// What has changed since this was last called, in order.
    pub fn take_events(&mut self) -> Vec<Event> {
        std::mem::take(&mut self.events)
    }

    /// When [`Gateway::next`] may have a new answer although nothing else has happened.
    pub fn deadline(&self) -> Option<Millis> {
        let refills = self.lanes.iter().filter_map(|lane| lane.refilled_at);
        refills.chain(self.wake_at.first().copied()).min()
    }

    fn pass_time(&mut self, now: Millis) {
        while self.wake_at.first().is_some_and(|at| *at <= now) {
            self.wake_at.pop_first();
        }
        for lane in &mut self.lanes {
            lane.refilled_at = None;
            let ended = lane.health.end_outage_if_probe_is_taken(now);
            if ended.is_some_and(was_told) {
                let model = lane.model.clone();
                self.events.push(Event::OutageEnded { model });
            }
        }
    }

    fn is_provider_full(&self, model: &ModelName) -> bool {
        let lanes = self.lanes.iter();
        let siblings = lanes.filter(|lane| lane.model.provider() == model.provider());
        let in_flight: u32 = siblings.map(|lane| lane.limiter.in_flight()).sum();
        in_flight >= self.max_requests
    }

    /// Queues a call at the model that it points to. In an outage, the user is told who waits.
    fn enqueue(&mut self, place: QueuePlace, mut call: Call) {
        let model = call.model().clone();
        let lane = self.lane(&model);
        let is_trial = lane.next_trial.is_some() && call.fallback.is_some();
        let outage = match lane.health.outage() {
            Some(outage) if !is_trial => outage,
            _ => return lane.enqueue(place, call),
        };

        let began = outage.began;
        if let Some(error) = outage.untold_error.take() {
            let queued_before = lane.take_if(|_| true);
            let model = model.clone();
            self.events.push(Event::OutageBegan { model, error });
            for (place, call) in queued_before {
                self.enqueue(place, call);
            }
        }
        if call.held_by.replace(began) != Some(began) {
            let agent = call.agent.clone();
            let model = model.clone();
            self.events.push(Event::CallHeld { agent, model });
        }
        self.lane(&model).enqueue(place, call);
    }

    /// Puts an admitted call in flight.
    fn start(&mut self, call: Call, place: QueuePlace, cap: u64, now: Millis) -> Attempt {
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
        let lane = self.lane(call.model());
        lane.health.sent(id);
        let attempt = Attempt {
            id,
            cap,
            place,
            permit: lane.limiter.acquire(),
            sent_at: now,
            load_so_far: lane.pacer.sent(&call),
            call,
        };

        let agent = attempt.call.agent.clone();
        let earlier = self.in_flight.insert(agent, attempt.clone());
        debug_assert!(earlier.is_none(), "an agent makes one call at a time");
        attempt
    }

    fn lane(&mut self, model: &ModelName) -> &mut Lane {
        let known = self.lanes.iter().position(|lane| lane.model == *model);
        let index = known.unwrap_or_else(|| {
            self.lanes.push(Lane::new(model.clone(), self.max_requests));
            self.lanes.len() - 1
        });
        &mut self.lanes[index]
    }

    fn next_number(&mut self) -> u64 {
        self.last_number += 1;
        self.last_number
    }
}

/// Whether the user has heard of an outage, and so must hear of its end.
fn was_told(outage: Outage) -> bool {
    outage.untold_error.is_none()
}
