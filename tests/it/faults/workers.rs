//! Workers that are killed, frozen or too large, while their coordinator lives.

use super::{HalfwayTeam, HeldWorker, assert_nothing_was_repeated};
use crate::support::*;

#[test]
fn a_killed_worker_collects_the_answer_that_was_paid_for_before_new_mail() {
    let HeldWorker { scene, gate } = HeldWorker::start(&[]);

    scene.run_ok(&["send", "w", "news"]);
    scene.crash("w");
    gate.open();

    let notification = scene.run_ok(&["wait", "w"]);
    assert_eq!(elements(&notification, "restarts"), ["1"]);
    let calls = scene.service.calls();
    assert_eq!(which_were_told(&calls, "news"), [false, false, true]);
    assert_eq!(scene.read_file("log"), "once\n");
}

#[test]
fn killing_the_lead_and_a_worker_repeats_nothing_and_is_reported() {
    let HalfwayTeam { scene, coordinator } = HalfwayTeam::start();

    scene.crash("lead");
    signal(scene.wait_for_pid("slow"), Signal::SIGKILL);

    let progress = coordinator.finish(EXIT_OK).stderr;
    assert_eq!(occurrences(&progress, "died of SIGKILL"), 2);
    assert_eq!(occurrences(&progress, "restarted"), 2);
    assert_nothing_was_repeated(&scene);
}

#[test]
fn sigterm_is_final_until_resume() {
    let HeldWorker { scene, gate } = HeldWorker::start(&[]);

    signal(scene.wait_for_pid("w"), Signal::SIGTERM);
    let notification = scene.run(&["wait", "w"], EXIT_FAILED).stdout;
    assert_eq!(elements(&notification, "status"), ["killed"]);
    assert_eq!(elements(&notification, "reason"), ["stopped"]);
    assert_contains(&notification, &["Bash echo once"]);

    // Neither the model's answer nor mail wakes the agent.
    gate.open();
    let sent = scene.run(&["send", "w", "wake up"], EXIT_OK);
    assert_eq!(sent.stdout, "queued");
    assert_contains(&sent.stderr, &["swarm resume w"]);
    assert_eq!(scene.ps_row("w")["status"], "killed");

    let notification = scene.run_ok(&["resume", "w"]);
    assert_eq!(elements(&notification, "result"), ["done"]);
    assert_contains(&scene.service.last_call().new_input, &["wake up"]);
}

#[test]
fn a_crash_loop_fails_the_task() {
    let scene = HeldWorker::start(&["--max-restarts", "2"]).scene;

    scene.crash("w");
    scene.crash("w");
    signal(scene.wait_for_pid("w"), Signal::SIGKILL);

    let notification = scene.run(&["wait", "w"], EXIT_FAILED).stdout;
    assert_eq!(elements(&notification, "reason"), ["crashed"]);
    assert_eq!(elements(&notification, "restarts"), ["2"]);
}

#[test]
fn an_idle_teammate_is_supervised_like_any_worker() {
    let scene = Scene::with_idle_teammate();

    scene.crash("w");
    signal(scene.wait_for_pid("w"), Signal::SIGTERM);
    scene.run(&["wait", "w"], EXIT_FAILED);

    let row = scene.ps_row("w");
    assert_eq!(row["status"], "killed");
    assert_eq!(row["pid"], Value::Null);
    assert_eq!(row["restarts"], 1);

    scene.run_ok(&["resume", "w"]);
    assert_eq!(scene.run_ok(&["send", "w", "back?"]), "delivered");
}

/// While the lead is frozen, `w` waits for the model just as long.
#[test]
fn a_frozen_worker_is_replaced_and_a_waiting_one_is_not() {
    let HeldWorker { scene, gate } = HeldWorker::start(&["--heartbeat-timeout", "2s"]);

    let frozen_pid = scene.wait_for_pid("lead");
    signal(frozen_pid, Signal::SIGSTOP);
    scene.wait_for_restart("lead", frozen_pid);
    for process in scene.processes() {
        assert_ne!(process.pid, frozen_pid);
    }

    gate.open();
    scene.run_ok(&["wait", "w"]);
    assert_eq!(scene.ps_row("w")["restarts"], 0);
}

#[test]
fn kill_works_on_a_frozen_worker() {
    let HalfwayTeam { scene, coordinator } = HalfwayTeam::start();
    signal(scene.wait_for_pid("slow"), Signal::SIGSTOP);

    scene.run_ok(&["kill", "slow"]);

    assert!(!scene.is_running("sleep 300"));
    assert!(!scene.is_running("sleep 301"));
    coordinator.finish(EXIT_OK);
}

#[test]
fn kill_works_with_the_team_down() {
    let scene = HeldWorker::start(&[]).scene;
    scene.run_ok(&["stop"]);

    scene.run_ok(&["kill", "w"]);

    assert_eq!(scene.ps_row("w")["status"], "killed");
    assert_eq!(scene.service.call_count(), 2, "the kill made no new call");
}

#[test]
fn a_worker_past_its_memory_is_ended_and_not_restarted() {
    let hold_100_megabytes =
        bash(r"x=$(head -c 100000000 /dev/zero | tr '\0' x); sleep 300; echo $x");
    let scene = Scene::scripted([("w", vec![use_tools([hold_100_megabytes])])]);

    let task = scene.start_with_worker(&["--max-memory", "50M"]);
    let notification = scene.run(&["wait", &task], EXIT_FAILED).stdout;

    assert_eq!(elements(&notification, "reason"), ["out_of_memory"]);
    assert_eq!(scene.ps_row("w")["restarts"], 0);
    let left = scene.processes();
    assert_eq!(
        left.len(),
        2,
        "only the coordinator and the lead are left: {left:?}"
    );
}

/// An agent's commands share a private network, which its next worker process must find again.
#[test]
fn a_restarted_worker_still_reaches_its_background_server() {
    let serve = background_bash("exec python3 -m http.server 8124 --bind 127.0.0.1");
    let reach =
        bash("until (: </dev/tcp/127.0.0.1/8124) 2>/dev/null; do sleep 0.01; done; echo up");
    let gate = Gate::default();
    let script = vec![
        use_tools([serve]),
        use_tools([reach.clone()]),
        use_tools([reach]).after(&gate),
        say("done"),
    ];
    let scene = Scene::scripted([("w", script)]);
    scene.start_with_worker(&[]);
    scene.wait_for_calls(3);

    scene.crash("w");
    gate.open();

    scene.wait_for_calls(4);
    assert_tool_output(&scene.service.last_call().tool_results[0], &["up"]);
}
