//! Agents that start agents: how deep they may go, and how a branch of them is stopped.

use crate::support::*;

fn can_delegate(scene: &Scene, tag: &str) -> bool {
    let first_call = &scene.service.calls_of(tag)[0];
    first_call.tool_names().contains(&"Agent")
}

/// Each agent starts a child whose tag has one more `x`. A parent that waits must free the slot.
#[test]
fn nesting_stops_at_the_depth_limit_even_with_one_slot() {
    let scene = Scene::new(|call| {
        if call.turn == 0 {
            use_tools([agent(&format!("{}x", call.tag))])
        } else {
            say("back")
        }
    });

    let limits = ["--max-depth", "2", "--max-workers", "1"];
    scene.run_ok(&[&["start", "--mode", "recursive", "[[x]]"], &limits[..]].concat());

    assert!(can_delegate(&scene, "x"));
    assert!(can_delegate(&scene, "xx"));
    assert!(!can_delegate(&scene, "xxx"));

    // The deepest agent calls the tool all the same, and gets no child.
    assert!(scene.service.calls_of("xxx")[1].tool_results[0].is_err());
    assert_eq!(scene.ps().len(), 3);
    let metadata = scene.read_json(scene.team_path("agents/xxx.meta.json"));
    assert_eq!(metadata["ancestors"], json!(["lead", "xx"]));
}

#[test]
fn the_coordinator_guards_the_depth_when_the_meta_file_lies() {
    let gate = Gate::default();
    let script = vec![
        say("hm").after(&gate),
        use_tools([agent("deeper")]),
        say("done"),
    ];
    let scene = Scene::scripted([("w", script)]);
    scene.start_with_worker(&["--mode", "recursive", "--max-depth", "1"]);
    scene.wait_for_calls(1);
    scene.run_ok(&["kill", "w"]);

    // The worker is told that it is at the top. Another mode in its transcript makes it choose
    // its tools anew.
    let metadata = scene.team_path("agents/w.meta.json");
    scene.replace_in_file(metadata, r#""depth": 1"#, r#""depth": 0"#);
    let transcript = scene.team_path("agents/w.jsonl");
    scene.replace_in_file(
        transcript,
        r#""mode":"recursive""#,
        r#""mode":"coordinator""#,
    );
    gate.open();
    scene.run_ok(&["resume", "w"]);
    scene.run_ok(&["send", "w", "go on"]);
    scene.run_ok(&["wait", "w"]);

    let delegation = &scene.service.last_call().tool_results[0];
    assert_tool_error(delegation, &["--max-depth"]);
}

#[test]
fn a_fork_starts_from_its_parents_request_and_cannot_fork() {
    let scene = Scene::new(|call| {
        // A fork inherits its parent's first reply, so its own first turn is number 1.
        let is_fork = call.all_input.contains("<fork-boilerplate>");
        let first_turn = if is_fork { 1 } else { 0 };
        if call.turn == first_turn {
            use_tools([agent_with("copy", json!({"subagent_type": "fork"}))])
        } else {
            say("done")
        }
    });

    scene.run_ok(&["start", "--mode", "recursive", "[[lead]]"]);

    // The two requests start alike, so the fork can use its parent's prompt cache.
    let calls = scene.service.calls();
    let parent_request = &calls[0].body;
    let fork_request = &calls[1].body;
    assert_eq!(fork_request["system"], parent_request["system"]);
    assert_eq!(fork_request["tools"], parent_request["tools"]);
    assert_eq!(fork_request["messages"][0], parent_request["messages"][0]);

    assert_tool_error(&calls[2].tool_results[0], &["A fork cannot fork"]);
    assert_eq!(scene.ps().len(), 2);
}

#[test]
fn a_background_agent_starts_no_background_agent() {
    let scene = Scene::scripted([
        (
            "lead",
            vec![use_tools([background_agent("mid")]), say("ok")],
        ),
        (
            "mid",
            vec![use_tools([background_agent("leaf")]), say("ok")],
        ),
    ]);

    scene.run_ok(&["start", "--mode", "recursive", "[[lead]]"]);

    let delegation = &scene.service.calls_of("mid")[1].tool_results[0];
    assert_tool_error(delegation, &["background"]);
}

#[test]
fn task_stop_takes_the_whole_subtree() {
    let gate = Gate::default();
    let start_mid = use_tools([background_agent("mid")]);
    let stop_mid = use_tools([tool("TaskStop", json!({"task_id": "mid"}))]);
    let scene = Scene::scripted([
        ("lead", vec![start_mid, stop_mid.after(&gate), say("ok")]),
        ("mid", vec![use_tools([agent("leaf")])]),
        ("leaf", vec![use_tools([bash("sleep 300")])]),
    ]);
    let team = scene.launch(&["start", "--mode", "recursive", "[[lead]]"]);
    wait_for("the grandchild's command", || scene.is_running("sleep 300"));

    gate.open();
    team.finish(EXIT_OK);

    assert_eq!(scene.ps_row("mid")["status"], "killed");
    assert_eq!(scene.ps_row("leaf")["status"], "killed");
}
