//! How many calls one provider is sent at once, learnt from its 429s.
//!
//! The calls in flight when the first 429 comes make one episode. However many of them are refused,
//! the window is cut once, to below what the service did take. It regains that level step by step,
//! and tries one above it ever more rarely.

use crate::protocol::Millis;

/// Full windows to be answered at the known level before one more call is tried.
const FIRST_PATIENCE: u32 = 8;
const MOST_PATIENCE: u32 = 256;

#[derive(Clone, Copy)]
pub struct Permit {
    episode: u64,
    /// The calls in flight with this one, when it was sent.
    level: u32,
}

#[derive(Default)]
pub struct Limiter {
    most: u32,
    window: u32,
    in_flight: u32,
    paused_until: Millis,
    /// The most that the service was seen to take.
    ceiling: Option<u32>,
    successes: u32,
    patience: u32,
    episode: u64,
    /// Of the latest episode: the calls in it, those not refused so far, and the lowest level refused.
    sent: u32,
    unrefused: u32,
    lowest_refused: u32,
}

impl Limiter {
    pub fn new(most: u32) -> Self {
        Self {
            most,
            window: most,
            ..Self::default()
        }
    }

    pub fn has_room(&self, now: Millis) -> bool {
        self.in_flight < self.window && now >= self.paused_until
    }

    pub fn send(&mut self) -> Permit {
        self.in_flight += 1;
        Permit {
            episode: self.episode,
            level: self.in_flight,
        }
    }

    /// The call ended in a way that says nothing about the service's limit.
    pub fn released(&mut self) {
        self.in_flight -= 1;
    }

    pub fn succeeded(&mut self, permit: Permit) {
        // A window that is not in full use has proved nothing.
        self.successes +=
            u32::from(permit.episode == self.episode && self.in_flight >= self.window);
        self.released();
        let needed = match self.ceiling {
            Some(ceiling) if self.window < ceiling / 2 => 1,
            Some(ceiling) if self.window < ceiling => self.window,
            Some(ceiling) if self.window == ceiling => self.window * self.patience,
            Some(_) => self.window * 2,
            None => self.window.div_ceil(4),
        };
        if self.successes >= needed && self.window < self.most {
            self.ceiling = self.ceiling.filter(|ceiling| self.window <= *ceiling);
            (self.window, self.successes) = (self.window + 1, 0);
        }
    }

    pub fn throttled(&mut self, permit: Permit, until: Millis) {
        self.paused_until = self.paused_until.max(until);
        if permit.episode == self.episode {
            let was_probing = self.ceiling.is_some_and(|ceiling| self.window > ceiling);
            self.patience = if was_probing {
                (self.patience * 2).min(MOST_PATIENCE)
            } else {
                FIRST_PATIENCE
            };
            (self.sent, self.unrefused, self.lowest_refused) =
                (self.in_flight, self.in_flight, permit.level);
            self.episode += 1;
        }
        self.released();
        if permit.episode + 1 != self.episode {
            return;
        }
        self.unrefused = self.unrefused.saturating_sub(1);
        self.lowest_refused = self.lowest_refused.min(permit.level);
        let taken = self.unrefused.max(self.lowest_refused - 1);
        self.ceiling = match (taken, self.sent) {
            // A call refused on its own says nothing about how many may go at once.
            (0, 1) => self.ceiling,
            (0, sent) => Some(sent / 2),
            _ => Some(taken),
        };
        (self.window, self.successes) = ((taken * 3 / 4).max(1), 0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Rounds of one second against a service that takes `limit(second)` calls at once. A refusal pauses
    /// for the rest of its round. Returns the calls answered in each round, and the refusals.
    fn rounds(most: u32, seconds: u64, limit: impl Fn(u64) -> usize) -> (Vec<usize>, usize) {
        let (mut limiter, mut flying, mut answered, mut refusals) =
            (Limiter::new(most), Vec::new(), Vec::new(), 0);
        for second in 0..seconds {
            let (now, mut landing) = (second * 1000, std::mem::take(&mut flying));
            answered.push(landing.len());
            loop {
                while limiter.has_room(now) {
                    flying.push(limiter.send());
                }
                let Some(permit) = landing.pop() else { break };
                limiter.succeeded(permit);
            }
            for refused in flying.split_off(limit(second).min(flying.len())) {
                refusals += 1;
                limiter.throttled(refused, now + 1000);
            }
        }
        (answered, refusals)
    }

    #[test]
    fn it_settles_at_the_limit_and_seldom_tries_past_it() {
        let (answered, refusals) = rounds(100, 70, |_| 8);
        assert!(answered.iter().sum::<usize>() >= 520, "{answered:?}");
        assert!((93..=96).contains(&refusals), "{refusals}");
    }

    #[test]
    fn it_regains_all_once_the_limit_is_lifted() {
        for early_limit in [0, 2] {
            let (answered, _) = rounds(32, 40, |second| if second < 3 { early_limit } else { 100 });
            assert_eq!(answered.last(), Some(&32), "{answered:?}");
        }
    }
}
