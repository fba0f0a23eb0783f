//! Keeping the cache of the state close behind the journal, so that commands start quickly.
//!
//! The cache is made from the files, on a thread of its own, so the machine never waits for it.

use std::thread::JoinHandle;
use std::time::Instant;

use tracing::{debug, warn};

use crate::coordinator::replay::{ENTRIES_WORTH_A_CACHE, Replay};
use crate::coordinator::state_cache;
use crate::os;
use crate::store::TeamDir;

/// A renewal is followed by a rest of so many times its length, which bounds its share of a core.
const REST_FACTOR: u32 = 20;

pub struct CacheKeeper {
    team: TeamDir,
    /// The last entry that the cache covers, or soon will.
    cached_seq: u64,
    /// The thread of the latest renewal. It returns the time at which the next may begin.
    renewal: Option<JoinHandle<Instant>>,
    rests_until: Instant,
}

impl CacheKeeper {
    pub fn new(team: &TeamDir) -> Self {
        Self {
            team: team.clone(),
            // A cache that cannot be used covers nothing.
            cached_seq: state_cache::last_seq(team).unwrap_or(0),
            renewal: None,
            rests_until: Instant::now(),
        }
    }

    /// Begins a renewal, if one is due for a journal that ends with the entry `seq`.
    pub fn keep_up(&mut self, seq: u64) {
        if self.renewal.as_ref().is_some_and(JoinHandle::is_finished) {
            self.wait_for_renewal();
        }
        if self.renewal.is_some() || !self.is_behind(seq) || Instant::now() < self.rests_until {
            return;
        }

        let team = self.team.clone();
        let started = os::thread::start("cache", move || {
            os::thread::lower_priority();
            let began = Instant::now();
            renew(&team);
            Instant::now() + began.elapsed() * REST_FACTOR
        });
        match started {
            Ok(thread) => {
                self.renewal = Some(thread);
                self.cached_seq = seq;
            }
            Err(error) => debug!(%error, "the cache of the state is renewed later"),
        }
    }

    /// Leaves a cache that is close to the end of a journal that will grow no more.
    pub fn finish(mut self, seq: u64) {
        self.wait_for_renewal();
        if self.is_behind(seq) {
            renew(&self.team);
        }
    }

    fn is_behind(&self, seq: u64) -> bool {
        seq >= self.cached_seq + ENTRIES_WORTH_A_CACHE
    }

    fn wait_for_renewal(&mut self) {
        if let Some(Ok(rests_until)) = self.renewal.take().map(JoinHandle::join) {
            self.rests_until = rests_until;
        }
    }
}

fn renew(team: &TeamDir) {
    if let Err(error) = Replay::renew_cache(team) {
        warn!(%error, "the cache of the state cannot be renewed");
    }
}
