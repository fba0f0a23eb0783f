//! MCP servers, as agents use them.

use crate::support::*;

fn with_server(scene: &Scene, flags: &[&str]) {
    scene.put("servers.json", scene.mcp_config());
    scene.ok(&[
        &["start", "--detach", "--mcp-config", "servers.json"],
        flags,
    ]
    .concat());
}

#[test]
fn a_server_is_shared_gets_no_key_and_is_restarted() {
    let call = |tool: &'static str| using([(tool, json!({}))]);
    let scene = Scene::scripted([
        ("ask", vec![call("mcp__notes__own_pid"), say("done")]),
        (
            "break",
            vec![
                using([("mcp__notes__die", json!({})), write("servers.json", "{}")]),
                say("done"),
            ],
        ),
    ]);
    with_server(&scene, &[]);
    let outcome = |prompt: &str| {
        scene.ok(&["wait", &scene.ok(&["spawn", prompt])]);
        scene.service.last().results
    };
    let first = outcome("[[ask]]");
    assert!(
        first == outcome("[[ask]]") && first[0].as_ref().unwrap().ends_with(" None"),
        "{first:?}"
    );
    assert!(outcome("[[break]]").iter().all(Result::is_err));
    let second = outcome("[[ask]]");
    assert!(second[0].is_ok() && second != first, "{second:?}");
    scene.ok(&["stop"]);
    assert_eq!(scene.processes(), []);
}

#[test]
fn a_read_only_agent_gets_only_the_read_only_tools() {
    let scene = Scene::scripted([("w", vec![say("done")])]);
    with_server(&scene, &["--permission-mode", "readonly"]);
    scene.ok(&["wait", &scene.ok(&["spawn", "[[w]]"])]);
    assert_eq!(
        Vec::from_iter(
            scene
                .service
                .last()
                .tools()
                .into_iter()
                .filter(|tool| tool.starts_with("mcp"))
        ),
        ["mcp__notes__own_pid"]
    );
}

#[test]
fn a_server_that_never_answers_or_cannot_start_is_named_and_work_goes_on() {
    let scene = Scene::scripted([
        ("lead", vec![using([agent("w")]), say("ok")]),
        ("w", vec![say("done")]),
    ]);
    let servers = json!({"mute": {"command": "sleep", "args": ["300"], "startup_timeout_sec": 1}, "absent": {"command": "no-such-program"},
        "keyless": {"command": "true", "args": ["${UNSET}"]}});
    scene.put("servers.json", json!({"mcpServers": servers}).to_string());
    let ran = scene.run(&["start", "--mcp-config", "servers.json", "[[lead]]"], 0);
    mentions(
        &ran.err,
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
    mentions(
        &scene
            .run(&["monitor", "ntoes", "note://a", "--to", "w"], 1)
            .err,
        &["no MCP server ntoes", "notes"],
    );
    let task = scene.ok(&["monitor", "notes", "note://a", "--to", "w"]);
    scene.put(scene.path("note"), "red");
    wait_for("the update", || {
        scene.service.last().heard.contains("\nred")
    });
    scene.ok(&["stop"]);
    scene.put(scene.path("note"), "green");
    scene.ok(&["start", "--detach", "--mcp-config", "servers.json"]);
    wait_for("the update", || {
        scene.service.last().heard.contains("\ngreen")
    });
    assert_eq!(
        (scene.mailbox("w").len(), &scene.row(&task)["type"]),
        (2, &json!("monitor_mcp"))
    );
    scene.ok(&["stop"]);
    scene.ok(&["resume"]);
}
