//! Lets one call put a shared prefix into the service's cache before the others that have it go.
//!
//! Agents of one type start with the same system prompt and tools. If their first calls went
//! together, each would pay for writing that prefix to the cache, and none could read it.

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use tracing::debug;

use super::{Attempt, Call};
use crate::protocol::{Millis, ModelName};

/// The longest that the other calls wait for the first one's reply to begin.
const MAX_WAIT: Millis = 900;
/// How long a service keeps a prefix in its cache.
const CACHE_LIFETIME: Millis = 300_000;

#[derive(Default)]
pub struct WarmUps {
    /// When each prefix can be read from the cache, or is no longer worth waiting for.
    warm_at: HashMap<CacheKey, Millis>,
    /// The least time that each model has taken to begin a reply.
    quickest_start: HashMap<ModelName, Millis>,
}

/// Stands for one prefix in the cache of one model.
#[derive(PartialEq, Eq, Hash)]
struct CacheKey(u64);

impl WarmUps {
    /// Whether another call is still putting this call's prefix into the cache.
    pub fn holds_back(&self, call: &Call, now: Millis) -> bool {
        let warm_at = CacheKey::of(call).and_then(|key| self.warm_at.get(&key));
        warm_at.is_some_and(|at| *at > now)
    }

    /// Notes that a call is sent. If it is the one that warms the cache, returns when the others
    /// stop waiting for it.
    pub fn start(&mut self, call: &Call, now: Millis) -> Option<Millis> {
        let key = CacheKey::of(call)?;
        if let Some(warm_at) = self.warm_at.get(&key)
            && now <= warm_at + CACHE_LIFETIME
        {
            return None;
        }

        // The wait would end before the prefix could be read, and so would only cost time.
        let quickest_start = self.quickest_start.get(call.model());
        if quickest_start.is_some_and(|took| *took > MAX_WAIT) {
            return None;
        }

        debug!(agent = %call.agent, "a call goes ahead to put its prefix into the cache");
        let warm_at = now + MAX_WAIT;
        self.warm_at.insert(key, warm_at);
        Some(warm_at)
    }

    /// Notes that a call's reply has begun, so the service has cached its prefix.
    pub fn finish(&mut self, attempt: &Attempt, now: Millis) {
        let call = &attempt.call;
        let took = now.saturating_sub(attempt.sent_at);
        self.quickest_start
            .entry(call.model().clone())
            .and_modify(|quickest| *quickest = took.min(*quickest))
            .or_insert(took);

        if let Some(key) = CacheKey::of(call) {
            self.warm_at.insert(key, now);
        }
    }
}

impl CacheKey {
    fn of(call: &Call) -> Option<Self> {
        let prefix = call.conversation.shared_prefix?;
        let hasher = BuildHasherDefault::<DefaultHasher>::default();
        Some(Self(hasher.hash_one((call.model(), prefix))))
    }
}
