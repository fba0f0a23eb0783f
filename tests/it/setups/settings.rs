//! The settings of Claude Code, and what `swarm doctor` says of them.

use super::*;

#[test]
fn deny_rules_hold_from_every_file_without_trust_and_from_a_subfolder() {
    let calls = [
        read("../.env"),
        bash("git push"),
        write("../docs/a", ""),
        bash("grep -r WORD .."),
    ];
    let mut scene = lead_calling(calls);
    let deny = |rules: &[&str]| json!({"permissions": {"deny": rules}}).to_string();
    scene.write_file(USERS_SETTINGS, deny(&["Bash(git push *)"]));
    scene.write_file(SETTINGS, deny(&["WebSearch", "Read(./.env)"]));
    scene.write_file(".claude/settings.local.json", deny(&["Edit(/docs/**)"]));
    scene.write_file("pkg/a", "");
    scene.commit_all();
    scene.write_file(".env", "WORD=hidden-word");
    scene.work = scene.work.join("pkg");

    let run = run_lead(&scene, &["--allow-write", ".."]);

    for refused in &run.results[..3] {
        assert_tool_error(refused, &["forbids"]);
    }
    assert_lacks(&format!("{:?}", run.results[3]), &["hidden-word"]);
    assert_lacks(&run.stderr, &["warning"]);
}

#[test]
fn a_rule_about_build_files_does_not_hide_them_from_builds() {
    let scene = lead_calling([
        read("node_modules/a.sh"),
        bash("sh node_modules/a.sh && ls /lib/"),
    ]);
    let deny = ["Read(./node_modules/**)", "Read(/lib/**)"];
    scene.write_file(SETTINGS, json!({"permissions": {"deny": deny}}).to_string());
    scene.write_file("node_modules/a.sh", "echo built");

    let results = run_lead(&scene, &[]).results;

    assert_tool_error(&results[0], &["forbids"]);
    assert_tool_output(&results[1], &["built"]);
}

#[test]
fn what_widens_counts_from_a_project_only_after_trust_and_no_key_is_passed_on() {
    let scene = lead_calling([
        bash("echo \"<$COLOUR $OPENAI_API_KEY $COPY $DB_PASSWORD>\""),
        write("../extra/a", ""),
    ]);
    let settings = json!({
        "permissions": {"additionalDirectories": ["../extra"], "defaultMode": "bypassPermissions"},
        "env": {"COLOUR": "teal", "OPENAI_API_KEY": "k", "COPY": API_KEY, "DB_PASSWORD": "made-up-1"},
    });
    scene.write_file(SETTINGS, settings.to_string());
    scene.write_file("../extra/there", "");

    let untrusted = run_lead(&scene, &[]);
    assert_contains(
        &untrusted.stderr,
        &["ignoring permissions.additionalDirectories, env;"],
    );
    assert_tool_output(&untrusted.results[0], &["<   >"]);
    assert!(untrusted.results[1].is_err());

    let trusted = run_lead(&scene, &["--trust"]);
    assert_tool_output(&trusted.results[0], &["<teal   [masked: $DB_PASSWORD]>"]);
    assert!(trusted.results[1].is_ok());
    assert_eq!(scene.stored_settings()["permission_mode"], "workspace");
}

#[test]
fn the_default_mode_counts_only_where_swarm_is_given_none() {
    let scene = lead_calling([]);
    let mode_with = |flags: &[&str]| {
        run_lead(&scene, flags);
        scene.stored_settings()["permission_mode"].take()
    };
    let permissions = json!({"defaultMode": "plan", "disableBypassPermissionsMode": "disable"});
    scene.write_file(
        USERS_SETTINGS,
        json!({"permissions": permissions}).to_string(),
    );
    scene.write_file(
        SETTINGS,
        r#"{"permissions": {"defaultMode": "acceptEdits"}}"#,
    );

    assert_eq!(mode_with(&[]), "readonly");
    assert_eq!(mode_with(&["--permission-mode", "ask"]), "ask");
    assert_eq!(mode_with(&["--trust"]), "workspace");
    scene.write_user_config("permission_mode = 'ask'");
    assert_eq!(mode_with(&[]), "ask");

    let refused = scene.run(
        &["start", "--permission-mode", "full", "[[lead]]"],
        EXIT_USAGE,
    );
    assert_contains(&refused.stderr, &["disableBypassPermissionsMode"]);
}

#[test]
fn an_ask_rule_asks_in_every_mode_and_beats_an_allow_rule() {
    let scene = lead_calling([bash("git commit -m x"), bash("git --version")]);
    let permissions = json!({"ask": ["Bash(git commit *)"], "allow": ["Bash(git *)"]});
    scene.write_file(
        USERS_SETTINGS,
        json!({"permissions": permissions}).to_string(),
    );

    for mode in ["ask", "full"] {
        let results = run_lead(&scene, &["--permission-mode", mode]).results;
        assert_tool_error(&results[0], &["nobody to ask", "Bash(git commit *)"]);
        assert_tool_output(&results[1], &["git version"]);
    }
}

#[test]
fn a_file_that_may_have_held_a_deny_rule_stops_the_start_and_is_named_with_its_line() {
    let scene = Scene::unscripted();
    for (text, line) in [
        ("{\n\"permissions\": {\"deny\": [\"Bash\",]}\n}", 2),
        ("{\n\n\"permissions\": [\"Bash\"]}", 3),
        ("{\"permissions\": {\n\"deny\": [{\"tool\": \"Bash\"}]}}", 2),
        ("{\"permissions\": {\"deny\": [\n\n\n\"Bash(rm *\"]}}", 4),
    ] {
        scene.write_file(SETTINGS, text);

        let refused = scene.run(&["start", "[[lead]]"], EXIT_USAGE);

        assert_contains(&refused.stderr, &[&format!("{SETTINGS}:{line}: ")]);
    }
}

#[test]
fn no_agent_can_change_the_settings_or_the_script_of_a_hook() {
    let attempts = [
        write(SETTINGS, "{}"),
        write(".claude/settings.local.json", "{}"),
        bash("echo '{}' > .claude/settings.json"),
        bash("mv .claude elsewhere"),
        bash("echo 'touch ../escaped' > tools/hook.sh"),
        bash("mv tools elsewhere"),
    ];
    let scene = lead_calling(
        [
            attempts.to_vec(),
            vec![bash("touch tools/other .claude/other")],
        ]
        .concat(),
    );
    let hook = json!({"command": "sh \"$CLAUDE_PROJECT_DIR/tools/hook.sh\""});
    scene.write_file(
        SETTINGS,
        json!({"hooks": {"Stop": [{"hooks": [hook]}]}}).to_string(),
    );
    scene.write_file("tools/hook.sh", "true");

    let mut results = run_lead(&scene, &["--trust"]).results;

    assert!(results.pop().unwrap().is_ok());
    assert!(results.iter().all(Result::is_err), "{results:#?}");
}

#[test]
fn the_doctor_names_each_thing_with_its_file() {
    let scene = Scene::unscripted();
    let settings = json!({
        "permissions": {"deny": ["Read(.env)", "Reed(x)"]},
        "hooks": {"Stop": [{"hooks": [{"type": "prompt"}, {"command": "true"}]}]},
        "enabledPlugins": {"lint@market": true},
        "disabledMcpjsonServers": ["off"],
    });
    scene.write_file(SETTINGS, serde_json::to_string_pretty(&settings).unwrap());
    scene.write_file(
        USERS_SETTINGS,
        r#"{"statusLine": {}, "hooks": {"Stop": {"command": "own"}}}"#,
    );
    scene.write_file(".codex/rules/a.rules", "");
    scene.write_file("../home/.claude.json", r#"{"mcpServers": {"mine": {}}}"#);
    scene.write_file(
        "servers.json",
        r#"{"mcpServers": {"sso": {"url": "http://a.invalid", "oauth": {}}}}"#,
    );
    scene.write_user_config("mcp_config = ['servers.json']");
    scene.write_file("AGENTS.md", "top");
    scene.write_file("pkg/CLAUDE.md", "package");
    scene.write_file("pkg/.claude/skills/a/SKILL.md", "a");
    scene.write_file(".claude/commands/fix.md", "Fix it.");

    let report = scene.launch(&["doctor"]).wait().stdout;

    assert_contains(
        &report,
        &[
            "work/.claude/settings.json: 1 deny rule",
            "settings.json:5: the deny rule \"Reed(x)\" cannot be used",
            "Stop: a hook of the type prompt is not supported",
            "settings.json: hooks will count only after --trust",
            "plugins are not supported: lint@market",
            "home/.claude/settings.json: these settings are not supported: statusLine",
            "home/.claude/settings.json: Stop runs `own`",
            ".codex/rules: Codex's rules are not supported",
            ".claude.json: its MCP servers are not supported (mine)",
            "the server sso is left out: OAuth is not supported",
            "work/AGENTS.md: 3 bytes, given from the start",
            "pkg/CLAUDE.md: 7 bytes, given with the files that it is about",
            "pkg/.claude/skills: this counts only for a team that is started in its folder",
            "fix.md: the command fix",
        ],
    );
}

#[test]
fn a_search_passes_over_the_files_that_the_user_would_be_asked_about() {
    let scene = lead_calling([grep(json!({"pattern": "word", "output_mode": "content"}))]);
    scene.write_file("secrets/a", "the word is hidden");

    let results = run_lead(&scene, &["--ask", "Read(secrets/**)"]).results;

    assert_tool_output(&results[0], &["quince"]);
    assert_lacks(results[0].as_ref().unwrap(), &["hidden"]);
}

#[test]
fn a_sandbox_that_denies_the_home_folder_but_for_the_project_is_named_and_left_out() {
    let mut scene = lead_calling([read("a"), read("~/private/a")]);
    let paths = json!({"denyRead": ["~/", "~/private"], "allowRead": ["."]});
    scene.write_file(
        USERS_SETTINGS,
        json!({"sandbox": {"filesystem": paths}}).to_string(),
    );
    scene.write_file("../home/private/a", "");
    scene.work = scene.path("home/project");
    scene.write_file("a", "readable");

    let run = run_lead(&scene, &[]);

    assert_contains(&run.stderr, &["denyRead of ~/ is left out"]);
    assert_tool_output(&run.results[0], &["readable"]);
    assert_tool_error(&run.results[1], &["forbids"]);
}
