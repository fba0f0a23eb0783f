//! What agents remember after an undo.

use super::{point_of, prompt, scene_that_runs_prompts};
use crate::support::*;

#[test]
fn the_model_is_asked_anew_for_the_step_and_for_nothing_before_it() {
    let first = || use_tools([bash("echo good > first")]);
    let lead = vec![use_tools([agent("w")]), say("all done")];
    let bad = use_tools([bash("rm first; touch bad")]);
    let scene = Scene::scripted([
        ("lead", lead.clone()),
        ("w", vec![first(), bad, say("done")]),
    ]);
    scene.run_ok(&["start", "[[lead]]"]);

    scene.run_ok(&["undo", "--to", &point_of(&scene, "bad")]);
    let better = use_tools([bash("touch better")]);
    scene
        .service
        .follow([("lead", lead), ("w", vec![first(), better, say("done")])]);
    let paid = scene.service.call_count();

    assert_eq!(scene.run_ok(&["resume"]), "all done");
    assert_eq!(scene.service.call_count(), paid + 3);
    assert!(scene.exists("first") && scene.exists("better") && !scene.exists("bad"));
    assert_eq!(
        occurrences(&scene.run_ok(&["mailbox", "lead"]), "<task-notification>"),
        1
    );
}

#[test]
fn a_reply_stays_if_one_of_its_calls_does() {
    let calls = use_tools([
        write("first", "x"),
        write("second", "x"),
        write("third", "x"),
    ]);
    let scene = Scene::scripted([("lead", vec![calls, say("done")])]);
    scene.run_ok(&["start", "--mode", "recursive", "[[lead]]"]);

    scene.run_ok(&["undo", "--to", &point_of(&scene, "second")]);
    scene.run_ok(&["resume"]);

    let results = scene.service.last_call().tool_results;
    assert_tool_output(&results[0], &["first"]);
    assert_tool_error(&results[1], &["gone back"]);
    assert_tool_error(&results[2], &["gone back"]);
    assert!(scene.exists("first") && !scene.exists("second") && !scene.exists("third"));
}

#[test]
fn later_agents_and_mail_are_forgotten_while_logs_and_spending_stay() {
    let scene = Scene::new(|_| say("noted"));
    scene.start_detached(&["--agent", "mate"]);
    scene.run_ok(&["spawn", "--name", "w", "the first life"]);
    scene.run_ok(&["wait", "w"]);
    scene.run_ok(&["send", "mate", "a later word"]);
    scene.run_ok(&["wait", "mate"]);
    scene.run_ok(&["stop"]);
    let logs = ["journal.jsonl", "agents/w.jsonl", "mailbox/mate.jsonl"];
    let before = logs.map(|log| scene.read_file(scene.team_path(log)));
    let spent = || {
        scene
            .run_ok(&["ps"])
            .lines()
            .last()
            .unwrap()
            .split_once(", ")
            .unwrap()
            .1
            .to_owned()
    };
    let spent_before = spent();

    scene.run_ok(&["undo"]);

    assert_eq!(scene.ps_row("w"), Value::Null);
    assert_lacks(&scene.run_ok(&["mailbox", "mate"]), &["a later word"]);
    assert_eq!(spent(), spent_before);
    for (log, before) in logs.iter().zip(before) {
        assert!(
            scene.read_file(scene.team_path(log)).starts_with(&before),
            "{log}"
        );
    }

    scene.run_ok(&["redo"]);
    assert_eq!(scene.ps_row("w")["status"], "completed");
    assert_contains(&scene.run_ok(&["mailbox", "mate"]), &["a later word"]);

    scene.run_ok(&["undo"]);
    scene.start_detached(&[]);
    scene.run_ok(&["spawn", "--name", "w", "the second life"]);
    scene.run_ok(&["wait", "w"]);
    assert_lacks(
        &scene.service.last_call().body.to_string(),
        &["the first life"],
    );
}

#[test]
fn mail_that_was_read_after_the_point_is_read_again() {
    let gate = Gate::default();
    let replies = vec![use_tools([bash("touch a")]).after(&gate), say("done")];
    let scene = Scene::scripted([("w", replies)]);
    scene.start_with_worker(&[]);
    scene.wait_for_calls(1);
    scene.run_ok(&["send", "w", "an early word"]);
    gate.open();
    scene.run_ok(&["wait", "w"]);

    scene.run_ok(&["undo", "--to", &point_of(&scene, "a")]);
    assert_contains(&scene.run_ok(&["mailbox", "w"]), &["(unread)"]);
    scene.run_ok(&["resume"]);

    let heard = scene.service.last_call().body.to_string();
    assert_eq!(occurrences(&heard, "an early word"), 1);
}

#[test]
fn after_files_only_the_lead_remembers_and_is_told() {
    let scene = scene_that_runs_prompts();
    prompt(&scene, "touch pear");

    scene.run_ok(&["undo", "--files-only"]);
    assert!(!scene.exists("pear"));
    assert_eq!(scene.run_ok(&["diff"]), "");
    scene.run_ok(&["redo"]);
    assert!(scene.exists("pear"));
    scene.run_ok(&["undo", "--files-only"]);
    prompt(&scene, "true");

    let heard = scene.service.last_call().body.to_string();
    assert_contains(&heard, &["touch pear", "as they were before it: pear"]);
    assert_eq!(occurrences(&heard, "I have taken back"), 1);
}

#[test]
fn files_that_were_taken_back_stay_so_when_a_later_prompt_is_forgotten() {
    let scene = scene_that_runs_prompts();
    prompt(&scene, "touch apple");
    prompt(&scene, "touch pear");
    scene.run_ok(&["undo", "--files-only"]);
    scene.run_ok(&["undo", "--files-only"]);

    scene.run_ok(&["undo"]);

    assert_eq!(scene.run_ok(&["diff"]), "");
    let mail = scene.run_ok(&["mailbox", "lead"]);
    assert_contains(&mail, &["before it: apple"]);
    assert_lacks(&mail, &["before it: pear"]);
}
