//! Depth, budgets and the gateway.

use crate::support::*;

fn forever(call: &Call) -> Reply {
    let output_tokens = call.body["max_tokens"].as_u64().unwrap().min(1500);
    Reply {
        tool_uses: vec![read("notes.txt")],
        output_tokens,
        ..say(format!("progress {}", call.turn))
    }
}

/// A lead that starts `count` workers.
fn fan_out(count: usize, worker: impl Fn(&Call) -> Reply + Send + Sync + 'static) -> Scene {
    Scene::new(move |call| match (call.tag.as_str(), call.turn) {
        ("lead", 0) => use_tools((0..count).map(|n| agent(&format!("w{n}")))),
        ("lead", _) => say("all in"),
        _ => worker(call),
    })
}

#[test]
fn nesting_stops_at_the_depth_limit_even_with_one_slot() {
    let scene = Scene::new(|call| {
        if call.turn > 0 {
            say("back")
        } else {
            use_tools([agent(&format!("{}x", call.tag))])
        }
    });
    scene.run_ok(&[
        "start",
        "--mode",
        "recursive",
        "--max-depth",
        "2",
        "--max-workers",
        "1",
        "[[x]]",
    ]);
    assert_eq!(
        ["x", "xx", "xxx"].map(|tag| scene.service.calls_of(tag)[0]
            .tool_names()
            .contains(&"Agent")),
        [true, true, false]
    );
    assert!(scene.service.calls_of("xxx")[1].tool_results[0].is_err());
    let meta: Value =
        serde_json::from_str(&scene.read_file(scene.team_path("agents/xxx.meta.json"))).unwrap();
    assert_eq!(
        (&meta["ancestors"], scene.ps().len()),
        (&json!(["lead", "xx"]), 3)
    );
}

#[test]
fn the_coordinator_guards_the_depth_when_the_meta_file_lies() {
    let gate = Gate::default();
    let scene = Scene::scripted([(
        "w",
        vec![
            say("hm").after(&gate),
            use_tools([agent("deeper")]),
            say("done"),
        ],
    )]);
    scene.start_with_worker(&["--mode", "recursive", "--max-depth", "1"]);
    scene.wait_for_calls(1);
    scene.run(&["kill", "w"], 0);
    let (meta, transcript) = (
        scene.team_path("agents/w.meta.json"),
        scene.team_path("agents/w.jsonl"),
    );
    scene.write_file(
        &meta,
        scene
            .read_file(&meta)
            .replace(r#""depth": 1"#, r#""depth": 0"#),
    );
    scene.write_file(
        &transcript,
        scene
            .read_file(&transcript)
            .replace(r#""mode":"recursive""#, r#""mode":"coordinator""#),
    );
    gate.open();
    scene.run_ok(&["resume", "w"]);
    scene.run_ok(&["send", "w", "go on"]);
    scene.run_ok(&["wait", "w"]);
    assert_contains(
        scene.service.last_call().tool_results[0]
            .as_ref()
            .unwrap_err(),
        &["--max-depth"],
    );
}

#[test]
fn a_fork_starts_from_its_parents_request_and_cannot_fork() {
    let fork = |name| use_tools([agent_with(name, json!({"subagent_type": "fork"}))]);
    let scene =
        Scene::new(
            move |call| match (call.all_input.contains("<fork-boilerplate>"), call.turn) {
                (false, 0) | (true, 1) => fork("copy"),
                _ => say("done"),
            },
        );
    scene.run_ok(&["start", "--mode", "recursive", "[[lead]]"]);
    let calls = scene.service.calls();
    let prefix = |call: &Call| {
        (
            call.body["system"].clone(),
            call.body["tools"].clone(),
            call.body["messages"][0].clone(),
        )
    };
    assert_eq!(prefix(&calls[1]), prefix(&calls[0]));
    assert_contains(
        calls[2].tool_results[0].as_ref().unwrap_err(),
        &["A fork cannot fork"],
    );
    assert_eq!(scene.ps().len(), 2);
}

#[test]
fn a_background_agent_starts_no_background_agent() {
    let background = |name| use_tools([agent_with(name, json!({"run_in_background": true}))]);
    let scene = Scene::scripted([
        ("lead", vec![background("mid"), say("ok")]),
        ("mid", vec![background("leaf"), say("ok")]),
    ]);
    scene.run_ok(&["start", "--mode", "recursive", "[[lead]]"]);
    assert_contains(
        scene.service.calls_of("mid")[1].tool_results[0]
            .as_ref()
            .unwrap_err(),
        &["background"],
    );
}

#[test]
fn task_stop_takes_the_whole_subtree() {
    let gate = Gate::default();
    let stop = use_tools([tool("TaskStop", json!({"task_id": "mid"}))]).after(&gate);
    let scene = Scene::scripted([
        (
            "lead",
            vec![
                use_tools([agent_with("mid", json!({"run_in_background": true}))]),
                stop,
                say("ok"),
            ],
        ),
        ("mid", vec![use_tools([agent("leaf")])]),
        ("leaf", vec![use_tools([bash("sleep 300")])]),
    ]);
    let run = scene.launch(&["start", "--mode", "recursive", "[[lead]]"]);
    wait_for("the grandchild's command", || scene.is_running("sleep 300"));
    gate.open();
    run.finish(0);
    assert_eq!(
        [
            &scene.ps_row("mid")["status"],
            &scene.ps_row("leaf")["status"]
        ],
        ["killed"; 2]
    );
}

#[test]
fn an_agent_is_warned_hands_back_its_work_and_can_be_given_more() {
    let scene = Scene::new(|call| {
        if call.turn == 6 {
            say("finished")
        } else {
            forever(call)
        }
    });
    let ended = scene
        .run(
            &["wait", &scene.start_with_worker(&["--max-turns", "4"])],
            1,
        )
        .stdout;
    assert_contains(
        &ended,
        &[
            "<reason>budget_exceeded",
            "--max-turns",
            "progress 0",
            "progress 3",
            "Read notes.txt",
        ],
    );
    assert_eq!(
        scene
            .service
            .calls()
            .iter()
            .map(|call| call.new_input.contains("Wrap up"))
            .collect::<Vec<_>>(),
        [false, false, false, true]
    );
    assert_eq!(
        elements(&scene.run_ok(&["resume", "w"]), "result"),
        ["finished"]
    );
}

#[test]
fn a_token_budget_covers_a_task_with_its_children() {
    let scene = Scene::new(|call| match (call.tag.as_str(), call.turn) {
        ("lead", 0) => use_tools([agent_with("mid", json!({"budget_tokens": 30_000}))]),
        ("lead", _) => say("ok"),
        ("mid", 0) => use_tools([agent("a"), agent("b")]),
        _ => forever(call),
    });
    scene.run_ok(&["start", "--mode", "recursive", "[[lead]]"]);
    let spent: u64 = ["mid", "a", "b"]
        .iter()
        .map(|name| scene.ps_row(name)["total_tokens"].as_u64().unwrap())
        .sum();
    assert!((25_000..=30_000).contains(&spent), "{spent}");
    assert_eq!(
        elements(&scene.service.last_call().new_input, "reason"),
        ["budget_exceeded"]
    );
    assert_contains(
        &scene.service.calls_of("mid")[0].all_input,
        &["30000 tokens"],
    );
}

#[test]
fn the_teams_budget_holds_across_restarts_until_it_is_raised() {
    let scene = fan_out(6, forever);
    let ran = scene.run(&["start", "--max-tokens", "60k", "[[lead]]"], 3);
    assert_contains(&ran.stdout, &["## w0 (failed)", "progress 0"]);
    let spent = scene.service.billed_tokens();
    assert!((50_000..=60_000).contains(&spent), "{spent}");

    scene.run(&["resume"], 3);
    scene.run_ok(&["start", "--detach"]);
    scene.run(&["resume", "lead"], 3);
    scene.run_ok(&["stop"]);
    assert_eq!(scene.service.billed_tokens(), spent);
    assert_eq!(scene.run_ok(&["resume", "--max-tokens", "70k"]), "all in");
}

#[test]
fn a_call_cut_off_by_a_crash_stays_in_the_ledger() {
    let gate = Gate::default();
    let scene = Scene::scripted([("lead", vec![say("done").after(&gate)])]);
    let run = scene.launch(&["start", "[[lead]]"]);
    scene.wait_for_calls(1);
    signal(run.pid(), Signal::SIGKILL);
    run.wait();
    assert!(
        scene.ps_row("lead")["total_tokens"].as_u64().unwrap()
            >= scene.service.last_call().body_bytes / 4
    );
}

#[test]
fn dollars_need_a_price_and_then_hold() {
    let scene = Scene::new(forever);
    assert_contains(
        &scene.run(&["start", "--max-cost", "1", "go"], 2).stderr,
        &["input_price", "anthropic/test"],
    );
    scene.write_user_config(
        "max_cost = 1\nmode = 'recursive'\n[models.'anthropic/test']\ninput_price = 50\noutput_price = 50\n",
    );
    let report: Value =
        serde_json::from_str(&scene.run(&["start", "--json", "go"], 3).stdout).unwrap();
    let (cost, billed) = (
        report["cost_usd"].as_f64().unwrap(),
        scene.service.billed_tokens() as f64 * 50e-6,
    );
    assert!(
        (0.7..=1.0).contains(&cost) && (cost - billed).abs() < 1e-9,
        "{report}"
    );
    assert_eq!(
        (&report["reason"], &report["tasks"][0]["status"]),
        (&json!("budget_exceeded"), &json!("failed"))
    );
}

#[test]
fn a_task_that_outlasts_its_time_ends_and_the_waiting_lead_does_not() {
    let scene = fan_out(1, |_| use_tools([bash("sleep 300")]));
    assert_eq!(
        scene.run_ok(&["start", "--task-timeout", "3s", "[[lead]]"]),
        "all in"
    );
    assert_contains(
        &scene.service.last_call().new_input,
        &["<reason>budget_exceeded", "--task-timeout"],
    );
}

#[test]
fn two_agents_cannot_wake_each_other_for_ever() {
    let scene = Scene::new(|call| {
        let other = if call.all_input.contains("You are a.") {
            "b"
        } else {
            "a"
        };
        if call.new_input.contains("your turn") {
            use_tools([send_message(other, "your turn")])
        } else {
            say("sent")
        }
    });
    scene.run_ok(&[
        "start",
        "--detach",
        "--agent",
        "a",
        "--agent",
        "b",
        "--max-tasks",
        "4",
        "--max-workers",
        "1",
    ]);
    scene.run_ok(&["send", "a", "your turn"]);
    wait_for("the limit", || {
        scene.service.last_call().new_input.contains("--max-tasks")
    });
    ["a", "b"]
        .iter()
        .for_each(|name| drop(scene.run_ok(&["wait", name])));
    assert_eq!(scene.mailbox("user").len(), 5);
}

#[test]
fn workers_and_requests_past_their_caps_wait() {
    for (flag, pending) in [("--max-workers", 3), ("--max-requests", 0)] {
        let gate = Gate::default();
        let held = say("done").after(&gate);
        let scene = fan_out(5, move |_| held.clone());
        let run = scene.launch(&["start", flag, "2", "[[lead]]"]);
        scene.wait_for_calls(3);
        wait_for("all five agents", || scene.ps().len() == 6);
        assert_eq!(
            scene
                .ps()
                .iter()
                .filter(|row| row["status"] == "pending")
                .count(),
            pending
        );
        gate.open();
        run.finish(0);
        assert_eq!(
            scene
                .service
                .calls()
                .iter()
                .map(|call| call.in_flight)
                .max(),
            Some(1)
        );
    }
}

#[test]
fn rate_limits_and_broken_streams_are_ridden_out() {
    let scene = fan_out(20, |call| match call.index {
        1..10 => refuse(429, "slow down"),
        10..13 => refuse(529, "overloaded"),
        13..16 => Reply {
            is_cut: true,
            ..say("half of it")
        },
        _ => say("all of it"),
    });
    scene.run_ok(&["start", "[[lead]]"]);
    assert_eq!(
        elements(&scene.service.last_call().new_input, "result"),
        ["all of it"; 20]
    );
}

#[test]
fn one_call_warms_the_cache_for_its_siblings_and_never_holds_them_for_good() {
    let gate = Gate::default();
    let held = say("done").after(&gate);
    let scene = fan_out(4, move |_| held.clone());
    scene.write_file("AGENTS.md", "Be brief. ".repeat(1000));
    let run = scene.launch(&["start", "[[lead]]"]);
    scene.wait_for_calls(5);
    gate.open();
    run.finish(0);
    let journal = scene.read_file(scene.team_path("journal.jsonl"));
    let entries = journal
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap());
    let sent: Vec<u64> = entries
        .filter(|entry| entry["event"] == "call_started" && entry["agent"] != "lead")
        .map(|entry| entry["at"].as_u64().unwrap())
        .collect();
    assert!(sent[1] - sent[0] >= 890, "{sent:?}");
}

#[test]
fn the_check_decides_the_exit_status() {
    let scene = Scene::new(|_| say("done"));
    scene.run_ok(&[
        "start",
        "--check",
        "test -e notes.txt && test -z \"$ANTHROPIC_API_KEY\"",
        "go",
    ]);
    let report: Value = serde_json::from_str(
        &scene
            .run(&["start", "--json", "--check", "echo red; false", "go"], 1)
            .stdout,
    )
    .unwrap();
    assert_eq!(
        (
            &report["reason"],
            &report["check"]["output"],
            &report["answer"]
        ),
        (&json!("check_failed"), &json!("red"), &json!("done"))
    );
}

#[test]
fn a_lead_that_is_resumed_as_advised_is_still_checked() {
    let scene = Scene::scripted([("lead", vec![say("done")])]);
    let ran = scene.run(
        &[
            "start",
            "--max-tokens",
            "100",
            "--check",
            "false",
            "[[lead]]",
        ],
        3,
    );
    assert_contains(&ran.stderr, &["lead --max-tokens N"]);
    assert_contains(
        &scene
            .run(&["resume", "lead", "--max-tokens", "1M"], 1)
            .stderr,
        &["the check `false`"],
    );
    assert_contains(
        &scene.run(&["start", "[[lead]]"], 0).stderr,
        &["the earlier --max-tokens 1000000"],
    );
}

#[test]
fn a_low_soft_limit_on_open_files_does_not_bound_the_team() {
    let scene = Scene::new(|_| say("done"));
    let mut limited = std::process::Command::new("bash");
    limited.args([
        "-c",
        "ulimit -Sn 32; exec \"$0\" start --detach --agent=w{1..40}",
        env!("CARGO_BIN_EXE_swarm"),
    ]);
    scene
        .launch_command(
            limited
                .current_dir(&scene.work)
                .env_clear()
                .envs(&scene.env),
        )
        .finish(0);
    assert_eq!(
        scene.ps().iter().filter(|row| row["pid"].is_u64()).count(),
        41
    );
}
