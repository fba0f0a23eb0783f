//! The order in which calls leave the gateway.

use std::sync::Arc;

use super::*;
use crate::config::Catalog;
use crate::protocol::ConversationHandle;

fn name(agent: &str) -> Name {
    agent.parse().unwrap()
}

fn call(agent: Name, shared_prefix: Option<u64>) -> Call {
    let catalog = Catalog::new(Default::default()).unwrap();
    let route = catalog.route(&"script/replies.yaml".into()).unwrap();
    let conversation = ConversationHandle {
        position: 1,
        bytes: 3000,
        shared_prefix,
    };
    Call::new(agent, Arc::new(route), conversation, None)
}

/// A gateway in which the agents `a` and `b` have queued a call each, in that order.
fn with_two_calls(max_requests: u32, shared_prefix: Option<u64>) -> Gateway {
    let mut gateway = Gateway::new(max_requests);
    gateway.submit(call(name("a"), shared_prefix));
    gateway.submit(call(name("b"), shared_prefix));
    gateway
}

fn admit_all(_: &Call) -> Admission<()> {
    Admission::Send { cap: 1000 }
}

fn next_attempt(gateway: &mut Gateway, now: Millis) -> Option<Attempt> {
    match gateway.next(now, admit_all)? {
        Dispatch::Send(attempt) => Some(attempt),
        Dispatch::Refuse { .. } => panic!("no budget refuses a call here"),
    }
}

fn next_agent(gateway: &mut Gateway, now: Millis) -> Option<Name> {
    next_attempt(gateway, now).map(|attempt| attempt.call.agent)
}

#[test]
fn the_lead_goes_first_and_the_rest_in_order_as_there_is_room() {
    let mut gateway = with_two_calls(2, None);
    gateway.submit(call(Name::lead(), None));

    assert_eq!(next_agent(&mut gateway, 0), Some(Name::lead()));
    assert_eq!(next_agent(&mut gateway, 0), Some(name("a")));
    assert_eq!(next_agent(&mut gateway, 0), None);

    gateway.cancel(&name("a"));
    assert_eq!(next_agent(&mut gateway, 0), Some(name("b")));
}

#[test]
fn a_call_that_retries_keeps_its_place() {
    let mut gateway = with_two_calls(1, None);
    let id = next_attempt(&mut gateway, 0).unwrap().id;
    let attempt = gateway.take_attempt(&name("a"), id).unwrap();
    let error = ModelError::new(Fault::Unavailable, "overloaded");

    let wait = gateway.failed(attempt, &error, 0, &mut fastrand::Rng::with_seed(1));

    assert_eq!(gateway.deadline(), wait);
    assert_eq!(next_agent(&mut gateway, wait.unwrap()), Some(name("a")));
    assert!(gateway.take_attempt(&name("a"), id).is_none());
}

#[test]
fn a_shared_prefix_is_waited_for_until_the_first_reply_begins() {
    let mut gateway = with_two_calls(2, Some(7));
    assert_eq!(next_agent(&mut gateway, 0), Some(name("a")));
    assert_eq!(next_agent(&mut gateway, 10), None);

    gateway.began(&name("a"), 20);

    assert_eq!(next_agent(&mut gateway, 20), Some(name("b")));
}

#[test]
fn only_a_wait_for_a_shared_budget_holds_up_the_calls_behind() {
    for blocks_all in [false, true] {
        let mut gateway = with_two_calls(2, None);
        let hold_first = |call: &Call| {
            if call.agent == name("a") {
                return Admission::Wait { blocks_all };
            }
            admit_all(call)
        };

        let dispatch = gateway.next(0, hold_first);

        assert_eq!(dispatch.is_none(), blocks_all);
    }
}
