//! What a strong model needs in order to do real work in a real repository.

mod briefing;
mod commands;
mod files;
mod going_on;
mod images;
mod search;

use crate::support::*;

/// A scene whose lead makes these calls, one reply for each, and then ends its task.
fn lead_calling(calls: impl IntoIterator<Item = ToolUse>) -> Scene {
    let mut replies: Vec<Reply> = calls.into_iter().map(|call| use_tools([call])).collect();
    replies.push(say("done"));
    Scene::scripted([("lead", replies)])
}

/// Runs a lead that has the work tools, and returns all of its results in order.
#[track_caller]
fn run_lead(scene: &Scene) -> Vec<ToolResult> {
    scene.run_ok(&["start", "--mode", "recursive", "[[lead]]"]);
    let calls = scene.service.calls_of("lead").into_iter();
    calls.flat_map(|call| call.tool_results).collect()
}
