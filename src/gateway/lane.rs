//! The calls that wait for one provider, and which of them goes next.

use std::collections::BTreeMap;

use tracing::{Level, debug};

use super::limiter::Limiter;
use super::retry::Health;
use super::warm_up::WarmUps;
use super::{Admission, Call};
use crate::protocol::{Millis, Name};

/// One provider's queue, with what has been learnt of that provider.
pub struct Lane {
    pub limiter: Limiter,
    pub health: Health,
    queue: BTreeMap<Place, QueuedCall>,
}

/// The order of a queue. The lead goes first; the rest go in the order in which they came, and
/// keep their place when they retry.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    behind_lead: bool,
    number: u64,
}

/// A call that has left the queue.
pub struct Decision<Budget> {
    pub place: Place,
    pub call: Call,
    pub verdict: Verdict<Budget>,
}

pub enum Verdict<Budget> {
    Send { cap: u64 },
    Refuse(Budget),
}

struct QueuedCall {
    call: Call,
    /// The reason that was last logged. The queue is gone through at every step of the machine, so
    /// only a change is worth a line.
    logged_reason: Option<WaitReason>,
}

/// Why a call is not sent yet.
#[derive(Clone, Copy, Debug, PartialEq)]
enum WaitReason {
    /// The provider has asked for a pause.
    RateLimit,
    /// The provider has as many calls in flight as it is allowed.
    ProviderFull,
    /// The call's wait after a failure is not over.
    Backoff,
    /// Another call is putting the same prefix into the cache.
    CacheWarmUp,
    /// Calls in flight have reserved too much of a budget that only some agents fall under.
    TaskBudget,
    /// Calls in flight have reserved too much of a budget that every call falls under.
    TeamBudget,
}

impl Place {
    pub fn new(agent: &Name, number: u64) -> Self {
        Self {
            behind_lead: !agent.is_lead(),
            number,
        }
    }
}

impl Lane {
    pub fn new(max_requests: u32) -> Self {
        Self {
            limiter: Limiter::new(max_requests),
            health: Health::default(),
            queue: BTreeMap::new(),
        }
    }

    pub fn enqueue(&mut self, place: Place, call: Call) {
        let queued = QueuedCall {
            call,
            logged_reason: None,
        };
        self.queue.insert(place, queued);
    }

    pub fn remove(&mut self, agent: &Name) {
        self.queue.retain(|_, queued| queued.call.agent != *agent);
    }

    /// Takes out the first call that can be sent now, or that never can.
    pub fn take_next<Budget>(
        &mut self,
        now: Millis,
        warm_ups: &WarmUps,
        admit: impl Fn(&Call) -> Admission<Budget>,
    ) -> Option<Decision<Budget>> {
        if !self.limiter.has_room(now) {
            self.log_lack_of_room(now);
            return None;
        }

        for (&place, queued) in &mut self.queue {
            match queued.judge(now, warm_ups, &admit) {
                Ok(verdict) => {
                    let call = self.queue.remove(&place)?.call;
                    return Some(Decision {
                        place,
                        call,
                        verdict,
                    });
                }
                Err(reason) => {
                    queued.log_wait(reason);
                    // Smaller calls from behind would keep the budget reserved and starve this.
                    if reason == WaitReason::TeamBudget {
                        return None;
                    }
                }
            }
        }
        None
    }

    fn log_lack_of_room(&mut self, now: Millis) {
        // A queue may hold thousands of calls, so it is not gone through for a log that is off.
        if !tracing::enabled!(Level::DEBUG) {
            return;
        }

        let reason = if self.limiter.is_paused(now) {
            WaitReason::RateLimit
        } else {
            WaitReason::ProviderFull
        };
        for queued in self.queue.values_mut() {
            queued.log_wait(reason);
        }
    }
}

impl QueuedCall {
    /// Decides on the call, or says what it still waits for.
    fn judge<Budget>(
        &self,
        now: Millis,
        warm_ups: &WarmUps,
        admit: impl Fn(&Call) -> Admission<Budget>,
    ) -> Result<Verdict<Budget>, WaitReason> {
        if now < self.call.not_before {
            return Err(WaitReason::Backoff);
        }
        if warm_ups.holds_back(&self.call, now) {
            return Err(WaitReason::CacheWarmUp);
        }
        match admit(&self.call) {
            Admission::Send { cap } => Ok(Verdict::Send { cap }),
            Admission::Refuse(budget) => Ok(Verdict::Refuse(budget)),
            Admission::Wait { blocks_all: true } => Err(WaitReason::TeamBudget),
            Admission::Wait { blocks_all: false } => Err(WaitReason::TaskBudget),
        }
    }

    fn log_wait(&mut self, reason: WaitReason) {
        if self.logged_reason != Some(reason) {
            debug!(agent = %self.call.agent, ?reason, "a call waits");
            self.logged_reason = Some(reason);
        }
    }
}
