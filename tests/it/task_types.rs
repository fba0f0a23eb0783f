//! Shell tasks, in-process agents, dreams, the board, and pull requests.

use std::sync::{Arc, Mutex};

use crate::support::*;

#[test]
fn a_shell_task_hands_back_its_output_and_is_never_repeated() {
    let scene = Scene::unscripted();
    scene.start_detached(&[]);

    let failing = scene.run_ok(&["spawn", "--bash", "cat notes.txt; exit 4"]);
    let notification = scene.run(&["wait", &failing], EXIT_FAILED).stdout;
    assert_contains(&notification, &["exit_status", "status 4", "quince"]);

    let endless = scene.run_ok(&["spawn", "--bash", "echo once | tee -a log; sleep 300"]);
    let output_file = scene.team_path(&format!("logs/{endless}.out"));
    wait_for("the task's output", || {
        scene.file_holds(&output_file, "once\n") && scene.is_running("sleep 300")
    });
    signal(scene.wait_for_pid(&endless), Signal::SIGKILL);

    let notification = scene.run(&["wait", &endless], EXIT_FAILED).stdout;
    assert_contains(
        &notification,
        &["may have partly run", "<result>once</result>"],
    );
    assert_eq!(scene.read_file("log"), "once\n");
    assert!(!scene.is_running("sleep 300"));
}

/// Such an agent runs inside the coordinator, which is the one process that has the keys.
#[test]
fn an_in_process_agent_keeps_the_keys_from_its_commands_and_ends_them() {
    let read_environment = use_tools([bash("env"), read("/proc/self/environ")]);
    let scene = Scene::scripted([("w", vec![read_environment, use_tools([bash("sleep 300")])])]);
    scene.start_detached(&[]);

    let task = scene.run_ok(&["spawn", "--isolation", "in_process", "[[w]]"]);
    wait_for("the command", || scene.is_running("sleep 300"));

    assert!(task.starts_with('t'), "{task}");
    assert!(!scene.is_running("swarm worker -- worker@t"));
    let input = scene.service.last_call().all_input;
    assert_contains(&input, &["PATH="]);
    assert_lacks(&input, &[API_KEY]);

    scene.run_ok(&["kill", &task]);
    assert!(!scene.is_running("sleep 300"));
}

#[test]
fn a_dream_is_bounded_and_later_agents_get_it() {
    let scene = Scene::new(|call| {
        let is_dream = call.tool_names().is_empty();
        if !is_dream {
            say("bitter when raw")
        } else if call.turn == 0 {
            say("too long ".repeat(2000))
        } else {
            say("quinces need cooking")
        }
    });
    scene.run_ok(&["start", "taste it"]);

    let notification = scene.run_ok(&["dream"]);

    assert_contains(&notification, &["<task-id>d", "completed"]);
    let dream_input = scene.service.last_call().all_input;
    assert_contains(
        &dream_input,
        &["bitter when raw", "must have from 1 to 8000"],
    );
    let memory = scene.read_file(scene.team_path("MEMORY.md"));
    assert_eq!(memory, "quinces need cooking\n");

    let task = scene.start_with_worker(&[]);
    scene.run_ok(&["wait", &task]);
    let system_prompt = scene.service.last_call().body["system"].to_string();
    assert_contains(&system_prompt, &["quinces need cooking"]);
}

/// GitHub lists this many comments on a page.
const PAGE_SIZE: u32 = 100;

/// Pull request 7 of the repository `o/r`, as a stand-in for GitHub's API serves it.
///
/// It starts open, with one full page of comments and a check that has not concluded.
struct PullRequest {
    comment_count: u32,
    check_conclusion: Option<&'static str>,
    state: &'static str,
    /// Whether the next request is refused, as by GitHub's secondary rate limit.
    is_rate_limited: bool,
}

impl PullRequest {
    fn new() -> Self {
        Self {
            comment_count: PAGE_SIZE,
            check_conclusion: None,
            state: "open",
            is_rate_limited: false,
        }
    }

    fn respond(&mut self, call: &Call) -> Reply {
        if self.is_rate_limited {
            self.is_rate_limited = false;
            let error = json!({"message": "secondary rate limit"});
            return http("403 No\r\nretry-after: 1", error);
        }

        let body = self.resource(&call.path).to_string();
        // Each change that the test makes also changes the length of the body.
        let etag = format!("\"{}\"", body.len());
        if call.headers.get("if-none-match") == Some(&etag) {
            return http("304 Same", "");
        }
        http(format!("200 OK\r\netag: {etag}"), body)
    }

    fn resource(&self, url: &str) -> Value {
        let (path, query) = url.split_once('?').unwrap_or((url, ""));
        match path.strip_prefix("/repos/o/r/").unwrap() {
            "pulls/7" => json!({"state": self.state, "merged": true, "head": {"sha": "abc"}}),
            "issues/7/comments" => self.page_of_comments(query),
            "commits/abc/check-runs" => {
                let check = json!({"id": 1, "name": "ci", "conclusion": self.check_conclusion});
                json!({"check_runs": [check]})
            }
            _ => json!([]),
        }
    }

    fn page_of_comments(&self, query: &str) -> Value {
        let ids = if query.ends_with("&page=2") {
            PAGE_SIZE + 1..=self.comment_count
        } else {
            1..=PAGE_SIZE
        };

        let mut comments = Vec::new();
        for id in ids {
            let body = format!("remark {id}.");
            comments.push(json!({"id": id, "user": {"login": "someone"}, "body": body}));
        }
        Value::Array(comments)
    }
}

#[test]
fn a_pull_request_is_polled_by_pages_and_conditionally_until_it_closes() {
    let pull_request = Arc::new(Mutex::new(PullRequest::new()));
    let served = Arc::clone(&pull_request);
    let github = Service::start(move |call| served.lock().unwrap().respond(call));
    let subscribe = tool("subscribe_pr_activity", json!({"repo": "o/r", "number": 7}));
    let mut scene = Scene::scripted([("lead", vec![use_tools([subscribe]), say("noted")])]);
    scene.set_env("GITHUB_API_URL", &github.url);
    scene.set_env("GITHUB_TOKEN", "token");

    // The subscription outlasts the run in which it was made.
    scene.run_ok(&["start", "[[lead]]"]);
    scene.start_detached(&[]);

    // News on a second page arrives in spite of a rate limit.
    *pull_request.lock().unwrap() = PullRequest {
        comment_count: 101,
        check_conclusion: Some("failure"),
        state: "open",
        is_rate_limited: true,
    };
    scene.wait_for_model_input("remark 101.");
    let news = scene.service.last_call().new_input;
    assert_contains(&news, &["untrusted", "The check ci: failure"]);

    // The merge ends the subscription, and a last comment is not lost.
    *pull_request.lock().unwrap() = PullRequest {
        comment_count: 102,
        check_conclusion: Some("failure"),
        state: "closed",
        is_rate_limited: false,
    };
    let subscription = &scene.ps()[1];
    scene.run_ok(&["wait", subscription["name"].as_str().unwrap()]);
    scene.wait_for_model_input("was merged");

    let input = scene.service.last_call().all_input;
    for comment in ["remark 1.", "remark 101.", "remark 102."] {
        assert_eq!(occurrences(&input, comment), 1, "{comment}");
    }
    for call in github.calls() {
        assert_eq!(call.headers["authorization"], "Bearer token");
    }
    assert!(github.last_call().headers.contains_key("if-none-match"));
}
