//! `swarm mcp`, as another agent uses it.

use super::small_job;
use crate::support::*;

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
