//! Calls that a service has failed. The gateway decides what becomes of them, and this records it.
//!
//! No outage fails a task. When waiting has not helped, or cannot, the whole team stops as it does
//! at a signal, and the next coordinator takes up every task.

use std::sync::Arc;

use tracing::debug;

use super::Machine;
use super::budgets::cost_if_cut;
use crate::config::Route;
use crate::gateway::{AfterFailure, Attempt, Call, Failure};
use crate::model::{Fault, ModelError};
use crate::protocol::{Cause, Event, Name, Spend};

impl Machine {
    /// Takes the failure of an attempt whose request was not too large.
    pub(super) fn service_failed(&mut self, name: &Name, attempt: Attempt, error: ModelError) {
        if let Some(route) = self.route_of_new_model(&attempt.call) {
            self.move_to_new_model(name, attempt, route, error);
            return;
        }
        if attempt.call.is_on_fallback() && matches!(error.fault, Fault::Fatal | Fault::OutOfCredit)
        {
            self.gateway.abandon(&attempt);
            self.leave_fallback(name, attempt, error.message);
            return;
        }

        let spent = cost_of_failure(&attempt, &error);
        let attempts = attempt.call.attempt + 1;

        // The fallback is waited for as patiently as the model that it stands in for.
        let models = [attempt.call.model(), &attempt.call.own_route.target.name];
        let failure = Failure {
            error: &error,
            has_answered_before: models
                .iter()
                .any(|model| self.state.models.has_answered(model)),
            at: self.now.steady,
        };
        let next = self.gateway.failed(attempt, &failure, &mut self.rng);
        debug!(agent = %name, fault = ?error.fault, attempts, ?next, "a model call failed");

        let error = error.message;
        self.record(Event::CallFailed {
            agent: name.clone(),
            spent,
            error: error.clone(),
            retry_in_ms: match next {
                AfterFailure::Retry { wait_ms } => Some(wait_ms),
                AfterFailure::GiveUp | AfterFailure::StopTeam => None,
            },
        });
        self.record_gateway_events();

        match next {
            AfterFailure::Retry { .. } => {}
            AfterFailure::GiveUp => {
                self.halt(name, Cause::CallFailed { error, attempts });
            }
            AfterFailure::StopTeam => {
                self.record(Event::ServiceLost { error });
                self.stop();
            }
        }
    }

    /// The route of the model that the user has given a call's agent since the call was opened.
    fn route_of_new_model(&mut self, call: &Call) -> Option<Arc<Route>> {
        let agent = &self.state.agents[&call.agent].spec;
        match self.routes.for_agent(agent, &self.settings) {
            Ok(route) if route.target.name == call.own_route.target.name => None,
            Ok(route) => Some(route),
            Err(refusal) => {
                debug!(agent = %call.agent, %refusal, "a call stays with its model");
                None
            }
        }
    }

    /// An attempt that was in flight when the model was changed is the last on the old one.
    fn move_to_new_model(
        &mut self,
        name: &Name,
        mut attempt: Attempt,
        route: Arc<Route>,
        error: ModelError,
    ) {
        debug!(agent = %name, model = %route.target.name, "a failed call goes to the new model");
        self.gateway.abandon(&attempt);
        self.record(Event::CallFailed {
            agent: name.clone(),
            spent: cost_of_failure(&attempt, &error),
            error: error.message,
            retry_in_ms: Some(0),
        });

        let agent = &self.state.agents[name].spec;
        let fallback = self.routes.fallback(agent, &self.settings);
        attempt.call.change_model(route, fallback);
        self.gateway.resubmit(attempt);
    }

    /// Sends a call that the fallback cannot take back to its own model. A fallback must not make
    /// a failure of an outage that would have passed.
    pub(super) fn leave_fallback(&mut self, name: &Name, mut attempt: Attempt, error: String) {
        debug!(agent = %name, "the fallback cannot take a call, which goes back to its own model");
        self.record_warning(format!(
            "the fallback cannot take over: {error}; check --fallback-model"
        ));
        self.record(Event::CallFailed {
            agent: name.clone(),
            spent: Spend::default(),
            error,
            retry_in_ms: Some(0),
        });

        attempt.call.give_up_fallback();
        self.gateway.resubmit(attempt);
    }

    /// Journals what the gateway has found out about the models.
    pub(super) fn record_gateway_events(&mut self) {
        for event in self.gateway.take_events() {
            if let Event::CallHeld { agent, .. } = &event {
                self.stop_clocks_for_outage(agent);
            }
            self.record(event);
        }
    }
}

/// The service bills the input of a reply that broke off.
fn cost_of_failure(attempt: &Attempt, error: &ModelError) -> Spend {
    if error.fault == Fault::Cut {
        cost_if_cut(attempt)
    } else {
        Spend::default()
    }
}
