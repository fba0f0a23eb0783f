//! Agent files, project instructions, and what a repository may not decide by itself.

use crate::support::*;

#[test]
fn a_definition_sets_prompt_tools_model_effort_and_turns() {
    let attempts = [
        bash("touch sneaked"),
        write("src/a", "x"),
        write("docs/a", "x"),
    ];
    let scene = Scene::scripted([("w", vec![use_tools(attempts)])]);
    scene.define_agent(
        "auditor",
        "tools: Read, Write(docs/**)\nmodel: haiku\neffort: high\nmaxTurns: 2",
    );
    scene.write_file("CLAUDE.md", "Indent with tabs.");
    scene.start_detached(&[]);

    // The name of a type matches in any case.
    let task = scene.run_ok(&["spawn", "--type", "AUDITOR", "[[w]]"]);
    let notification = scene.run(&["wait", &task], EXIT_FAILED).stdout;

    assert_contains(&notification, &["auditor@t", "its 2 turns"]);

    let call = scene.service.last_call();
    let request = call.body.to_string();
    assert_contains(&request, &["You are auditor.", "Indent with tabs."]);
    assert_contains(&request, &["claude-haiku", r#""effort":"high""#]);
    assert_eq!(call.tool_names(), ["Read", "Write"]);

    assert!(!scene.exists("sneaked"));
    assert!(!scene.exists("src/a"));
    assert!(scene.exists("docs/a"));
}

/// Falling back on the user's own `painter` would give the agent more tools than the project meant.
#[test]
fn a_broken_file_is_named_and_shadows_the_users_own() {
    let scene = Scene::unscripted();
    let users_painter = scene.path("home/.claude/agents/painter.md");
    scene.write_file(users_painter, "---\ndescription: All tools\n---\n");
    scene.define_agent("painter", "tools: sketchpad, canvas/*");
    scene.define_agent("twin", "name: scribe");
    scene.define_agent("scribe", "");

    let listing = scene.run(&["agents", "--json"], EXIT_OK);
    assert_contains(
        &listing.stderr,
        &["painter.md: cannot be used", "sketchpad, canvas/*"],
    );
    assert_contains(
        &listing.stderr,
        &["twin.md: skipped", "scribe.md also defines"],
    );
    assert_lacks(&listing.stdout, &["painter"]);

    scene.start_detached(&[]);
    let refused = scene.run(&["spawn", "--type", "painter", "x"], EXIT_USAGE);
    assert_contains(&refused.stderr, &["painter.md", "sketchpad"]);
}

#[test]
fn hundreds_of_types_fit_the_prompt_and_can_be_searched() {
    let unknown_type = agent_with("w", json!({"subagent_type": "quince jam"}));
    let scene = Scene::scripted([("lead", vec![use_tools([unknown_type]), say("ok")])]);
    let long_advice = format!("when_to_use: {}", "often ".repeat(200));
    for number in 0..500 {
        scene.define_agent(&format!("specialist-number-{number}"), &long_advice);
    }
    scene.define_agent("zz-cook", "when_to_use: for quince");

    scene.run_ok(&["start", "[[lead]]"]);

    assert!(scene.service.calls()[0].body_bytes < 24_000);
    let suggestions = scene.service.last_call().new_input;
    assert_contains(&suggestions, &["The closest are:\n- zz-cook"]);
}

#[test]
fn explore_is_read_only_and_takes_no_mail() {
    let scene = Scene::scripted([("w", vec![use_tools([bash("touch new")]), say("seen")])]);
    scene.start_detached(&[]);

    let task = scene.run_ok(&["spawn", "--type", "Explore", "[[w]]"]);
    let notification = scene.run_ok(&["wait", &task]);

    assert!(!scene.exists("new"));
    assert_lacks(&notification, &["agent-id"]);
    let refused = scene.run(&["send", "Explore", "more"], EXIT_FAILED);
    assert_contains(&refused.stderr, &["takes no mail"]);
}

#[test]
fn a_projects_servers_and_permissions_count_only_while_trusted() {
    let scene = Scene::scripted([("lead", vec![say("ok")])]);
    let config = "permission_mode = 'full'\ndeny = ['Bash(rm:*)']\n[worktree]\nsetup = 'x'\n";
    scene.write_file(".swarm/config.toml", config);
    scene.write_file(".mcp.json", scene.mcp_config());

    // Without trust, what widens is left out and named, and what narrows counts.
    let untrusted = scene.run(&["start", "[[lead]]"], EXIT_OK);
    assert_contains(
        &untrusted.stderr,
        &["permission_mode, worktree.setup", ".mcp.json", "--trust"],
    );
    let settings = scene.stored_settings();
    assert_eq!(settings["permission_mode"], "workspace");
    assert_eq!(settings["deny"], json!(["Bash(rm:*)"]));

    // Trust is remembered.
    scene.run_ok(&["start", "--trust", "[[lead]]"]);
    let trusted = scene.run(&["start", "[[lead]]"], EXIT_OK);
    assert_lacks(&trusted.stderr, &["--trust"]);
    assert_eq!(scene.stored_settings()["permission_mode"], "full");

    // The smallest change to a file ends it.
    scene.append_file(".mcp.json", " ");
    let changed = scene.run(&["start", "[[lead]]"], EXIT_OK);
    assert_contains(&changed.stderr, &[".mcp.json", "--trust"]);
}
