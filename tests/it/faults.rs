//! Kill anything, lose nothing.

use crate::support::*;

/// An agent that has run one command and waits for its second answer.
fn held_worker(flags: &[&str]) -> (Scene, Gate) {
    let gate = Gate::default();
    let scene = Scene::scripted([(
        "w",
        vec![
            use_tools([bash("echo once >> log")]),
            say("done").after(&gate),
        ],
    )]);
    scene.start_with_worker(flags);
    scene.wait_for_calls(2);
    (scene, gate)
}

/// A lead with one child finished and another in the middle of a command.
fn halfway() -> (Scene, Running) {
    let scene = Scene::scripted([
        (
            "lead",
            vec![use_tools([agent("quick"), agent("slow")]), say("all done")],
        ),
        ("quick", vec![say("quick result")]),
        (
            "slow",
            vec![
                use_tools([bash("echo once >> log; setsid sleep 301 & sleep 300")]),
                say("slow result"),
            ],
        ),
    ]);
    let run = scene.launch(&["start", "[[lead]]"]);
    wait_for("the halfway point", || {
        scene.is_running("sleep 300")
            && scene.is_running("sleep 301")
            && scene.ps_row("quick")["status"] == "completed"
    });
    (scene, run)
}

fn assert_nothing_was_repeated(scene: &Scene) {
    assert_eq!(
        elements(&scene.service.last_call().all_input, "result"),
        ["quick result", "slow result"]
    );
    assert_contains(
        scene.service.calls_of("slow")[1].tool_results[0]
            .as_ref()
            .unwrap_err(),
        &["interrupted", "partly run"],
    );
    assert_eq!(
        (
            scene.service.calls().len(),
            scene.read_file("log"),
            scene.processes()
        ),
        (5, "once\n".into(), vec![])
    );
}

#[test]
fn a_killed_worker_collects_the_answer_that_was_paid_for_before_new_mail() {
    let (scene, gate) = held_worker(&[]);
    scene.run_ok(&["send", "w", "news"]);
    scene.crash("w");
    gate.open();
    assert_eq!(elements(&scene.run_ok(&["wait", "w"]), "restarts"), ["1"]);
    let heard_news: Vec<_> = scene
        .service
        .calls()
        .iter()
        .map(|call| call.new_input.contains("news"))
        .collect();
    assert_eq!(
        (heard_news, scene.read_file("log")),
        (vec![false, false, true], "once\n".into())
    );
}

#[test]
fn an_answer_that_no_worker_could_take_outlives_the_coordinator() {
    let (scene, gate) = held_worker(&[]);
    signal(scene.wait_for_pid("w"), Signal::SIGSTOP);
    gate.open();
    wait_for("the answer", || scene.ps_row("w")["turns"] == 2);
    scene.run_ok(&["stop"]);
    assert_eq!(elements(&scene.run_ok(&["resume"]), "result"), ["done"]);
    assert_eq!(scene.service.calls().len(), 2);
}

#[test]
fn killing_the_lead_and_a_worker_repeats_nothing_and_is_reported() {
    let (scene, run) = halfway();
    scene.crash("lead");
    signal(scene.wait_for_pid("slow"), Signal::SIGKILL);
    let ran = run.finish(0);
    assert_eq!(
        (
            ran.stderr.matches("died of SIGKILL").count(),
            ran.stderr.matches("restarted").count()
        ),
        (2, 2)
    );
    assert_nothing_was_repeated(&scene);
}

#[test]
fn however_the_coordinator_ends_nothing_is_left_and_resume_finishes() {
    for (how, code) in [
        (Signal::SIGKILL, None),
        (Signal::SIGINT, Some(130)),
        (Signal::SIGTERM, Some(130)),
    ] {
        let (scene, run) = halfway();
        signal(run.pid(), how);
        assert_eq!(run.wait().code, code);
        wait_for("every process to go", || scene.processes().is_empty());
        assert_eq!(scene.ps_row("slow")["status"], "pending");
        assert_eq!(scene.run_ok(&["resume"]), "all done");
        assert_nothing_was_repeated(&scene);
    }
}

#[test]
fn resume_first_ends_what_survived_a_kill_of_every_swarm_process() {
    let (scene, run) = halfway();
    let own: Vec<u32> = scene
        .processes()
        .into_iter()
        .filter(
            |Process {
                 command_line: line, ..
             }| line.contains("swarm "),
        )
        .map(|Process { pid, .. }| pid)
        .collect();
    for how in [Signal::SIGSTOP, Signal::SIGKILL] {
        // Some die along with their parents before their turn comes.
        own.iter().for_each(|pid| signal_if_alive(*pid, how));
    }
    run.wait();
    assert_eq!(scene.run_ok(&["resume"]), "all done");
    assert_nothing_was_repeated(&scene);
}

#[test]
fn sigterm_is_final_until_resume() {
    let (scene, gate) = held_worker(&[]);
    signal(scene.wait_for_pid("w"), Signal::SIGTERM);
    let ended = scene.run(&["wait", "w"], 1).stdout;
    assert_eq!(
        [elements(&ended, "status"), elements(&ended, "reason")].concat(),
        ["killed", "stopped"]
    );
    assert_contains(&ended, &["Bash echo once"]);
    gate.open();
    let sent = scene.run(&["send", "w", "wake up"], 0);
    assert_eq!(
        (sent.stdout.as_str(), &scene.ps_row("w")["status"]),
        ("queued", &json!("killed"))
    );
    assert_contains(&sent.stderr, &["swarm resume w"]);
    assert_eq!(
        elements(&scene.run_ok(&["resume", "w"]), "result"),
        ["done"]
    );
    assert_contains(&scene.service.last_call().new_input, &["wake up"]);
}

#[test]
fn a_shutdown_that_signals_the_workers_too_leaves_them_resumable() {
    let (scene, run) = halfway();
    let worker = scene.wait_for_pid("slow");
    signal(run.pid(), Signal::SIGSTOP);
    [worker, run.pid()]
        .into_iter()
        .for_each(|pid| signal(pid, Signal::SIGTERM));
    signal(run.pid(), Signal::SIGCONT);
    run.finish(130);
    assert_eq!(scene.run_ok(&["resume"]), "all done");
    assert_nothing_was_repeated(&scene);
}

#[test]
fn a_crash_loop_fails_the_task() {
    let (scene, _gate) = held_worker(&["--max-restarts", "2"]);
    scene.crash("w");
    scene.crash("w");
    signal(scene.wait_for_pid("w"), Signal::SIGKILL);
    let ended = scene.run(&["wait", "w"], 1).stdout;
    assert_eq!(
        [elements(&ended, "reason"), elements(&ended, "restarts")].concat(),
        ["crashed", "2"]
    );
}

#[test]
fn an_idle_teammate_is_supervised_like_any_worker() {
    let scene = Scene::new(|_| say("noted"));
    scene.run_ok(&["start", "--detach", "--agent", "w"]);
    scene.crash("w");
    signal(scene.wait_for_pid("w"), Signal::SIGTERM);
    scene.run(&["wait", "w"], 1);
    let row = scene.ps_row("w");
    assert_eq!(
        (&row["status"], &row["pid"], &row["restarts"]),
        (&json!("killed"), &Value::Null, &json!(1))
    );
    scene.run_ok(&["resume", "w"]);
    assert_eq!(scene.run_ok(&["send", "w", "back?"]), "delivered");
}

#[test]
fn a_frozen_worker_is_replaced_and_a_waiting_one_is_not() {
    let (scene, gate) = held_worker(&["--heartbeat-timeout", "2s"]);
    let (frozen, lead) = (scene.wait_for_pid("lead"), "lead");
    signal(frozen, Signal::SIGSTOP);
    scene.wait_for_restart(lead, frozen);
    assert!(
        !scene
            .processes()
            .iter()
            .any(|Process { pid, .. }| *pid == frozen)
    );
    gate.open();
    scene.run_ok(&["wait", "w"]);
    assert_eq!(scene.ps_row("w")["restarts"], 0);
}

#[test]
fn kill_works_on_a_frozen_worker_and_with_the_team_down() {
    let (scene, run) = halfway();
    signal(scene.wait_for_pid("slow"), Signal::SIGSTOP);
    scene.run_ok(&["kill", "slow"]);
    assert!(!scene.is_running("sleep 300") && !scene.is_running("sleep 301"));
    run.finish(0);

    let (scene, _gate) = held_worker(&[]);
    scene.run_ok(&["stop"]);
    scene.run_ok(&["kill", "w"]);
    assert_eq!(
        (&scene.ps_row("w")["status"], scene.service.calls().len()),
        (&json!("killed"), 2)
    );
}

#[test]
fn a_worker_past_its_memory_is_ended_and_not_restarted() {
    let scene = Scene::scripted([(
        "w",
        vec![use_tools([bash(
            "x=$(head -c 100000000 /dev/zero | tr '\\0' x); sleep 300; echo $x",
        )])],
    )]);
    let ended = scene
        .run(
            &["wait", &scene.start_with_worker(&["--max-memory", "50M"])],
            1,
        )
        .stdout;
    assert_eq!(
        (elements(&ended, "reason"), &scene.ps_row("w")["restarts"]),
        (vec!["out_of_memory".into()], &json!(0))
    );
    assert_eq!(
        scene.processes().len(),
        2,
        "only the coordinator and the lead are left"
    );
}

#[test]
fn damage_in_any_file_is_reported_and_costs_only_its_own_line() {
    let scene = Scene::new(|_| say("noted"));
    scene.run_ok(&["start", "--detach", "--agent", "w"]);
    for text in ["first", "second"] {
        scene.run_ok(&["send", "w", text]);
        scene.run_ok(&["wait", "w"]);
    }
    scene.run_ok(&["stop"]);
    let spoil = |file: &str, part: &str, spoilt: &str| {
        scene.write_file(
            scene.team_path(file),
            scene
                .read_file(scene.team_path(file))
                .replacen(part, spoilt, 1)
                + "{\"to",
        )
    };
    spoil("journal.jsonl", r#""agent":{"name":"w""#, "#");
    spoil("agents/w.jsonl", r#""type":"assistant""#, "#");
    spoil("mailbox/w.jsonl", "true }\n", "false}\nnot json\n");

    scene.run_ok(&["send", "w", "third"]);
    assert_contains(
        &scene.run(&["ps"], 0).stderr,
        &["journal.jsonl:3", "w.jsonl:2"],
    );
    assert_contains(&scene.run(&["logs", "w"], 0).stderr, &["w.jsonl:4"]);
    scene.run_ok(&["resume"]);
    let heard = scene.service.last_call().all_input;
    assert_eq!(
        ["first", "second", "third"].map(|text| heard.matches(text).count()),
        [1; 3]
    );
}

#[test]
fn deleted_sockets_cost_no_mail() {
    let scene = Scene::new(|_| say("noted"));
    scene.run_ok(&["start", "--detach", "--agent", "w"]);
    ["sockets/w@t.sock", "control.sock"]
        .iter()
        .for_each(|socket| std::fs::remove_file(scene.team_path(socket)).unwrap());
    scene.run_ok(&[
        "send",
        scene.team_path("sockets/w@t.sock").to_str().unwrap(),
        "still there?",
    ]);
    scene.run_ok(&["wait", "w"]);
    assert_contains(&scene.service.last_call().all_input, &["still there?"]);
}

#[test]
fn a_full_mailbox_disk_is_an_error_to_the_sender() {
    let scene = Scene::new(|_| say("noted"));
    scene.run_ok(&["start", "--detach", "--agent", "w"]);
    let mailbox = scene.team_path("mailbox/w.jsonl");
    std::fs::remove_file(&mailbox).unwrap();
    std::os::unix::fs::symlink("/dev/full", &mailbox).unwrap();
    assert_contains(
        &scene.run(&["send", "w", "no room"], 1).stderr,
        &["w.jsonl", "No space left"],
    );
    std::fs::remove_file(&mailbox).unwrap();
    assert_eq!(scene.run_ok(&["send", "w", "room again"]), "delivered");
    scene.run_ok(&["wait", "w"]);
    assert!(!scene.service.last_call().all_input.contains("no room"));
}

#[test]
fn a_full_journal_stops_the_team_and_resume_finishes() {
    let scene = Scene::scripted([
        (
            "lead",
            vec![use_tools((0..12).map(|_| agent("w"))), say("all done")],
        ),
        ("w", vec![say("part")]),
    ]);
    // With this limit, a write past 12 KiB fails halfway, as on a full disk.
    let mut limited = std::process::Command::new("bash");
    limited.args([
        "-c",
        "trap '' XFSZ; ulimit -f 12; exec \"$0\" start '[[lead]]'",
        env!("CARGO_BIN_EXE_swarm"),
    ]);
    let ran = limited
        .current_dir(&scene.work)
        .env_clear()
        .envs(&scene.env)
        .output()
        .unwrap();
    assert_contains(
        &String::from_utf8_lossy(&ran.stderr),
        &["cannot write", "journal.jsonl", "swarm resume"],
    );
    assert_eq!((ran.status.code(), scene.processes()), (Some(1), vec![]));
    assert_eq!(scene.run_ok(&["resume"]), "all done");
    assert_eq!(
        elements(&scene.service.last_call().all_input, "result"),
        ["part"; 12]
    );
}

#[test]
fn frozen_keepers_end_their_commands_when_the_coordinator_dies() {
    let (scene, run) = halfway();
    let keepers = scene.processes().into_iter().filter(
        |Process {
             command_line: line, ..
         }| line == "swarm keep",
    );
    keepers.for_each(|Process { pid, .. }| signal_if_alive(pid, Signal::SIGSTOP));
    signal(run.pid(), Signal::SIGKILL);
    wait_for("the team to go", || scene.processes().is_empty());
}

#[test]
fn a_restarted_worker_still_reaches_its_background_server() {
    let serve = json!({"command": "exec python3 -m http.server 8124 --bind 127.0.0.1", "run_in_background": true});
    let (gate, reach) = (
        Gate::default(),
        "until (: </dev/tcp/127.0.0.1/8124) 2>/dev/null; do sleep 0.01; done; echo up",
    );
    let turns = vec![
        use_tools([tool("Bash", serve)]),
        use_tools([bash(reach)]),
        use_tools([bash(reach)]).after(&gate),
        say("done"),
    ];
    let scene = Scene::scripted([("w", turns)]);
    scene.start_with_worker(&[]);
    scene.wait_for_calls(3);
    scene.crash("w");
    gate.open();
    scene.wait_for_calls(4);
    assert_contains(
        scene.service.last_call().tool_results[0].as_ref().unwrap(),
        &["up"],
    );
}

#[test]
fn a_team_is_the_same_through_any_spelling_of_its_home() {
    let mut scene = Scene::scripted([("w", vec![say("done")])]);
    let long = scene.path(&"h".repeat(120));
    scene
        .env
        .insert("SWARM_HOME".into(), long.display().to_string());
    scene.run_ok(&["start", "--detach"]);
    std::os::unix::fs::symlink(&long, scene.path("link")).unwrap();
    scene.env.insert(
        "SWARM_HOME".into(),
        scene.path("link").display().to_string(),
    );
    assert_eq!(
        elements(
            &scene.run_ok(&["wait", &scene.run_ok(&["spawn", "[[w]]"])]),
            "result"
        ),
        ["done"]
    );
}
