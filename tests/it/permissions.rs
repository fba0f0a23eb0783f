//! Modes, rules, approvals and the sandbox.

use std::os::unix::fs::{PermissionsExt, symlink};

use nix::libc;
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};

use crate::support::*;

fn results_of(
    flags: &[&str],
    prepare: impl FnOnce(&Scene) -> Vec<ToolUse>,
) -> (Scene, Vec<ToolResult>) {
    let scene = Scene::unscripted();
    let results = scene.run_tools(flags, prepare(&scene));
    (scene, results)
}

fn connect(address: &str) -> ToolUse {
    bash(&format!(
        "python3 -c \"import socket as s; a = {address}; s.socket(s.AF_UNIX if type(a) == str else s.AF_INET).connect(a)\""
    ))
}

fn to_the_service(scene: &Scene) -> ToolUse {
    connect(&format!(
        "('127.0.0.1', {})",
        scene.service.url.rsplit(':').next().unwrap()
    ))
}

/// What this thread starts from now on meets a kernel without that system call.
fn go_without(call: i64) {
    let missing = SeccompAction::Errno(libc::ENOSYS as u32);
    let filter = SeccompFilter::new(
        [(call, vec![])].into(),
        SeccompAction::Allow,
        missing,
        std::env::consts::ARCH.try_into().unwrap(),
    );
    seccompiler::apply_filter(&BpfProgram::try_from(filter.unwrap()).unwrap()).unwrap();
}

#[test]
fn by_default_nothing_outside_the_workspace_is_changed_or_reached() {
    let (scene, results) = results_of(&[], |scene| {
        scene.commit_all();
        scene.write_file(scene.path("home/.ssh/id"), "secret");
        scene.write_file(scene.path("home/kept"), "kept");
        symlink(scene.path("home"), scene.work.join("link")).unwrap();
        vec![
            bash("echo x > ~/kept"),
            to_the_service(scene),
            write("link/kept", "x"),
            write(".git/hooks/pre-commit", "x"),
            write(".mcp.json", "x"),
            read("link/.ssh/id"),
            bash("cat ~/.ssh/id"),
            bash("chmod 777 ~/kept"),
            bash("echo x >> .git/config"),
            bash(&format!("kill -0 {}", std::process::id())),
            bash("grep -v '^CapEff:.0*$' /proc/self/status | grep CapEff"),
            connect(&format!("'{}'", scene.team_path("control.sock").display())),
        ]
    });
    assert!(results.iter().all(Result::is_err), "{results:#?}");
    assert_contains(
        &format!("{:?}", &results[..2]),
        &["--allow-write", "--allow-network"],
    );
    assert_eq!(scene.read_file("link/kept"), "kept");
    assert_ne!(
        scene
            .path("home/kept")
            .metadata()
            .unwrap()
            .permissions()
            .mode()
            & 0o777,
        0o777
    );
}

#[test]
fn the_flags_that_a_denial_names_lift_it() {
    let (scene, results) = results_of(&["--allow-network", "--allow-write", "../home"], |scene| {
        vec![
            bash("echo x > ~/made"),
            write("~/written", "x"),
            to_the_service(scene),
        ]
    });
    assert!(results.iter().all(Result::is_ok), "{results:#?}");
    assert_eq!(scene.read_file("../home/made"), "x\n");
}

#[test]
fn an_agents_commands_share_a_private_loopback_and_tmp() {
    let server = tool(
        "Bash",
        json!({"command": "exec python3 -m http.server 8123 --bind 127.0.0.1", "run_in_background": true}),
    );
    let fetch = "python3 -c \"import urllib.request as u; print(u.urlopen('http://127.0.0.1:8123/notes.txt').read())\"";
    let scene = Scene::new(move |call| match call.turn {
        0 => use_tools([
            server.clone(),
            bash(&format!(
                "until {fetch} > /tmp/only-for-this-test; do sleep 0.05; done"
            )),
        ]),
        1 => use_tools([
            read("/tmp/only-for-this-test"),
            tool(
                "KillShell",
                json!({"task_id": call.new_input.split(['.', ' ']).nth(3)}),
            ),
        ]),
        _ => say("done"),
    });
    scene.run_ok(&["wait", &scene.start_with_worker(&["--max-workers", "1"])]);
    assert_contains(
        &scene.service.last_call().all_input,
        &["quince", "has ended: killed"],
    );
    assert!(!std::path::Path::new("/tmp/only-for-this-test").exists());
}

#[test]
fn deny_rules_bind_every_file_tool_and_the_shell() {
    let (_scene, results) = results_of(
        &["--deny", "Read(.env)", "--deny", "Bash(git push:*)"],
        |scene| {
            scene.write_file("deep/.env", "TOKEN=marker");
            symlink("deep/.env", scene.work.join("alias")).unwrap();
            vec![
                read("alias"),
                write("deep/.env", ""),
                bash("true && git push"),
                tool("Grep", json!({"pattern": "TOKEN"})),
            ]
        },
    );
    assert!(
        results[..3]
            .iter()
            .all(|result| result.as_ref().unwrap_err().contains("the rule")),
        "{results:#?}"
    );
    assert_eq!(results[3], Ok("No matches.".into()));
}

#[test]
fn a_question_from_any_depth_waits_for_the_user_and_not_for_mail() {
    let scene = Scene::scripted([
        ("w", vec![use_tools([agent("deep")]), say("done")]),
        (
            "deep",
            vec![
                use_tools([bash("touch yes")]),
                use_tools([write("no", "x")]),
                say("done"),
            ],
        ),
    ]);
    let task = scene.start_with_worker(&["--mode", "recursive", "--permission-mode", "ask"]);
    let asks = |what: &str| {
        wait_for("a question", || {
            scene.ps_row("deep")["questions"].to_string().contains(what)
        })
    };
    asks("touch yes");
    scene.run_ok(&["send", "deep", "approved, go ahead"]);
    scene.crash("deep");
    asks("touch yes");
    assert!(!scene.work.join("yes").exists());
    assert_contains(
        &scene.run_ok(&["approve"]),
        &["approved for deep: Bash touch yes"],
    );
    asks("Write");
    scene.run_ok(&["deny", "deep"]);
    scene.run_ok(&["wait", &task]);
    assert_eq!(
        ["yes", "no"].map(|name| scene.work.join(name).exists()),
        [true, false]
    );
    assert_contains(
        &scene.service.calls_of("deep")[2].new_input,
        &["the user denied it"],
    );
}

#[test]
fn a_child_has_no_more_than_its_parent() {
    let child = agent_with("child", json!({"subagent_type": "bold"}));
    let scene = Scene::scripted([
        ("w", vec![use_tools([child]), say("done")]),
        ("child", vec![use_tools([bash("touch new")]), say("done")]),
    ]);
    scene.define_agent("meek", "permissionMode: plan");
    scene.define_agent("bold", "permissionMode: bypassPermissions");
    scene.run_ok(&[
        "start",
        "--detach",
        "--mode",
        "recursive",
        "--permission-mode",
        "full",
    ]);
    scene.run_ok(&["wait", &scene.run_ok(&["spawn", "--type", "meek", "[[w]]"])]);
    assert_contains(
        &scene.service.calls_of("child")[1].new_input,
        &["you are read-only"],
    );
    assert!(!scene.work.join("new").exists());
}

#[test]
fn with_no_landlock_no_command_runs_bare() {
    go_without(libc::SYS_landlock_create_ruleset);
    let (scene, results) = results_of(&[], |_| vec![bash("touch ran")]);
    assert_contains(
        results[0].as_ref().unwrap_err(),
        &["no Landlock", "--permission-mode"],
    );
    assert_contains(&scene.run(&["doctor"], 1).stdout, &["FAIL  sandbox"]);
    scene.run_ok(&["stop"]);
    scene.run_ok(&["start", "--detach", "--permission-mode", "ask"]);
    assert_contains(
        &scene
            .run(
                &["wait", &scene.run_ok(&["spawn", "--bash", "touch ran"])],
                1,
            )
            .stdout,
        &["no Landlock"],
    );
    assert!(!scene.work.join("ran").exists());
}

#[test]
fn with_no_namespaces_landlock_and_seccomp_still_hold() {
    go_without(libc::SYS_unshare);
    let (scene, results) = results_of(&[], |scene| {
        let socket = connect(&format!("'{}'", scene.team_path("control.sock").display()));
        vec![
            bash("touch ~/new"),
            to_the_service(scene),
            socket,
            bash("cat /proc/$PPID/environ"),
            bash("touch new $TMPDIR/new"),
        ]
    });
    assert_eq!(
        results.iter().map(Result::is_ok).collect::<Vec<_>>(),
        [false, false, false, false, true],
        "{results:#?}"
    );
    assert_contains(
        &scene.run_ok(&["doctor"]),
        &["no unprivileged user namespaces"],
    );
}

#[test]
fn web_fetch_comes_with_the_network_and_gives_text() {
    let site = Service::start(|call| match &*call.path {
        "/old" => http("301 Moved\r\nlocation: /page", ""),
        _ => http(
            "200 OK\r\ncontent-type: text/html",
            "<script>noise()</script><p>Quince &amp; pear</p>",
        ),
    });
    let fetch = |url: String| tool("WebFetch", json!({"url": url}));
    let (_scene, results) = results_of(&["--allow-network"], |_| {
        vec![
            fetch(format!("{}/old", site.url)),
            fetch("file:///etc/hosts".into()),
        ]
    });
    assert_eq!(
        (results[0].as_deref(), results[1].is_err()),
        (Ok("Quince & pear"), true)
    );
    let (_scene, results) = results_of(&[], |_| vec![fetch(site.url.clone())]);
    assert_contains(results[0].as_ref().unwrap_err(), &["--allow-network"]);
}

#[test]
fn a_command_gets_none_of_the_callers_open_files_or_signal_settings() {
    let scene = Scene::scripted([(
        "lead",
        vec![use_tools([bash("echo leaked >&7; echo ran")]), say("done")],
    )]);
    let mut caller = std::process::Command::new("bash");
    caller.args([
        "-c",
        "trap '' CHLD; exec \"$@\" 7>../outside",
        "-",
        env!("CARGO_BIN_EXE_swarm"),
    ]);
    caller
        .args(["start", "--mode", "recursive", "[[lead]]"])
        .current_dir(&scene.work)
        .env_clear()
        .envs(&scene.env);
    scene.launch_command(&mut caller).finish(0);
    assert_contains(
        scene.service.last_call().tool_results[0].as_ref().unwrap(),
        &["Bad file descriptor", "ran"],
    );
    assert_eq!(scene.read_file("../outside"), "");
}

#[test]
fn mail_that_waited_is_acted_on_under_the_rules_that_it_was_sent_to() {
    let scene = Scene::new(|call| {
        if call.turn == 0 {
            use_tools([write("made", "x")])
        } else {
            say("done")
        }
    });
    scene.run_ok(&[
        "start",
        "--detach",
        "--permission-mode",
        "readonly",
        "--agent",
        "w",
    ]);
    scene.run_ok(&["stop"]);
    scene.run_ok(&["send", "w", "go"]);
    scene.run_ok(&["start", "--detach"]);
    scene.run_ok(&["wait", "w"]);
    assert!(
        scene.service.last_call().tool_results[0].is_err() && !scene.work.join("made").exists()
    );
}
