//! Every model call of a team passes here: one queue and one limiter for each provider.
//!
//! The gateway decides when a call is sent and whether it is tried again. It does no I/O and is told
//! the time, so it runs the same under the simulation.

mod ledger;
mod limiter;
mod retry;
mod routes;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;

pub use crate::config::Route;
pub use ledger::{Admission, Allowance, Measured, admit};
pub use routes::Routes;

use crate::model::{Fault, ModelError};
use crate::protocol::{ConversationHandle, Millis, Name};
use limiter::{Limiter, Permit};

const WARM_UP_WAIT: Millis = 900;
const CACHE_LIFE: Millis = 300_000;

#[derive(Clone)]
pub struct Call {
    pub agent: Name,
    pub route: Arc<Route>,
    pub conversation: ConversationHandle,
    /// Its input tokens, erring high.
    pub estimate: u64,
    /// How often it has been sent before.
    pub attempt: u32,
    /// Attempts that failed for a cause other than a rate limit.
    failures: u32,
    not_before: Millis,
    /// Stands for a long system prompt and tool list that other agents may share.
    prefix: Option<u64>,
}

impl Call {
    pub fn new(
        agent: Name,
        route: Arc<Route>,
        conversation: ConversationHandle,
        last: Option<Measured>,
    ) -> Self {
        let hasher = BuildHasherDefault::<DefaultHasher>::default();
        let prefix = conversation
            .shared_prefix
            .map(|prefix| hasher.hash_one((&route.target.name, prefix)));
        let estimate = ledger::estimate(conversation.bytes, last);
        Self {
            agent,
            route,
            conversation,
            estimate,
            attempt: 0,
            failures: 0,
            not_before: 0,
            prefix,
        }
    }

    /// The output cap when no budget is in the way.
    pub fn full_cap(&self) -> u64 {
        let fits_context = self
            .route
            .target
            .context_window
            .saturating_sub(self.estimate);
        self.route
            .max_output
            .min(fits_context.max(ledger::LEAST_CAP))
    }
}

/// One attempt of a call, on its way.
#[derive(Clone)]
pub struct Attempt {
    pub id: u64,
    pub call: Call,
    pub cap: u64,
    place: Place,
    permit: Permit,
}

pub enum Dispatch<Why> {
    Send(Attempt),
    Refuse { agent: Name, budget: Why },
}

/// The lead goes first; the rest go in the order they came, and keep their place when they retry.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    behind_lead: bool,
    ticket: u64,
}

struct Lane {
    limiter: Limiter,
    waiting: BTreeMap<Place, Call>,
    health: retry::Health,
}

pub struct Gateway {
    max_requests: u32,
    lanes: BTreeMap<String, Lane>,
    flying: HashMap<Name, Attempt>,
    /// When each long prefix can be read from the service's cache, or is no longer worth waiting for.
    warm_at: HashMap<u64, Millis>,
    wake_at: BTreeSet<Millis>,
    counter: u64,
}

impl Gateway {
    pub fn new(max_requests: u32) -> Self {
        let (lanes, flying, warm_at, wake_at) = Default::default();
        Self {
            max_requests,
            lanes,
            flying,
            warm_at,
            wake_at,
            counter: 0,
        }
    }

    pub fn submit(&mut self, call: Call) {
        self.counter += 1;
        let place = Place {
            behind_lead: !call.agent.is_lead(),
            ticket: self.counter,
        };
        self.lane(&call).waiting.insert(place, call);
    }

    /// The next call that can be sent, or that never can. `admit` speaks for the budgets.
    pub fn next<Why: std::fmt::Debug>(
        &mut self,
        now: Millis,
        admit: impl Fn(&Call) -> Admission<Why>,
    ) -> Option<Dispatch<Why>> {
        while self.wake_at.first().is_some_and(|at| *at <= now) {
            self.wake_at.pop_first();
        }
        let is_warming = |call: &Call| {
            call.prefix
                .and_then(|prefix| self.warm_at.get(&prefix))
                .is_some_and(|at| *at > now)
        };
        let (lane, place, verdict) = self
            .lanes
            .values_mut()
            .filter(|lane| lane.limiter.has_room(now))
            .find_map(|lane| {
                let ready = lane
                    .waiting
                    .iter()
                    .filter(|(_, call)| call.not_before <= now && !is_warming(call));
                let mut verdicts = ready.map(|(place, call)| (*place, admit(call)));
                match verdicts.find(|(_, admission)| {
                    !matches!(admission, Admission::Wait { blocks_all: false })
                })? {
                    (place, Admission::Send { cap }) => Some((lane, place, Ok(cap))),
                    (place, Admission::Refuse(why)) => Some((lane, place, Err(why))),
                    (_, Admission::Wait { .. }) => None,
                }
            })?;
        let call = lane.waiting.remove(&place)?;
        let cap = match verdict {
            Ok(cap) => cap,
            Err(why) => {
                return Some(Dispatch::Refuse {
                    agent: call.agent,
                    budget: why,
                });
            }
        };
        if let Some(prefix) = call.prefix.filter(|prefix| {
            self.warm_at
                .get(prefix)
                .is_none_or(|at| at + CACHE_LIFE < now)
        }) {
            self.warm_at.insert(prefix, now + WARM_UP_WAIT);
            self.wake_at.insert(now + WARM_UP_WAIT);
        }
        self.counter += 1;
        let flight = Attempt {
            id: self.counter,
            cap,
            place,
            permit: lane.limiter.send(),
            call,
        };
        self.flying
            .insert(flight.call.agent.clone(), flight.clone());
        Some(Dispatch::Send(flight))
    }

    /// The answer has started to come, so its prefix is in the cache.
    pub fn began(&mut self, agent: &Name, now: Millis) {
        self.warm_at.extend(
            self.flying
                .get(agent)
                .and_then(|flight| flight.call.prefix)
                .map(|prefix| (prefix, now)),
        );
    }

    /// Takes an attempt off the list of those in flight, unless it was cancelled.
    pub fn take_attempt(&mut self, agent: &Name, id: u64) -> Option<Attempt> {
        self.flying.get(agent).filter(|flight| flight.id == id)?;
        self.flying.remove(agent)
    }

    pub fn answered(&mut self, flight: &Attempt) {
        let lane = self.lane(&flight.call);
        lane.limiter.succeeded(flight.permit);
        lane.health.answered();
    }

    /// Queues the call again, and returns how long it will wait; or `None` if it is given up.
    pub fn failed(
        &mut self,
        flight: Attempt,
        error: &ModelError,
        now: Millis,
        rng: &mut fastrand::Rng,
    ) -> Option<Millis> {
        let Attempt {
            mut call,
            place,
            permit,
            ..
        } = flight;
        let is_throttled = error.fault == Fault::Throttled;
        call.attempt += 1;
        call.failures += u32::from(!is_throttled);
        let lane = self.lane(&call);
        let wait = lane.health.wait_after(error, call.failures, now, rng);
        match wait {
            Some(wait) if is_throttled => lane.limiter.throttled(permit, now + wait),
            _ => lane.limiter.released(),
        }
        let wait = wait?;
        call.not_before = now + wait;
        lane.waiting.insert(place, call);
        self.wake_at.insert(now + wait);
        Some(wait)
    }

    /// Drops an agent's call, and returns the attempt if one was in flight.
    pub fn cancel(&mut self, agent: &Name) -> Option<Attempt> {
        self.lanes
            .values_mut()
            .for_each(|lane| lane.waiting.retain(|_, call| call.agent != *agent));
        let flight = self.flying.remove(agent)?;
        self.lane(&flight.call).limiter.released();
        Some(flight)
    }

    /// When [`Gateway::next`] may have a new answer although nothing else has happened.
    pub fn deadline(&self) -> Option<Millis> {
        self.wake_at.first().copied()
    }

    fn lane(&mut self, call: &Call) -> &mut Lane {
        let fresh = || Lane {
            limiter: Limiter::new(self.max_requests),
            waiting: BTreeMap::new(),
            health: Default::default(),
        };
        self.lanes
            .entry(call.route.provider.clone())
            .or_insert_with(fresh)
    }
}
