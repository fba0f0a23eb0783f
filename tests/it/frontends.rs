//! The chat and the dashboard in tmux, the report in Chromium, and the two bridges.

use std::process::Command;

use crate::support::*;

struct Terminal<'a>(&'a Scene);

impl<'a> Terminal<'a> {
    fn open(scene: &'a Scene, arguments: &str) -> Self {
        let line = format!(
            "{} {arguments}; echo exit-$? $(stty -a | grep -o ' icanon'); sleep 300",
            env!("CARGO_BIN_EXE_swarm")
        );
        Self(scene).tmux(&["new-session", "-d", "-x", "80", "-y", "24", &line]);
        Self(scene)
    }

    fn tmux(&self, args: &[&str]) -> String {
        let mut tmux = Command::new("tmux");
        tmux.arg("-uS")
            .arg(self.0.path("tmux"))
            .args(args)
            .current_dir(&self.0.work)
            .env_clear()
            .envs(&self.0.env);
        String::from_utf8(tmux.output().unwrap().stdout).unwrap()
    }

    fn keys(&self, keys: &[&str], then_shows: &str) {
        self.tmux(&[&["send-keys"], keys].concat());
        wait_for(then_shows, || {
            self.tmux(&["capture-pane", "-p", "-J"])
                .contains(then_shows)
        });
    }
}

fn job() -> Scene {
    Scene::scripted([
        (
            "lead",
            vec![
                use_tools([agent("w")]),
                say("it is \u{1b}]2;hijacked\u{7}done"),
                say("never").after(&Gate::default()),
            ],
        ),
        (
            "w",
            vec![
                use_tools([bash("touch made")]),
                say("made <script>document.title = 'hijacked'</script>"),
            ],
        ),
    ])
}

#[test]
fn a_chat_asks_interrupts_and_restores_the_terminal() {
    let scene = job();
    scene.write_file(".mcp.json", r#"{"mcpServers": {}}"#);
    let chat = Terminal::open(&scene, "start --permission-mode ask");
    chat.keys(&[], "trust it?");
    chat.keys(&["y", "Enter"], "\n>");
    chat.keys(&["[[lead]] 找词", "Enter"], "Approve for w?");
    chat.keys(&["y", "Enter"], "done");
    assert!(
        scene.work.join("made").exists()
            && !chat.tmux(&["display", "-p", "#T"]).contains("hijacked")
    );
    chat.keys(&["Up", "Up", "Enter"], "waiting for the model");
    chat.keys(&["C-c"], "stopped by user");
    chat.keys(&["/cost", "Enter"], "1 completed, 1 killed");
    chat.keys(&["/exit", "Enter"], "exit-0 icanon");
    assert!(!scene.run(&["doctor"], 0).stdout.contains("--trust"));
}

#[test]
fn the_dashboard_approves_reads_sends_and_kills() {
    let scene = job();
    scene.start_with_worker(&["--permission-mode", "ask", "--agent", "mate"]);
    let top = Terminal::open(&scene, "top");
    top.keys(&[], "1 to approve");
    top.keys(&["a"], "Asks to run: Bash touch made");
    top.keys(&["a"], "completed");
    top.keys(&["Enter"], "-> Bash");
    top.keys(&["q", "Up", "x"], "Kill mate");
    top.keys(&["y"], "stopped by user");
    top.keys(&["s", "hello", "Enter"], "queued");
    top.keys(&["q"], "exit-0 icanon");
    assert_eq!(scene.mailbox("mate")[0]["text"], "hello");
}

#[test]
fn attach_opens_a_pane_for_each_agent() {
    let scene = job();
    scene.run_ok(&["start", "[[lead]]"]);
    let terminal = Terminal::open(&scene, "attach < /dev/null");
    wait_for("the panes", || {
        terminal.tmux(&["list-panes", "-t", "swarm-t", "-F", "#T"]) == "lead\nw\n"
    });
    wait_for("the transcript", || {
        terminal
            .tmux(&["capture-pane", "-p", "-t", "swarm-t"])
            .contains("touch made")
    });
}

#[test]
fn the_report_runs_its_own_script_and_no_other_in_a_browser() {
    let scene = job();
    scene.run_ok(&["start", "[[lead]]"]);
    scene.run_ok(&["report"]);
    let mut browser = Command::new("chromium");
    browser.args([
        "--headless",
        "--no-sandbox",
        "--disable-gpu",
        "--no-first-run",
        "--disable-background-networking",
    ]);
    browser.args([
        "--disable-component-update",
        "--disable-sync",
        "--host-resolver-rules=MAP * ~NOTFOUND",
        "--dump-dom",
    ]);
    browser
        .arg(format!("file://{}/t.html#made", scene.work.display()))
        .env_clear()
        .envs(&scene.env);
    let page = scene.launch_command(&mut browser).finish(0).stdout;
    assert_contains(
        &page,
        &["<title>t · swarm report</title>", "made &lt;script&gt;"],
    );
    assert_eq!(
        ["class=\"agent\" hidden", "class=\"agent\">"].map(|row| page.matches(row).count()),
        [1, 1]
    );
}

#[test]
fn following_shows_what_comes_later_and_bridged_mail_is_an_event() {
    let scene = job();
    scene.run_ok(&["start", "--detach"]);
    let followers = [
        &["events", "-f"][..],
        &["mailbox", "lead", "-f"],
        &["logs", "lead", "-f", "--json"],
    ]
    .map(|args| scene.launch(args));
    scene.run_ok(&["send", "lead", "[[lead]] later"]);
    followers.iter().for_each(|follower| {
        wait_for("the mail", || {
            follower.output_so_far().contains("[[lead]] later")
        })
    });
    assert_eq!(
        scene.run_ok(&["send", "bridge:editor", "halfway"]),
        "delivered"
    );
    scene.run_ok(&["stop"]);
    assert_eq!(
        scene.run_ok(&["send", "bridge:editor", "all the way"]),
        "queued"
    );
    assert_contains(
        &scene.run_ok(&["events"]),
        &["user writes to bridge:editor\n    halfway", "all the way"],
    );
}

#[test]
fn an_editor_is_asked_sees_tasks_as_tool_calls_and_can_cancel() {
    let scene = job();
    let mut editor = RpcClient::start(scene.command(&["acp", "--permission-mode", "ask"]));
    assert_eq!(
        editor.request("initialize", json!({"protocolVersion": 1}))["protocolVersion"],
        1
    );
    let session =
        editor.request("session/new", json!({"cwd": scene.work, "mcpServers": []}))["sessionId"]
            .take();
    let prompt = json!({"sessionId": session, "prompt": [{"type": "text", "text": "[[lead]]"}]});
    let first = editor.begin_request("session/prompt", prompt.clone());
    let asked = editor.read_until(|message| message["method"] == "session/request_permission");
    editor.send(json!({"id": asked["id"], "result": {"outcome": {"outcome": "selected", "optionId": "allow"}}}));
    assert_eq!(
        editor.read_until(|message| message["id"] == first)["result"]["stopReason"],
        "end_turn"
    );
    assert_contains(
        &json!(editor.received).to_string(),
        &[
            "w: a part",
            "tool_call_update",
            "agent_message_chunk",
            "done",
        ],
    );
    assert!(scene.work.join("made").exists());
    let second = editor.begin_request("session/prompt", prompt);
    editor.send(json!({"method": "session/cancel", "params": {"sessionId": session}}));
    assert_eq!(
        editor.read_until(|message| message["id"] == second)["result"]["stopReason"],
        "cancelled"
    );
    assert_eq!((editor.close(), scene.processes()), (Some(0), vec![]));
}

#[test]
fn an_editor_follows_a_team_that_was_restarted_and_hears_earlier_questions() {
    let scene = Scene::scripted([
        ("lead", vec![say("done")]),
        ("w", vec![use_tools([bash("true")]), say("done")]),
    ]);
    scene.start_with_worker(&["--permission-mode", "ask"]);
    wait_for("the question", || {
        scene.ps_row("w")["questions"][0].is_object()
    });
    let mut editor = RpcClient::start(scene.command(&["acp"]));
    editor.request("initialize", json!({"protocolVersion": 1}));
    let session =
        editor.request("session/new", json!({"cwd": scene.work, "mcpServers": []}))["sessionId"]
            .take();
    let prompt = json!({"sessionId": session, "prompt": [{"type": "text", "text": "[[lead]]"}]});
    editor.request("session/prompt", prompt.clone());
    assert_contains(
        &json!(editor.received).to_string(),
        &["session/request_permission", "w asks to run"],
    );
    scene.run_ok(&["stop"]);
    scene.run_ok(&["start", "--detach"]);
    assert_eq!(
        editor.request("session/prompt", prompt.clone())["stopReason"],
        "end_turn"
    );
    scene.run_ok(&["stop"]);
    assert_eq!(
        editor.request("session/prompt", prompt)["stopReason"],
        "end_turn"
    );
}

#[test]
fn another_agent_hands_work_over_mcp() {
    let scene = job();
    let mut client = RpcClient::start(scene.command(&["mcp", "--permission-mode", "ask"]));
    client.request(
        "initialize",
        json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}),
    );
    client.send(json!({"method": "notifications/initialized"}));
    let mut call = |name: &str, arguments: Value| {
        client
            .request("tools/call", json!({"name": name, "arguments": arguments}))
            .to_string()
    };
    call(
        "spawn_agent",
        json!({"prompt": "[[w]]", "name": "w", "check": "test -e made"}),
    );
    for command in ["Bash touch made", "Bash test -e made"] {
        wait_for(command, || {
            scene.ps_row("w")["questions"][0]["what"] == command
        });
        assert_contains(
            &call("wait_agent", json!({"task_id": "w", "timeout_seconds": 1})),
            &["swarm approve", command],
        );
        scene.run_ok(&["approve"]);
    }
    assert_contains(
        &call("wait_agent", json!({"task_id": "w"})),
        &["<status>completed", "\"isError\":false"],
    );
    assert_contains(
        &call("send_message", json!({"to": "nobody", "message": "x"})),
        &["lead, w", "\"isError\":true"],
    );
    assert_contains(&call("list_agents", json!({})), &["w@t"]);
    assert_eq!((client.close(), scene.processes()), (Some(0), vec![]));
}

#[test]
fn every_command_has_an_example_and_a_completion() {
    let scene = job();
    let (help, completions) = (
        scene.run_ok(&["--help"]),
        scene.run_ok(&["completions", "bash"]),
    );
    let listed = help
        .split("Commands:\n")
        .nth(1)
        .unwrap()
        .lines()
        .take_while(|line| !line.is_empty());
    let commands: Vec<_> = listed
        .filter_map(|line| line.strip_prefix("  ")?.split(' ').next())
        .filter(|name| !["", "help"].contains(name))
        .collect();
    assert!(commands.len() > 25, "{commands:?}");
    for command in commands {
        assert_contains(
            &scene.run_ok(&[command, "--help"]),
            &["Example", &format!("swarm {command}")],
        );
        assert_contains(&completions, &[&format!("swarm,{command})")]);
    }
}
