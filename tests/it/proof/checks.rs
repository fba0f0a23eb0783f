//! What a failed check leads to, for the lead and for other agents.

use super::give_up;
use crate::support::*;

const COUNTED_FAILURE: &str = "echo run >> runs; echo red; false";

#[test]
fn a_failed_check_goes_back_to_the_lead_with_its_output() {
    let scene = Scene::scripted([
        (
            "lead",
            vec![say("too soon"), use_tools([agent("w")]), say("mended")],
        ),
        ("w", vec![use_tools([bash("touch fixed")]), say("done")]),
    ]);
    let check = "echo run >> runs; ls fixed";

    let report = parse_json(&scene.run_ok(&["start", "--json", "--check", check, "[[lead]]"]));

    let calls = scene.service.calls_of("lead");
    assert_contains(&calls[0].new_input, &["this must pass", check]);
    assert_contains(&calls[1].new_input, &["You are not done", "No such file"]);
    assert_eq!(report["answer"], "mended");
    assert_eq!(report["check"]["passed"], true);
    assert_eq!(scene.read_file("runs"), "run\nrun\n");
}

#[test]
fn a_check_runs_as_often_as_its_rounds_say() {
    let scene = Scene::new(|_| say("done"));
    let runs = || scene.read_file("runs").lines().count();

    scene.run(&["start", "--check", COUNTED_FAILURE, "go"], EXIT_FAILED);
    assert_eq!(runs(), 3);

    scene.run(
        &[
            "start",
            "--check",
            COUNTED_FAILURE,
            "--check-rounds",
            "1",
            "go",
        ],
        EXIT_FAILED,
    );
    assert_eq!(runs(), 3 + 1);

    scene.start_detached(&["--check-rounds", "1"]);
    scene.run_worker(
        &["--check", COUNTED_FAILURE, "--check-rounds", "5"],
        EXIT_FAILED,
    );
    assert_eq!(runs(), 3 + 1 + 5);
}

#[test]
fn a_plain_resume_checks_again_what_the_user_has_mended() {
    let scene = Scene::new(|_| say("done"));
    scene.run(&["start", "--check", "ls fixed", "go"], EXIT_FAILED);
    let calls = scene.service.call_count();

    scene.write_file("fixed", "");
    let report = parse_json(&scene.run_ok(&["resume", "--json"]));

    assert_eq!(report["status"], "completed");
    assert_eq!(report["check"]["passed"], true);
    assert_eq!(scene.service.call_count(), calls);
}

#[test]
fn the_leads_check_may_build_in_a_team_that_only_reads() {
    let scene = Scene::new(|_| say("done"));

    scene.run_ok(&[
        "start",
        "--permission-mode",
        "readonly",
        "--check",
        "touch built",
        "go",
    ]);

    assert!(scene.exists("built"));
}

#[test]
fn an_agent_that_gives_up_spends_no_more() {
    let calls = [
        give_up("the tests contradict each other"),
        bash("touch late"),
    ];
    let scene = Scene::scripted([("w", vec![use_tools(calls)])]);
    scene.start_detached(&[]);

    let ended = scene.run_worker(&["--check", "touch checked"], EXIT_FAILED);

    assert_eq!(elements(&ended, "reason"), ["gave_up"]);
    assert_contains(&ended, &["the tests contradict each other"]);
    assert_contains(
        &scene.service.last_call().all_input,
        &["better than cheating"],
    );
    assert_eq!(scene.service.call_count(), 1);
    assert!(!scene.exists("late") && !scene.exists("checked"));
}

#[test]
fn only_an_agent_with_a_check_can_give_up() {
    let scene = Scene::unscripted();

    let results = scene.run_tools(&[], [give_up("tired")]);

    assert_tool_error(&results[0], &["no tool named GiveUp"]);
}

#[test]
fn a_lead_can_give_up_too() {
    let scene = Scene::new(|_| use_tools([give_up("there is no such test")]));

    let failed = scene.run(&["start", "--json", "--check", "false", "go"], EXIT_FAILED);

    assert_eq!(parse_json(&failed.stdout)["reason"], "gave_up");
    assert_contains(&failed.stderr, &["there is no such test"]);
}
