//! Agent files, project instructions, and what a repository may not decide by itself.

use crate::support::*;

#[test]
fn a_definition_sets_prompt_tools_model_effort_and_turns() {
    let scene = Scene::scripted([(
        "w",
        vec![use_tools([
            bash("touch sneaked"),
            write("src/a", "x"),
            write("docs/a", "x"),
        ])],
    )]);
    scene.define_agent(
        "auditor",
        "tools: Read, Write(docs/**)\nmodel: haiku\neffort: high\nmaxTurns: 2",
    );
    scene.write_file("CLAUDE.md", "Indent with tabs.");
    scene.run_ok(&["start", "--detach"]);
    let ended = scene
        .run(
            &[
                "wait",
                &scene.run_ok(&["spawn", "--type", "AUDITOR", "[[w]]"]),
            ],
            1,
        )
        .stdout;
    assert_contains(&ended, &["auditor@t", "its 2 turns"]);
    let call = scene.service.last_call();
    assert_contains(
        &call.body.to_string(),
        &[
            "You are auditor.",
            "Indent with tabs.",
            "claude-haiku",
            r#""effort":"high""#,
        ],
    );
    assert_eq!(call.tool_names(), ["Read", "Write"]);
    assert_eq!(
        ["sneaked", "src/a", "docs/a"].map(|path| scene.work.join(path).exists()),
        [false, false, true]
    );
}

#[test]
fn a_broken_file_is_named_and_shadows_the_users_own() {
    let scene = Scene::scripted([]);
    scene.write_file(
        scene.path("home/.claude/agents/painter.md"),
        "---\ndescription: All tools\n---\n",
    );
    scene.define_agent("painter", "tools: sketchpad, canvas/*");
    scene.define_agent("twin", "name: scribe");
    scene.define_agent("scribe", "");
    let listed = scene.run(&["agents", "--json"], 0);
    assert_contains(
        &listed.stderr,
        &[
            "painter.md: cannot be used",
            "sketchpad, canvas/*",
            "twin.md: skipped",
            "scribe.md also defines",
        ],
    );
    assert!(!listed.stdout.contains("painter"));
    scene.run_ok(&["start", "--detach"]);
    assert_contains(
        &scene.run(&["spawn", "--type", "painter", "x"], 2).stderr,
        &["painter.md", "sketchpad"],
    );
}

#[test]
fn hundreds_of_types_fit_the_prompt_and_can_be_searched() {
    let search = agent_with("w", json!({"subagent_type": "quince jam"}));
    let scene = Scene::scripted([("lead", vec![use_tools([search]), say("ok")])]);
    (0..500).for_each(|index| {
        scene.define_agent(
            &format!("specialist-number-{index}"),
            &format!("when_to_use: {}", "often ".repeat(200)),
        )
    });
    scene.define_agent("zz-cook", "when_to_use: for quince");
    scene.run_ok(&["start", "[[lead]]"]);
    assert!(scene.service.calls()[0].body_bytes < 10_000);
    assert_contains(
        &scene.service.last_call().new_input,
        &["The closest are:\n- zz-cook"],
    );
}

#[test]
fn explore_is_read_only_and_takes_no_mail() {
    let scene = Scene::scripted([("w", vec![use_tools([bash("touch new")]), say("seen")])]);
    scene.run_ok(&["start", "--detach"]);
    assert!(
        !scene
            .run_ok(&[
                "wait",
                &scene.run_ok(&["spawn", "--type", "Explore", "[[w]]"])
            ])
            .contains("agent-id")
    );
    assert!(!scene.work.join("new").exists());
    assert_contains(
        &scene.run(&["send", "Explore", "more"], 1).stderr,
        &["takes no mail"],
    );
}

#[test]
fn a_projects_servers_and_permissions_count_only_while_trusted() {
    let scene = Scene::scripted([("lead", vec![say("ok")])]);
    let stored = || {
        serde_json::from_str::<Value>(&scene.read_file(scene.team_path("team.json"))).unwrap()["settings"]
            .take()
    };
    scene.write_file(".mcp.json", scene.mcp_config());
    scene.write_file(
        ".swarm/config.toml",
        "permission_mode = 'full'\ndeny = ['Bash(rm:*)']\n[worktree]\nsetup = 'x'\n",
    );
    assert_contains(
        &scene.run(&["start", "[[lead]]"], 0).stderr,
        &["permission_mode, worktree.setup", ".mcp.json", "--trust"],
    );
    assert_eq!(
        (&stored()["permission_mode"], &stored()["deny"]),
        (&json!("workspace"), &json!(["Bash(rm:*)"]))
    );
    scene.run_ok(&["start", "--trust", "[[lead]]"]);
    assert!(
        !scene
            .run(&["start", "[[lead]]"], 0)
            .stderr
            .contains("--trust")
    );
    assert_eq!(stored()["permission_mode"], "full");
    scene.write_file(".mcp.json", scene.mcp_config() + " ");
    assert_contains(
        &scene.run(&["start", "[[lead]]"], 0).stderr,
        &[".mcp.json", "--trust"],
    );
}
