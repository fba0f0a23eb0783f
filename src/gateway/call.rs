//! A model call as the gateway knows it, and one attempt of it.

use std::sync::Arc;

use super::lane::Place;
use super::ledger::{self, Measured};
use super::limiter::Permit;
use crate::config::Route;
use crate::model::Fault;
use crate::protocol::{ConversationHandle, Millis, Name};

/// An agent's request for the next reply. It lasts through all of its attempts.
#[derive(Clone)]
pub struct Call {
    pub agent: Name,
    pub route: Arc<Route>,
    pub conversation: ConversationHandle,
    /// The tokens of its input, erring high.
    pub estimate: u64,
    /// How often it has been sent before.
    pub attempt: u32,
    /// How many of its attempts failed for a cause other than a rate limit.
    pub(super) failures: u32,
    /// When its wait after the latest failure ends.
    pub(super) not_before: Millis,
}

/// One sending of a call.
#[derive(Clone)]
pub struct Attempt {
    /// Tells this attempt from an earlier one of the same agent, whose outcome may come late.
    pub id: u64,
    pub call: Call,
    /// The most tokens that the reply may have.
    pub cap: u64,
    /// Where the call goes back into the queue if this attempt fails.
    pub(super) place: Place,
    pub(super) permit: Permit,
}

impl Call {
    /// `last` is what was measured of the agent's call before this one.
    pub fn new(
        agent: Name,
        route: Arc<Route>,
        conversation: ConversationHandle,
        last: Option<Measured>,
    ) -> Self {
        Self {
            agent,
            route,
            conversation,
            estimate: ledger::estimate(conversation.bytes, last),
            attempt: 0,
            failures: 0,
            not_before: 0,
        }
    }

    /// The output cap when no budget is in the way.
    pub fn full_cap(&self) -> u64 {
        let context_window = self.route.target.context_window;
        let room = context_window.saturating_sub(self.estimate);

        // The estimate errs high, so a call that seems not to fit is left for the service to judge.
        room.max(ledger::MIN_CAP).min(self.route.max_output)
    }

    pub(super) fn count_failure(&mut self, fault: Fault) {
        self.attempt += 1;
        if fault != Fault::Throttled {
            self.failures += 1;
        }
    }
}
