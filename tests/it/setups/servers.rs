//! What MCP servers expect of a client. The server is `tests/fixtures/mcp_toolbox.py`.

use super::*;

const TOOLBOX: &str = "tests/fixtures/mcp_toolbox.py";

/// Names a server `box` in the project's `.mcp.json`, which starts with so many tools.
fn add_server(scene: &Scene, tool_count: usize) {
    let args = json!([
        project_path(TOOLBOX),
        tool_count.to_string(),
        scene.path("server.jsonl")
    ]);
    let server = json!({"command": "python3", "args": args, "timeout": 60_000});
    scene.write_file(
        ".mcp.json",
        json!({"mcpServers": {"box": server}}).to_string(),
    );
}

#[test]
fn a_server_is_greeted_told_its_roots_and_given_time_to_exit() {
    let scene = lead_calling([tool("mcp__box__tool_0", json!({"hang": true}))]);
    add_server(&scene, 1);
    scene.replace_in_file(".mcp.json", r#""timeout":60000"#, r#""timeout":1500"#);

    let results = run_lead(&scene, &["--trust"]).results;

    assert_tool_error(&results[0], &["did not answer in 1.5 s"]);
    assert_contains(
        &system_prompt(&scene.service.last_call()),
        &["Put each tool back."],
    );
    let received = parse_json_lines(&scene.read_file("../server.jsonl"));
    assert_eq!(received[0]["params"]["protocolVersion"], "2025-11-25");
    assert_eq!(received[0]["params"]["clientInfo"]["name"], "swarm");
    let roots = received
        .iter()
        .find(|message| message["id"] == "roots")
        .unwrap();
    assert_eq!(
        roots["result"]["roots"],
        json!([{"uri": format!("file://{}", scene.work.display())}])
    );
    assert_eq!(received.last().unwrap()["closed_in"], json!(scene.work));
}

#[test]
fn the_agent_whose_call_adds_a_tool_gets_it_at_once() {
    let scene = lead_calling([
        tool("mcp__box__tool_0", json!({})),
        tool("mcp__box__tool_1", json!({})),
    ]);
    add_server(&scene, 1);

    let results = run_lead(&scene, &["--trust"]).results;

    assert_tool_output(&results[1], &["tool_1"]);
}

#[test]
fn a_disabled_server_is_not_started() {
    let scene = lead_calling([]);
    add_server(&scene, 1);
    scene.write_file(USERS_SETTINGS, r#"{"disabledMcpjsonServers": ["box"]}"#);

    run_lead(&scene, &["--trust"]);

    assert!(!scene.exists("../server.jsonl"));
}

#[test]
fn three_hundred_tools_cost_under_8_kb_and_stay_under_the_rules() {
    let call =
        |name: &str, depth: u32| tool("McpCall", json!({"tool": name, "input": {"depth": depth}}));
    let scene = lead_calling([
        tool("ToolSearch", json!({"query": "tool_299"})),
        call("mcp__box__tool_299", 1),
        call("mcp__box__tool_299", 9),
        call("mcp__box__tool_7", 1),
        call("Bash", 1),
        tool("mcp__box__tool_300", json!({})),
    ]);
    run_lead(&scene, &[]);
    let without = scene.service.calls()[0].body_bytes;
    let calls_before = scene.service.call_count();
    add_server(&scene, 300);

    let flags = [
        "--trust",
        "--deny",
        "mcp__box__tool_7",
        "--deny",
        "mcp__box(depth:9)",
    ];
    let results = run_lead(&scene, &flags).results;

    let first = &scene.service.calls()[calls_before];
    assert!(first.body_bytes < without + 8000);
    assert_contains(
        &first.body["tools"].to_string(),
        &["mcp__box__: tool_0 ", " tool_299"],
    );
    assert_eq!(first.body["tools"], scene.service.last_call().body["tools"]);
    assert_tool_output(&results[0], &["mcp__box__tool_299", "In fathoms"]);
    assert_tool_output(&results[1], &[r#""depth": 1"#]);
    assert_tool_error(&results[2], &["forbids"]);
    assert_tool_error(&results[3], &["no tool named"]);
    assert_tool_error(&results[4], &["no tool named"]);
    assert_contains(
        &scene.service.last_call().all_input,
        &["now also has: mcp__box__tool_300."],
    );
    assert_tool_output(&results[5], &["tool_300"]);
}

#[test]
fn over_http_an_error_fails_its_call_and_a_lost_session_is_made_anew() {
    let inputs = [json!({}), json!({}), json!({"refuse": true})];
    let scene = lead_calling(inputs.map(|input| tool("mcp__box__tool_0", input)));
    scene.write_file("../port", "");
    let mut server = scene.program("python3");
    server
        .arg(project_path(TOOLBOX))
        .args(["1", "unused"])
        .arg(scene.path("port"));
    let _server = scene.launch_command(&mut server);
    wait_for("the server's port", || {
        scene.read_file("../port").ends_with('\n')
    });
    let url = format!("http://127.0.0.1:{}/mcp", scene.read_file("../port").trim());
    scene.write_file(
        ".mcp.json",
        json!({"mcpServers": {"box": {"url": url}}}).to_string(),
    );

    let results = run_lead(&scene, &["--trust"]).results;

    assert_tool_output(&results[1], &["tool_0"]);
    assert_tool_error(&results[2], &["Too deep"]);
}
