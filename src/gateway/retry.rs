//! Whether a failed call is tried again, and when.

use crate::model::{Fault, ModelError};
use crate::protocol::Millis;

/// How long a provider may answer nothing but 429.
const THROTTLE_PATIENCE: Millis = 15 * 60_000;
const FIRST_WAIT: Millis = 250;
const LONGEST_WAIT: Millis = 30_000;

/// How one provider has been doing.
#[derive(Default)]
pub struct Health {
    has_answered: bool,
    throttled_since: Option<Millis>,
}

impl Health {
    pub fn answered(&mut self) {
        *self = Self { has_answered: true, throttled_since: None };
    }

    /// `None` gives the call up. `failures` counts this one, unless it was a 429.
    pub fn wait_after(
        &mut self,
        error: &ModelError,
        failures: u32,
        now: Millis,
        dice: &mut fastrand::Rng,
    ) -> Option<Millis> {
        // A service that has never answered is more likely set up wrongly than having a bad minute.
        let allowed = match error.fault {
            Fault::Fatal | Fault::Overflow => 0,
            Fault::Throttled => u32::MAX,
            _ if self.has_answered => 12,
            Fault::Unreachable => 3,
            Fault::Unavailable | Fault::Cut => 7,
        };
        let (waited, backoff) = if error.fault == Fault::Throttled {
            let waited = now - *self.throttled_since.get_or_insert(now);
            (waited, waited.max(2 * FIRST_WAIT))
        } else {
            (0, FIRST_WAIT << failures.saturating_sub(1).min(16))
        };
        let wait = match error.retry_after.map(|asked| asked.as_millis().min(THROTTLE_PATIENCE.into()) as Millis) {
            Some(asked) => asked.max(10) + dice.u64(..=asked / 20),
            None => backoff.min(LONGEST_WAIT) * dice.u64(50..=100) / 100,
        };
        (failures < allowed && waited + wait < THROTTLE_PATIENCE).then_some(wait)
    }
}
