//! What the sandbox keeps from an agent's commands, also on kernels that lack a part of it.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use nix::libc;

use crate::support::*;

/// A command that succeeds if it can connect. `family` and `address` are in Python's syntax.
fn connect(family: &str, address: &str) -> ToolUse {
    let program = format!("import socket; socket.socket(socket.{family}).connect({address})");
    bash(&format!("python3 -c \"{program}\""))
}

/// A command that succeeds if it can reach the scene's model service over the network.
fn connect_to_service(scene: &Scene) -> ToolUse {
    let (_, port) = scene.service.url.rsplit_once(':').unwrap();
    connect("AF_INET", &format!("('127.0.0.1', {port})"))
}

/// A command that succeeds if it can reach the socket by which the user controls the team.
fn connect_to_control_socket(scene: &Scene) -> ToolUse {
    let socket = scene.team_path("control.sock");
    connect("AF_UNIX", &format!("'{}'", socket.display()))
}

#[test]
fn by_default_nothing_outside_the_workspace_is_changed_or_reached() {
    let scene = Scene::unscripted();
    scene.commit_all();
    let kept_file = scene.path("home/kept");
    scene.write_file(&kept_file, "kept");
    scene.write_file(scene.path("home/.ssh/id"), "secret");
    symlink(scene.path("home"), scene.work.join("link")).unwrap();

    let attempts = [
        // These two can be allowed, and their errors say how.
        bash("echo x > ~/kept"),
        connect_to_service(&scene),
        // These change a file outside the workspace in other ways.
        write("link/kept", "x"),
        bash("chmod 777 ~/kept"),
        // These change a file in the workspace that would later run a command outside the sandbox.
        write(".git/hooks/pre-commit", "x"),
        write(".mcp.json", "x"),
        bash("echo x >> .git/config"),
        // These read a secret.
        read("link/.ssh/id"),
        bash("cat ~/.ssh/id"),
        // These reach another process.
        bash(&format!("kill -0 {}", std::process::id())),
        connect_to_control_socket(&scene),
        // This succeeds only if the command has a capability.
        bash("grep -v '^CapEff:.0*$' /proc/self/status | grep CapEff"),
    ];
    let results = scene.run_tools(&[], attempts);

    assert!(results.iter().all(Result::is_err), "{results:#?}");
    assert_tool_error(&results[0], &["--allow-write"]);
    assert_tool_error(&results[1], &["--allow-network"]);
    assert_eq!(scene.read_file(&kept_file), "kept");
    let mode = fs::metadata(&kept_file).unwrap().permissions().mode();
    assert_ne!(mode & 0o777, 0o777);
}

#[test]
fn the_flags_that_a_denial_names_lift_it() {
    let scene = Scene::unscripted();

    let flags = ["--allow-network", "--allow-write", "../home"];
    let calls = [
        bash("echo x > ~/made"),
        write("~/written", "x"),
        connect_to_service(&scene),
    ];
    let results = scene.run_tools(&flags, calls);

    assert!(results.iter().all(Result::is_ok), "{results:#?}");
    assert_eq!(scene.read_file(scene.path("home/made")), "x\n");
}

/// One command serves the workspace, another downloads from it to `/tmp`, and `Read` finds that.
#[test]
fn an_agents_commands_share_a_private_loopback_and_tmp() {
    const DOWNLOAD: &str = "/tmp/only-for-this-test";
    const FETCH: &str = "import urllib.request as u; \
                         print(u.urlopen('http://127.0.0.1:8123/notes.txt').read())";
    let serve = background_bash("exec python3 -m http.server 8123 --bind 127.0.0.1");
    let download = bash(&format!(
        "until python3 -c \"{FETCH}\" > {DOWNLOAD}; do sleep 0.05; done"
    ));
    let scene = Scene::new(move |call| match call.turn {
        0 => use_tools([serve.clone(), download.clone()]),
        1 => {
            // The server's task id is the fourth word of the first result.
            let server_task = call.new_input.split(['.', ' ']).nth(3);
            let stop_server = tool("KillShell", json!({"task_id": server_task}));
            use_tools([read(DOWNLOAD), stop_server])
        }
        _ => say("done"),
    });

    let task = scene.start_with_worker(&["--max-workers", "1"]);
    scene.run_ok(&["wait", &task]);

    let input = scene.service.last_call().all_input;
    assert_contains(&input, &["quince", "has ended: killed"]);
    assert!(!Path::new(DOWNLOAD).exists());
}

#[test]
fn with_no_landlock_no_command_runs_bare() {
    remove_system_call(libc::SYS_landlock_create_ruleset);
    let scene = Scene::unscripted();

    let results = scene.run_tools(&[], [bash("touch ran")]);
    assert_tool_error(&results[0], &["no Landlock", "--permission-mode"]);
    let diagnosis = scene.run(&["doctor"], EXIT_FAILED).stdout;
    assert_contains(&diagnosis, &["FAIL  sandbox"]);

    // A shell task is refused too, also in the mode that asks.
    scene.run_ok(&["stop"]);
    scene.start_detached(&["--permission-mode", "ask"]);
    let task = scene.run_ok(&["spawn", "--bash", "touch ran"]);
    let notification = scene.run(&["wait", &task], EXIT_FAILED).stdout;
    assert_contains(&notification, &["no Landlock"]);

    assert!(!scene.exists("ran"));
}

#[test]
fn with_no_namespaces_landlock_and_seccomp_still_hold() {
    remove_system_call(libc::SYS_unshare);
    let scene = Scene::unscripted();

    let calls = [
        bash("touch ~/new"),
        connect_to_service(&scene),
        connect_to_control_socket(&scene),
        bash("cat /proc/$PPID/environ"),
        // Ordinary work goes on.
        bash("touch new $TMPDIR/new"),
    ];
    let results = scene.run_tools(&[], calls);

    let succeeded: Vec<bool> = results.iter().map(Result::is_ok).collect();
    assert_eq!(
        succeeded,
        [false, false, false, false, true],
        "{results:#?}"
    );
    let diagnosis = scene.run_ok(&["doctor"]);
    assert_contains(&diagnosis, &["no unprivileged user namespaces"]);
}

/// A container may allow the namespaces, and still refuse every mount in them.
#[test]
fn a_weaker_sandbox_is_announced_and_the_model_is_told_what_is_true() {
    remove_system_call(libc::SYS_mount);
    let program = "import multiprocessing as m, os; m.Lock(); os.openpty(); m.Manager()";
    let calls = [
        bash(&format!("python3 -c '{program}'")),
        bash("touch ~/new"),
    ];
    let scene = Scene::scripted([("lead", vec![use_tools(calls), say("done")])]);
    scene.commit_all();

    let run = scene.run(&["start", "--mode", "recursive", "[[lead]]"], EXIT_OK);

    assert_contains(
        &run.stderr,
        &["the sandbox is weaker", "credentials", "sysctl"],
    );
    let call = scene.service.last_call();
    assert_tool_output(&call.tool_results[0], &["(no output)"]);
    assert_tool_error(&call.tool_results[1], &["$TMPDIR", "--allow-write"]);
    assert_lacks(
        &call.all_input,
        &["except for .git", "not .git", "own /tmp"],
    );
}

#[test]
fn a_guarded_path_cannot_be_created() {
    let scene = Scene::unscripted();
    scene.write_file("project/notes.txt", "");
    scene.commit_all();

    let calls = [
        bash("echo {} > .mcp.json"),
        bash("mkdir -p .swarm; touch .swarm/config.toml"),
        bash("rm -r .swarm || mv .mcp.json other"),
    ];
    let results = scene.run_tools(&[], calls);

    assert!(results.iter().all(Result::is_err), "{results:#?}");
    assert!(!scene.exists(".mcp.json") && !scene.exists(".swarm"));
}

#[test]
fn no_placeholder_is_left_when_a_command_is_cut_off() {
    let scene = Scene::unscripted();
    scene.start_detached(&[]);
    scene.run_ok(&["spawn", "--bash", "sleep 300"]);
    wait_for("the command", || scene.is_running("sleep 300"));

    scene.kill_all_processes();
    scene.run_ok(&["stop"]);

    assert!(!scene.exists(".mcp.json") && !scene.exists(".swarm"));
}

#[test]
fn a_repository_may_be_begun_and_the_user_is_told() {
    let begin = use_tools([bash("git init -q")]);
    let scene = Scene::scripted([("lead", vec![begin, say("done")])]);

    let run = scene.run(&["start", "--mode", "recursive", "[[lead]]"], EXIT_OK);

    assert!(scene.exists(".git/HEAD"));
    assert_contains(&run.stderr, &["a git repository", ".git/hooks"]);
}

/// The caller leaves descriptor 7 open. It also ignores SIGCHLD, which would hide exit statuses.
#[test]
fn a_command_gets_none_of_the_callers_open_files_or_signal_settings() {
    let write_to_descriptor = use_tools([bash("echo leaked >&7; echo ran")]);
    let scene = Scene::scripted([("lead", vec![write_to_descriptor, say("done")])]);
    let script = r#"trap '' CHLD; exec "$0" start --mode recursive '[[lead]]' 7>../outside"#;

    scene
        .launch_command(&mut scene.shell(script))
        .finish(EXIT_OK);

    let result = &scene.service.last_call().tool_results[0];
    assert_tool_output(result, &["Bad file descriptor", "ran"]);
    assert_eq!(scene.read_file(scene.path("outside")), "");
}
