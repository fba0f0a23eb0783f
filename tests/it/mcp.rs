//! MCP servers, as agents use them.
//!
//! The server is `tests/fixtures/mcp_server.py`. Its read-only tool `own.pid` answers with the
//! server's process id and the API key that it sees, and its tool `die` ends it.

use crate::support::*;

/// Starts the team in the background with the server, which is configured in `servers.json`.
fn start_with_server(scene: &Scene, flags: &[&str]) {
    scene.write_file("servers.json", scene.mcp_config());
    scene.start_detached(&[&["--mcp-config", "servers.json"], flags].concat());
}

/// Runs a new agent to its end, and returns the results of its last tool calls.
fn run_agent(scene: &Scene, prompt: &str) -> Vec<ToolResult> {
    let task = scene.run_ok(&["spawn", prompt]);
    scene.run_ok(&["wait", &task]);
    scene.service.last_call().tool_results
}

#[test]
fn a_server_is_shared_gets_no_key_and_is_restarted() {
    let ask_for_pid = tool("mcp__notes__own_pid", json!({}));
    let end_server = tool("mcp__notes__die", json!({}));
    let replace_config = write("servers.json", "{}");
    let scene = Scene::scripted([
        ("ask", vec![use_tools([ask_for_pid]), say("done")]),
        (
            "break",
            vec![use_tools([end_server, replace_config]), say("done")],
        ),
    ]);
    start_with_server(&scene, &[]);

    let first = run_agent(&scene, "[[ask]]");
    let second = run_agent(&scene, "[[ask]]");
    assert_eq!(first, second, "both agents reach the same process");
    let pid_and_key = first[0].as_ref().unwrap();
    assert!(pid_and_key.ends_with(" None"), "{pid_and_key}");

    // The server dies before it answers, and no agent may change what is started in its place.
    let breakage = run_agent(&scene, "[[break]]");
    assert!(breakage.iter().all(Result::is_err), "{breakage:?}");

    let after_restart = run_agent(&scene, "[[ask]]");
    assert!(after_restart[0].is_ok(), "{after_restart:?}");
    assert_ne!(after_restart, first);

    scene.run_ok(&["stop"]);
    assert_eq!(scene.processes(), []);
}

#[test]
fn a_read_only_agent_gets_only_the_read_only_tools() {
    let scene = Scene::scripted([("w", vec![say("done")])]);
    start_with_server(&scene, &["--permission-mode", "readonly"]);

    run_agent(&scene, "[[w]]");

    let call = scene.service.last_call();
    let mut mcp_tools = call.tool_names();
    mcp_tools.retain(|name| name.starts_with("mcp"));
    assert_eq!(mcp_tools, ["mcp__notes__own_pid"]);
}

#[test]
fn a_server_that_never_answers_or_cannot_start_is_named_and_work_goes_on() {
    let scene = Scene::scripted([
        ("lead", vec![use_tools([agent("w")]), say("ok")]),
        ("w", vec![say("done")]),
    ]);
    let servers = json!({
        "mute": {"command": "sleep", "args": ["300"], "startup_timeout_sec": 1},
        "absent": {"command": "no-such-program"},
        "keyless": {"command": "true", "args": ["${UNSET}"]},
    });
    scene.write_file("servers.json", json!({"mcpServers": servers}).to_string());

    let team = scene.run(
        &["start", "--mcp-config", "servers.json", "[[lead]]"],
        EXIT_OK,
    );

    let warnings = [
        "mute cannot be used: it did not answer in 1 s",
        "absent cannot be used",
        "keyless is left out: it needs the variable UNSET",
    ];
    assert_contains(&team.stderr, &warnings);
    assert_eq!(scene.processes(), []);
}

#[test]
fn a_monitor_turns_updates_into_mail_also_across_a_restart() {
    let scene = Scene::new(|_| say("noted"));
    // The server would report the empty file that a plain write begins with.
    let set_note = |text| {
        scene.write_file(scene.path("draft"), text);
        std::fs::rename(scene.path("draft"), scene.path("note")).unwrap();
    };
    start_with_server(&scene, &["--agent", "w"]);

    let misspelled = scene.run(&["monitor", "ntoes", "note://a", "--to", "w"], EXIT_FAILED);
    assert_contains(&misspelled.stderr, &["no MCP server ntoes", "notes"]);

    let monitor = scene.run_ok(&["monitor", "notes", "note://a", "--to", "w"]);
    set_note("red");
    scene.wait_for_model_input("\nred");

    // A change that is made while the team is down is reported when it is back.
    scene.run_ok(&["stop"]);
    set_note("green");
    scene.start_detached(&["--mcp-config", "servers.json"]);
    scene.wait_for_model_input("\ngreen");
    assert_eq!(scene.mailbox("w").len(), 2);
    assert_eq!(scene.ps_row(&monitor)["type"], "monitor_mcp");

    // A monitor never finishes, so `resume` must not wait for it.
    scene.run_ok(&["stop"]);
    scene.run_ok(&["resume"]);
}
