//! Skills and commands.

use super::*;

/// Writes a skill into a folder of skills. `fields` are further lines of its frontmatter.
fn define_skill(scene: &Scene, folder: &str, name: &str, fields: &str, body: &str) {
    let text = format!("---\nname: {name}\ndescription: About {name}\n{fields}\n---\n{body}\n");
    scene.write_file(format!("{folder}/{name}/SKILL.md"), text);
}

fn skill(name: &str) -> ToolUse {
    tool("Skill", json!({"skill": name}))
}

#[test]
fn a_model_is_told_of_skills_and_gets_a_body_and_its_scripts_on_demand() {
    let calls = [
        skill("tides"),
        bash("sh ~/.agents/skills/tides/run.sh"),
        skill("deploy"),
        skill("tide"),
        skill("secret"),
    ];
    let scene = lead_calling(calls);
    define_skill(
        &scene,
        "../home/.agents/skills",
        "tides",
        "",
        "Run ${CLAUDE_SKILL_DIR}/run.sh",
    );
    scene.write_file("../home/.agents/skills/tides/run.sh", "echo high water");
    define_skill(
        &scene,
        ".claude/skills",
        "deploy",
        "disable-model-invocation: true",
        "Deploy.",
    );
    define_skill(&scene, ".swarm/skills", "secret", "", "Hidden.");

    let results = run_lead(&scene, &["--deny", "Skill(secret)"]).results;

    let first = scene.service.calls()[0].body.to_string();
    assert_contains(&first, &["tides: About tides"]);
    assert_lacks(&first, &["run.sh", "About deploy", "About secret"]);
    assert_tool_output(&results[0], &["home/.agents/skills/tides/run.sh"]);
    assert_tool_output(&results[1], &["high water"]);
    assert_tool_error(&results[2], &["only the user can start deploy"]);
    assert_tool_error(&results[3], &["The closest are:\n- tides"]);
    assert_tool_error(&results[4], &["forbids"]);
}

#[test]
fn many_skills_take_bounded_room() {
    let scene = lead_calling([]);
    run_lead(&scene, &[]);
    let without = scene.service.last_call().body_bytes;
    for number in 0..1000 {
        define_skill(
            &scene,
            ".claude/skills",
            &format!("skill-number-{number}"),
            "",
            "Body.",
        );
    }

    run_lead(&scene, &[]);

    assert!(scene.service.last_call().body_bytes < without + 9000);
}

#[test]
fn a_skill_in_use_survives_compaction() {
    let scene = lead_that_is_compacted(skill("tides"));
    define_skill(
        &scene,
        ".claude/skills",
        "tides",
        "",
        "Heights are in fathoms.",
    );

    run_lead(&scene, &[]);

    let told = scene.service.last_call().all_input;
    assert_contains(&told, &["some notes"]);
    assert_eq!(occurrences(&told, "fathoms"), 1);
}

#[test]
fn an_agent_starts_with_the_skills_that_its_file_names() {
    let scene = Scene::scripted([
        (
            "lead",
            vec![
                use_tools([agent_with("w", json!({"subagent_type": "pilot"}))]),
                say("done"),
            ],
        ),
        ("w", vec![use_tools([read("notes.txt")]), say("done")]),
    ]);
    define_skill(
        &scene,
        ".claude/skills",
        "tides",
        "",
        "Heights are in fathoms.",
    );
    scene.define_agent("pilot", "tools: Read\nskills: [tides, winds]");

    let run = run_lead(&scene, &[]);

    assert_eq!(
        which_were_told(&scene.service.calls_of("w"), "fathoms"),
        [true, false]
    );
    assert_contains(&run.stderr, &["pilot starts without its skill winds"]);
}

#[test]
fn a_command_gets_its_arguments_as_text_and_runs_its_commands_in_the_sandbox() {
    let scene = Scene::new(|_| say("done"));
    let body = "Fix $0 in $ARGUMENTS[1].\nNote: !`cat notes.txt`\nEcho: !`echo $1; touch ~/escaped 2>&- || true`";
    scene.write_file(".claude/commands/work/fix.md", body.replace("~/", "../"));

    scene.run_ok(&["start", "/fix #12 '$(touch ran); !`id`'"]);

    let told = scene.service.last_call().new_input;
    let expected =
        "Fix #12 in $(touch ran); !`id`.\nNote: the word is quince\nEcho: $(touch ran); !`id`";
    assert_contains(&told, &[expected]);
    assert!(!scene.exists("ran") && !scene.exists("../escaped"));

    scene.run_ok(&["start", "/unknown is a prompt"]);
    assert_contains(
        &scene.service.last_call().new_input,
        &["/unknown is a prompt"],
    );
}

#[test]
fn a_command_whose_own_command_is_refused_or_fails_never_reaches_the_model() {
    let scene = Scene::unscripted();
    scene.write_file(".claude/commands/git.md", "!`git $ARGUMENTS`");
    let refusal = |args: &[&str]| scene.run(&[&["start"], args].concat(), EXIT_FAILED).stderr;

    assert_contains(
        &refusal(&["--deny", "Bash(git push *)", "/git push"]),
        &["`git push` was not run", "forbids"],
    );
    assert_contains(
        &refusal(&["--permission-mode", "ask", "/git --version"]),
        &["nobody to ask"],
    );
    assert_contains(
        &refusal(&["/git status"]),
        &["`git status` exited with status 128"],
    );
}

#[test]
fn the_terms_of_a_command_hold_for_the_agents_that_the_lead_starts_once_it_is_trusted() {
    let scene = Scene::scripted([
        ("lead", vec![use_tools([agent("w")]), say("done")]),
        (
            "w",
            vec![
                use_tools([bash("echo approved"), read("notes.txt"), glob("*")]),
                say("done"),
            ],
        ),
    ]);
    let fields = "allowed-tools: Bash(echo *)\ndisallowed-tools: Read\n\
        hooks: {PreToolUse: [{matcher: Glob, hooks: [{command: exit 2}]}]}";
    scene.write_file(
        ".claude/commands/go.md",
        format!("---\n{fields}\n---\n[[lead]]"),
    );
    let outcomes = |flags: &[&str]| {
        scene.run_ok(
            &[
                &["start", "--fresh", "--permission-mode", "ask", "/go"],
                flags,
            ]
            .concat(),
        );
        let call = scene.service.calls_of("w").pop().unwrap();
        Vec::from_iter(call.tool_results.iter().map(Result::is_ok))
    };

    assert_eq!(outcomes(&[]), [false, false, true]);
    assert_eq!(outcomes(&["--trust"]), [true, false, false]);
}

#[test]
fn the_user_can_spawn_a_command_and_a_model_cannot() {
    let delegation = tool(
        "Agent",
        json!({"prompt": "/greet [[w]]", "description": "a part"}),
    );
    let scene = Scene::scripted([
        ("lead", vec![use_tools([delegation]), say("done")]),
        ("w", vec![say("done")]),
    ]);
    scene.write_file("../home/.claude/commands/greet.md", "Greet $ARGUMENTS");
    scene.start_detached(&["[[lead]]"]);
    scene.run_ok(&["wait", "lead"]);

    let task = scene.run_ok(&["spawn", "/greet [[w]]"]);
    scene.run_ok(&["wait", &task]);

    assert_eq!(
        which_were_told(&scene.service.calls_of("w"), "Greet [[w]]"),
        [false, true]
    );
}

#[test]
fn the_list_has_each_name_once_and_says_what_is_wrong() {
    let scene = Scene::unscripted();
    define_skill(&scene, ".claude/skills", "tides", "model: opus", "Body.");
    scene.write_file(".claude/commands/tides.md", "Hidden by the skill.");
    scene.write_file(".claude/commands/fix.md", "# Fix a ticket\n\nDetails.");
    scene.write_file(".claude/skills/broken/SKILL.md", "\n---\nname: broken\n");
    std::os::unix::fs::symlink(".claude", scene.work.join(".agents")).unwrap();

    let listed = scene.run(&["skills", "--json"], EXIT_OK);

    let entry = |name: &str, description: &str, file: &str, kind: &str| json!({"name": name, "description": description, "source": scene.work.join(file), "kind": kind});
    let expected = json!([
        entry(
            "tides",
            "About tides",
            ".claude/skills/tides/SKILL.md",
            "skill"
        ),
        entry("fix", "Fix a ticket", ".claude/commands/fix.md", "command"),
    ]);
    assert_eq!(parse_json(&listed.stdout), expected);
    let warnings = [
        "SKILL.md: cannot be used: line 2",
        "`model` is not supported",
        "also defines tides",
    ];
    assert_contains(&listed.stderr, &warnings);
    assert_eq!(listed.stderr.lines().count(), warnings.len());
}

#[test]
fn neither_another_name_nor_an_inline_command_gets_past_a_guard() {
    let scene = lead_calling([
        skill("deploy-now"),
        tool("Skill", json!({"skill": "git", "args": "push"})),
    ]);
    scene.write_file(
        ".claude/skills/deploy/SKILL.md",
        "---\nname: deploy-now\n---\nDeploy.",
    );
    define_skill(&scene, ".claude/skills", "git", "", "!`git $ARGUMENTS`");
    let guard = json!({"command": "exit 2", "if": "Bash(git push *)"});
    scene.write_file(
        USERS_SETTINGS,
        json!({"hooks": {"PreToolUse": guard}}).to_string(),
    );

    let results = run_lead(&scene, &["--deny", "Skill(deploy)"]).results;

    assert_tool_error(&results[0], &["forbids"]);
    assert_tool_error(&results[1], &["a hook blocks it"]);
}

#[test]
fn a_skills_hook_that_runs_once_stays_until_it_has_no_objection() {
    let scene = lead_calling([
        skill("care"),
        glob("*"),
        glob("*"),
        bash("touch ready"),
        glob("*"),
        bash("rm ready"),
        glob("*"),
    ]);
    let hooks = "hooks: {PreToolUse: [{matcher: Glob, hooks: [{command: test -e ready || exit 2, once: true}]}]}";
    define_skill(
        &scene,
        "../home/.claude/skills",
        "care",
        hooks,
        "Take care.",
    );

    let results = run_lead(&scene, &[]).results;

    let outcomes = Vec::from_iter(results.iter().map(Result::is_ok));
    assert_eq!(outcomes, [true, false, false, true, true, true, true]);
}
