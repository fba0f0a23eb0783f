//! Whether a failed call is tried again, and when.

use crate::model::{Fault, ModelError};
use crate::protocol::Millis;

/// How long a provider may answer nothing but 429. No single wait may be as long either.
const THROTTLE_TIMEOUT: Millis = 15 * 60_000;
const FIRST_BACKOFF: Millis = 250;
const MAX_BACKOFF: Millis = 30_000;
/// The backoff is at its most long before this, and further doublings would overflow.
const MAX_DOUBLINGS: u32 = 16;
/// A service that asks for no wait at all still gets this one.
const MIN_WAIT: Millis = 10;
/// A streak of 429s is over once nobody has tried to carry it on for this long.
const STREAK_GAP: Millis = 2 * MAX_BACKOFF;

/// The failure at which a call is given up, if its provider has answered before.
const MAX_FAILURES: u32 = 12;
/// The failure at which a call is given up, if its provider has never answered. Such a provider is
/// more likely set up wrongly than having a bad minute.
const MAX_FAILURES_UNPROVEN: u32 = 7;
/// The limit for a provider that has never answered and cannot even be reached.
const MAX_FAILURES_UNREACHABLE: u32 = 3;

/// How one provider has been doing.
#[derive(Default)]
pub struct Health {
    has_answered: bool,
    streak: Option<ThrottleStreak>,
}

/// A time in which a provider has sent 429s and no answer.
struct ThrottleStreak {
    began: Millis,
    /// When the last of its waits ends.
    waits_until: Millis,
}

impl Health {
    pub fn answered(&mut self) {
        self.has_answered = true;
        self.streak = None;
    }

    /// How long a failed call waits before its next attempt. `None` gives the call up.
    ///
    /// `failures` counts this failure too, unless it was a 429.
    pub fn wait_after(
        &mut self,
        error: &ModelError,
        failures: u32,
        now: Millis,
        rng: &mut fastrand::Rng,
    ) -> Option<Millis> {
        let throttled_for;
        let backoff;
        if error.fault == Fault::Throttled {
            // Waiting as long as the streak has lasted doubles the wait for all calls together.
            throttled_for = self.continue_streak(now);
            backoff = throttled_for.max(2 * FIRST_BACKOFF);
        } else {
            throttled_for = 0;
            backoff = FIRST_BACKOFF << failures.saturating_sub(1).min(MAX_DOUBLINGS);
        }

        let wait = jittered_wait(error, backoff, rng);
        if failures >= self.max_failures(error.fault) || throttled_for + wait >= THROTTLE_TIMEOUT {
            return None;
        }

        if let Some(streak) = &mut self.streak {
            streak.waits_until = streak.waits_until.max(now + wait);
        }
        Some(wait)
    }

    fn max_failures(&self, fault: Fault) -> u32 {
        match fault {
            Fault::Fatal | Fault::Overflow => 0,
            Fault::Throttled => u32::MAX,
            _ if self.has_answered => MAX_FAILURES,
            Fault::Unreachable => MAX_FAILURES_UNREACHABLE,
            Fault::Unavailable | Fault::Cut => MAX_FAILURES_UNPROVEN,
        }
    }

    /// Counts a 429, and returns how long its streak has lasted.
    fn continue_streak(&mut self, now: Millis) -> Millis {
        if let Some(streak) = &self.streak
            && now <= streak.waits_until + STREAK_GAP
        {
            return now - streak.began;
        }

        self.streak = Some(ThrottleStreak {
            began: now,
            waits_until: now,
        });
        0
    }
}

/// The wait that the service asked for, or else the backoff. Either is varied at random, so that
/// calls which failed together do not come back together.
fn jittered_wait(error: &ModelError, backoff: Millis, rng: &mut fastrand::Rng) -> Millis {
    let Some(asked) = error.retry_after else {
        let percent = rng.u64(50..=100);
        return backoff.min(MAX_BACKOFF) * percent / 100;
    };

    let asked = asked.as_millis().min(THROTTLE_TIMEOUT.into()) as Millis;
    let extra = rng.u64(..=asked / 20);
    asked.max(MIN_WAIT) + extra
}
