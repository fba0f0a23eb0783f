//! Shell tasks, in-process agents, dreams, the board, and pull requests.

use std::sync::{Arc, Mutex};

use crate::support::*;

#[test]
fn a_shell_task_hands_back_its_output_and_is_never_repeated() {
    let scene = Scene::scripted([]);
    scene.run_ok(&["start", "--detach"]);
    assert_contains(
        &scene
            .run(
                &[
                    "wait",
                    &scene.run_ok(&["spawn", "--bash", "cat notes.txt; exit 4"]),
                ],
                1,
            )
            .stdout,
        &["exit_status", "status 4", "quince"],
    );
    let task = scene.run_ok(&["spawn", "--bash", "echo once | tee -a log; sleep 300"]);
    wait_for("its output", || {
        std::fs::read(scene.team_path(&format!("logs/{task}.out")))
            .is_ok_and(|out| out == b"once\n")
            && scene.is_running("sleep 300")
    });
    signal(scene.wait_for_pid(&task), Signal::SIGKILL);
    assert_contains(
        &scene.run(&["wait", &task], 1).stdout,
        &["may have partly run", "<result>once</result>"],
    );
    assert_eq!(
        (&*scene.read_file("log"), scene.is_running("sleep 300")),
        ("once\n", false)
    );
}

#[test]
fn an_in_process_agent_keeps_the_keys_from_its_commands_and_ends_them() {
    let scene = Scene::scripted([(
        "w",
        vec![
            use_tools([bash("env"), read("/proc/self/environ")]),
            use_tools([bash("sleep 300")]),
        ],
    )]);
    scene.run_ok(&["start", "--detach"]);
    let task = scene.run_ok(&["spawn", "--isolation", "in_process", "[[w]]"]);
    wait_for("the command", || scene.is_running("sleep 300"));
    assert!(task.starts_with('t') && !scene.is_running("swarm worker -- worker@t"));
    assert!(
        scene.service.last_call().all_input.contains("PATH=")
            && !scene.service.last_call().all_input.contains(API_KEY)
    );
    scene.run_ok(&["kill", &task]);
    assert!(!scene.is_running("sleep 300"));
}

#[test]
fn a_dream_is_bounded_and_later_agents_get_it() {
    let scene = Scene::new(|call| match (call.tool_names().is_empty(), call.turn) {
        (true, 0) => say("too long ".repeat(2000)),
        (true, _) => say("quinces need cooking"),
        _ => say("bitter when raw"),
    });
    scene.run_ok(&["start", "taste it"]);
    assert_contains(&scene.run_ok(&["dream"]), &["<task-id>d", "completed"]);
    assert_contains(
        &scene.service.last_call().all_input,
        &["bitter when raw", "must have from 1 to 8000"],
    );
    assert_eq!(
        scene.read_file(scene.team_path("MEMORY.md")),
        "quinces need cooking\n"
    );
    scene.run_ok(&["wait", &scene.start_with_worker(&[])]);
    assert_contains(
        &scene.service.last_call().body["system"].to_string(),
        &["quinces need cooking"],
    );
}

#[test]
fn the_board_keeps_order_and_takes_back_what_a_killed_owner_had() {
    let (claim, create) = (tool("TaskClaim", json!({})), |input: Value| {
        use_tools([tool("TaskCreate", input)])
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
            vec![
                use_tools([claim.clone()]),
                say("busy").after(&Gate::default()),
            ],
        ),
        (
            "b",
            vec![
                use_tools([claim.clone()]),
                say("none"),
                use_tools([claim.clone()]),
                use_tools([tool("TaskUpdate", json!({"id": 1, "status": "completed"}))]),
                use_tools([claim]),
                say("ok"),
            ],
        ),
    ]);
    scene.run_ok(&[
        "start", "--detach", "--agent", "a", "--agent", "b", "[[lead]]",
    ]);
    scene.run_ok(&["wait", "lead"]);
    scene.run_ok(&["send", "a", "[[a]]"]);
    wait_for("the claim", || scene.service.calls_of("a").len() == 2);
    for step in [
        ["send", "b", "[[b]]"].as_slice(),
        &["wait", "b"],
        &["kill", "a"],
        &["send", "b", "again"],
        &["wait", "b"],
    ] {
        scene.run_ok(step);
    }
    let heard = scene.service.calls_of("b");
    assert!(heard[1].tool_results[0].is_err());
    assert_eq!(
        [3, 5].map(|turn| heard[turn].new_input.trim()),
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
            use_tools([tool(
                "subscribe_pr_activity",
                json!({"repo": "o/r", "number": 7}),
            )]),
            say("noted"),
        ],
    )]);
    scene.env.extend([
        ("GITHUB_API_URL".into(), github.url.clone()),
        ("GITHUB_TOKEN".into(), "token".into()),
    ]);
    scene.run_ok(&["start", "[[lead]]"]);
    scene.run_ok(&["start", "--detach"]);
    (*comments.lock().unwrap(), *is_limited.lock().unwrap()) = (101, true);
    wait_for("the news", || {
        scene.service.last_call().new_input.contains("remark 101.")
    });
    assert_contains(
        &scene.service.last_call().new_input,
        &["untrusted", "The check ci: failure"],
    );
    *comments.lock().unwrap() = 102;
    scene.run_ok(&["wait", scene.ps()[1]["name"].as_str().unwrap()]);
    wait_for("the end", || {
        scene.service.last_call().all_input.contains("was merged")
    });
    assert!([1, 101, 102].iter().all(|id| {
        scene
            .service
            .last_call()
            .all_input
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
    assert!(github.last_call().headers.contains_key("if-none-match"));
}
