//! Repositories that are set up for Claude Code or Codex.

mod hooks;
mod instructions;
mod servers;
mod settings;
mod skills;

use std::sync::atomic::{AtomicUsize, Ordering};

use crate::support::*;

const SETTINGS: &str = ".claude/settings.json";
const USERS_SETTINGS: &str = "../home/.claude/settings.json";

/// A scene whose lead makes these calls, one reply for each, and then ends its task.
fn lead_calling(calls: impl IntoIterator<Item = ToolUse>) -> Scene {
    let mut replies: Vec<Reply> = calls.into_iter().map(|call| use_tools([call])).collect();
    replies.push(say("done"));
    Scene::scripted([("lead", replies)])
}

/// What came of a run of the lead.
struct Run {
    /// The results of all of its calls, in order.
    results: Vec<ToolResult>,
    stderr: String,
}

/// Runs a lead that has the work tools, in a team with no history.
#[track_caller]
fn run_lead(scene: &Scene, flags: &[&str]) -> Run {
    let calls_before = scene.service.calls_of("lead").len();
    let args = [
        &["start", "--fresh", "--mode", "recursive"],
        flags,
        &["[[lead]]"],
    ]
    .concat();
    let stderr = scene.run(&args, EXIT_OK).stderr;

    let calls = scene
        .service
        .calls_of("lead")
        .into_iter()
        .skip(calls_before);
    let results = calls.flat_map(|call| call.tool_results).collect();
    Run { results, stderr }
}

fn system_prompt(call: &Call) -> String {
    call.body["system"].to_string()
}

/// A scene with a context so small that its lead, which first makes the call `first` and then
/// reads a big file again and again, is compacted.
fn lead_that_is_compacted(first: ToolUse) -> Scene {
    let steps = AtomicUsize::new(0);
    let scene = Scene::new(move |call| {
        if call.tool_names().is_empty() {
            return say("some notes");
        }
        match steps.fetch_add(1, Ordering::Relaxed) {
            0 => use_tools([first.clone()]),
            step @ 1..10 => use_tools([tool(
                "Read",
                json!({"file_path": "big.txt", "limit": 1000 + step}),
            )]),
            _ => say("done"),
        }
    });
    scene.write_user_config("[models.'anthropic/test']\ncontext_window = 20000\n");
    scene.write_file("big.txt", "a line of no importance\n".repeat(400));
    scene
}
