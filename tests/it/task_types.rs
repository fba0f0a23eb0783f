//! Shell tasks, in-process agents, dreams, the board, and pull requests.

use std::sync::{Arc, Mutex};

use crate::support::*;

#[test]
fn a_shell_task_hands_back_its_output_and_is_never_repeated() {
    let scene = Scene::scripted([]);
    scene.ok(&["start", "--detach"]);
    mentions(
        &scene
            .run(
                &[
                    "wait",
                    &scene.ok(&["spawn", "--bash", "cat notes.txt; exit 4"]),
                ],
                1,
            )
            .out,
        &["exit_status", "status 4", "quince"],
    );
    let task = scene.ok(&["spawn", "--bash", "echo once | tee -a log; sleep 300"]);
    wait_for("its output", || {
        std::fs::read(scene.state(&format!("logs/{task}.out"))).is_ok_and(|out| out == b"once\n")
            && scene.runs("sleep 300")
    });
    signal(scene.pid(&task), Signal::SIGKILL);
    mentions(
        &scene.run(&["wait", &task], 1).out,
        &["may have partly run", "<result>once</result>"],
    );
    assert_eq!(
        (&*scene.get("log"), scene.runs("sleep 300")),
        ("once\n", false)
    );
}

#[test]
fn an_in_process_agent_keeps_the_keys_from_its_commands_and_ends_them() {
    let scene = Scene::scripted([(
        "w",
        vec![
            using([bash("env"), read("/proc/self/environ")]),
            using([bash("sleep 300")]),
        ],
    )]);
    scene.ok(&["start", "--detach"]);
    let task = scene.ok(&["spawn", "--isolation", "in_process", "[[w]]"]);
    wait_for("the command", || scene.runs("sleep 300"));
    assert!(task.starts_with('t') && !scene.runs("swarm worker -- worker@t"));
    assert!(
        scene.service.last().heard.contains("PATH=") && !scene.service.last().heard.contains(KEY)
    );
    scene.ok(&["kill", &task]);
    assert!(!scene.runs("sleep 300"));
}

#[test]
fn a_dream_is_bounded_and_later_agents_get_it() {
    let scene = Scene::new(|call| match (call.tools().is_empty(), call.turn) {
        (true, 0) => say("too long ".repeat(2000)),
        (true, _) => say("quinces need cooking"),
        _ => say("bitter when raw"),
    });
    scene.ok(&["start", "taste it"]);
    mentions(&scene.ok(&["dream"]), &["<task-id>d", "completed"]);
    mentions(
        &scene.service.last().heard,
        &["bitter when raw", "must have from 1 to 8000"],
    );
    assert_eq!(
        scene.get(scene.state("MEMORY.md")),
        "quinces need cooking\n"
    );
    scene.ok(&["wait", &scene.with_worker(&[])]);
    mentions(
        &scene.service.last().body["system"].to_string(),
        &["quinces need cooking"],
    );
}

#[test]
fn the_board_keeps_order_and_takes_back_what_a_killed_owner_had() {
    let (claim, create) = (("TaskClaim", json!({})), |input: Value| {
        using([("TaskCreate", input)])
    });
    let scene = Scene::scripted([
        (
            "lead",
            vec![
                create(json!({"subject": "dig"})),
                create(json!({"subject": "plant", "blocked_by": ["1"]})),
                say("ok"),
            ],
        ),
        (
            "a",
            vec![using([claim.clone()]), say("busy").after(&Gate::default())],
        ),
        (
            "b",
            vec![
                using([claim.clone()]),
                say("none"),
                using([claim.clone()]),
                using([("TaskUpdate", json!({"id": 1, "status": "completed"}))]),
                using([claim]),
                say("ok"),
            ],
        ),
    ]);
    scene.ok(&[
        "start", "--detach", "--agent", "a", "--agent", "b", "[[lead]]",
    ]);
    scene.ok(&["wait", "lead"]);
    scene.ok(&["send", "a", "[[a]]"]);
    wait_for("the claim", || scene.service.of("a").len() == 2);
    for step in [
        ["send", "b", "[[b]]"].as_slice(),
        &["wait", "b"],
        &["kill", "a"],
        &["send", "b", "again"],
        &["wait", "b"],
    ] {
        scene.ok(step);
    }
    let heard = scene.service.of("b");
    assert!(heard[1].results[0].is_err());
    assert_eq!(
        [3, 5].map(|turn| heard[turn].latest.trim()),
        [
            "Item 1 (in_progress, b): dig",
            "Item 2 (in_progress, b): plant"
        ]
    );
}

#[test]
fn a_pull_request_is_polled_by_pages_and_conditionally_until_it_closes() {
    let (comments, is_limited) = (Arc::new(Mutex::new(100)), Arc::new(Mutex::new(false)));
    let (count, limited) = (comments.clone(), is_limited.clone());
    let github = Service::start(move |call| {
        let (count, (path, query)) = (
            *count.lock().unwrap(),
            call.path.split_once('?').unwrap_or((&call.path, "")),
        );
        let page = if query.ends_with("&page=2") {
            101..=count
        } else {
            1..=100
        };
        let body = match path.strip_prefix("/repos/o/r/").unwrap() {
            _ if std::mem::take(&mut *limited.lock().unwrap()) => {
                return http("403 No\r\nretry-after: 1", json!({"message": "secondary rate limit"}));
            }
            "pulls/7" => {
                json!({"state": if count > 101 { "closed" } else { "open" }, "merged": true, "head": {"sha": "abc"}})
            }
            "issues/7/comments" => page
                .map(|id| json!({"id": id, "user": {"login": "someone"}, "body": format!("remark {id}.")}))
                .collect(),
            "commits/abc/check-runs" => {
                json!({"check_runs": [{"id": 1, "name": "ci", "conclusion": (count > 100).then_some("failure")}]})
            }
            _ => json!([]),
        };
        let etag = format!("\"{}\"", body.to_string().len());
        if call.headers.get("if-none-match") == Some(&etag) {
            http("304 Same", "")
        } else {
            http(format!("200 OK\r\netag: {etag}"), body)
        }
    });
    let mut scene = Scene::scripted([(
        "lead",
        vec![
            using([("subscribe_pr_activity", json!({"repo": "o/r", "number": 7}))]),
            say("noted"),
        ],
    )]);
    scene.env.extend([
        ("GITHUB_API_URL".into(), github.url.clone()),
        ("GITHUB_TOKEN".into(), "token".into()),
    ]);
    scene.ok(&["start", "[[lead]]"]);
    scene.ok(&["start", "--detach"]);
    (*comments.lock().unwrap(), *is_limited.lock().unwrap()) = (101, true);
    wait_for("the news", || {
        scene.service.last().latest.contains("remark 101.")
    });
    mentions(
        &scene.service.last().latest,
        &["untrusted", "The check ci: failure"],
    );
    *comments.lock().unwrap() = 102;
    scene.ok(&["wait", scene.ps()[1]["name"].as_str().unwrap()]);
    wait_for("the end", || {
        scene.service.last().heard.contains("was merged")
    });
    assert!([1, 101, 102].iter().all(|id| {
        scene
            .service
            .last()
            .heard
            .matches(&format!("remark {id}."))
            .count()
            == 1
    }));
    assert!(
        github
            .calls()
            .iter()
            .all(|call| call.headers["authorization"] == "Bearer token")
    );
    assert!(github.last().headers.contains_key("if-none-match"));
}
