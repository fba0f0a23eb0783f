//! What goes wrong at a real model service, none of which may cost a task.

mod budgets;
mod context;
mod outages;
mod replies;

use crate::support::*;

/// A reply that the service has ended for this reason.
fn ended_by(stop_reason: &'static str, reply: Reply) -> Reply {
    Reply {
        stop_reason: Some(stop_reason),
        ..reply
    }
}

/// A scene whose service gives these replies, one for each request, and then the last again.
fn replying(replies: Vec<Reply>) -> Scene {
    Scene::new(move |call| replies[call.index.min(replies.len() - 1)].clone())
}

fn cap_of(call: &Call) -> u64 {
    call.body["max_tokens"].as_u64().unwrap()
}
