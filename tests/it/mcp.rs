//! MCP servers, as agents use them.

use crate::support::*;

fn with_server(scene: &Scene, flags: &[&str]) {
    scene.write_file("servers.json", scene.mcp_config());
    scene.run_ok(
        &[
            &["start", "--detach", "--mcp-config", "servers.json"],
            flags,
        ]
        .concat(),
    );
}

#[test]
fn a_server_is_shared_gets_no_key_and_is_restarted() {
    let call = |name: &'static str| use_tools([tool(name, json!({}))]);
    let scene = Scene::scripted([
        ("ask", vec![call("mcp__notes__own_pid"), say("done")]),
        (
            "break",
            vec![
                use_tools([
                    tool("mcp__notes__die", json!({})),
                    write("servers.json", "{}"),
                ]),
                say("done"),
            ],
        ),
    ]);
    with_server(&scene, &[]);
    let outcome = |prompt: &str| {
        scene.run_ok(&["wait", &scene.run_ok(&["spawn", prompt])]);
        scene.service.last_call().tool_results
    };
    let first = outcome("[[ask]]");
    assert!(
        first == outcome("[[ask]]") && first[0].as_ref().unwrap().ends_with(" None"),
        "{first:?}"
    );
    assert!(outcome("[[break]]").iter().all(Result::is_err));
    let second = outcome("[[ask]]");
    assert!(second[0].is_ok() && second != first, "{second:?}");
    scene.run_ok(&["stop"]);
    assert_eq!(scene.processes(), []);
}

#[test]
fn a_read_only_agent_gets_only_the_read_only_tools() {
    let scene = Scene::scripted([("w", vec![say("done")])]);
    with_server(&scene, &["--permission-mode", "readonly"]);
    scene.run_ok(&["wait", &scene.run_ok(&["spawn", "[[w]]"])]);
    assert_eq!(
        Vec::from_iter(
            scene
                .service
                .last_call()
                .tool_names()
                .into_iter()
                .filter(|tool| tool.starts_with("mcp"))
        ),
        ["mcp__notes__own_pid"]
    );
}

#[test]
fn a_server_that_never_answers_or_cannot_start_is_named_and_work_goes_on() {
    let scene = Scene::scripted([
        ("lead", vec![use_tools([agent("w")]), say("ok")]),
        ("w", vec![say("done")]),
    ]);
    let servers = json!({"mute": {"command": "sleep", "args": ["300"], "startup_timeout_sec": 1}, "absent": {"command": "no-such-program"},
        "keyless": {"command": "true", "args": ["${UNSET}"]}});
    scene.write_file("servers.json", json!({"mcpServers": servers}).to_string());
    let ran = scene.run(&["start", "--mcp-config", "servers.json", "[[lead]]"], 0);
    assert_contains(
        &ran.stderr,
        &[
            "mute cannot be used: it did not answer in 1 s",
            "absent cannot be used",
            "keyless is left out: it needs the variable UNSET",
        ],
    );
    assert_eq!(scene.processes(), []);
}

#[test]
fn a_monitor_turns_updates_into_mail_also_across_a_restart() {
    let scene = Scene::new(|_| say("noted"));
    with_server(&scene, &["--agent", "w"]);
    assert_contains(
        &scene
            .run(&["monitor", "ntoes", "note://a", "--to", "w"], 1)
            .stderr,
        &["no MCP server ntoes", "notes"],
    );
    let task = scene.run_ok(&["monitor", "notes", "note://a", "--to", "w"]);
    scene.write_file(scene.path("note"), "red");
    wait_for("the update", || {
        scene.service.last_call().all_input.contains("\nred")
    });
    scene.run_ok(&["stop"]);
    scene.write_file(scene.path("note"), "green");
    scene.run_ok(&["start", "--detach", "--mcp-config", "servers.json"]);
    wait_for("the update", || {
        scene.service.last_call().all_input.contains("\ngreen")
    });
    assert_eq!(
        (scene.mailbox("w").len(), &scene.ps_row(&task)["type"]),
        (2, &json!("monitor_mcp"))
    );
    scene.run_ok(&["stop"]);
    scene.run_ok(&["resume"]);
}
