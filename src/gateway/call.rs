//! A model call as the gateway knows it, and one attempt of it.

use std::sync::Arc;

use super::lane::QueuePlace;
use super::ledger::{self, MIN_CAP, Measured};
use super::limiter::Permit;
use super::pacing::Load;
use crate::config::Route;
use crate::protocol::{ConversationHandle, Millis, ModelName, Name};

/// An agent's request for the next reply. It lasts through all of its attempts.
#[derive(Clone)]
pub struct Call {
    pub agent: Name,
    /// Where its next attempt goes, which is to its own model or to the fallback.
    pub route: Arc<Route>,
    pub own_route: Arc<Route>,
    pub fallback: Option<Arc<Route>>,
    pub conversation: ConversationHandle,
    /// The tokens of its input, erring high.
    pub estimate: u64,
    /// How often it has been sent before.
    pub attempt: u32,
    /// The largest output cap that the service's refusals have left open.
    pub max_cap: u64,
    /// The cap, lowered by a budget, at which an earlier reply was cut off.
    pub cut_at: Option<u64>,
    /// The tokens of its input that no cache has, erring low.
    pub(super) new_tokens: u64,
    /// When it came to the gateway.
    pub(super) submitted_at: Millis,
    /// How many of its attempts failed for a cause other than a rate limit or an outage.
    pub(super) failures: u32,
    /// When its wait after the latest failure ends.
    pub(super) not_before: Millis,
    /// The start of the outage that it was last said to wait for.
    pub(super) held_by: Option<Millis>,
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
    pub(super) place: QueuePlace,
    pub(super) permit: Permit,
    pub(super) sent_at: Millis,
    /// All that its model had been sent, this attempt included.
    pub(super) load_so_far: Load,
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
            own_route: Arc::clone(&route),
            route,
            fallback: None,
            conversation,
            estimate: ledger::estimate(conversation.bytes, last),
            attempt: 0,
            max_cap: u64::MAX,
            cut_at: None,
            new_tokens: ledger::least_new_tokens(conversation.bytes, last),
            submitted_at: 0,
            failures: 0,
            not_before: 0,
            held_by: None,
        }
    }

    /// The model that its next attempt goes to.
    pub fn model(&self) -> &ModelName {
        &self.route.target.name
    }

    /// The output cap when no budget is in the way.
    pub fn full_cap(&self) -> u64 {
        let context_window = self.route.target.context_window;
        let room = context_window.saturating_sub(self.estimate);

        // The estimate errs high, so a call that seems not to fit is left for the service to judge.
        let cap = room.max(MIN_CAP).min(self.route.max_output);
        cap.min(self.max_cap)
    }

    /// Whether most of the conversation is new since the agent's last answered call.
    pub fn is_mostly_new(&self) -> bool {
        let whole = ledger::least_new_tokens(self.conversation.bytes, None);
        self.new_tokens > whole / 2
    }

    /// Has the call wait for its own model from here on.
    pub fn give_up_fallback(&mut self) {
        self.fallback = None;
        self.switch_to(Arc::clone(&self.own_route));
    }

    /// Has the call go on with the model that its agent has been given since it was opened.
    pub fn change_model(&mut self, route: Arc<Route>, fallback: Option<Arc<Route>>) {
        self.own_route = Arc::clone(&route);
        self.fallback = fallback;
        self.switch_to(route);
    }

    /// Takes a newer route to the model that its next attempt goes to.
    pub fn update_route(&mut self, route: Arc<Route>) {
        if self.is_on_fallback() {
            self.fallback = Some(Arc::clone(&route));
        } else {
            self.own_route = Arc::clone(&route);
        }
        self.route = route;
    }

    pub fn is_on_fallback(&self) -> bool {
        *self.model() != self.own_route.target.name
    }

    /// Sends the next attempt to another model, of which nothing that the last one did is true.
    pub(super) fn switch_to(&mut self, route: Arc<Route>) {
        self.route = route;
        self.max_cap = u64::MAX;
        self.failures = 0;
        self.not_before = 0;
        self.held_by = None;
    }
}
