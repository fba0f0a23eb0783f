//! How many calls one model is sent at once, learnt from its 429s.
//!
//! The calls in flight when the first 429 comes make one episode. However many of them are refused,
//! the window is cut once, to below what the service did take. It regains that level, the ceiling,
//! step by step, and probes one above it ever more rarely.

use tracing::debug;

use crate::protocol::Millis;

/// How many full windows must be answered at the ceiling before the first probe above it.
const FIRST_PROBE_INTERVAL: u32 = 8;
/// Each probe that is refused doubles the interval, up to this.
const MAX_PROBE_INTERVAL: u32 = 256;

/// The limit of one model.
///
/// A call that is sent gets a [`Permit`] from [`acquire`](Self::acquire). Its end must be reported
/// exactly once, with `succeeded`, `throttled` or `released`.
#[derive(Default)]
pub struct Limiter {
    /// The user's limit, which the window never exceeds.
    max_window: u32,
    /// How many calls may be in flight now.
    window: u32,
    in_flight: u32,
    paused_until: Millis,
    /// The most that the service was seen to take.
    ceiling: Option<u32>,
    /// How many calls were answered with the window in full use, since it last changed.
    successes: u32,
    probe_interval: u32,
    /// The number of the episode that a call sent now would be part of.
    episode: u64,
    last_episode: Episode,
}

/// How things stood when a call was sent.
#[derive(Clone, Copy)]
pub struct Permit {
    episode: u64,
    /// How many calls were in flight, this one included.
    level: u32,
}

/// The calls that were in flight together when one of them was refused.
#[derive(Default)]
struct Episode {
    sent: u32,
    /// How many of them have not been refused so far.
    unrefused: u32,
    /// The lowest level at which one of them was sent and then refused.
    lowest_refused: u32,
}

impl Limiter {
    pub fn new(max_window: u32) -> Self {
        Self {
            max_window,
            window: max_window,
            ..Self::default()
        }
    }

    pub fn has_room(&self, now: Millis) -> bool {
        self.in_flight < self.window && !self.is_paused(now)
    }

    pub fn is_paused(&self, now: Millis) -> bool {
        now < self.paused_until
    }

    pub fn in_flight(&self) -> u32 {
        self.in_flight
    }

    /// Sends no call before `until`.
    pub fn pause(&mut self, until: Millis) {
        self.paused_until = self.paused_until.max(until);
    }

    pub fn acquire(&mut self) -> Permit {
        self.in_flight += 1;
        Permit {
            episode: self.episode,
            level: self.in_flight,
        }
    }

    /// Ends a call in a way that says nothing about the service's limit.
    pub fn released(&mut self) {
        self.in_flight -= 1;
    }

    /// Ends a call that was answered.
    pub fn succeeded(&mut self, permit: Permit) {
        // A window that is not in full use has proved nothing.
        if permit.episode == self.episode && self.in_flight >= self.window {
            self.successes += 1;
        }
        self.released();

        if self.successes >= self.successes_to_widen() && self.window < self.max_window {
            self.widen();
        }
    }

    /// Ends a call that got a 429, and sends no other before `until`.
    pub fn throttled(&mut self, permit: Permit, until: Millis) {
        self.pause(until);
        if permit.episode == self.episode {
            self.begin_episode(permit);
        }
        self.released();

        // A refusal from an episode before the last was sent under a window that is long gone.
        if permit.episode + 1 == self.episode {
            self.last_episode.count_refusal(permit);
            self.narrow();
        }
    }

    /// The window grows fast far below the ceiling, and with most care where it would pass it.
    fn successes_to_widen(&self) -> u32 {
        match self.ceiling {
            Some(ceiling) if self.window < ceiling / 2 => 1,
            Some(ceiling) if self.window < ceiling => self.window,
            Some(ceiling) if self.window == ceiling => self.window * self.probe_interval,
            Some(_) => self.window * 2,
            None => self.window.div_ceil(4),
        }
    }

    fn is_probing(&self) -> bool {
        self.ceiling.is_some_and(|ceiling| self.window > ceiling)
    }

    fn widen(&mut self) {
        // A probe that has held shows that the old limit is gone.
        if self.is_probing() {
            self.ceiling = None;
        }
        self.window += 1;
        self.successes = 0;
        debug!(window = self.window, ceiling = ?self.ceiling, "a model is sent more at once");
    }

    fn begin_episode(&mut self, first_refused: Permit) {
        self.probe_interval = if self.is_probing() {
            (self.probe_interval * 2).min(MAX_PROBE_INTERVAL)
        } else {
            FIRST_PROBE_INTERVAL
        };
        self.last_episode = Episode {
            sent: self.in_flight,
            unrefused: self.in_flight,
            lowest_refused: first_refused.level,
        };
        self.episode += 1;
    }

    /// Sets the ceiling and the window by what is known so far of the last episode.
    fn narrow(&mut self) {
        let taken = self.last_episode.taken();
        let sent = self.last_episode.sent;
        if taken > 0 {
            self.ceiling = Some(taken);
        } else if sent != 1 {
            // All were refused. Of a call that went on its own, that would say nothing about how
            // many may go at once.
            self.ceiling = Some(sent / 2);
        }

        self.window = (taken * 3 / 4).max(1);
        self.successes = 0;
        debug!(window = self.window, ceiling = ?self.ceiling, "a model is sent fewer at once");
    }
}

impl Episode {
    fn count_refusal(&mut self, permit: Permit) {
        self.unrefused = self.unrefused.saturating_sub(1);
        self.lowest_refused = self.lowest_refused.min(permit.level);
    }

    /// How many calls the service took at once.
    fn taken(&self) -> u32 {
        self.unrefused.max(self.lowest_refused - 1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug, Default)]
    struct Outcome {
        /// How many calls were answered in each round.
        answered: Vec<usize>,
        refusals: usize,
    }

    /// Plays rounds of one second against a service that takes `limit(second)` calls at once. A
    /// refusal pauses the limiter for the rest of its round.
    fn play_rounds(max_window: u32, seconds: u64, limit: impl Fn(u64) -> usize) -> Outcome {
        let mut limiter = Limiter::new(max_window);
        let mut in_flight = Vec::new();
        let mut outcome = Outcome::default();

        for second in 0..seconds {
            let now = second * 1000;
            let answered = std::mem::take(&mut in_flight);
            outcome.answered.push(answered.len());

            fill(&mut limiter, &mut in_flight, now);
            for permit in answered.into_iter().rev() {
                limiter.succeeded(permit);
                fill(&mut limiter, &mut in_flight, now);
            }

            let taken = limit(second).min(in_flight.len());
            for refused in in_flight.split_off(taken) {
                outcome.refusals += 1;
                limiter.throttled(refused, now + 1000);
            }
        }
        outcome
    }

    fn fill(limiter: &mut Limiter, in_flight: &mut Vec<Permit>, now: Millis) {
        while limiter.has_room(now) {
            in_flight.push(limiter.acquire());
        }
    }

    #[test]
    fn it_settles_at_the_limit_and_seldom_tries_past_it() {
        let outcome = play_rounds(100, 70, |_| 8);

        assert!(outcome.answered.iter().sum::<usize>() >= 520, "{outcome:?}");
        assert!((93..=96).contains(&outcome.refusals), "{outcome:?}");
    }

    #[test]
    fn it_regains_all_once_the_limit_is_lifted() {
        for early_limit in [0, 2] {
            let limit = |second| if second < 3 { early_limit } else { 100 };

            let outcome = play_rounds(32, 40, limit);

            assert_eq!(outcome.answered.last(), Some(&32), "{outcome:?}");
        }
    }
}
