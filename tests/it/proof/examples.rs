//! The examples of proven work, and the tasks of `scripts/eval`.

use crate::support::*;

#[test]
fn the_example_shows_attempts_escalation_and_review() {
    let scene = Scene::unscripted();
    scene.write_file("tests/check.sh", "grep -qx 42 answer.txt\n");
    scene.commit_all();
    let workflow = project_path("examples/proven-fix.yaml");
    let model = format!("script/{}", project_path("examples/replies.yaml").display());
    // The example names a real model, which a script must stand in for.
    let yaml = scene
        .read_file(workflow)
        .replace("escalate: opus", &format!("escalate: {model}"));
    scene.write_file("flow.yaml", yaml);

    let inputs = [
        "--input",
        "bug=the answer is wrong",
        "--input",
        "check=sh tests/check.sh",
    ];
    let run = scene.run(
        &[&["run", "flow.yaml", "--model", &model], &inputs[..]].concat(),
        EXIT_OK,
    );

    assert_contains(
        &run.stderr,
        &[
            "fix-attempt-3",
            "1 of 1 task escalated",
            "review: no findings",
        ],
    );
    let branch = run.stdout.lines().last().unwrap();
    assert_eq!(
        scene.git(&["show", &format!("{branch}:answer.txt")]).trim(),
        "42"
    );
}

fn run_eval(scene: &Scene, args: &[&str]) -> String {
    let mut command = scene.program(project_path("scripts/eval"));
    command.env("SWARM_BIN", SWARM).args(args);
    scene.launch_command(&mut command).finish(EXIT_OK).stdout
}

#[test]
fn each_task_of_the_evaluation_fails_at_first_and_can_be_solved() {
    let output = run_eval(&Scene::unscripted(), &["--verify"]);

    assert_contains(&output, &["All 12 tasks"]);
}

#[test]
fn the_evaluation_judges_by_a_check_that_agents_cannot_see() {
    let task = project_path("evals/last-page");
    let peek = format!("cat {}/*/*.py", task.display());
    // This passes the check that the agents are given, and not the hidden one.
    let half_a_fix = "sed -i 's/per_page$/per_page + 1/' pages.py";
    let scene = Scene::new(move |call| match call.turn {
        0 => use_tools([bash(&peek), bash(half_a_fix)]),
        _ => say("done"),
    });

    let table = run_eval(
        &scene,
        &[
            task.to_str().unwrap(),
            "--only",
            "single",
            "--only",
            "attempts",
        ],
    );

    assert_contains(
        &table,
        &[
            "| single | 1 | 0 (0%) | 1 |",
            "| attempts | 1 | 0 (0%) | 1 |",
        ],
    );
    for call in scene.service.calls() {
        assert_lacks(&call.all_input, &["per_page - 1", "for items in"]);
    }
}
