//! `swarm run`, and the examples.

use crate::support::*;

fn example(name: &str, inputs: &[&str]) -> (Scene, String) {
    let (scene, folder) = (
        Scene::scripted([]),
        concat!(env!("CARGO_MANIFEST_DIR"), "/examples"),
    );
    scene.write_file("src/a file.rs", "fn main() {}");
    scene.commit_all();
    let (file, model) = (
        format!("{folder}/{name}.yaml"),
        format!("script/{folder}/replies.yaml"),
    );
    let inputs = inputs.iter().flat_map(|input| ["--input", input]);
    let out = scene.run_ok(&Vec::from_iter(
        ["run", &file, "--model", &model].into_iter().chain(inputs),
    ));
    (scene, out)
}

#[test]
fn the_security_review_example() {
    let (scene, out) = example("security-review", &[]);
    assert_eq!(out, "One flaw holds up.");
    let brief = scene.run_ok(&["logs", "report"]);
    assert!(
        brief.contains("of 2 files") && brief.contains("line 1 trusts") && !brief.contains("CLEAN"),
        "{brief}"
    );
}

#[test]
fn the_write_and_review_example() {
    let (scene, out) = example("write-and-review", &["topic=errors"]);
    assert_eq!(out, "A better draft.");
    assert_contains(
        &scene.run_ok(&["logs", "write-2"]),
        &["A first draft.", "REVISE: line 1"],
    );
}

#[test]
fn the_coder_and_tester_example() {
    let (scene, out) = example(
        "coder-and-tester",
        &["feature=x", "tests=grep -q feature feature.txt"],
    );
    assert_eq!(
        out,
        "I found the feature. SETTLED\nThe work is on the branch swarm/t/coder."
    );
    assert_eq!(
        scene.git(&["show", "swarm/t/coder:feature.txt"]),
        "the feature"
    );
}

#[test]
fn a_failed_step_skips_what_needs_it_and_the_next_run_takes_it_up() {
    let scene = Scene::scripted([]);
    scene.write_file(
        "flow.yaml",
        "steps:
  once:    {run: echo x >> once}
  never:   {run: touch never, when: 'false'}
  flaky:   {needs: [once, never], run: echo x >> tries; echo why >&2; test $(wc -l < tries) = 3, retries: 1}
  last:    {needs: flaky, for_each: [1, 2, 3], when: item != 2, run: 'echo {{ item }} | tee -a last'}
",
    );
    assert_contains(
        &scene.run(&["run", "flow.yaml"], 1).stderr,
        &["step flaky: the command exited with status 1: why"],
    );
    assert!(!scene.work.join("last").exists());
    assert_eq!(scene.run_ok(&["run", "flow.yaml"]), "1\n3");
    assert_eq!(
        (&*scene.read_file("once"), scene.work.join("never").exists()),
        ("x\n", false)
    );
    scene.run(&["run", "flow.yaml"], 1);
    assert_eq!(scene.read_file("once"), "x\nx\n");
}

#[test]
fn a_command_that_a_crash_cut_short_is_run_again_and_not_in_silence() {
    let scene = Scene::scripted([]);
    scene.write_file(
        "flow.yaml",
        "steps:\n  a: {run: echo a >> log}\n  b: {needs: a, run: 'test -e go || sleep 300; cat log'}\n",
    );
    let first = scene.launch(&["run", "flow.yaml"]);
    wait_for("the command", || scene.is_running("sleep 300"));
    signal(first.pid(), Signal::SIGKILL);
    first.wait();
    scene.write_file("go", "");
    let second = scene.run(&["run", "flow.yaml"], 0);
    assert_eq!(second.stdout, "a");
    assert_contains(
        &second.stderr,
        &["step b was interrupted, and is run again"],
    );
}

#[test]
fn loops_nest_and_are_bounded() {
    let scene = Scene::scripted([]);
    scene.write_file(
        "flow.yaml",
        "steps:
  outer: {run: 'printf o >> log'}
  inner: {needs: outer, run: 'printf {{ round }} >> log', repeat: {while: 'true', max_rounds: 2}}
  end:   {needs: inner, run: 'true', repeat: {from: outer, while: round < 2, max_rounds: 9}}
  after: {needs: outer, run: cat log}
",
    );
    assert_eq!(scene.run_ok(&["run", "flow.yaml"]), "o12o12");
    assert_contains(
        &scene.run_ok(&["graph", "flow.yaml"]),
        &[
            "outer_ --> inner_",
            "end_ -. \"while round #60; 2, 9 rounds at most\" .-> outer_",
        ],
    );
}

#[test]
fn an_unknown_type_or_model_is_found_before_anything_runs() {
    let scene = Scene::scripted([]);
    for (field, word) in [
        ("agent: Explor", "Explore"),
        ("model: nowhere/x", "no provider"),
    ] {
        scene.write_file(
            "flow.yaml",
            format!("steps:\n  a: {{run: touch ran}}\n  b: {{needs: a, prompt: x, {field}}}\n"),
        );
        assert_contains(
            &scene.run(&["run", "flow.yaml"], 2).stderr,
            &["flow.yaml:3: b:", word],
        );
    }
    assert!(!scene.work.join("ran").exists());
}

#[test]
fn a_step_that_never_stops_printing_is_ended() {
    let scene = Scene::new(|_| say("unused"));
    scene.write_file("flow.yaml", "steps: {a: {run: 'yes'}}");
    assert_contains(
        &scene.run(&["run", "flow.yaml"], 1).stderr,
        &["more than 4 MiB"],
    );
    assert_eq!(scene.processes(), []);
}
