//! The user's checkout is whole at every moment of a merge, or the next command makes it so.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;

use nix::sys::signal::killpg;
use nix::unistd::Pid;

use super::{repository_with_shell_agents, run_in_worktree, spawn_in_worktree};
use crate::support::*;

/// A filter for git that waits while the scene has a file `hold`, and fails for new content while
/// it has a file `fail`.
fn slow_filter(scene: &Scene) -> String {
    let root = scene.path("");
    format!(
        "cd {}; cat > input; test -e fail && grep -q new input && exit 1; \
         while test -e hold; do touch held; sleep 0.02; done; cat input",
        root.display()
    )
}

/// A team whose agent `w` has changed, added and removed files on either side of `m`.
///
/// Git passes `m` through a [`slow_filter`], so a test can stop it halfway through the user's
/// checkout.
fn team_with_work() -> Scene {
    let scene = repository_with_shell_agents();
    for file in ["a", "b", "gone", "m", "z"] {
        scene.write_file(file, "old\n");
    }
    scene.commit_all();
    scene.start_detached(&[]);
    let work = "mkdir dir; for file in a b dir/added m z; do echo new text > $file; done; rm gone";
    run_in_worktree(&scene, "w", work, &[]);

    scene.write_file(".git/info/attributes", "m filter=slow");
    // The scratch worktree has a file named `.git`, and is not held up.
    let filter = format!("test -f .git && exec cat; {}", slow_filter(&scene));
    scene.git(&["config", "filter.slow.smudge", &filter]);
    scene.git(&["config", "filter.slow.clean", "cat"]);
    scene.git(&["config", "filter.slow.required", "true"]);
    scene
}

/// Starts to merge `w`, and returns once git has written half of the files.
fn merge_halfway(scene: &Scene) -> Running {
    scene.write_file(scene.path("hold"), "");
    let merge = scene.launch_command(scene.command(&["merge", "w"]).process_group(0));
    wait_for("git to be halfway", || scene.path("held").exists());
    assert_eq!(scene.read_file("a"), "new text\n");
    merge
}

fn let_git_go_on(scene: &Scene) {
    fs::remove_file(scene.path("hold")).unwrap();
}

#[track_caller]
fn assert_not_begun(scene: &Scene) {
    assert_eq!(scene.git(&["status", "--porcelain"]), "");
    assert!(!scene.exists("dir") && !scene.exists(".git/index.lock"));
    assert_eq!(scene.run_ok(&["merge", "w"]), "w: merged");
    assert_eq!(scene.read_file("z"), "new text\n");
    assert_eq!(scene.git(&["status", "--porcelain"]), "");
}

#[test]
fn after_a_kill_the_next_command_puts_the_files_back_and_spares_the_users_edits() {
    let scene = team_with_work();
    scene.write_file("notes.txt", "an edit from before");
    merge_halfway(&scene);

    scene.kill_all_processes();
    let_git_go_on(&scene);
    // One file is as a kill in the middle of a write leaves it, and the user shortens another.
    scene.write_file("a", "");
    scene.write_file("b", "new");
    scene.run_ok(&["ps"]);

    assert_eq!(scene.git(&["status", "--porcelain"]), "M b\n M notes.txt");
    assert_eq!(scene.read_file("b"), "new");
    scene.git(&["checkout", "."]);
    assert_not_begun(&scene);
}

#[test]
fn ctrl_c_leaves_a_merge_not_begun() {
    let scene = team_with_work();
    scene.run_ok(&["stop"]);
    let merge = merge_halfway(&scene);

    killpg(Pid::from_raw(merge.pid() as i32), Signal::SIGINT).unwrap();
    wait_for("git to end", || {
        !scene
            .processes()
            .iter()
            .any(|process| process.command_line.contains("read-tree"))
    });
    let_git_go_on(&scene);
    merge.finish(EXIT_INTERRUPTED);

    assert_not_begun(&scene);
}

#[test]
fn a_write_that_fails_halfway_is_undone_and_git_is_quoted() {
    let scene = team_with_work();
    scene.write_file(scene.path("fail"), "");

    let failed = scene.run(&["merge", "w"], EXIT_FAILED);

    assert_contains(
        &failed.stdout,
        &["w: left out", "smudge filter slow failed"],
    );
    fs::remove_file(scene.path("fail")).unwrap();
    assert_not_begun(&scene);
}

#[test]
fn a_merge_that_fills_the_disk_is_undone() {
    let scene = repository_with_shell_agents();
    let script = r#"
        mount -t tmpfs -o size=2m none ../disk && cp -a . ../disk && cd ../disk || exit
        "$0" start --detach
        "$0" spawn --name w --isolation worktree '[[yes | head -c 3000000 | tee notes.txt > other]]'
        "$0" wait w && ! "$0" merge w && "$0" stop && echo "status: $(git status --porcelain)."
        git commit -q --allow-empty -m 'The index is not locked'"#;
    scene.write_file(scene.path("disk/.keep"), "");
    scene.git(&["config", "user.name", "test"]);
    scene.git(&["config", "user.email", "test@example.invalid"]);

    let mut in_namespace = scene.program("unshare");
    in_namespace.args(["-Urm", "sh", "-c", script, SWARM]);
    let finished = scene.launch_command(&mut in_namespace).finish(EXIT_OK);

    assert_contains(
        &finished.stdout,
        &["w: left out, git: error: unable to write", "status: ."],
    );
}

#[test]
fn a_merge_that_is_killed_once_head_has_moved_is_finished() {
    let mut scene = team_with_work();
    scene.run_ok(&["stop"]);
    let git = scene.path("bin/git");
    let script = "#!/bin/sh\nPATH=${PATH#*:} git \"$@\" || exit\n\
                  case \"$*\" in *'update-ref -m Merge'*) kill -9 $PPID;; esac";
    scene.write_file(&git, script);
    fs::set_permissions(&git, Permissions::from_mode(0o755)).unwrap();
    scene.set_env(
        "PATH",
        format!("{}:{}", scene.path("bin").display(), scene.env["PATH"]),
    );
    scene.shell("\"$0\" merge w").output().unwrap();
    assert!(scene.exists(".git/index.lock"));

    assert_eq!(scene.run_ok(&["merge", "w"]), "w: nothing to merge");

    assert_eq!(scene.read_file("z"), "new text\n");
    assert_eq!(scene.git(&["status", "--porcelain"]), "");
    assert!(!scene.exists(".git/index.lock"));
}

#[test]
fn ctrl_c_does_not_reach_the_git_that_commits_an_agents_work() {
    let worker = agent_with("w", json!({"isolation": "worktree"}));
    let scene = Scene::scripted([
        ("lead", vec![use_tools([worker]), say("done")]),
        ("w", vec![use_tools([write("m", "work")]), say("done")]),
    ]);
    scene.commit_all();
    scene.write_file(".git/info/attributes", "m filter=slow");
    scene.git(&["config", "filter.slow.clean", &slow_filter(&scene)]);
    scene.write_file(scene.path("hold"), "");
    let start = scene.launch_command(scene.command(&["start", "[[lead]]"]).process_group(0));
    wait_for("the commit", || scene.path("held").exists());

    killpg(Pid::from_raw(start.pid() as i32), Signal::SIGINT).unwrap();
    let_git_go_on(&scene);
    start.wait();
    scene.run_ok(&["resume"]);

    assert_eq!(scene.ps_row("w")["status"], "completed");
    assert_eq!(scene.git(&["show", "swarm/t/w:m"]), "work");
}

#[test]
fn a_merge_spares_what_it_does_not_touch_and_refuses_to_overwrite() {
    let scene = team_with_work();
    scene.write_file(".git/info/exclude", "dir");
    scene.write_file("staged", "x");
    scene.git(&["add", "staged"]);
    scene.write_file("notes.txt", "my own edit");

    for obstacle in ["dir", "dir/added", "dir/added/inner"] {
        scene.write_file(obstacle, "ignored");
        let refused = scene.run(&["merge", "w"], EXIT_FAILED).stdout;
        assert_contains(&refused, &[&format!("would overwrite {obstacle},")]);
        assert_eq!(scene.read_file(obstacle), "ignored");
        fs::remove_file(scene.work.join(obstacle)).unwrap();
    }

    assert_eq!(scene.run_ok(&["merge", "w"]), "w: merged");
    assert_eq!(
        scene.git(&["status", "--porcelain"]),
        "M notes.txt\nA  staged"
    );
}

#[test]
fn a_link_can_become_a_folder() {
    let scene = repository_with_shell_agents();
    scene.write_file("real/file", "real");
    std::os::unix::fs::symlink("real", scene.work.join("link")).unwrap();
    scene.commit_all();
    scene.start_detached(&[]);
    run_in_worktree(&scene, "w", "rm link; mkdir link; touch link/file", &[]);

    assert_eq!(scene.run_ok(&["merge", "w"]), "w: merged");
    assert_eq!(
        [scene.read_file("link/file"), scene.read_file("real/file")],
        ["", "real"]
    );
}

#[test]
fn merged_means_that_head_has_the_work_whatever_the_settings_say() {
    let scene = repository_with_shell_agents();
    for (key, value) in [
        ("branch.main.mergeOptions", "--squash"),
        ("pull.twohead", "ours"),
        ("merge.ff", "only"),
        ("merge.autoStash", "true"),
        ("status.showUntrackedFiles", "no"),
        ("diff.external", "true"),
    ] {
        scene.git(&["config", key, value]);
    }
    scene.git(&["tag", "swarm/t/w"]);
    scene.start_detached(&[]);
    spawn_in_worktree(&scene, "w", "echo work > made", &[]);
    scene.run_ok(&["wait", "w"]);

    assert_contains(&scene.run_ok(&["diff", "w"]), &["+work"]);
    assert_eq!(scene.run_ok(&["merge", "w"]), "w: merged");

    assert_eq!(scene.git(&["show", "HEAD:made"]), "work");
    assert_eq!(
        scene.git(&["rev-parse", "ORIG_HEAD"]),
        scene.git(&["rev-parse", "HEAD~"])
    );
    assert_eq!(scene.git(&["status", "--porcelain", "-uall"]), "");
}
