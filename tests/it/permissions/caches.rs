//! The user's caches and stores, which commands find and add to without changing them.

use std::os::unix::net::UnixListener;

use crate::support::*;

#[test]
fn caches_are_found_and_added_to_but_the_users_own_stay_as_they_are() {
    let mut scene = Scene::unscripted();
    scene.set_env("SOME_CACHE_DIR", scene.path("elsewhere"));
    let folders = ["home/.cache", "home/.any-tool", "home/go", "elsewhere"];
    for folder in folders {
        scene.write_file(scene.path(folder).join("old"), "fetched\n");
    }

    let add = "for folder in ${XDG_CACHE_HOME:-~/.cache} ~/.any-tool ~/go $SOME_CACHE_DIR; \
               do mv $folder/old $folder/new || exit; done";
    let results = scene.run_tools(&[], [bash(add), read("~/.any-tool/new"), glob("~/go/*")]);

    assert_tool_output(&results[1], &["fetched"]);
    assert_tool_output(&results[2], &[scene.path("home/go/new").to_str().unwrap()]);
    for folder in folders {
        assert!(scene.path(folder).join("old").exists());
        assert!(!scene.path(folder).join("new").exists());
    }
}

#[test]
fn a_program_can_make_a_new_dot_folder_but_nothing_of_the_users_own() {
    let mut scene = Scene::unscripted();
    scene.set_env("SWARM_HOME", scene.path("home/.swarm"));
    scene.write_file(scene.path("home/Documents/letter"), "mine");

    let calls = [
        bash("mkdir ~/.new-tool && echo kept > ~/.new-tool/state"),
        bash("mv notes.txt ~/report"),
        bash("echo x > ~/Documents/letter"),
        bash("cat ~/.new-tool/state /tmp/home-*/report; ls ~"),
    ];
    let results = scene.run_tools(&[], calls);

    assert_tool_error(&results[1], &["/report. The user", "--allow-write"]);
    assert_tool_error(&results[2], &["Read-only"]);
    assert_eq!(
        results[3].as_deref(),
        Ok("kept\nthe word is quince\nDocuments")
    );
    assert!(!scene.path("home/.new-tool").exists() && !scene.path("home/report").exists());
}

#[test]
fn a_write_in_the_home_folder_fails_no_other_command() {
    let scene = Scene::unscripted();
    scene.start_detached(&[]);
    let wait_until = |file: &str| format!("until test -e {file}; do sleep 0.02; done");

    let other = scene.run_ok(&[
        "spawn",
        "--bash",
        &format!("touch begun; {}", wait_until("written")),
    ]);
    let write = format!(
        "{}; touch ~/report written; {}",
        wait_until("begun"),
        wait_until("go-on")
    );
    let writer = scene.run_ok(&["spawn", "--bash", &write]);

    scene.run_ok(&["wait", &other]);
    scene.write_file("go-on", "");
    assert_contains(
        &scene.run(&["wait", &writer], EXIT_FAILED).stdout,
        &["home folder"],
    );
}

/// The kernel refuses an overlay of a folder in which the user has mounted something.
#[test]
fn a_mount_in_the_home_folder_leaves_the_other_dot_folders_copied() {
    let add = use_tools([bash("touch ~/.cache/new"), bash("mkdir ~/.new-tool")]);
    let scene = Scene::scripted([("lead", vec![add, say("done")])]);
    scene.write_file(scene.path("home/.cache/old"), "");
    scene.write_file(scene.path("home/drive/file"), "");
    let script = r#"unshare -Urm sh -c 'mount -t tmpfs none ~/drive &&
        exec "$0" start --mode recursive [[lead]]' "$0""#;

    scene
        .launch_command(&mut scene.shell(script))
        .finish(EXIT_OK);

    let results = scene.service.last_call().tool_results;
    assert_tool_output(&results[0], &["(no output)"]);
    assert_tool_error(&results[1], &["Read-only"]);
    assert!(!scene.path("home/.cache/new").exists());
}

#[test]
fn the_copies_last_and_show_what_the_user_adds() {
    let scene = Scene::unscripted();
    scene.write_file(scene.path("home/.store/first"), "");
    let run = |command: &str| {
        let task = scene.run_ok(&["spawn", "--bash", command]);
        scene.run_ok(&["wait", &task])
    };
    scene.start_detached(&[]);
    run("echo by-an-agent > ~/.store/kept; ! cat ~/.store/later");

    scene.write_file(scene.path("home/.store/later"), "by-the-user");
    assert_contains(&run("cat ~/.store/later"), &["by-the-user"]);

    scene.run_ok(&["stop"]);
    scene.start_detached(&["--permission-mode", "readonly"]);
    assert_contains(
        &run("cat ~/.store/kept && rm ~/.store/kept"),
        &["by-an-agent"],
    );

    // What a read-only agent changes, no writer sees.
    scene.run_ok(&["stop"]);
    scene.start_detached(&["--permission-mode", "workspace"]);
    assert_contains(&run("cat ~/.store/kept"), &["by-an-agent"]);
}

#[test]
fn a_copy_is_no_way_to_a_credential_or_a_socket() {
    let mut scene = Scene::unscripted();
    scene.set_env("SWARM_HOME", scene.path("home/.local/swarm"));
    scene.write_file(scene.path("home/.config/gh/hosts.yml"), "made-up-token");
    let _server = UnixListener::bind(scene.path("home/.config/socket")).unwrap();
    let connect = |path: &str| {
        let program = "import socket, sys; socket.socket(socket.AF_UNIX).connect(sys.argv[1])";
        bash(&format!("python3 -c '{program}' {path}"))
    };

    let calls = [
        bash("grep -r made-up-toke[n] ~"),
        read("~/.config/gh/hosts.yml"),
        connect("~/.config/socket"),
        connect("~/.local/swarm/teams/t/control.sock"),
    ];
    let results = scene.run_tools(&[], calls);

    assert!(results.iter().all(Result::is_err), "{results:#?}");
    assert_lacks(&scene.service.last_call().all_input, &["made-up-token"]);
}
