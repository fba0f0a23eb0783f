//! `swarm run`, and the examples.

use crate::support::*;

/// A repository with two files, for an example to work on.
fn small_repository() -> Scene {
    let scene = Scene::unscripted();
    scene.write_file("src/a file.rs", "fn main() {}");
    scene.commit_all();
    scene
}

/// Runs a workflow of `examples/` with the scripted replies beside it, and returns its output.
#[track_caller]
fn run_example(scene: &Scene, name: &str, inputs: &[&str]) -> String {
    let examples = project_path("examples");
    let workflow = format!("{}/{name}.yaml", examples.display());
    let model = format!("script/{}/replies.yaml", examples.display());

    let mut args = vec!["run", &workflow, "--model", &model];
    for input in inputs {
        args.extend(["--input", input]);
    }
    scene.run_ok(&args)
}

/// A scene with this workflow in `flow.yaml`. The model is not called.
fn with_workflow(yaml: &str) -> Scene {
    let scene = Scene::unscripted();
    scene.write_file("flow.yaml", yaml);
    scene
}

#[test]
fn the_security_review_example_reports_only_the_flaws() {
    let scene = small_repository();

    let output = run_example(&scene, "security-review", &[]);

    assert_eq!(output, "One flaw holds up.");
    let report_transcript = scene.run_ok(&["logs", "report"]);
    assert_contains(&report_transcript, &["of 2 files", "line 1 trusts"]);
    assert_lacks(&report_transcript, &["CLEAN"]);
}

#[test]
fn the_write_and_review_example_revises_its_draft() {
    let scene = small_repository();

    let output = run_example(&scene, "write-and-review", &["topic=errors"]);

    assert_eq!(output, "A better draft.");
    let second_round = scene.run_ok(&["logs", "write-2"]);
    assert_contains(&second_round, &["A first draft.", "REVISE: line 1"]);
}

#[test]
fn the_coder_and_tester_example_leaves_its_work_on_a_branch() {
    let scene = small_repository();

    let inputs = ["feature=x", "tests=grep -q feature feature.txt"];
    let output = run_example(&scene, "coder-and-tester", &inputs);

    assert_eq!(
        output,
        "I found the feature. SETTLED\nThe work is on the branch swarm/t/coder."
    );
    let committed = scene.git(&["show", "swarm/t/coder:feature.txt"]);
    assert_eq!(committed, "the feature");
}

/// The step `flaky` is tried twice in each run, and passes only on its third try of all.
#[test]
fn a_failed_step_skips_what_needs_it_and_the_next_run_takes_it_up() {
    const WORKFLOW: &str = "\
steps:
  once:
    run: echo x >> once
  never:
    when: 'false'
    run: touch never
  flaky:
    needs: [once, never]
    run: echo x >> tries; echo why >&2; test $(wc -l < tries) = 3
    retries: 1
  last:
    needs: flaky
    for_each: [1, 2, 3]
    when: item != 2
    run: 'echo {{ item }} | tee -a last'
";
    let scene = with_workflow(WORKFLOW);

    let first_run = scene.run(&["run", "flow.yaml"], EXIT_FAILED);
    assert_contains(
        &first_run.stderr,
        &["step flaky: the command exited with status 1: why"],
    );
    assert!(!scene.exists("last"));

    // The second run goes on from the step that failed.
    assert_eq!(scene.run_ok(&["run", "flow.yaml"]), "1\n3");
    assert_eq!(scene.read_file("once"), "x\n");
    assert!(!scene.exists("never"));

    // After a run that finished, the next starts from the beginning.
    scene.run(&["run", "flow.yaml"], EXIT_FAILED);
    assert_eq!(scene.read_file("once"), "x\nx\n");
}

#[test]
fn a_command_that_a_crash_cut_short_is_run_again_and_not_in_silence() {
    const WORKFLOW: &str = "\
steps:
  a: {run: echo a >> log}
  b: {needs: a, run: 'test -e go || sleep 300; cat log'}
";
    let scene = with_workflow(WORKFLOW);
    let first_run = scene.launch(&["run", "flow.yaml"]);
    wait_for("the command", || scene.is_running("sleep 300"));
    signal(first_run.pid(), Signal::SIGKILL);
    first_run.wait();

    scene.write_file("go", "");
    let second_run = scene.run(&["run", "flow.yaml"], EXIT_OK);

    assert_eq!(second_run.stdout, "a");
    assert_contains(
        &second_run.stderr,
        &["step b was interrupted, and is run again"],
    );
}

#[test]
fn loops_nest_and_are_bounded() {
    const WORKFLOW: &str = "\
steps:
  outer: {run: 'printf o >> log'}
  inner: {needs: outer, run: 'printf {{ round }} >> log', repeat: {while: 'true', max_rounds: 2}}
  end:   {needs: inner, run: 'true', repeat: {from: outer, while: round < 2, max_rounds: 9}}
  after: {needs: outer, run: cat log}
";
    let scene = with_workflow(WORKFLOW);

    assert_eq!(scene.run_ok(&["run", "flow.yaml"]), "o12o12");

    let graph = scene.run_ok(&["graph", "flow.yaml"]);
    let loop_edge = r#"end_ -. "while round #60; 2, 9 rounds at most" .-> outer_"#;
    assert_contains(&graph, &["outer_ --> inner_", loop_edge]);
}

#[test]
fn an_unknown_type_or_model_is_found_before_anything_runs() {
    const FIRST_STEP: &str = "steps:\n  a: {run: touch ran}\n";
    let scene = Scene::unscripted();

    for (bad_field, hint) in [
        ("agent: Explor", "Explore"),
        ("model: nowhere/x", "no provider"),
    ] {
        let workflow = format!("{FIRST_STEP}  b: {{needs: a, prompt: x, {bad_field}}}\n");
        scene.write_file("flow.yaml", workflow);

        let refused = scene.run(&["run", "flow.yaml"], EXIT_USAGE);

        assert_contains(&refused.stderr, &["flow.yaml:3: b:", hint]);
        assert!(!scene.exists("ran"));
    }
}

#[test]
fn a_step_that_never_stops_printing_is_ended() {
    let scene = with_workflow("steps: {a: {run: 'yes'}}");

    let failed = scene.run(&["run", "flow.yaml"], EXIT_FAILED);

    assert_contains(&failed.stderr, &["more than 4 MiB"]);
    assert_eq!(scene.processes(), []);
}
