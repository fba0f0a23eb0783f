//! Limits are enforced by the runtime, whatever the model does.

mod budgets;
mod checks;
mod concurrency;
mod nesting;

use crate::support::*;

/// A scene whose lead starts the workers `w0`, `w1` and so on, waits for them, and says "all in".
fn fan_out(count: usize, worker_responder: impl Fn(&Call) -> Reply + Send + 'static) -> Scene {
    Scene::new(move |call| match (call.tag.as_str(), call.turn) {
        ("lead", 0) => use_tools((0..count).map(|number| agent(&format!("w{number}")))),
        ("lead", _) => say("all in"),
        _ => worker_responder(call),
    })
}
