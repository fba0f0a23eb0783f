//! A mailbox that another process keeps locked holds up its own mail, and nothing else.

use std::fs::File;

use crate::support::*;

/// Locks a mailbox as a writer does, until the file is dropped.
fn lock_mailbox(scene: &Scene, owner: &str) -> File {
    let path = scene.team_path(&format!("mailbox/{owner}.jsonl"));
    let file = File::options()
        .create(true)
        .append(true)
        .open(path)
        .unwrap();
    file.lock().unwrap();
    file
}

/// Starts a team with a teammate `w`, in the mode in which every agent has `SendMessage`.
fn team_that_can_write_to_w() -> Scene {
    let scene = Scene::unscripted();
    scene.start_detached(&["--mode", "recursive", "--agent", "w"]);
    scene
}

/// Whether the journal has an event of this kind.
fn has_event(scene: &Scene, kind: &str) -> bool {
    scene.journal().iter().any(|entry| entry["event"] == kind)
}

#[test]
fn the_team_works_on_while_mail_waits_for_a_lock() {
    let scene = team_that_can_write_to_w();
    let two_messages = use_tools([
        send_message("w", "[[w]] first"),
        send_message("w", "second"),
    ]);
    scene.service.follow([
        ("sender", vec![two_messages, say("sent")]),
        ("other", vec![say("unhindered")]),
        ("w", vec![say("noted")]),
    ]);
    let lock = lock_mailbox(&scene, "w");
    let sender = scene.run_ok(&["spawn", "[[sender]]"]);
    wait_for("the sender's tool calls", || {
        has_event(&scene, "call_answered")
    });

    let other = scene.run_ok(&["spawn", "[[other]]"]);
    let notification = scene.run_ok(&["wait", &other]);

    assert_eq!(elements(&notification, "result"), ["unhindered"]);
    assert_eq!(scene.read_file(scene.team_path("mailbox/w.jsonl")), "");

    drop(lock);
    scene.run_ok(&["wait", &sender]);
    let mail = scene.mailbox("w");
    let texts: Vec<&Value> = mail.iter().map(|message| &message["text"]).collect();
    assert_eq!(texts, ["[[w]] first", "second"]);
}

#[test]
fn a_result_that_waits_for_a_lock_is_announced_once() {
    let gate = Gate::default();
    let scene = Scene::scripted([
        ("lead", vec![use_tools([agent("w")]), say("all done")]),
        ("w", vec![say("my part").after(&gate)]),
    ]);
    let start = scene.launch(&["start", "[[lead]]"]);
    scene.wait_for_calls(2);
    let lock = lock_mailbox(&scene, "lead");

    gate.open();
    wait_for("the end of the task", || has_event(&scene, "task_ended"));
    assert!(!has_event(&scene, "task_announced"));
    drop(lock);

    assert_eq!(start.finish(EXIT_OK).stdout, "all done");
    let lead_input = scene.service.last_call().all_input;
    assert_eq!(elements(&lead_input, "result"), ["my part"]);
    assert_eq!(scene.mailbox("lead").len(), 1);
}

#[test]
fn a_lock_that_is_never_released_is_an_error_to_the_sender() {
    let scene = team_that_can_write_to_w();
    let message = use_tools([send_message("w", "hello")]);
    scene
        .service
        .follow([("sender", vec![message, say("gave up")])]);
    let _lock = lock_mailbox(&scene, "w");

    let sender = scene.run_ok(&["spawn", "[[sender]]"]);
    scene.run_ok(&["wait", &sender]);

    let result = &scene.service.last_call().tool_results[0];
    assert_tool_error(result, &["w.jsonl", "keeps it locked"]);
}
