//! Hooks: what they are told, and what their answers do.

use super::*;

/// Gives the user these hooks, each as its event, its matcher and its handler.
fn set_hooks(scene: &Scene, hooks: &[(&str, &str, Value)]) {
    let mut events = serde_json::Map::new();
    for (event, matcher, handler) in hooks {
        let groups = events.entry(*event).or_insert(json!([]));
        groups
            .as_array_mut()
            .unwrap()
            .push(json!({"matcher": matcher, "hooks": [handler]}));
    }
    scene.write_file(USERS_SETTINGS, json!({"hooks": events}).to_string());
}

fn command(script: &str) -> Value {
    json!({"type": "command", "command": script})
}

/// A hook that prints this JSON.
fn printing(output: Value) -> Value {
    json!({"type": "command", "command": "echo", "args": [output.to_string()]})
}

/// A hook that adds its input to the log that [`logged`] reads.
fn logging() -> Value {
    command("cat >> ~/hooks.jsonl")
}

fn logged(scene: &Scene) -> Vec<Value> {
    parse_json_lines(&scene.read_file("../home/hooks.jsonl"))
}

#[test]
fn each_event_comes_in_its_turn_with_its_input() {
    let scene = Scene::scripted([
        ("lead", vec![use_tools([agent("w")]), say("all done")]),
        ("w", vec![use_tools([read("notes.txt")]), say("my part")]),
    ]);
    let events = [
        "SessionStart",
        "UserPromptSubmit",
        "SubagentStart",
        "PreToolUse",
        "PostToolUse",
        "SubagentStop",
        "Stop",
        "SessionEnd",
    ];
    let matcher = |event: &str| {
        if event.ends_with("ToolUse") {
            "Read"
        } else {
            ""
        }
    };
    set_hooks(
        &scene,
        &events.map(|event| (event, matcher(event), logging())),
    );

    scene.run_ok(&["start", "[[lead]]"]);

    let log = logged(&scene);
    assert_eq!(
        Vec::from_iter(log.iter().map(|input| &input["hook_event_name"])),
        events
    );
    assert_eq!(log[0]["source"], "startup");
    assert_eq!(log[1]["prompt"], "[[lead]]");
    assert_eq!(
        log[3]["tool_input"]["file_path"],
        json!(scene.work.join("notes.txt"))
    );
    assert_eq!(log[3]["agent_type"], "general-purpose");
    assert_contains(&log[4]["tool_response"].to_string(), &["quince"]);
    assert_eq!(log[5]["last_assistant_message"], "my part");
    assert_eq!(log[6]["agent_id"], Value::Null);

    scene.run_ok(&["start", "again"]);
    let later = &logged(&scene)[events.len()];
    assert_eq!(later["source"], "resume");
    assert_eq!(later["session_id"], log[0]["session_id"]);
}

#[test]
fn a_hook_blocks_or_rewrites_a_call_and_the_rules_judge_what_it_wrote() {
    let check = agent_with("w", json!({"check": "true && rm notes.txt"}));
    let scene = lead_calling([
        bash("rm notes.txt"),
        check,
        bash("echo one"),
        bash("echo two"),
        read("notes.txt"),
    ]);
    let only_if = |rule: &str, mut handler: Value| {
        handler["if"] = json!(rule);
        handler
    };
    let rewriting = |script: &str| {
        let output = json!({"permissionDecision": "allow", "updatedInput": {"command": script}});
        printing(json!({"hookSpecificOutput": output}))
    };
    let after = json!({"updatedToolOutput": "replaced", "additionalContext": "a-fact"});
    set_hooks(
        &scene,
        &[
            (
                "PreToolUse",
                "Bash",
                only_if("Bash(rm *)", command("echo not that >&2; exit 2")),
            ),
            (
                "PreToolUse",
                "Bash",
                only_if("Bash(echo one)", rewriting("echo other")),
            ),
            (
                "PreToolUse",
                "Bash",
                only_if("Bash(echo two)", rewriting("git push")),
            ),
            (
                "PostToolUse",
                "Re.d",
                printing(json!({"hookSpecificOutput": after})),
            ),
        ],
    );

    let results = run_lead(
        &scene,
        &["--permission-mode", "ask", "--deny", "Bash(git push *)"],
    )
    .results;

    assert_tool_error(&results[0], &["not that"]);
    assert_tool_error(&results[1], &["not that"]);
    assert_tool_output(&results[2], &["other"]);
    assert_tool_error(&results[3], &["forbids"]);
    assert_tool_output(&results[4], &["replaced", "a-fact"]);
}

#[test]
fn a_hook_that_fails_or_hangs_is_reported_and_blocks_nothing() {
    let scene = lead_calling([bash("echo ran")]);
    let hanging = json!({"command": "sleep 987", "timeout": 0.2});
    set_hooks(
        &scene,
        &[
            ("PreToolUse", "", hanging),
            ("PreToolUse", "", command("no-such-program")),
        ],
    );

    let run = run_lead(&scene, &[]);

    assert_tool_output(&run.results[0], &["ran"]);
    assert_contains(
        &run.stderr,
        &[
            "`sleep 987` timed out",
            "`no-such-program` exited with status 127",
        ],
    );
    assert_eq!(scene.processes(), []);
}

#[test]
fn a_crash_during_a_guard_does_not_let_the_call_through() {
    let scene = Scene::scripted([("w", vec![use_tools([write("made", "")]), say("done")])]);
    let guard = "mkdir ~/first && sleep 987; echo frozen >&2; exit 2";
    set_hooks(&scene, &[("PreToolUse", "Write", command(guard))]);

    let task = scene.start_with_worker(&[]);
    wait_for("the guard", || scene.is_running("sleep 987"));
    scene.crash("w");
    scene.run_ok(&["wait", &task]);

    assert_tool_error(&scene.service.last_call().tool_results[0], &["frozen"]);
    assert!(!scene.exists("made"));
    assert!(!scene.is_running("sleep 987"));
}

#[test]
fn a_hook_sees_its_agents_worktree_gets_no_key_and_ends_with_the_task() {
    let scene = Scene::scripted([(
        "w",
        vec![use_tools([write("made", "in-worktree")]), say("done")],
    )]);
    scene.commit_all();
    // Neither file is committed, so git brings neither into the worktree.
    let hooks = json!({"PostToolUse": [{"hooks": [command("sh .claude/hooks/after.sh")]}]});
    scene.write_file(SETTINGS, json!({"hooks": hooks}).to_string());
    let script = "sleep 987 & echo \"$(cat made) <$ANTHROPIC_API_KEY>\" >&2; exit 2";
    scene.write_file(".claude/hooks/after.sh", script);

    scene.start_detached(&["--trust"]);
    let task = scene.run_ok(&["spawn", "--name", "w", "--isolation", "worktree", "[[w]]"]);
    scene.run_ok(&["wait", &task]);

    assert_tool_output(
        &scene.service.last_call().tool_results[0],
        &["in-worktree <>"],
    );
    assert!(!scene.is_running("sleep 987"));
    assert_lacks(&scene.run_ok(&["diff", "w"]), &["after.sh"]);
}

#[test]
fn a_stop_hook_sends_the_model_back_eight_times_at_most() {
    let scene = Scene::scripted([("lead", vec![say("done")])]);
    set_hooks(
        &scene,
        &[(
            "Stop",
            "",
            command("cat >> ~/hooks.jsonl; echo run the tests >&2; exit 2"),
        )],
    );

    let run = run_lead(&scene, &[]);

    assert_eq!(
        occurrences(&scene.service.last_call().all_input, "run the tests"),
        8
    );
    let log = logged(&scene);
    assert_eq!(
        [&log[0]["stop_hook_active"], &log[1]["stop_hook_active"]],
        [false, true]
    );
    assert_contains(&run.stderr, &["back 8 times, and still objects"]);
}

#[test]
fn a_blocked_prompt_never_reaches_the_model_and_a_hook_can_end_the_run() {
    let scene = lead_calling([read("notes.txt")]);
    let judge = "if grep -q password; then echo no secrets >&2; exit 2; else echo a-fact; fi";
    let halt = printing(json!({"continue": false, "stopReason": "enough"}));
    set_hooks(
        &scene,
        &[
            ("UserPromptSubmit", "", command(judge)),
            ("PostToolUse", "", halt),
        ],
    );

    let blocked = scene.run(
        &["start", "--mode", "recursive", "my password"],
        EXIT_FAILED,
    );
    assert_contains(&blocked.stderr, &["a hook blocks the prompt: no secrets"]);
    assert_eq!(scene.service.call_count(), 0);

    let halted = scene.run(&["start", "--mode", "recursive", "[[lead]]"], EXIT_FAILED);
    assert_contains(&halted.stderr, &["stopped by a hook: enough"]);
    assert_eq!(scene.service.call_count(), 1);
    let told = scene.service.last_call().all_input;
    assert_contains(&told, &["a-fact"]);
    assert_lacks(&told, &["my password"]);
}

#[test]
fn agents_wait_for_the_start_of_the_session_and_the_coordinator_does_not() {
    let scene = lead_calling([bash("echo $COLOUR")]);
    let script = "until [ -e ~/go ]; do sleep 0.01; done; echo export COLOUR=teal >> $CLAUDE_ENV_FILE; echo a-fact";
    set_hooks(&scene, &[("SessionStart", "startup", command(script))]);

    scene.start_detached(&["--mode", "recursive", "[[lead]]"]);
    scene.wait_for_pid("lead");
    scene.run_ok(&["send", "user", "the coordinator answers"]);
    assert_eq!(scene.service.call_count(), 0);
    scene.write_file("../home/go", "");
    scene.run_ok(&["wait", "lead"]);

    let call = scene.service.last_call();
    assert_eq!(occurrences(&call.all_input, "a-fact"), 1);
    assert_tool_output(&call.tool_results[0], &["teal"]);
}

#[test]
fn a_hook_can_put_a_call_to_the_user_who_is_then_notified() {
    let scene = Scene::scripted([("w", vec![use_tools([read("notes.txt")]), say("done")])]);
    let output = json!({"permissionDecision": "ask", "permissionDecisionReason": "it is private"});
    let asking = printing(json!({"hookSpecificOutput": output}));
    let notify = command("cat > ~/draft && mv ~/draft ~/hooks.jsonl");
    set_hooks(
        &scene,
        &[
            ("PreToolUse", "", asking),
            ("Notification", "permission_prompt", notify),
        ],
    );

    let task = scene.start_with_worker(&[]);
    wait_for("the notification", || scene.exists("../home/hooks.jsonl"));

    assert_contains(
        &logged(&scene)[0]["message"].to_string(),
        &["w needs your permission", "it is private"],
    );
    scene.run_ok(&["approve"]);
    scene.run_ok(&["wait", &task]);
    assert_tool_output(&scene.service.last_call().tool_results[0], &["quince"]);
}

#[test]
fn an_async_hook_is_not_waited_for_and_may_finish_after_the_last_word() {
    let scene = lead_calling([bash("touch go")]);
    let waiting =
        json!({"command": "until [ -e go ]; do sleep 0.01; done; touch ~/first", "async": true});
    let last = json!({"command": "touch ~/last", "async": true});
    set_hooks(&scene, &[("PreToolUse", "", waiting), ("Stop", "", last)]);

    run_lead(&scene, &[]);

    assert!(scene.exists("../home/first") && scene.exists("../home/last"));
}

#[test]
fn hooks_run_around_a_compaction() {
    let scene = lead_that_is_compacted(read("notes.txt"));
    set_hooks(
        &scene,
        &[
            ("PreCompact", "auto", logging()),
            ("SessionStart", "compact", command("echo a-fact")),
        ],
    );

    run_lead(&scene, &[]);

    assert_eq!(logged(&scene)[0]["trigger"], "auto");
    assert_contains(
        &scene.service.last_call().all_input,
        &["some notes", "a-fact"],
    );
}

#[test]
fn hooks_of_a_type_and_of_the_projects_config_need_trust() {
    let scene = Scene::scripted([
        (
            "lead",
            vec![
                use_tools([agent_with("w", json!({"subagent_type": "careful"}))]),
                say("done"),
            ],
        ),
        ("w", vec![say("done")]),
    ]);
    scene.define_agent(
        "careful",
        "hooks:\n  Stop:\n    - hooks:\n        - command: echo >> ~/of-type",
    );
    scene.write_file(
        ".swarm/config.toml",
        "[[hooks.Stop]]\nhooks = [{command = 'echo >> ~/of-config'}]",
    );

    let untrusted = run_lead(&scene, &[]);
    assert_contains(
        &untrusted.stderr,
        &["careful.md: ignoring hooks", "config.toml: ignoring hooks"],
    );
    assert!(!scene.exists("../home/of-type") && !scene.exists("../home/of-config"));

    run_lead(&scene, &["--trust"]);
    assert_eq!(scene.read_file("../home/of-type"), "\n");
    assert_eq!(scene.read_file("../home/of-config"), "\n");
}

#[test]
fn only_a_trusted_project_can_turn_off_the_users_hooks() {
    let scene = lead_calling([read("notes.txt")]);
    set_hooks(&scene, &[("PreToolUse", "", command("exit 2"))]);
    scene.write_file(SETTINGS, r#"{"disableAllHooks": true}"#);

    assert!(run_lead(&scene, &[]).results[0].is_err());
    assert!(run_lead(&scene, &["--trust"]).results[0].is_ok());
}

#[test]
fn a_hook_at_the_start_can_keep_the_team_from_working() {
    let scene = Scene::unscripted();
    let halt = printing(json!({"continue": false, "stopReason": "wrong branch"}));
    set_hooks(&scene, &[("SessionStart", "", halt)]);

    let halted = scene.run(&["start", "[[lead]]"], EXIT_FAILED);

    assert_contains(
        &halted.stderr,
        &["a SessionStart hook stops the team: wrong branch"],
    );
}
