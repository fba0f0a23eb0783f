//! How many workers and model calls run at once, and how the gateway paces them.

use super::fan_out;
use crate::support::*;

/// Both caps let two calls run at once. Only the cap on workers leaves the other three pending.
#[test]
fn workers_and_requests_past_their_caps_wait() {
    for (cap_flag, expected_pending) in [("--max-workers", 3), ("--max-requests", 0)] {
        let gate = Gate::default();
        let held_reply = say("done").after(&gate);
        let scene = fan_out(5, move |_| held_reply.clone());

        let team = scene.launch(&["start", cap_flag, "2", "[[lead]]"]);
        scene.wait_for_calls(3);
        wait_for("the lead and all five workers", || scene.ps().len() == 6);
        let rows = scene.ps();
        let pending = rows.iter().filter(|row| row["status"] == "pending").count();
        assert_eq!(pending, expected_pending, "{cap_flag}");

        gate.open();
        team.finish(EXIT_OK);
        let calls = scene.service.calls();
        let most_other_calls = calls.iter().map(|call| call.in_flight).max();
        assert_eq!(most_other_calls, Some(1), "{cap_flag}");
    }
}

#[test]
fn rate_limits_and_broken_streams_are_ridden_out() {
    const WORKER_COUNT: usize = 20;
    let scene = fan_out(WORKER_COUNT, |call| match call.index {
        1..10 => refuse(429, "slow down"),
        10..13 => refuse(529, "overloaded"),
        13..16 => Reply {
            is_cut: true,
            ..say("half of it")
        },
        _ => say("all of it"),
    });

    scene.run_ok(&["start", "[[lead]]"]);

    let lead_input = scene.service.last_call().new_input;
    assert_eq!(elements(&lead_input, "result"), ["all of it"; WORKER_COUNT]);
}

/// The first worker's call gets no answer, so its siblings wait as long as they ever do.
#[test]
fn one_call_warms_the_cache_for_its_siblings_and_never_holds_them_for_good() {
    const SHORTEST_HOLD_MS: u64 = 890;
    let gate = Gate::default();
    let held_reply = say("done").after(&gate);
    // The lead has another model, since no call waits for one whose replies have been slow.
    let worker = |number| agent_with(&format!("w{number}"), json!({"model": "anthropic/other"}));
    let scene = Scene::new(move |call| match (call.tag.as_str(), call.turn) {
        ("lead", 0) => use_tools((0..4).map(worker)),
        ("lead", _) => say("all in"),
        _ => held_reply.clone(),
    });
    // The instructions make the shared start of the prompts long enough to be cached.
    scene.write_file("AGENTS.md", "Be brief. ".repeat(1000));

    let team = scene.launch(&["start", "[[lead]]"]);
    scene.wait_for_calls(5);
    gate.open();
    team.finish(EXIT_OK);

    let mut start_times = Vec::new();
    for entry in scene.journal() {
        if entry["event"] == "call_started" && entry["agent"] != "lead" {
            start_times.push(entry["at"].as_u64().unwrap());
        }
    }
    let hold_ms = start_times[1] - start_times[0];
    assert!(hold_ms >= SHORTEST_HOLD_MS, "{start_times:?}");
}

#[test]
fn a_low_soft_limit_on_open_files_does_not_bound_the_team() {
    let scene = Scene::new(|_| say("done"));
    let mut limited = scene.shell(r#"ulimit -Sn 32; exec "$0" start --detach --agent=w{1..40}"#);

    scene.launch_command(&mut limited).finish(EXIT_OK);

    let rows = scene.ps();
    let with_a_process = rows.iter().filter(|row| row["pid"].is_u64()).count();
    assert_eq!(with_a_process, 41, "the lead and forty teammates");
}
