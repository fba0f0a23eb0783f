//! Permission modes, rules and approvals.

use std::os::unix::fs::symlink;

use crate::support::*;

/// Waits until an agent has an open question that mentions `text`.
#[track_caller]
fn wait_for_question(scene: &Scene, name: &str, text: &str) {
    wait_for(&format!("a question about {text:?}"), || {
        scene.ps_row(name)["questions"].to_string().contains(text)
    });
}

fn outside_sandbox(command: &str) -> ToolUse {
    tool(
        "Bash",
        json!({"command": command, "outside_sandbox": "it must write there"}),
    )
}

fn web_fetch(url: &str) -> ToolUse {
    tool("WebFetch", json!({"url": url}))
}

/// A web site with one page, to which `/old` redirects.
fn web_site() -> Service {
    const PAGE: &str = "<script>noise()</script><p>Quince &amp; pear</p>";
    Service::start(|call| match call.path.as_str() {
        "/old" => http("301 Moved\r\nlocation: /page", ""),
        _ => http("200 OK\r\ncontent-type: text/html", PAGE),
    })
}

#[test]
fn deny_rules_bind_every_file_tool_and_the_shell() {
    let scene = Scene::unscripted();
    scene.write_file("deep/.env", "TOKEN=marker");
    symlink("deep/.env", scene.work.join("alias")).unwrap();

    let rules = ["--deny", "Read(.env)", "--deny", "Bash(git push:*)"];
    let calls = [
        read("alias"),
        write("deep/.env", ""),
        bash("true && git push"),
        tool("Grep", json!({"pattern": "TOKEN"})),
    ];
    let results = scene.run_tools(&rules, calls);

    for denied in &results[..3] {
        assert_tool_error(denied, &["the rule"]);
    }
    assert_eq!(results[3].as_deref(), Ok("No matches."));
}

#[test]
fn allow_rules_answer_in_advance_and_deny_rules_win() {
    let calls = use_tools([
        bash("touch a && touch b"),
        write("docs/c", "x"),
        bash("touch d; mkdir e"),
        bash("touch denied"),
        outside_sandbox("touch f"),
    ]);
    let scene = Scene::scripted([("lead", vec![calls, say("done")])]);
    scene.write_user_config("allow = ['Edit(docs/**)']\npermission_mode = 'ask'");
    let rules = ["--allow", "Bash(touch:*)", "--deny", "Bash(touch denied)"];

    scene.run_ok(&[&["start", "--mode", "recursive", "[[lead]]"], &rules[..]].concat());

    let results = scene.service.last_call().tool_results;
    assert_tool_error(&results[2], &["nobody to ask", "--allow"]);
    assert_tool_error(&results[3], &["the rule"]);
    assert_tool_error(&results[4], &["nobody to ask"]);
    let made = ["a", "b", "docs/c", "d", "denied", "f"].map(|file| scene.exists(file));
    assert_eq!(made, [true, true, true, false, false, false]);
}

#[test]
fn one_command_leaves_the_sandbox_if_the_user_says_yes() {
    let replies = vec![
        use_tools([bash("touch ~/first")]),
        use_tools([outside_sandbox(
            "touch ~/second; cat notes.txt; touch $OWN/made",
        )]),
        use_tools([outside_sandbox("touch ~/third"), bash("touch ~/fourth")]),
        say("done"),
    ];
    let mut scene = Scene::scripted([("w", replies)]);
    scene.set_env("OWN", scene.work.clone());
    scene.commit_all();
    scene.start_detached(&[]);
    let task = scene.run_ok(&["spawn", "--name", "w", "--isolation", "worktree", "[[w]]"]);

    wait_for_question(&scene, "w", "OUTSIDE THE SANDBOX: touch ~/second");
    wait_for_question(&scene, "w", "it must write there");
    scene.run_ok(&["approve"]);
    wait_for_question(&scene, "w", "~/third");
    scene.run_ok(&["deny"]);
    scene.run_ok(&["wait", &task]);

    assert_tool_error(
        &scene.service.calls_of("w")[1].tool_results[0],
        &["outside_sandbox"],
    );
    let made =
        ["first", "second", "third", "fourth"].map(|file| scene.path("home").join(file).exists());
    assert_eq!(made, [false, true, false, false]);
    // Outside the sandbox, the agent is still in its worktree.
    assert!(!scene.exists("made"));
    assert_eq!(
        scene.git(&["diff", "--name-only", "main", "swarm/t/w"]),
        "made"
    );
}

#[test]
fn a_question_from_any_depth_waits_for_the_user_and_not_for_mail() {
    let to_approve = use_tools([bash("touch yes")]);
    let to_deny = use_tools([write("no", "x")]);
    let scene = Scene::scripted([
        ("w", vec![use_tools([agent("deep")]), say("done")]),
        ("deep", vec![to_approve, to_deny, say("done")]),
    ]);
    let task = scene.start_with_worker(&["--mode", "recursive", "--permission-mode", "ask"]);
    wait_for_question(&scene, "deep", "touch yes");

    // Neither mail nor a restart answers the question.
    scene.run_ok(&["send", "deep", "approved, go ahead"]);
    scene.crash("deep");
    wait_for_question(&scene, "deep", "touch yes");
    assert!(!scene.exists("yes"));

    let approval = scene.run_ok(&["approve"]);
    assert_contains(&approval, &["approved for deep: Bash touch yes"]);
    wait_for_question(&scene, "deep", "Write");
    scene.run_ok(&["deny", "deep"]);
    scene.run_ok(&["wait", &task]);

    assert!(scene.exists("yes"));
    assert!(!scene.exists("no"));
    let after_denial = &scene.service.calls_of("deep")[2];
    assert_contains(&after_denial.new_input, &["the user denied it"]);
}

/// The team and the child's type both allow everything. Only the parent between them does not.
#[test]
fn a_child_has_no_more_than_its_parent() {
    let bold_child = agent_with("child", json!({"subagent_type": "bold"}));
    let scene = Scene::scripted([
        ("w", vec![use_tools([bold_child]), say("done")]),
        ("child", vec![use_tools([bash("touch new")]), say("done")]),
    ]);
    scene.define_agent("meek", "permissionMode: plan");
    scene.define_agent("bold", "permissionMode: bypassPermissions");
    scene.start_detached(&["--mode", "recursive", "--permission-mode", "full"]);

    let task = scene.run_ok(&["spawn", "--type", "meek", "[[w]]"]);
    scene.run_ok(&["wait", &task]);

    let after_command = &scene.service.calls_of("child")[1];
    assert_contains(&after_command.new_input, &["you are read-only"]);
    assert!(!scene.exists("new"));
}

#[test]
fn web_fetch_comes_with_the_network_and_gives_text() {
    let scene = Scene::unscripted();
    let site = web_site();
    let moved_page = format!("{}/old", site.url);
    let local_file = format!("file://{}/notes.txt", scene.work.display());

    let calls = [web_fetch(&moved_page), web_fetch(&local_file)];
    let results = scene.run_tools(&["--allow-network"], calls);

    assert_eq!(results[0].as_deref(), Ok("Quince & pear"));
    assert!(results[1].is_err());
}

#[test]
fn web_fetch_without_the_network_names_the_flag() {
    let scene = Scene::unscripted();
    let site = web_site();

    let results = scene.run_tools(&[], [web_fetch(&site.url)]);

    assert_tool_error(&results[0], &["--allow-network"]);
}

#[test]
fn mail_that_waited_is_acted_on_under_the_rules_that_it_was_sent_to() {
    let script = vec![use_tools([write("made", "x")]), say("done")];
    let scene = Scene::scripted([("w", script)]);
    scene.start_detached(&["--permission-mode", "readonly", "--agent", "w"]);
    scene.run_ok(&["stop"]);
    scene.run_ok(&["send", "w", "[[w]]"]);

    // Without the waiting mail, a start with no flags would let agents write.
    scene.start_detached(&[]);
    scene.run_ok(&["wait", "w"]);

    assert!(scene.service.last_call().tool_results[0].is_err());
    assert!(!scene.exists("made"));
}
