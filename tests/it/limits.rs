//! Depth, budgets and the gateway.

use crate::support::*;

fn forever(call: &Call) -> Reply {
    let output_tokens = call.body["max_tokens"].as_u64().unwrap().min(1500);
    Reply {
        uses: vec![read("notes.txt")],
        output_tokens,
        ..say(format!("progress {}", call.turn))
    }
}

/// A lead that starts `count` workers.
fn fan_out(count: usize, worker: impl Fn(&Call) -> Reply + Send + Sync + 'static) -> Scene {
    Scene::new(move |call| match (call.tag.as_str(), call.turn) {
        ("lead", 0) => using((0..count).map(|n| agent(&format!("w{n}")))),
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
            using([agent(&format!("{}x", call.tag))])
        }
    });
    scene.ok(&[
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
        ["x", "xx", "xxx"].map(|tag| scene.service.of(tag)[0].tools().contains(&"Agent")),
        [true, true, false]
    );
    assert!(scene.service.of("xxx")[1].results[0].is_err());
    let meta: Value =
        serde_json::from_str(&scene.get(scene.state("agents/xxx.meta.json"))).unwrap();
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
            using([agent("deeper")]),
            say("done"),
        ],
    )]);
    scene.with_worker(&["--mode", "recursive", "--max-depth", "1"]);
    scene.calls_reach(1);
    scene.run(&["kill", "w"], 0);
    let (meta, transcript) = (
        scene.state("agents/w.meta.json"),
        scene.state("agents/w.jsonl"),
    );
    scene.put(
        &meta,
        scene.get(&meta).replace(r#""depth": 1"#, r#""depth": 0"#),
    );
    scene.put(
        &transcript,
        scene
            .get(&transcript)
            .replace(r#""mode":"recursive""#, r#""mode":"coordinator""#),
    );
    gate.open();
    scene.ok(&["resume", "w"]);
    scene.ok(&["send", "w", "go on"]);
    scene.ok(&["wait", "w"]);
    mentions(
        scene.service.last().results[0].as_ref().unwrap_err(),
        &["--max-depth"],
    );
}

#[test]
fn a_fork_starts_from_its_parents_request_and_cannot_fork() {
    let fork = |name| using([agent_with(name, json!({"subagent_type": "fork"}))]);
    let scene =
        Scene::new(
            move |call| match (call.heard.contains("<fork-boilerplate>"), call.turn) {
                (false, 0) | (true, 1) => fork("copy"),
                _ => say("done"),
            },
        );
    scene.ok(&["start", "--mode", "recursive", "[[lead]]"]);
    let calls = scene.service.calls();
    let prefix = |call: &Call| {
        (
            call.body["system"].clone(),
            call.body["tools"].clone(),
            call.body["messages"][0].clone(),
        )
    };
    assert_eq!(prefix(&calls[1]), prefix(&calls[0]));
    mentions(
        calls[2].results[0].as_ref().unwrap_err(),
        &["A fork cannot fork"],
    );
    assert_eq!(scene.ps().len(), 2);
}

#[test]
fn a_background_agent_starts_no_background_agent() {
    let background = |name| using([agent_with(name, json!({"run_in_background": true}))]);
    let scene = Scene::scripted([
        ("lead", vec![background("mid"), say("ok")]),
        ("mid", vec![background("leaf"), say("ok")]),
    ]);
    scene.ok(&["start", "--mode", "recursive", "[[lead]]"]);
    mentions(
        scene.service.of("mid")[1].results[0].as_ref().unwrap_err(),
        &["background"],
    );
}

#[test]
fn task_stop_takes_the_whole_subtree() {
    let gate = Gate::default();
    let stop = using([("TaskStop", json!({"task_id": "mid"}))]).after(&gate);
    let scene = Scene::scripted([
        (
            "lead",
            vec![
                using([agent_with("mid", json!({"run_in_background": true}))]),
                stop,
                say("ok"),
            ],
        ),
        ("mid", vec![using([agent("leaf")])]),
        ("leaf", vec![using([bash("sleep 300")])]),
    ]);
    let run = scene.launch(&["start", "--mode", "recursive", "[[lead]]"]);
    wait_for("the grandchild's command", || scene.runs("sleep 300"));
    gate.open();
    run.finish(0);
    assert_eq!(
        [&scene.row("mid")["status"], &scene.row("leaf")["status"]],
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
        .run(&["wait", &scene.with_worker(&["--max-turns", "4"])], 1)
        .out;
    mentions(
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
            .map(|call| call.latest.contains("Wrap up"))
            .collect::<Vec<_>>(),
        [false, false, false, true]
    );
    assert_eq!(
        elements(&scene.ok(&["resume", "w"]), "result"),
        ["finished"]
    );
}

#[test]
fn a_token_budget_covers_a_task_with_its_children() {
    let scene = Scene::new(|call| match (call.tag.as_str(), call.turn) {
        ("lead", 0) => using([agent_with("mid", json!({"budget_tokens": 30_000}))]),
        ("lead", _) => say("ok"),
        ("mid", 0) => using([agent("a"), agent("b")]),
        _ => forever(call),
    });
    scene.ok(&["start", "--mode", "recursive", "[[lead]]"]);
    let spent: u64 = ["mid", "a", "b"]
        .iter()
        .map(|name| scene.row(name)["total_tokens"].as_u64().unwrap())
        .sum();
    assert!((25_000..=30_000).contains(&spent), "{spent}");
    assert_eq!(
        elements(&scene.service.last().latest, "reason"),
        ["budget_exceeded"]
    );
    mentions(&scene.service.of("mid")[0].heard, &["30000 tokens"]);
}

#[test]
fn the_teams_budget_holds_across_restarts_until_it_is_raised() {
    let scene = fan_out(6, forever);
    let ran = scene.run(&["start", "--max-tokens", "60k", "[[lead]]"], 3);
    mentions(&ran.out, &["## w0 (failed)", "progress 0"]);
    let spent = scene.service.tokens();
    assert!((50_000..=60_000).contains(&spent), "{spent}");

    scene.run(&["resume"], 3);
    scene.ok(&["start", "--detach"]);
    scene.run(&["resume", "lead"], 3);
    scene.ok(&["stop"]);
    assert_eq!(scene.service.tokens(), spent);
    assert_eq!(scene.ok(&["resume", "--max-tokens", "70k"]), "all in");
}

#[test]
fn a_call_cut_off_by_a_crash_stays_in_the_ledger() {
    let gate = Gate::default();
    let scene = Scene::scripted([("lead", vec![say("done").after(&gate)])]);
    let run = scene.launch(&["start", "[[lead]]"]);
    scene.calls_reach(1);
    signal(run.pid(), Signal::SIGKILL);
    run.wait();
    assert!(scene.row("lead")["total_tokens"].as_u64().unwrap() >= scene.service.last().size / 4);
}

#[test]
fn dollars_need_a_price_and_then_hold() {
    let scene = Scene::new(forever);
    mentions(
        &scene.run(&["start", "--max-cost", "1", "go"], 2).err,
        &["input_price", "anthropic/test"],
    );
    scene.configure(
        "max_cost = 1\nmode = 'recursive'\n[models.'anthropic/test']\ninput_price = 50\noutput_price = 50\n",
    );
    let report: Value =
        serde_json::from_str(&scene.run(&["start", "--json", "go"], 3).out).unwrap();
    let (cost, billed) = (
        report["cost_usd"].as_f64().unwrap(),
        scene.service.tokens() as f64 * 50e-6,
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
    let scene = fan_out(1, |_| using([bash("sleep 300")]));
    assert_eq!(
        scene.ok(&["start", "--task-timeout", "3s", "[[lead]]"]),
        "all in"
    );
    mentions(
        &scene.service.last().latest,
        &["<reason>budget_exceeded", "--task-timeout"],
    );
}

#[test]
fn two_agents_cannot_wake_each_other_for_ever() {
    let scene = Scene::new(|call| {
        let other = if call.heard.contains("You are a.") {
            "b"
        } else {
            "a"
        };
        if call.latest.contains("your turn") {
            using([message(other, "your turn")])
        } else {
            say("sent")
        }
    });
    scene.ok(&[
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
    scene.ok(&["send", "a", "your turn"]);
    wait_for("the limit", || {
        scene.service.last().latest.contains("--max-tasks")
    });
    ["a", "b"]
        .iter()
        .for_each(|name| drop(scene.ok(&["wait", name])));
    assert_eq!(scene.mailbox("user").len(), 5);
}

#[test]
fn workers_and_requests_past_their_caps_wait() {
    for (flag, pending) in [("--max-workers", 3), ("--max-requests", 0)] {
        let gate = Gate::default();
        let held = say("done").after(&gate);
        let scene = fan_out(5, move |_| held.clone());
        let run = scene.launch(&["start", flag, "2", "[[lead]]"]);
        scene.calls_reach(3);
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
            cut: true,
            ..say("half of it")
        },
        _ => say("all of it"),
    });
    scene.ok(&["start", "[[lead]]"]);
    assert_eq!(
        elements(&scene.service.last().latest, "result"),
        ["all of it"; 20]
    );
}

#[test]
fn one_call_warms_the_cache_for_its_siblings_and_never_holds_them_for_good() {
    let gate = Gate::default();
    let held = say("done").after(&gate);
    let scene = fan_out(4, move |_| held.clone());
    scene.put("AGENTS.md", "Be brief. ".repeat(1000));
    let run = scene.launch(&["start", "[[lead]]"]);
    scene.calls_reach(5);
    gate.open();
    run.finish(0);
    let journal = scene.get(scene.state("journal.jsonl"));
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
    scene.ok(&[
        "start",
        "--check",
        "test -e notes.txt && test -z \"$ANTHROPIC_API_KEY\"",
        "go",
    ]);
    let report: Value = serde_json::from_str(
        &scene
            .run(&["start", "--json", "--check", "echo red; false", "go"], 1)
            .out,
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
    mentions(&ran.err, &["lead --max-tokens N"]);
    mentions(
        &scene.run(&["resume", "lead", "--max-tokens", "1M"], 1).err,
        &["the check `false`"],
    );
    mentions(
        &scene.run(&["start", "[[lead]]"], 0).err,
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
