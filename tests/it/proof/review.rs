//! `--review`.

use super::run_then_report;
use crate::support::*;

fn is_review(call: &Call) -> bool {
    call.all_input
        .contains("Review the work that another agent")
}

fn reviews(scene: &Scene) -> Vec<Call> {
    let calls = scene.service.calls().into_iter();
    calls
        .filter(|call| is_review(call) && call.turn == 0)
        .collect()
}

fn findings(findings: &[&str]) -> Reply {
    say(json!({"findings": findings}).to_string())
}

/// A team whose author writes a limit of 9, and of 10 once it is told that this is off by one.
fn author_with(reviewer: impl Fn(&Call) -> Reply + Send + 'static) -> Scene {
    let scene = Scene::new(move |call| {
        if is_review(call) {
            reviewer(call)
        } else if call.new_input.contains("off by one") {
            use_tools([bash("echo 10 > limit")])
        } else {
            run_then_report(call, "echo 9 > limit # my musings")
        }
    });
    scene.commit_all();
    scene.start_detached(&[]);
    scene
}

#[test]
fn a_reviewer_sees_the_task_and_the_diff_and_its_findings_are_mended() {
    for isolation in [&["--review"][..], &["--review", "--isolation", "worktree"]] {
        let scene = author_with(|call| match call.all_input.contains("+10") {
            true => findings(&[]),
            false => findings(&["off by one"]),
        });
        scene.write_file("notes.txt", "the user's own edit");

        let ended = scene.run_worker(isolation, EXIT_OK);

        let reviews = reviews(&scene);
        assert_eq!(reviews.len(), 2);
        assert_contains(&reviews[0].all_input, &["Do it.", "+9", "read-only"]);
        assert_lacks(
            &reviews[1].body.to_string(),
            &["my musings", "own edit", "+9"],
        );
        assert_eq!(elements(&ended, "review"), ["no findings"]);
        assert_eq!(scene.mailbox("user").len(), 1);
    }
}

#[test]
fn findings_go_back_twice_and_those_that_remain_are_in_the_notification() {
    let scene = author_with(|_| findings(&["a <flaw>"]));

    let ended = scene.run_worker(&["--review"], EXIT_OK);

    assert_eq!(reviews(&scene).len(), 3);
    assert_eq!(elements(&ended, "finding"), ["a <flaw>"]);
}

#[test]
fn a_reviewer_that_fails_is_no_approval() {
    for failure in [refuse(400, "no such thing"), say("Looks good to me!")] {
        let scene = author_with(move |_| failure.clone());

        let ended = scene.run_worker(&["--review"], EXIT_FAILED);

        assert_eq!(elements(&ended, "reason"), ["review_failed"]);
        assert_eq!(elements(&ended, "result"), ["done"]);
    }
}

#[test]
fn work_that_fails_its_check_is_not_reviewed() {
    let scene = author_with(|_| findings(&[]));

    scene.run_worker(&["--review", "--check", "false"], EXIT_FAILED);

    assert!(reviews(&scene).is_empty());
}

#[test]
fn a_reviewer_of_any_type_only_reads() {
    let scene = author_with(|call| match call.turn {
        0 => use_tools([bash("echo 11 > limit")]),
        _ => findings(&[]),
    });

    scene.run_worker(&["--review=general-purpose"], EXIT_OK);

    assert_eq!(scene.read_file("limit"), "9\n");
}

#[test]
fn only_the_winner_among_attempts_is_reviewed() {
    let scene = author_with(|_| findings(&[]));

    scene.run_worker(
        &["--review", "--attempts", "3", "--check", "test -e limit"],
        EXIT_OK,
    );

    let reviews = reviews(&scene);
    assert_eq!(reviews.len(), 1);
    assert_contains(&reviews[0].all_input, &["Do it.", "+9"]);
}

#[test]
fn an_author_that_is_killed_during_its_review_pays_for_no_second() {
    let gate = Gate::default();
    let held = gate.clone();
    let scene = author_with(move |_| findings(&[]).after(&held));
    scene.spawn_worker(&["--review", "--check", "echo run >> runs"]);
    scene.wait_for_model_input("Review the work");

    scene.crash("w");
    gate.open();
    scene.run_ok(&["wait", "w"]);

    assert_eq!(scene.service.call_count(), 3);
    assert_eq!(scene.read_file("runs"), "run\n");
}
