//! A lead and its workers.

use std::fs;
use std::os::unix::fs::{FileTypeExt, MetadataExt};

use crate::support::*;

const LEAD_TOOLS: [&str; 8] = [
    "Agent",
    "Map",
    "SendMessage",
    "TaskStop",
    "TaskOutput",
    "Merge",
    "subscribe_pr_activity",
    "TeamCreate",
];

const WORKER_TOOLS: [&str; 8] = [
    "Read",
    "Write",
    "Edit",
    "Glob",
    "Grep",
    "Bash",
    "KillShell",
    "TaskOutput",
];

/// Asserts that a child of the lead is running, with its own process and a socket for its user.
#[track_caller]
fn assert_runs_as_a_worker(scene: &Scene, name: &str) {
    let row = scene.ps_row(name);
    assert_eq!(row["status"], "running");
    assert_eq!(row["parent"], "lead");
    assert_eq!(row["depth"], 1);

    let worker = Process {
        pid: scene.wait_for_pid(name),
        command_line: format!("swarm worker -- {name}@t"),
    };
    assert!(scene.processes().contains(&worker), "{worker:?}");

    let socket = fs::metadata(scene.team_path(&format!("sockets/{name}@t.sock"))).unwrap();
    assert!(socket.file_type().is_socket());
    assert_eq!(socket.mode() & 0o777, 0o600);
}

#[test]
fn each_worker_is_a_process_with_a_socket_and_reports_in_xml() {
    let needs_escaping = "a <b> & ]]> c";
    let gate = Gate::default();
    let read_notes = use_tools([read("notes.txt")]).after(&gate);
    let scene = Scene::scripted([
        (
            "lead",
            vec![use_tools([agent("w"), agent("w")]), say("both read it")],
        ),
        ("w", vec![read_notes, say(needs_escaping)]),
    ]);

    let team = scene.launch(&["start", "[[lead]] private"]);
    scene.wait_for_calls(3);
    assert_runs_as_a_worker(&scene, "w");
    assert_runs_as_a_worker(&scene, "w-2");
    gate.open();
    assert_eq!(team.finish(EXIT_OK).stdout, "both read it");

    // The lead has only control tools, and gets each result intact.
    let lead_call = scene.service.last_call();
    assert_eq!(lead_call.tool_names(), LEAD_TOOLS);
    assert_eq!(
        elements(&lead_call.all_input, "result"),
        [needs_escaping; 2]
    );
    assert_eq!(elements(&lead_call.all_input, "agent-id"), ["w@t", "w-2@t"]);

    // A worker has only work tools, starts small, and sees nothing of the lead's conversation.
    let worker_call = &scene.service.calls_of("w")[0];
    assert_eq!(worker_call.tool_names(), WORKER_TOOLS);
    assert!(worker_call.body_bytes < 16_000);
    assert_lacks(&worker_call.body.to_string(), &["private"]);

    // All mail is read, all tokens are accounted for, and no process is left.
    let lead_mail = scene.mailbox("lead");
    let read_marks: Vec<_> = lead_mail.iter().map(|line| &line["read"]).collect();
    assert_eq!(read_marks, [true; 2]);
    let mut recorded_tokens = 0;
    for row in scene.ps() {
        recorded_tokens += row["total_tokens"].as_u64().unwrap();
    }
    assert_eq!(recorded_tokens, scene.service.billed_tokens());
    assert_eq!(scene.processes(), []);
}

#[test]
fn a_lead_waits_for_its_background_agent_without_calling_the_model() {
    let gate = Gate::default();
    let delegate = use_tools([background_agent("w")]);
    let scene = Scene::scripted([
        ("lead", vec![delegate, say("waiting"), say("it is in")]),
        ("w", vec![say("found it").after(&gate)]),
    ]);

    let team = scene.launch(&["start", "[[lead]]"]);
    wait_for("the lead's second reply", || {
        scene.ps_row("lead")["turns"] == 2
    });
    assert_eq!(scene.ps_row("lead")["status"], "running");
    gate.open();

    assert_eq!(team.finish(EXIT_OK).stdout, "it is in");
    assert_eq!(scene.service.call_count(), 4, "three by the lead, one by w");
    let lead_input = scene.service.last_call().new_input;
    assert_eq!(elements(&lead_input, "result"), ["found it"]);
}

#[test]
fn a_follow_up_is_a_new_task_on_the_same_conversation() {
    let follow_up = use_tools([send_message("w", "and then?")]);
    let scene = Scene::scripted([
        ("lead", vec![use_tools([agent("w")]), follow_up, say("ok")]),
        ("w", vec![say("first"), say("second")]),
    ]);

    scene.run_ok(&["start", "[[lead]]"]);

    let lead_input = scene.service.calls_of("lead").pop().unwrap().all_input;
    assert_eq!(elements(&lead_input, "result"), ["first", "second"]);
    let task_ids = elements(&lead_input, "task-id");
    assert_ne!(task_ids[0], task_ids[1]);
}

#[test]
fn a_long_result_is_shortened_and_task_output_has_the_rest() {
    let padding = "x".repeat(40_000);
    let long_result = format!("start{padding}middle{padding}end");
    let read_second_page = use_tools([tool(
        "TaskOutput",
        json!({"task_id": "w", "offset": 30_000}),
    )]);
    let scene = Scene::scripted([
        (
            "lead",
            vec![use_tools([agent("w")]), read_second_page, say("ok")],
        ),
        ("w", vec![say(long_result)]),
    ]);

    scene.run_ok(&["start", "[[lead]]"]);

    let lead_calls = scene.service.calls_of("lead");
    let notification = &lead_calls[1].new_input;
    let shortened = &elements(notification, "result")[0];
    assert_contains(shortened, &["start", "TaskOutput", "end"]);
    assert_lacks(notification, &["middle"]);

    let second_page = &lead_calls[2].new_input;
    assert_contains(second_page, &["middle", "offset 60000"]);
}

#[test]
fn a_refused_or_truncated_reply_is_never_completed() {
    // A reply that is cut off is continued three times.
    for (stop_reason, replies) in [("max_tokens", 4), ("refusal", 1)] {
        let scene = Scene::new(move |_| Reply {
            stop_reason: Some(stop_reason),
            tool_uses: vec![bash("touch ran")],
            ..say("half")
        });

        let task = scene.start_with_worker(&[]);
        let notification = scene.run(&["wait", &task], EXIT_FAILED).stdout;

        assert_eq!(elements(&notification, "reason"), ["model_error"]);
        let said = vec!["half"; replies].join("\n\n");
        assert_eq!(elements(&notification, "result"), [said]);
        assert!(!scene.exists("ran"));
    }
}

#[test]
fn a_second_prompt_continues_the_conversation_unless_it_is_fresh() {
    let scene = Scene::new(|call| say(format!("reply {}", call.turn)));

    assert_eq!(scene.run_ok(&["start", "one"]), "reply 0");
    assert_eq!(scene.run_ok(&["start", "two"]), "reply 1");

    // A change of mode changes the tools and still keeps the conversation.
    let third_answer = scene.run_ok(&["start", "--mode", "recursive", "three"]);
    assert_eq!(third_answer, "reply 2");
    assert!(scene.service.last_call().tool_names().contains(&"Bash"));

    assert_eq!(scene.run_ok(&["start", "--fresh", "four"]), "reply 0");
    let mut archive = fs::read_dir(scene.path("state/archive")).unwrap();
    let old_team = archive.next().unwrap().unwrap().path();
    let old_transcript = scene.read_file(old_team.join("agents/lead.jsonl"));
    assert_contains(&old_transcript, &["reply 2"]);
}
