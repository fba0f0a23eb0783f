//! A lead and its workers.

use std::os::unix::fs::{FileTypeExt, MetadataExt};

use crate::support::*;

#[test]
fn each_worker_is_a_process_with_a_socket_and_reports_in_xml() {
    let gate = Gate::default();
    let scene = Scene::scripted([
        (
            "lead",
            vec![use_tools([agent("w"), agent("w")]), say("both read it")],
        ),
        (
            "w",
            vec![
                use_tools([read("notes.txt")]).after(&gate),
                say("a <b> & ]]> c"),
            ],
        ),
    ]);
    let run = scene.launch(&["start", "[[lead]] private"]);
    scene.wait_for_calls(3);
    for name in ["w", "w-2"] {
        let row = scene.ps_row(name);
        assert_eq!(
            (&row["status"], &row["parent"], &row["depth"]),
            (&json!("running"), &json!("lead"), &json!(1))
        );
        assert!(scene.processes().contains(&Process {
            pid: scene.wait_for_pid(name),
            command_line: format!("swarm worker -- {name}@t")
        }));
        let socket = std::fs::metadata(scene.team_path(&format!("sockets/{name}@t.sock"))).unwrap();
        assert!(socket.file_type().is_socket() && socket.mode() & 0o777 == 0o600);
    }
    gate.open();
    assert_eq!(run.finish(0).stdout, "both read it");

    let (last, workers_first) = (scene.service.last_call(), &scene.service.calls_of("w")[0]);
    assert_eq!(elements(&last.all_input, "result"), ["a <b> & ]]> c"; 2]);
    assert_eq!(elements(&last.all_input, "agent-id"), ["w@t", "w-2@t"]);
    assert_eq!(
        last.tool_names(),
        [
            "Agent",
            "SendMessage",
            "TaskStop",
            "TaskOutput",
            "Merge",
            "subscribe_pr_activity"
        ]
    );
    assert_eq!(
        workers_first.tool_names(),
        ["Read", "Write", "Edit", "Glob", "Grep", "Bash", "KillShell"]
    );
    assert!(workers_first.body_bytes < 6144 && !workers_first.body.to_string().contains("private"));
    assert_eq!(
        scene
            .mailbox("lead")
            .iter()
            .map(|line| &line["read"])
            .collect::<Vec<_>>(),
        [true; 2]
    );
    assert_eq!(
        scene
            .ps()
            .iter()
            .map(|row| row["total_tokens"].as_u64().unwrap())
            .sum::<u64>(),
        scene.service.billed_tokens()
    );
    assert_eq!(scene.processes(), []);
}

#[test]
fn a_lead_waits_for_its_background_agent_without_calling_the_model() {
    let gate = Gate::default();
    let scene = Scene::scripted([
        (
            "lead",
            vec![
                use_tools([agent_with("w", json!({"run_in_background": true}))]),
                say("waiting"),
                say("it is in"),
            ],
        ),
        ("w", vec![say("found it").after(&gate)]),
    ]);
    let run = scene.launch(&["start", "[[lead]]"]);
    wait_for("the lead's second reply", || {
        scene.ps_row("lead")["turns"] == 2
    });
    assert_eq!(scene.ps_row("lead")["status"], "running");
    gate.open();
    assert_eq!(run.finish(0).stdout, "it is in");
    assert_eq!(
        (
            scene.service.calls().len(),
            elements(&scene.service.last_call().new_input, "result")
        ),
        (4, vec!["found it".into()])
    );
}

#[test]
fn a_follow_up_is_a_new_task_on_the_same_conversation() {
    let scene = Scene::scripted([
        (
            "lead",
            vec![
                use_tools([agent("w")]),
                use_tools([send_message("w", "and then?")]),
                say("ok"),
            ],
        ),
        ("w", vec![say("first"), say("second")]),
    ]);
    scene.run_ok(&["start", "[[lead]]"]);
    let heard = scene.service.calls_of("lead").pop().unwrap().all_input;
    assert_eq!(elements(&heard, "result"), ["first", "second"]);
    assert_ne!(
        elements(&heard, "task-id")[0],
        elements(&heard, "task-id")[1]
    );
}

#[test]
fn a_long_result_is_shortened_and_task_output_has_the_rest() {
    let page = |offset| tool("TaskOutput", json!({"task_id": "w", "offset": offset}));
    let long = format!("start{0}middle{0}end", "x".repeat(40_000));
    let scene = Scene::scripted([
        (
            "lead",
            vec![
                use_tools([agent("w")]),
                use_tools([page(30_000)]),
                say("ok"),
            ],
        ),
        ("w", vec![say(long)]),
    ]);
    scene.run_ok(&["start", "[[lead]]"]);
    let calls = scene.service.calls_of("lead");
    assert_contains(
        &elements(&calls[1].new_input, "result")[0],
        &["start", "TaskOutput", "end"],
    );
    assert!(!calls[1].new_input.contains("middle"));
    assert_contains(&calls[2].new_input, &["middle", "offset 60000"]);
}

#[test]
fn a_refused_or_truncated_reply_is_never_completed() {
    for stop in ["max_tokens", "refusal"] {
        let scene = Scene::new(move |_| Reply {
            stop_reason: Some(stop),
            tool_uses: vec![bash("touch ran")],
            ..say("half")
        });
        let ended = scene
            .run(&["wait", &scene.start_with_worker(&[])], 1)
            .stdout;
        assert_eq!(
            [elements(&ended, "reason"), elements(&ended, "result")].concat(),
            ["model_error", "half"]
        );
        assert!(!scene.work.join("ran").exists());
    }
}

#[test]
fn a_second_prompt_continues_the_conversation_unless_it_is_fresh() {
    let scene = Scene::new(|call| say(format!("reply {}", call.turn)));
    assert_eq!(
        [
            scene.run_ok(&["start", "one"]),
            scene.run_ok(&["start", "two"])
        ],
        ["reply 0", "reply 1"]
    );
    assert_eq!(
        scene.run_ok(&["start", "--mode", "recursive", "three"]),
        "reply 2"
    );
    assert!(scene.service.last_call().tool_names().contains(&"Bash"));
    assert_eq!(scene.run_ok(&["start", "--fresh", "four"]), "reply 0");
    let archived = std::fs::read_dir(scene.path("state/archive"))
        .unwrap()
        .next()
        .unwrap()
        .unwrap()
        .path();
    assert_contains(
        &scene.read_file(archived.join("agents/lead.jsonl")),
        &["reply 2"],
    );
}
