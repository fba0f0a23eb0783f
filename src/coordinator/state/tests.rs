//! The fold, on journals that are written as JSON.

use serde_json::{Value, json};

use super::{Activity, State};
use crate::protocol::{Entry, Name, Status};

const LEAD_TASK: &str = "a00000000";
const CHILD_TASK: &str = "a00000001";

/// Applies an event one millisecond after the last, and returns whether it fitted.
fn apply(state: &mut State, mut event: Value) -> bool {
    event["seq"] = json!(state.seq + 1);
    event["at"] = json!(state.seq + 1);
    let entry: Entry = serde_json::from_value(event).unwrap();
    state.apply(&entry)
}

/// Applies an event that must fit.
#[track_caller]
fn record(state: &mut State, event: Value) {
    assert!(apply(state, event.clone()), "{event}");
}

fn agent_created(name: &str) -> Value {
    json!({
        "event": "agent_created",
        "agent": {"name": name, "type": "t", "role": "worker", "ancestors": [], "depth": 1},
    })
}

fn task_created(id: &str, agent: &str) -> Value {
    json!({
        "event": "task_created",
        "task": {
            "id": id,
            "agent": agent,
            "description": "a review",
            "background": false,
            "by_agent": false,
        },
    })
}

fn task_event(kind: &str, id: &str) -> Value {
    json!({"event": kind, "task": id})
}

fn task_completed(id: &str) -> Value {
    json!({
        "event": "task_ended",
        "notification": {
            "task_id": id,
            "status": "completed",
            "summary": "",
            "result": "",
            "total_tokens": 0,
            "tool_uses": 0,
            "duration_ms": 0,
            "restarts": 0,
        },
    })
}

fn call_started() -> Value {
    json!({
        "event": "call_started",
        "agent": "lead",
        "model": "m",
        "priced": true,
        "reserved": {"tokens": 100, "usd": 0.0},
        "if_cut": {"tokens": 40, "usd": 0.0},
    })
}

fn call_failed(agent: &str) -> Value {
    json!({
        "event": "call_failed",
        "agent": agent,
        "spent": {"tokens": 1, "usd": 0.0},
        "error": "overloaded",
        "retry_in_ms": 500,
    })
}

/// Answers the lead with a call of each of these tools. The key of a call is its tool's name.
fn call_answered(tools: &[&str]) -> Value {
    let mut lines = Vec::new();
    let mut calls = Vec::new();
    for tool in tools {
        lines.push(format!("{tool} x"));
        calls.push(json!({"id": tool, "name": tool, "input": "x", "position": 1}));
    }
    json!({
        "event": "call_answered",
        "agent": "lead",
        "usage": {},
        "spent": {"tokens": 10, "usd": 0.0},
        "tools": lines,
        "calls": calls,
    })
}

fn tool_ended(key: &str) -> Value {
    json!({"event": "tool_ended", "agent": "lead", "id": key, "outcome": "succeeded"})
}

fn asked(agent: &str) -> Value {
    json!({"event": "asked", "question": {"id": "q", "agent": agent, "what": "Bash ls"}})
}

fn running_lead() -> State {
    let mut state = State::default();
    record(&mut state, agent_created("lead"));
    record(&mut state, task_created(LEAD_TASK, "lead"));
    record(&mut state, task_event("task_started", LEAD_TASK));
    state
}

/// Gives the agent `child` a task, as the lead's tool call with this key does.
fn start_child(state: &mut State, key: &str) {
    let mut event = task_created(CHILD_TASK, "child");
    event["task"]["parent"] = json!(LEAD_TASK);
    event["task"]["call"] = json!(key);
    record(state, event);
}

fn lead_activity(state: &State) -> Activity {
    state.activity(&Name::lead()).unwrap().activity
}

#[test]
fn a_task_with_no_prompt_and_no_parent_fits_from_start_to_end() {
    let mut state = running_lead();

    assert!(apply(&mut state, task_completed(LEAD_TASK)));
    assert!(apply(&mut state, task_event("task_announced", LEAD_TASK)));
    assert!(!state.has_work());
}

#[test]
fn an_event_that_does_not_fit_changes_only_the_last_entry() {
    let mismatches = [
        agent_created("lead"),
        task_created(LEAD_TASK, "lead"),
        task_created(CHILD_TASK, "nobody"),
        task_event("task_started", CHILD_TASK),
        task_event("task_started", LEAD_TASK),
        task_event("task_announced", LEAD_TASK),
        task_completed(CHILD_TASK),
        tool_ended("Read"),
        asked("nobody"),
        json!({"event": "decided", "id": "q", "approved": true}),
        json!({"event": "worker_started", "agent": "nobody", "pid": 1}),
    ];

    for event in mismatches {
        let mut state = running_lead();
        let mut expected = state.clone();
        expected.seq += 1;
        expected.last_at += 1;

        assert!(!apply(&mut state, event.clone()), "{event}");
        assert_eq!(state, expected, "{event}");
    }
}

#[test]
fn the_call_of_an_agent_that_is_lost_still_counts_for_the_team() {
    let mut state = running_lead();

    assert!(!apply(&mut state, call_failed("nobody")));
    assert_eq!(state.account.spent.tokens, 1);
}

#[test]
fn a_task_whose_end_was_damaged_is_lost_when_its_agent_gets_another() {
    let mut state = running_lead();

    record(&mut state, task_created(CHILD_TASK, "lead"));

    assert_eq!(state.tasks.at(0).status(), Status::Failed);
    assert_eq!(state.open.len(), 1);
}

#[test]
fn a_task_whose_parent_was_damaged_reports_to_the_user() {
    let mut state = State::default();
    record(&mut state, agent_created("child"));

    start_child(&mut state, "Delegate");

    assert_eq!(state.tasks.at(0).spec.parent, None);
}

#[test]
fn a_call_that_the_coordinator_did_not_outlive_counts_as_cut() {
    let mut state = running_lead();
    record(&mut state, call_started());
    assert_eq!(state.account.reserved.tokens, 100);

    state.interrupt();

    assert_eq!(state.account.reserved.tokens, 0);
    assert_eq!(state.account.spent.tokens, 40);
    assert_eq!(state.activity(&Name::lead()), None);
}

#[test]
fn a_tool_call_is_open_until_it_has_a_result() {
    let mut state = running_lead();
    record(&mut state, call_answered(&["Read", "Grep"]));

    record(&mut state, tool_ended("Grep"));

    let lead = state.agents.at(0);
    assert_eq!(lead.open_tools.len(), 1);
    assert_eq!(lead.open_tools[0].name, "Read");
    assert_eq!(lead.last_ended_tool.as_ref().unwrap().name, "Grep");
}

#[test]
fn the_activity_follows_the_events() {
    let crash = json!({
        "event": "worker_exited",
        "agent": "lead",
        "death": {"signal": "SIGKILL"},
        "restart": true,
    });
    let steps = [
        (call_started(), "waiting for the model"),
        (call_failed("lead"), "retrying: overloaded"),
        (call_answered(&["Read", "Bash"]), "Read x, Bash x"),
        (asked("lead"), "needs approval: Bash ls"),
        (crash, "restarted: it died of SIGKILL"),
        (call_answered(&[]), "a review"),
    ];

    let mut state = running_lead();
    for (event, expected) in steps {
        record(&mut state, event);
        assert_eq!(lead_activity(&state).to_string(), expected);
    }
}

#[test]
fn an_agent_waits_for_the_child_that_its_first_call_started_whatever_the_tool() {
    let mut state = running_lead();
    record(&mut state, agent_created("child"));
    record(&mut state, call_answered(&["Delegate", "Read"]));

    start_child(&mut state, "Delegate");

    let waiting = Activity::WaitingForChildren { count: 1 };
    assert_eq!(lead_activity(&state), waiting);
}

#[test]
fn an_agent_with_work_of_its_own_is_not_said_to_wait() {
    let mut state = running_lead();
    record(&mut state, agent_created("child"));
    record(&mut state, call_answered(&["Bash", "Delegate"]));

    start_child(&mut state, "Delegate");

    assert_eq!(lead_activity(&state).to_string(), "Bash x, Delegate x");
}

#[test]
fn a_call_that_starts_a_command_in_the_background_does_not_wait_for_it() {
    let mut job = agent_created("child");
    job["agent"]["job"] = json!({"bash": {"command": "make", "only_stdout": false}});
    let mut state = running_lead();
    record(&mut state, job);
    record(&mut state, call_answered(&["Bash"]));

    start_child(&mut state, "Bash");

    assert_eq!(lead_activity(&state).to_string(), "Bash x");
}

#[test]
fn the_lines_of_format_1_show_without_their_calls() {
    let mut answer = call_answered(&["Delegate"]);
    answer["calls"] = json!([]);
    let mut state = running_lead();
    record(&mut state, agent_created("child"));

    record(&mut state, answer);
    assert_eq!(lead_activity(&state).to_string(), "Delegate x");

    start_child(&mut state, "a00000000-1-0");
    assert_eq!(lead_activity(&state).to_string(), "waiting for 1 task");
}

#[test]
fn a_remote_task_waits_until_a_node_has_it() {
    let mut remote = agent_created("lead");
    remote["agent"]["profile"] = json!({"isolation": "remote"});
    let mut state = State::default();
    record(&mut state, remote);
    record(&mut state, task_created(LEAD_TASK, "lead"));

    record(&mut state, task_event("task_started", LEAD_TASK));

    assert_eq!(lead_activity(&state), Activity::WaitingForNode);
}

#[test]
fn a_takeover_gets_the_files_of_each_task_of_its_try_and_reads_no_other_task() {
    let finish = |state: &mut State, id: &str, agent: &str, file: &str| {
        let mut ended = task_completed(id);
        ended["notification"]["files"] = json!({"names": [file]});
        record(state, task_created(id, agent));
        record(state, ended);
        record(state, task_event("task_announced", id));
    };
    let mut state = running_lead();
    record(&mut state, agent_created("bystander"));
    finish(&mut state, "a00000001", "bystander", "unrelated.txt");

    // To read what is on the shelf now would panic.
    state.shelve();
    state
        .stow(|json| Ok(vec![b'?'; json.len()].into()))
        .unwrap();

    record(&mut state, agent_created("try"));
    finish(&mut state, "a00000002", "try", "first.txt");
    finish(&mut state, "a00000003", "try", "second.txt");
    let takeover = json!({
        "during": LEAD_TASK,
        "from": "try",
        "task": "a00000003",
        "others": [],
        "discarded": [],
        "prompts": [],
    });
    record(
        &mut state,
        json!({"event": "taken_over", "agent": "lead", "takeover": takeover}),
    );

    let task = state.latest_task(&Name::lead()).unwrap();
    assert_eq!(task.changed_files.names, ["first.txt", "second.txt"]);
}
