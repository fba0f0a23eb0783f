//! The order in which calls leave the gateway.

mod trouble;

use std::sync::Arc;

use super::*;
use crate::config::{Catalog, Route};
use crate::model::{Fault, ModelError};
use crate::protocol::ConversationHandle;

fn name(agent: &str) -> Name {
    agent.parse().unwrap()
}

fn route(model: &str) -> Arc<Route> {
    let catalog = Catalog::new(Default::default()).unwrap();
    Arc::new(catalog.route(&model.into()).unwrap())
}

fn call(agent: Name, shared_prefix: Option<u64>) -> Call {
    let conversation = ConversationHandle {
        position: 1,
        bytes: 3000,
        shared_prefix,
    };
    Call::new(agent, route("vllm/first"), conversation, None)
}

/// A gateway in which the agents `a` and `b` have queued a call each, in that order.
fn with_two_calls(max_requests: u32, shared_prefix: Option<u64>) -> Gateway {
    let mut gateway = Gateway::new(&Settings {
        max_requests,
        ..Settings::default()
    });
    gateway.submit(call(name("a"), shared_prefix), 0);
    gateway.submit(call(name("b"), shared_prefix), 0);
    gateway
}

fn admit_all(_: &Call, _long_reply: u64) -> Admission<()> {
    Admission::Send { cap: 1000 }
}

fn next_attempt(gateway: &mut Gateway, now: Millis) -> Option<Attempt> {
    match gateway.next(now, admit_all)? {
        Dispatch::Send(attempt) => Some(*attempt),
        Dispatch::Refuse { .. } => panic!("no budget refuses a call here"),
    }
}

fn next_agent(gateway: &mut Gateway, now: Millis) -> Option<Name> {
    next_attempt(gateway, now).map(|attempt| attempt.call.agent)
}

/// Fails an attempt at a service that has answered before.
fn fail(gateway: &mut Gateway, attempt: &Attempt, error: &ModelError, at: Millis) -> AfterFailure {
    let attempt = gateway
        .take_attempt(&attempt.call.agent, attempt.id)
        .unwrap();
    let failure = Failure {
        error,
        has_answered_before: true,
        at,
    };
    gateway.failed(attempt, &failure, &mut fastrand::Rng::with_seed(at))
}

#[test]
fn the_lead_goes_first_and_the_rest_in_order_as_there_is_room() {
    let mut gateway = with_two_calls(2, None);
    gateway.submit(call(Name::lead(), None), 0);

    assert_eq!(next_agent(&mut gateway, 0), Some(Name::lead()));
    assert_eq!(next_agent(&mut gateway, 0), Some(name("a")));
    assert_eq!(next_agent(&mut gateway, 0), None);

    gateway.cancel(&name("a"));
    assert_eq!(next_agent(&mut gateway, 0), Some(name("b")));
}

#[test]
fn a_call_that_retries_keeps_its_place() {
    let mut gateway = with_two_calls(1, None);
    let attempt = next_attempt(&mut gateway, 0).unwrap();
    let id = attempt.id;
    let error = ModelError::new(Fault::Unavailable, "overloaded");

    let AfterFailure::Retry { wait_ms } = fail(&mut gateway, &attempt, &error, 0) else {
        panic!("the call is not retried");
    };

    assert_eq!(gateway.deadline(), Some(wait_ms));
    assert_eq!(next_agent(&mut gateway, wait_ms), Some(name("a")));
    assert!(gateway.take_attempt(&name("a"), id).is_none());
}

#[test]
fn a_shared_prefix_is_waited_for_until_the_first_reply_begins() {
    let mut gateway = with_two_calls(2, Some(7));
    assert_eq!(next_agent(&mut gateway, 0), Some(name("a")));
    assert_eq!(next_agent(&mut gateway, 10), None);

    gateway.began(&name("a"), &RateLimits::default(), 20);

    assert_eq!(next_agent(&mut gateway, 20), Some(name("b")));
}

#[test]
fn a_shared_prefix_is_waited_for_only_if_the_model_has_begun_a_reply_in_time() {
    for (times_to_begin, is_held) in [([1000, 2000], false), ([800, 2000], true)] {
        let mut gateway = with_two_calls(4, None);
        let earlier = times_to_begin.map(|took| (next_agent(&mut gateway, 0).unwrap(), took));
        for (agent, took) in earlier {
            gateway.began(&agent, &RateLimits::default(), took);
        }
        gateway.submit(call(name("c"), Some(7)), 2000);
        gateway.submit(call(name("d"), Some(7)), 2000);

        assert_eq!(next_agent(&mut gateway, 2000), Some(name("c")));
        assert_eq!(next_agent(&mut gateway, 2000).is_none(), is_held);
    }
}

#[test]
fn only_a_wait_for_a_shared_budget_holds_up_the_calls_behind() {
    for blocks_all in [false, true] {
        let mut gateway = with_two_calls(2, None);
        let hold_first = |call: &Call, long_reply| {
            if call.agent == name("a") {
                return Admission::Wait { blocks_all };
            }
            admit_all(call, long_reply)
        };

        let dispatch = gateway.next(0, hold_first);

        assert_eq!(dispatch.is_none(), blocks_all);
    }
}
