//! Maps, workflows, dreams, merges and checks, as requests that any client can make.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;

use crate::support::*;

/// Asks on the control socket, as a client other than `swarm` would, and returns the answer.
fn ask(scene: &Scene, request: Value) -> Value {
    let mut socket = UnixStream::connect(scene.team_path("control.sock")).unwrap();
    writeln!(socket, "{}", json!({"ask": {"id": 1, "request": request}})).unwrap();

    let mut line = String::new();
    BufReader::new(socket).read_line(&mut line).unwrap();
    parse_json(&line)["answer"]["answer"].take()
}

/// Asks for an operation, asserts that it was carried out, and returns the response.
#[track_caller]
fn operate(scene: &Scene, operation: Value) -> Value {
    let mut answer = ask(scene, json!({"operation": operation}));
    assert!(answer.get("Ok").is_some(), "{answer}");
    answer["Ok"].take()
}

/// Waits for the task that a response names, and returns the notification of its success.
#[track_caller]
fn wait_for_task(scene: &Scene, started: &Value) -> String {
    scene.run_ok(&["wait", started["task"].as_str().unwrap()])
}

/// Returns the journal's entries of one kind.
fn events(scene: &Scene, kind: &str) -> Vec<Value> {
    let mut entries = scene.journal();
    entries.retain(|entry| entry["event"] == kind);
    entries
}

/// A team that is up, in which the agents `a` and `b` have each made a file of their own name.
fn team_with_two_branches() -> Scene {
    let scene = Scene::new(|call| match call.turn {
        0 => use_tools([write(&call.tag, "a feature")]),
        _ => say("done"),
    });
    scene.commit_all();
    scene.start_detached(&[]);
    for name in ["a", "b"] {
        let prompt = format!("[[{name}]]");
        scene.run_ok(&["spawn", "--isolation", "worktree", "--name", name, &prompt]);
        scene.run_ok(&["wait", name]);
    }
    scene
}

#[test]
fn a_map_that_a_client_asks_for_is_the_map_of_the_command() {
    let scene = Scene::new(|call| say(format!("seen {}", call.tag)));
    scene.start_detached(&[]);

    let map = json!({"prompt": "[[{}]]", "items": {"words": ["notes.txt", "b"]}});
    let response = operate(&scene, json!({"map": map}));
    wait_for_task(&scene, &response["plan_started"]);

    let again = scene.run(&["map", "[[{}]]", "notes.txt", "b"], EXIT_OK);
    assert_eq!(again.stdout, "## notes.txt\nseen notes.txt\n## b\nseen b");
    assert_contains(&again.stderr, &["2 of 2 items completed, 2 reused"]);
    assert_eq!(scene.service.call_count(), 2);

    // The file in which the command handed over its items is gone, and the one plan is left.
    let plans = std::fs::read_dir(scene.team_path("plans")).unwrap();
    assert_eq!(plans.count(), 1);
}

#[test]
fn a_client_can_run_a_workflow_and_then_a_dream() {
    let scene = Scene::new(|_| say("it is quince"));
    scene.start_detached(&[]);

    let yaml = "steps:\n  look:\n    prompt: What is the word?\n";
    let workflow = json!({"source": "look.yaml", "yaml": yaml});
    let response = operate(&scene, json!({"workflow": workflow}));
    let notification = wait_for_task(&scene, &response["plan_started"]);
    assert_contains(&notification, &["it is quince"]);

    let response = operate(&scene, json!({"dream": {}}));
    wait_for_task(&scene, &response["started"]);
    assert_contains(&scene.service.last_call().all_input, &["What is the word?"]);
    assert_contains(&scene.read_file(scene.team_path("MEMORY.md")), &["quince"]);
}

#[test]
fn a_mistake_in_an_operation_is_refused_and_starts_no_task() {
    let scene = Scene::unscripted();
    scene.start_detached(&[]);

    let operations = [
        json!({"map": {"prompt": "go", "items": {"words": ["a"]}, "agent_type": "unknown"}}),
        json!({"map": {"prompt": "go", "items": {"words": ["a"]}, "schema": "{"}}),
        json!({"map": {"prompt": "go", "items": {"staged": 7}}}),
        json!({"workflow": {"source": "bad.yaml", "yaml": "steps: 3"}}),
    ];
    for operation in operations {
        let answer = ask(&scene, json!({"operation": operation}));
        assert!(answer["Err"]["mistake"].is_string(), "{answer}");
    }
    assert!(events(&scene, "task_created").is_empty());
}

#[test]
fn a_client_can_add_a_teammate_and_renew_the_budget() {
    let scene = Scene::unscripted();
    scene.start_detached(&[]);

    let teammates = json!([{"name": "writer", "agent_type": "general-purpose"}]);
    let added = ask(&scene, json!({"add_teammates": teammates}));
    let renewed = ask(&scene, json!("renew_budget"));

    assert_eq!([added["Ok"].clone(), renewed["Ok"].clone()], ["done"; 2]);
    scene.wait_for_pid("writer");
    assert_eq!(events(&scene, "budget_renewed").len(), 1);
}

#[test]
fn a_client_can_merge_and_check() {
    let scene = team_with_two_branches();

    let merged = operate(&scene, json!({"merge": {"agent": "a"}}));
    let checked = operate(&scene, json!({"check": {"command": "cat a; test -e b"}}));

    assert_eq!(merged["merged"]["verdict"]["kind"], "merged");
    assert_eq!(checked["checked"]["output"], "a feature");
    assert_eq!(checked["checked"]["failure"], "exited with status 1");
}

#[test]
fn merges_are_in_the_journal_with_the_team_up_or_down() {
    let mut scene = team_with_two_branches();
    // The coordinator that is up was started without this variable.
    scene.set_env("FLAVOUR", "quince");
    let check = r#"test "$FLAVOUR" = quince && test -z "$ANTHROPIC_API_KEY""#;

    assert_eq!(scene.run_ok(&["merge", "a", "--check", check]), "a: merged");
    scene.run_ok(&["stop"]);
    let workers_started = events(&scene, "worker_started").len();
    let down = scene.run(&["merge", "b", "--check", check], EXIT_OK);

    assert_eq!(down.stdout, "b: merged");
    assert_eq!(down.stderr, "");
    assert_eq!(events(&scene, "worker_started").len(), workers_started);
    assert_eq!(events(&scene, "check_ended").len(), 2);
    let merges = events(&scene, "merge_ended");
    assert_eq!(merges.len(), 2);
    for (merge, source) in merges.iter().zip(["a", "b"]) {
        assert_eq!(merge["by"], "user");
        assert_eq!(merge["merge"]["source"], source);
        assert_eq!(merge["merge"]["verdict"]["kind"], "merged");
    }
}

#[test]
fn a_merge_goes_on_when_the_team_is_stopped_under_it() {
    let scene = team_with_two_branches();
    let go_on = scene.path("go-on");
    let check = format!("until test -e {}; do sleep 0.02; done", go_on.display());
    let merge = scene.launch(&["merge", "a", "b", "--check", &check]);
    wait_for("the check", || !events(&scene, "check_started").is_empty());

    scene.run_ok(&["stop"]);
    scene.write_file(&go_on, "");

    assert_eq!(merge.finish(EXIT_OK).stdout, "a: merged\nb: merged");
}

#[test]
fn the_check_of_the_leads_work_is_in_the_journal() {
    let scene = Scene::new(|_| say("done"));

    let failed = scene.run(&["start", "--check", "echo red; false", "go"], EXIT_FAILED);

    let last_lines: Vec<&str> = failed.stderr.lines().rev().take(3).collect();
    let verdict = "swarm: the check `echo red; false` exited with status 1";
    assert_eq!(last_lines[..2], [verdict, "red"]);
    assert_contains(last_lines[2], &["Tasks: 1 failed"]);

    assert_eq!(events(&scene, "check_started").len(), 3);
    let ended = &events(&scene, "check_ended")[0];
    assert_eq!(ended["by"], "lead");
    assert_eq!(ended["check"]["output"], "red");
}

#[test]
fn a_signal_ends_the_check_of_the_leads_work() {
    let scene = Scene::new(|_| say("done"));
    let start = scene.launch(&["start", "--check", "sleep 300", "go"]);
    wait_for("the check", || scene.is_running("sleep 300"));

    signal(start.pid(), Signal::SIGINT);

    assert_eq!(start.finish(EXIT_INTERRUPTED).stdout, "");
    wait_for("the check to end", || !scene.is_running("sleep 300"));
}
