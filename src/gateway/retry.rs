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
    /// When a run of 429s began, and when the last of its waits ends.
    throttled: Option<(Millis, Millis)>,
}

impl Health {
    pub fn answered(&mut self) {
        *self = Self {
            has_answered: true,
            throttled: None,
        };
    }

    /// `None` gives the call up. `failures` counts this one, unless it was a 429.
    pub fn wait_after(
        &mut self,
        error: &ModelError,
        failures: u32,
        now: Millis,
        rng: &mut fastrand::Rng,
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
            // A run that nobody has tried to carry on for a while is over.
            self.throttled
                .take_if(|(_, until)| now > *until + 2 * LONGEST_WAIT);
            let waited = now - self.throttled.get_or_insert((now, now)).0;
            (waited, waited.max(2 * FIRST_WAIT))
        } else {
            (0, FIRST_WAIT << failures.saturating_sub(1).min(16))
        };
        let wait = match error
            .retry_after
            .map(|asked| asked.as_millis().min(THROTTLE_PATIENCE.into()) as Millis)
        {
            Some(asked) => asked.max(10) + rng.u64(..=asked / 20),
            None => backoff.min(LONGEST_WAIT) * rng.u64(50..=100) / 100,
        };
        let wait = (failures < allowed && waited + wait < THROTTLE_PATIENCE).then_some(wait);
        if let (Some((_, until)), Some(wait)) = (&mut self.throttled, wait) {
            *until = (now + wait).max(*until);
        }
        wait
    }
}
