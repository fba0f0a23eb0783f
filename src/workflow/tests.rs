//! Plans as version 0.1.0 stored them, and the keys under which it started their tasks.

use std::cell::RefCell;
use std::sync::Arc;

use futures_util::future::LocalBoxFuture;
use serde_json::{Value, json};

use super::{Plan, Stage};
use crate::protocol::{
    Answer, Isolation, Name, Notification, Report, Request, Response, SpawnRequest, Status, TaskId,
};
use crate::tools::Coordinator;

/// A team in which every task completes at once, with the result "fine".
#[derive(Default)]
struct RecordingTeam {
    spawns: RefCell<Vec<SpawnRequest>>,
}

impl Coordinator for RecordingTeam {
    fn report(&self, _: Report) {}

    fn ask(&self, request: Request) -> LocalBoxFuture<'_, Answer> {
        Box::pin(async move {
            let task: TaskId = "a00000000".parse().unwrap();

            if let Request::Spawn(spawn) = request {
                self.spawns.borrow_mut().push(SpawnRequest::clone(&spawn));
                return Ok(Response::Started {
                    task,
                    agent: Name::nearest("agent", ""),
                    background: false,
                });
            }
            Ok(Response::Ended(completed(task)))
        })
    }
}

fn completed(task: TaskId) -> Arc<Notification> {
    let notification = json!({
        "task_id": task,
        "status": Status::Completed,
        "summary": "",
        "result": "fine",
        "total_tokens": 0,
        "tool_uses": 0,
        "duration_ms": 0,
        "restarts": 0,
    });
    serde_json::from_value(notification).unwrap()
}

/// Loads and runs a stored plan, and returns the tasks that it started.
async fn run_stored(plan: Value) -> Vec<SpawnRequest> {
    let plan: Plan = serde_json::from_str(&plan.to_string()).unwrap();
    let team = RecordingTeam::default();
    let stage = Stage {
        team: &team,
        warn: &|_| {},
        window: 1,
        context_window: 10_000,
    };

    let (output, failure) = plan.run(&stage).await;

    assert_eq!(output, "fine");
    assert_eq!(failure, None);
    team.spawns.take()
}

fn keys_of(spawns: &[SpawnRequest]) -> Vec<&str> {
    let calls = spawns.iter().map(|spawn| spawn.call.as_ref().unwrap());
    calls.map(|(key, _)| key.as_str()).collect()
}

#[tokio::test]
async fn a_stored_map_keeps_its_options_and_its_keys() {
    let each = json!({
        "prompt": "",
        "description": null,
        "name": null,
        "kind": null,
        "model": null,
        "background": false,
        "budget_tokens": null,
        "call": null,
        "reuse": true,
        "attempt": 0,
        "isolation": "worktree",
        "base": null,
        "merging": null,
        "check": "true",
        "is_relayed": false,
        "schema": null,
        "job": null,
    });
    let plan = json!({"map": {
        "items": [
            ["item-x", {"value": "x", "prompt": "Say x"}],
            ["item-y", {"value": "y", "prompt": "Say y"}],
        ],
        "each": each,
        "reduce": "Sum",
        "model": "anthropic/m",
    }});

    let spawns = run_stored(plan).await;

    assert_eq!(
        keys_of(&spawns),
        ["item-x", "item-y", "reduce-f2f8a382577713577ffaf435"]
    );
    assert_eq!(spawns[0].options.isolation, Some(Isolation::Worktree));
    assert_eq!(spawns[0].options.check.as_deref(), Some("true"));
}

#[tokio::test]
async fn a_stored_workflow_keeps_its_keys() {
    let yaml = "
steps:
  list: {run: 'ls {{ inputs.dir }}'}
  each: {needs: list, for_each: [a, b, c], when: item != 'b', prompt: 'See {{ item }}'}
  talk:
    needs: each
    chat: [Explore, critic]
    prompt: Talk
    max_rounds: 1
    repeat: {while: round < 2, max_rounds: 3}
";
    let plan = json!({"workflow": {
        "source": "w.yaml",
        "yaml": yaml,
        "inputs": [["dir", "src"]],
        "scope": "run-0",
        "types": ["Explore"],
        "model": null,
    }});

    let spawns = run_stored(plan).await;

    assert_eq!(
        keys_of(&spawns),
        [
            "run-0/list/1",
            "run-0/each/1/0",
            "run-0/each/1/2",
            "run-0/talk/1/0",
            "run-0/talk/1/1",
            "run-0/talk/2/0",
            "run-0/talk/2/1",
        ]
    );
}
