//! A git that fails has not said "no branch" or "no changes", and no work is deleted after it.
//!
//! Each test puts a [`FaultyGit`] on the `PATH`, lets it fail at one step, and then repairs it to
//! show that the work is still there.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use crate::support::*;

/// What the faulty git says when it fails. The user must get to see it.
const GIT_ERROR: &str = "fatal: simulated failure";

const BRANCH: &str = "swarm/t/w";

/// A `git` that runs the real one, except while it is told to fail.
struct FaultyGit {
    /// While this file exists, git fails if its command line contains the file's text.
    trigger: PathBuf,
}

impl FaultyGit {
    /// Puts the program first on the scene's `PATH`. Call this before the team starts.
    fn install(scene: &mut Scene) -> Self {
        let trigger = scene.path("git-fails-at");
        let script = format!(
            r#"#!/bin/sh
            if [ -e '{trigger}' ]; then
                case " $* " in *"$(cat '{trigger}')"*) echo '{GIT_ERROR}' >&2; exit 128;; esac
            fi
            PATH=${{PATH#*:}} exec git "$@""#,
            trigger = trigger.display()
        );

        let program = scene.path("bin/git");
        scene.write_file(&program, script);
        fs::set_permissions(&program, Permissions::from_mode(0o755)).unwrap();

        let search_path = format!("{}:{}", scene.path("bin").display(), scene.env["PATH"]);
        scene.set_env("PATH", search_path);
        Self { trigger }
    }

    /// Makes git fail at one subcommand, and at no other.
    fn fail_at(&self, subcommand: &str) {
        self.fail_on_text(&format!(" {subcommand} "));
    }

    /// Makes git fail whenever its command line contains `text`.
    fn fail_on_text(&self, text: &str) {
        fs::write(&self.trigger, text).unwrap();
    }

    fn repair(&self) {
        fs::remove_file(&self.trigger).unwrap();
    }
}

/// A team in a repository that ignores `*.out`. Its agent `w` has written one file in a worktree,
/// and waits for the model's last reply.
struct WorktreeTeam {
    scene: Scene,
    git: FaultyGit,
    last_reply: Gate,
}

impl WorktreeTeam {
    fn start(file: &str) -> Self {
        let last_reply = Gate::default();
        let work = use_tools([write(file, "the work")]);
        let mut scene = Scene::scripted([("w", vec![work, say("done").after(&last_reply)])]);
        scene.write_file(".gitignore", "*.out\n");
        scene.commit_all();
        let git = FaultyGit::install(&mut scene);

        scene.start_detached(&[]);
        scene.run_ok(&["spawn", "--isolation", "worktree", "--name", "w", "[[w]]"]);
        scene.wait_for_calls(2);
        Self {
            scene,
            git,
            last_reply,
        }
    }

    /// A team whose agent `w` has completed, with the file `made` on its branch.
    fn with_finished_work() -> Self {
        let team = Self::start("made");
        team.last_reply.open();
        team.scene.run_ok(&["wait", "w"]);
        team
    }

    /// Lets the task end while git fails at `subcommand`, and asserts that it fails for that.
    #[track_caller]
    fn end_task_with_failing(&self, subcommand: &str) {
        self.git.fail_at(subcommand);
        self.last_reply.open();

        let notification = self.scene.run(&["wait", "w"], EXIT_FAILED).stdout;
        assert_eq!(elements(&notification, "status"), ["failed"]);
        assert_contains(&notification, &[GIT_ERROR]);
        self.git.repair();
    }

    /// Runs a command that must fail with git's words, and returns all that it printed.
    #[track_caller]
    fn run_into_failure(&self, args: &[&str]) -> String {
        let failed = self.scene.run(args, EXIT_FAILED);
        let output = failed.stdout + &failed.stderr;
        assert_contains(&output, &[GIT_ERROR]);
        output
    }

    #[track_caller]
    fn assert_worktree_has(&self, file: &str) {
        let path = self.scene.team_path("worktrees/w").join(file);
        assert_eq!(self.scene.read_file(path), "the work");
    }

    /// Asserts that the file `made` is still to be merged, and that it can be.
    #[track_caller]
    fn assert_work_can_be_merged(&self) {
        assert!(!self.scene.exists("made"));
        assert_eq!(self.scene.run_ok(&["merge", "w"]), "w: merged");
        assert_eq!(self.scene.read_file("made"), "the work");
    }
}

#[test]
fn work_that_cannot_be_committed_fails_the_task_and_is_kept() {
    for subcommand in ["rev-parse", "add", "diff", "commit"] {
        let team = WorktreeTeam::start("made");

        team.end_task_with_failing(subcommand);

        team.assert_worktree_has("made");
        team.assert_work_can_be_merged();
    }
}

/// No commit holds the file, so only git's list of untracked files shows that there is work.
#[test]
fn a_worktree_that_git_cannot_list_is_not_an_empty_one() {
    let team = WorktreeTeam::start("result.out");

    team.end_task_with_failing("ls-files");

    team.assert_worktree_has("result.out");
}

#[test]
fn a_diff_that_fails_is_not_an_empty_one() {
    let team = WorktreeTeam::with_finished_work();

    for subcommand in ["rev-parse", "diff"] {
        team.git.fail_at(subcommand);
        let output = team.run_into_failure(&["diff", "w"]);
        assert_lacks(&output, &["changed nothing"]);
    }

    team.git.repair();
    assert_contains(&team.scene.run_ok(&["diff", "w"]), &["+the work"]);
}

#[test]
fn a_merge_that_fails_says_so_and_leaves_the_checkout_as_it_was() {
    let team = WorktreeTeam::with_finished_work();
    let head = team.scene.git(&["rev-parse", "HEAD"]);

    for subcommand in [
        "rev-parse",
        "merge-base",
        "status",
        "worktree",
        "merge",
        "commit",
    ] {
        team.git.fail_at(subcommand);
        let output = team.run_into_failure(&["merge", "w"]);
        team.git.repair();

        assert_lacks(&output, &["nothing to merge", "is gone", "conflict in"]);
        assert_eq!(team.scene.git(&["rev-parse", "HEAD"]), head, "{subcommand}");
        assert_eq!(team.scene.git(&["status", "--porcelain"]), "");
    }

    team.assert_work_can_be_merged();
}

/// An agent with no branch stands for the commit that it started from, which lacks its work.
#[test]
fn a_base_whose_branch_cannot_be_read_is_not_an_agent_without_one() {
    let team = WorktreeTeam::with_finished_work();
    let calls_before = team.scene.service.call_count();
    team.git.fail_on_text(BRANCH);

    let spawn = ["spawn", "--isolation", "worktree", "--base", "w", "[[w]]"];
    let task = team.scene.run_ok(&spawn);

    team.run_into_failure(&["wait", &task]);
    assert_eq!(team.scene.service.call_count(), calls_before);
}

#[test]
fn a_team_is_not_removed_while_git_cannot_say_what_it_holds() {
    let team = WorktreeTeam::with_finished_work();
    team.scene.run_ok(&["stop"]);

    for subcommand in ["rev-parse", "diff", "ls-files"] {
        team.git.fail_at(subcommand);
        team.run_into_failure(&["rm"]);
        team.run_into_failure(&["start", "--detach", "--fresh"]);
        team.assert_worktree_has("made");
    }

    team.git.repair();
    team.assert_work_can_be_merged();
}

/// The first result is from a worktree that lacked the file, and must not be reused once it has it.
#[test]
fn a_commit_that_cannot_be_read_is_not_one_without_a_maps_files() {
    let mut scene = Scene::new(|_| say("no such file"));
    scene.commit_all();
    let git = FaultyGit::install(&mut scene);
    let map = ["map", "--json", "--isolation", "worktree", "{}", "later"];
    scene.run_ok(&map);

    scene.write_file("later", "here now");
    scene.commit_all();
    git.fail_at("rev-parse");

    let rows = scene.run(&map, EXIT_FAILED).stdout;
    assert_contains(&rows, &[GIT_ERROR]);
    assert_lacks(&rows, &["no such file"]);
}
