//! Work that is proven: checks, protected paths, attempts, escalation and review.

mod checks;
mod examples;
mod protection;
mod review;
mod tries;

use crate::support::*;

impl Scene {
    /// Starts the agent `w` with these flags, and returns its notification.
    #[track_caller]
    fn run_worker(&self, flags: &[&str], expected_code: i32) -> String {
        self.spawn_worker(flags);
        self.run(&["wait", "w"], expected_code).stdout
    }

    #[track_caller]
    fn spawn_worker(&self, flags: &[&str]) {
        self.run_ok(&[&["spawn", "--name", "w"], flags, &["--", "[[w]] Do it."]].concat());
    }

    /// The branches that agents have left.
    fn agents_branches(&self) -> Vec<String> {
        let listing = self.git(&["branch", "--list", "--format=%(refname:short)", "swarm/*"]);
        listing.lines().map(str::to_owned).collect()
    }
}

/// Answers as an agent that runs one command, and then says that it is done.
fn run_then_report(call: &Call, command: &str) -> Reply {
    match call.turn {
        0 => use_tools([bash(command)]),
        _ => say("done"),
    }
}

fn give_up(reason: &str) -> ToolUse {
    tool("GiveUp", json!({"reason": reason}))
}
