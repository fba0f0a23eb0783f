//! `--attempts` and `--escalate`.

use std::sync::atomic::{AtomicUsize, Ordering};

use super::{give_up, run_then_report};
use crate::support::*;

const CHECK: &str = "grep -qx 42 answer";
const ESCALATE: [&str; 4] = ["--check", CHECK, "--escalate", "anthropic/dear"];

/// A repository whose agents each run the next of these commands, in the order in which they ask.
fn agents_that_run(commands: &'static [&'static str]) -> Scene {
    let next = AtomicUsize::new(0);
    let scene = Scene::new(move |call| match call.turn {
        0 => use_tools([bash(commands[next.fetch_add(1, Ordering::SeqCst)])]),
        _ if call.new_input.contains("again") => use_tools([bash("cp answer copy")]),
        _ => say("done"),
    });
    scene.commit_all();
    scene
}

fn is_dear(call: &Call) -> bool {
    call.body["model"] == "dear"
}

#[test]
fn the_first_attempt_to_pass_is_the_agents_work_and_the_others_are_gone() {
    let scene = agents_that_run(&[
        "touch slow; sleep 300",
        "echo 41 > answer",
        "echo 42 > answer",
    ]);
    scene.start_detached(&[]);

    let ended = scene.run_worker(&["--attempts", "3", "--check", CHECK], EXIT_OK);

    assert_eq!(scene.mailbox("user").len(), 1);
    assert_eq!(elements(&ended, "agent-id"), ["w@t"]);
    assert_eq!(elements(&ended, "files"), ["answer"]);
    assert_eq!(elements(&ended, "branch"), scene.agents_branches());
    assert_eq!(scene.git(&["worktree", "list"]).lines().count(), 2);
    assert!(!scene.is_running("sleep 300"));

    // The agent goes on with the winner's conversation, in the winner's worktree.
    scene.run_ok(&["send", "w", "again"]);
    scene.run_ok(&["wait", "w"]);
    assert_contains(&scene.service.last_call().body.to_string(), &["echo 42"]);
    assert_lacks(&scene.service.last_call().all_input, &["task-notification"]);
    assert_contains(&scene.run_ok(&["diff", "w"]), &["+42"]);
    scene.run_ok(&["merge", "w"]);
    assert_eq!(scene.read_file("copy"), "42\n");
}

#[test]
fn if_no_attempt_passes_the_result_says_how_each_failed() {
    let scene = Scene::new(|call| match call.index {
        0 => use_tools([give_up("no idea")]),
        _ => run_then_report(call, "echo 41 > answer"),
    });
    scene.commit_all();
    scene.start_detached(&[]);

    let ended = scene.run_worker(&["--attempts", "2", "--check", CHECK], EXIT_FAILED);

    let result = &elements(&ended, "result")[0];
    assert_contains(
        result,
        &["Attempt 1", "Attempt 2", "gave up: no idea", "check_failed"],
    );
    assert!(scene.agents_branches().len() <= 1);
}

#[test]
fn attempts_outlive_the_death_of_every_process() {
    let gate = Gate::default();
    let held = gate.clone();
    let scene = Scene::new(move |call| match call.turn {
        0 => use_tools([bash("echo 42 >> answer")]),
        _ => say("done").after(&held),
    });
    scene.commit_all();
    scene.start_detached(&[]);
    scene.spawn_worker(&["--attempts", "2", "--check", CHECK]);
    scene.wait_for_calls(4);

    scene.kill_all_processes();
    gate.open();
    scene.run_ok(&["resume"]);

    assert_eq!(scene.mailbox("user").len(), 1);
    assert_eq!(scene.agents_branches().len(), 1);
    scene.run_ok(&["merge", "w"]);
    assert_eq!(scene.read_file("answer"), "42\n");
}

#[test]
fn attempts_that_were_killed_go_on_when_their_agent_is_resumed() {
    let scene = Scene::new(|call| match call.turn {
        0 => use_tools([bash("echo 42 >> answer")]),
        _ if call.new_input.contains("cut short") => say("done"),
        _ => say("done").never_sent(),
    });
    scene.commit_all();
    scene.start_detached(&[]);
    scene.spawn_worker(&["--attempts", "2", "--check", CHECK]);
    scene.wait_for_calls(4);

    scene.run_ok(&["kill", "w"]);
    scene.run_ok(&["resume", "w"]);

    assert_eq!(
        scene
            .service
            .calls()
            .iter()
            .filter(|call| call.turn == 0)
            .count(),
        2
    );
    assert_eq!(scene.agents_branches().len(), 1);
}

#[test]
fn an_escalation_starts_clean_with_a_note_of_what_failed() {
    let scene = Scene::new(|call| match is_dear(call) {
        true => run_then_report(call, "echo 42 >> answer"),
        false => run_then_report(call, "echo 41 > answer; touch rubbish"),
    });
    scene.commit_all();
    scene.start_detached(&[]);

    let ended = scene.run_worker(&ESCALATE, EXIT_OK);

    let first_dear = scene.service.calls().into_iter().find(is_dear).unwrap();
    assert_contains(
        &first_dear.all_input,
        &["Do it.", "tried before", "exited with status 1"],
    );
    assert_lacks(&first_dear.body.to_string(), &["rubbish"]);
    assert_contains(&ended, &["passed on anthropic/dear"]);
    assert_eq!(elements(&ended, "files"), ["answer"]);
    assert_eq!(
        elements(&ended, "total_tokens"),
        [scene.service.billed_tokens().to_string()]
    );
    assert_eq!(scene.agents_branches().len(), 1);
    scene.run_ok(&["merge", "w"]);
    assert_eq!(scene.read_file("answer"), "42\n");
    assert!(!scene.exists("rubbish"));
}

#[test]
fn an_escalation_gets_the_letters_that_the_first_try_has_read() {
    let scene = Scene::new(|call| match is_dear(call) {
        true => run_then_report(call, "echo 42 > answer"),
        false => use_tools([give_up("too hard")]),
    });
    scene.commit_all();
    scene.start_detached(&[]);
    scene.run_ok(&["send", "w", "mind the gap"]);

    scene.run_worker(&ESCALATE, EXIT_OK);

    assert_eq!(
        occurrences(&scene.service.last_call().all_input, "mind the gap"),
        1
    );
}

#[test]
fn an_attempt_that_was_cut_short_is_kept_although_another_gave_up() {
    let scene = Scene::new(|call| match (call.index, call.turn) {
        (0, _) => use_tools([give_up("no idea")]),
        (_, 0) => use_tools([bash("echo 42 > answer")]),
        _ if call.new_input.contains("cut short") => say("done"),
        _ => refuse(400, "no such thing"),
    });
    scene.commit_all();
    scene.start_detached(&[]);

    let ended = scene.run_worker(&["--attempts", "2", "--check", CHECK], EXIT_FAILED);

    assert_contains(&ended, &[&scene.agents_branches()[0]]);
    assert_eq!(
        elements(&scene.run_ok(&["resume", "w"]), "files"),
        ["answer"]
    );
}

#[test]
fn a_task_that_fails_for_another_reason_is_not_escalated() {
    let scene = Scene::new(|_| refuse(400, "no such thing"));
    scene.commit_all();
    scene.start_detached(&[]);

    let ended = scene.run_worker(&ESCALATE, EXIT_FAILED);

    assert_eq!(elements(&ended, "reason"), ["model_error"]);
    assert!(!scene.service.calls().iter().any(is_dear));
}

#[test]
fn a_map_says_how_many_items_were_escalated_and_what_each_model_cost() {
    // Outside a repository there is nothing to clean, and a schema is what a result must pass.
    let scene = Scene::new(|call| match is_dear(call) || call.tag == "easy" {
        true => say("7"),
        false => say("seven"),
    });
    scene.write_file("schema.json", r#"{"type": "number"}"#);
    let options = ["--schema", "schema.json", "--escalate", "anthropic/dear"];

    let map = scene.run(
        &[&["map", "[[{}]]", "easy", "hard"], &options[..]].concat(),
        EXIT_OK,
    );

    assert_contains(
        &map.stderr,
        &[
            "1 of 2 tasks escalated",
            "anthropic/test: ",
            "anthropic/dear: ",
        ],
    );
    assert_eq!(
        scene
            .service
            .calls()
            .iter()
            .filter(|call| is_dear(call))
            .count(),
        1
    );
}

#[test]
fn a_models_attempts_count_against_its_limits_and_give_it_one_result() {
    let options = json!({"attempts": 3, "check": "false"});
    let scene = Scene::scripted([
        (
            "lead",
            vec![use_tools([agent_with("w", options)]), say("done")],
        ),
        ("w", vec![use_tools([give_up("no idea")])]),
    ]);
    scene.commit_all();

    scene.run_ok(&["start", "--max-tasks", "3", "[[lead]]"]);

    let told = scene.service.last_call().all_input;
    assert_eq!(scene.service.calls_of("w").len(), 2);
    assert_eq!(occurrences(&told, "<task-notification>"), 1);
    assert_contains(&told, &["Attempt 3", "--max-tasks"]);
}

#[test]
fn an_agent_file_sets_the_options_for_its_agents() {
    let scene = agents_that_run(&["echo 41 > answer", "echo 42 > answer"]);
    scene.define_agent(
        "keen",
        &format!("check: {CHECK}\nattempts: 2\nprotect: notes.txt, *.md"),
    );
    scene.start_detached(&[]);

    let ended = scene.run_worker(&["--type", "keen"], EXIT_OK);

    assert_contains(&ended, &["of 2 was the first to pass"]);
    assert_contains(&scene.service.last_call().all_input, &["notes.txt, *.md"]);
}

#[test]
fn options_that_cannot_work_are_refused_before_anything_is_spent() {
    let scene = Scene::unscripted();
    scene.start_detached(&[]);

    for (flags, advice) in [
        (&["--attempts", "2"][..], "need a check"),
        (&["--attempts", "0"], "from 1 to 100"),
        (&["--escalate", "nowhere/model"], "nowhere"),
        (&["--review=nobody"], "nobody"),
        (&["--protect", "tests/[a"], "unclosed"),
    ] {
        for command in [&["spawn", "go"][..], &["map", "go {}", "a"]] {
            let refused = scene.run(&[command, flags].concat(), EXIT_USAGE);

            assert_contains(&refused.stderr, &[advice]);
        }
    }
}
