//! Agent files, project instructions, and what a repository may not decide by itself.

use crate::support::*;

#[test]
fn a_definition_sets_prompt_tools_model_effort_and_turns() {
    let scene = Scene::scripted([(
        "w",
        vec![using([
            bash("touch sneaked"),
            write("src/a", "x"),
            write("docs/a", "x"),
        ])],
    )]);
    scene.define(
        "auditor",
        "tools: Read, Write(docs/**)\nmodel: haiku\neffort: high\nmaxTurns: 2",
    );
    scene.put("CLAUDE.md", "Indent with tabs.");
    scene.ok(&["start", "--detach"]);
    let ended = scene
        .run(
            &["wait", &scene.ok(&["spawn", "--type", "AUDITOR", "[[w]]"])],
            1,
        )
        .out;
    mentions(&ended, &["auditor@t", "its 2 turns"]);
    let call = scene.service.last();
    mentions(
        &call.body.to_string(),
        &[
            "You are auditor.",
            "Indent with tabs.",
            "claude-haiku",
            r#""effort":"high""#,
        ],
    );
    assert_eq!(call.tools(), ["Read", "Write"]);
    assert_eq!(
        ["sneaked", "src/a", "docs/a"].map(|path| scene.work.join(path).exists()),
        [false, false, true]
    );
}

#[test]
fn a_broken_file_is_named_and_shadows_the_users_own() {
    let scene = Scene::scripted([]);
    scene.put(
        scene.path("home/.claude/agents/painter.md"),
        "---\ndescription: All tools\n---\n",
    );
    scene.define("painter", "tools: sketchpad, canvas/*");
    scene.define("twin", "name: scribe");
    scene.define("scribe", "");
    let listed = scene.run(&["agents", "--json"], 0);
    mentions(
        &listed.err,
        &[
            "painter.md: cannot be used",
            "sketchpad, canvas/*",
            "twin.md: skipped",
            "scribe.md also defines",
        ],
    );
    assert!(!listed.out.contains("painter"));
    scene.ok(&["start", "--detach"]);
    mentions(
        &scene.run(&["spawn", "--type", "painter", "x"], 2).err,
        &["painter.md", "sketchpad"],
    );
}

#[test]
fn hundreds_of_types_fit_the_prompt_and_can_be_searched() {
    let search = agent_with("w", json!({"subagent_type": "quince jam"}));
    let scene = Scene::scripted([("lead", vec![using([search]), say("ok")])]);
    (0..500).for_each(|index| {
        scene.define(
            &format!("specialist-number-{index}"),
            &format!("when_to_use: {}", "often ".repeat(200)),
        )
    });
    scene.define("zz-cook", "when_to_use: for quince");
    scene.ok(&["start", "[[lead]]"]);
    assert!(scene.service.calls()[0].size < 10_000);
    mentions(
        &scene.service.last().latest,
        &["The closest are:\n- zz-cook"],
    );
}

#[test]
fn explore_is_read_only_and_takes_no_mail() {
    let scene = Scene::scripted([("w", vec![using([bash("touch new")]), say("seen")])]);
    scene.ok(&["start", "--detach"]);
    assert!(
        !scene
            .ok(&["wait", &scene.ok(&["spawn", "--type", "Explore", "[[w]]"])])
            .contains("agent-id")
    );
    assert!(!scene.work.join("new").exists());
    mentions(
        &scene.run(&["send", "Explore", "more"], 1).err,
        &["takes no mail"],
    );
}

#[test]
fn a_projects_servers_and_permissions_count_only_while_trusted() {
    let scene = Scene::scripted([("lead", vec![say("ok")])]);
    let stored = || {
        serde_json::from_str::<Value>(&scene.get(scene.state("team.json"))).unwrap()["settings"]
            .take()
    };
    scene.put(".mcp.json", scene.mcp_config());
    scene.put(
        ".swarm/config.toml",
        "permission_mode = 'full'\ndeny = ['Bash(rm:*)']\n[worktree]\nsetup = 'x'\n",
    );
    mentions(
        &scene.run(&["start", "[[lead]]"], 0).err,
        &["permission_mode, worktree.setup", ".mcp.json", "--trust"],
    );
    assert_eq!(
        (&stored()["permission_mode"], &stored()["deny"]),
        (&json!("workspace"), &json!(["Bash(rm:*)"]))
    );
    scene.ok(&["start", "--trust", "[[lead]]"]);
    assert!(!scene.run(&["start", "[[lead]]"], 0).err.contains("--trust"));
    assert_eq!(stored()["permission_mode"], "full");
    scene.put(".mcp.json", scene.mcp_config() + " ");
    mentions(
        &scene.run(&["start", "[[lead]]"], 0).err,
        &[".mcp.json", "--trust"],
    );
}
