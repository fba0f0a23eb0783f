//! Who gets the team's memory, and when a dream runs.

use crate::support::*;

const MEMORY: &str = "Quinces need cooking.";

fn is_dream(call: &Call) -> bool {
    call.all_input.contains("Write the new memory")
}

fn team_that_learns() -> Scene {
    Scene::new(|call| match is_dream(call) {
        true => say(MEMORY),
        false => say("done"),
    })
}

#[test]
fn the_lead_is_told_once_and_again_after_a_fresh_start() {
    let scene = team_that_learns();
    let times_told = || occurrences(&scene.service.last_call().body.to_string(), MEMORY);
    scene.run_ok(&["start", "Taste it."]);
    assert_contains(&scene.run(&["memory"], EXIT_OK).stderr, &["no memory yet"]);
    scene.run_ok(&["dream"]);

    for args in [
        &["start", "Again."][..],
        &["start", "Again."],
        &["start", "--fresh", "Again."],
    ] {
        scene.run_ok(args);

        assert_eq!(times_told(), 1);
    }
    assert_eq!(scene.run_ok(&["memory"]), MEMORY);
}

#[test]
fn a_fresh_start_in_another_workspace_forgets_the_memory() {
    let scene = team_that_learns();
    scene.run_ok(&["start", "Taste it."]);
    scene.run_ok(&["dream"]);
    scene.write_file("other/a.txt", "");

    let mut start = scene.command(&["start", "--fresh", "Again."]);
    let elsewhere = start.get_current_dir().unwrap().join("other");
    scene
        .launch_command(start.current_dir(elsewhere))
        .finish(EXIT_OK);

    assert_lacks(&scene.service.last_call().body.to_string(), &[MEMORY]);
}

#[test]
fn a_dream_uses_the_model_that_the_team_had() {
    let scene = team_that_learns();
    scene.run_ok(&["start", "--model", "anthropic/chosen", "Taste it."]);

    scene.run_ok(&["dream"]);

    assert_eq!(scene.service.last_call().body["model"], "chosen");
}

#[test]
fn a_dream_comes_by_itself_after_enough_work_and_is_no_prompt() {
    let scene = team_that_learns();
    scene.write_user_config("dream_after = 2");
    let dreams = || {
        scene
            .service
            .calls()
            .iter()
            .filter(|call| is_dream(call))
            .count()
    };

    for expected_dreams in [0, 1, 1, 2] {
        assert_eq!(scene.run_ok(&["start", "Taste it."]), "done");

        assert_eq!(dreams(), expected_dreams);
    }
    let points = parse_json(&scene.run_ok(&["history", "--json"]));
    assert_eq!(points.as_array().unwrap().len(), 4);
}
