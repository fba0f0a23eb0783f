//! The two bridges: `swarm acp` for editors, and `swarm mcp` for other agents.

use super::small_job;
use crate::support::*;

/// An editor that has started `swarm acp` and opened a session in the scene's workspace.
struct Editor {
    rpc: RpcClient,
    session_id: Value,
}

impl Editor {
    fn connect(scene: &Scene, flags: &[&str]) -> Self {
        let mut rpc = RpcClient::start(scene.command(&[&["acp"], flags].concat()));

        let greeting = rpc.request("initialize", json!({"protocolVersion": 1}));
        assert_eq!(greeting["protocolVersion"], 1);

        let session = rpc.request("session/new", json!({"cwd": scene.work, "mcpServers": []}));
        let session_id = session["sessionId"].clone();
        Self { rpc, session_id }
    }

    /// Sends the lead a prompt without waiting, and returns the id of the request.
    fn begin_prompt(&mut self) -> u64 {
        let text = json!({"type": "text", "text": "[[lead]]"});
        let params = json!({"sessionId": self.session_id, "prompt": [text]});
        self.rpc.begin_request("session/prompt", params)
    }

    /// Waits for a prompt to end, and returns the reason.
    fn wait_for_stop_reason(&mut self, prompt_id: u64) -> Value {
        self.rpc.wait_for_result(prompt_id)["stopReason"].take()
    }

    /// Sends the lead a prompt, waits for it to end, and returns the reason.
    fn prompt(&mut self) -> Value {
        let prompt_id = self.begin_prompt();
        self.wait_for_stop_reason(prompt_id)
    }

    /// Waits to be asked for a permission, and gives it.
    fn allow_next_request(&mut self) {
        let request = self
            .rpc
            .read_until(|message| message["method"] == "session/request_permission");
        let outcome = json!({"outcome": "selected", "optionId": "allow"});
        self.rpc
            .send(json!({"id": request["id"], "result": {"outcome": outcome}}));
    }

    fn cancel(&mut self) {
        let params = json!({"sessionId": self.session_id});
        self.rpc
            .send(json!({"method": "session/cancel", "params": params}));
    }

    /// Returns all that the editor has received, as JSON text.
    fn received(&self) -> String {
        json!(self.rpc.received).to_string()
    }
}

/// Starts `swarm mcp` with these flags, and goes through the protocol's handshake.
fn connect_over_mcp(scene: &Scene, flags: &[&str]) -> RpcClient {
    let mut client = RpcClient::start(scene.command(&[&["mcp"], flags].concat()));
    let greeting = json!({
        "protocolVersion": "2025-11-25",
        "capabilities": {},
        "clientInfo": {"name": "test", "version": "1"},
    });
    client.request("initialize", greeting);
    client.send(json!({"method": "notifications/initialized"}));
    client
}

/// Calls a tool of `swarm mcp`, and returns its result as JSON text.
fn call_tool(client: &mut RpcClient, name: &str, arguments: Value) -> String {
    let params = json!({"name": name, "arguments": arguments});
    client.request("tools/call", params).to_string()
}

#[test]
fn an_editor_is_asked_sees_tasks_as_tool_calls_and_can_cancel() {
    let scene = small_job();
    let mut editor = Editor::connect(&scene, &["--permission-mode", "ask"]);

    let first_prompt = editor.begin_prompt();
    editor.allow_next_request();
    assert_eq!(editor.wait_for_stop_reason(first_prompt), "end_turn");
    let updates = editor.received();
    assert_contains(&updates, &["w: a part", "tool_call_update"]);
    assert_contains(&updates, &["agent_message_chunk", "done"]);
    assert!(scene.exists("made"));

    let second_prompt = editor.begin_prompt();
    editor.cancel();
    assert_eq!(editor.wait_for_stop_reason(second_prompt), "cancelled");

    assert_eq!(editor.rpc.close(), Some(EXIT_OK));
    assert_eq!(scene.processes(), []);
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

    let mut editor = Editor::connect(&scene, &[]);
    editor.prompt();
    assert_contains(
        &editor.received(),
        &["session/request_permission", "w asks to run"],
    );

    // The session goes on with a new coordinator, and also when none is running.
    scene.run_ok(&["stop"]);
    scene.start_detached(&[]);
    assert_eq!(editor.prompt(), "end_turn");
    scene.run_ok(&["stop"]);
    assert_eq!(editor.prompt(), "end_turn");
}

#[test]
fn an_editor_is_offered_the_projects_commands() {
    let scene = Scene::unscripted();
    scene.write_file(
        ".claude/commands/fix.md",
        "---\nargument-hint: [ticket]\n---\nFix a ticket.",
    );
    let mut editor = Editor::connect(&scene, &[]);

    let offer = editor
        .rpc
        .read_until(|message| message["method"] == "session/update");

    let expected =
        json!([{"name": "fix", "description": "Fix a ticket.", "input": {"hint": "[ticket]"}}]);
    assert_eq!(offer["params"]["update"]["availableCommands"], expected);
}

#[test]
fn an_editor_is_told_that_the_lead_has_used_all_its_turns() {
    let scene = small_job();
    let mut editor = Editor::connect(&scene, &["--max-turns", "1"]);

    assert_eq!(editor.prompt(), "max_turn_requests");
}

#[test]
fn another_agent_hands_work_over_mcp() {
    let scene = small_job();
    let mut client = connect_over_mcp(&scene, &["--permission-mode", "ask"]);

    let task = json!({"prompt": "[[w]]", "name": "w", "check": "test -e made"});
    call_tool(&mut client, "spawn_agent", task);

    // The agent's command and then its check wait for the user, and the caller is told so.
    for command in ["Bash touch made", "Bash test -e made"] {
        wait_for(command, || {
            scene.ps_row("w")["questions"][0]["what"] == command
        });
        let short_wait = json!({"task_id": "w", "timeout_seconds": 1});
        let waiting = call_tool(&mut client, "wait_agent", short_wait);
        assert_contains(&waiting, &["swarm approve", command]);
        scene.run_ok(&["approve"]);
    }
    let finished = call_tool(&mut client, "wait_agent", json!({"task_id": "w"}));
    assert_contains(&finished, &["<status>completed", r#""isError":false"#]);

    let misaddressed = json!({"to": "nobody", "message": "x"});
    let refusal = call_tool(&mut client, "send_message", misaddressed);
    assert_contains(&refusal, &["lead, w", r#""isError":true"#]);

    let agents = call_tool(&mut client, "list_agents", json!({}));
    assert_contains(&agents, &["w@t"]);

    assert_eq!(client.close(), Some(EXIT_OK));
    assert_eq!(scene.processes(), []);
}
