//! Worktrees, branches and merges go back too.

use super::{point_of, scene_that_runs_prompts};
use crate::support::*;

/// A team that is up, and whose agents have each run a command in a worktree.
fn team_with_work(agents: &[(&str, &str)]) -> Scene {
    let scene = scene_that_runs_prompts();
    scene.commit_all();
    scene.start_detached(&[]);
    for (name, command) in agents {
        let prompt = format!("run: {command}");
        scene.run_ok(&["spawn", "--name", name, "--isolation", "worktree", &prompt]);
        scene.run_ok(&["wait", name]);
    }
    scene
}

fn head(scene: &Scene) -> String {
    scene.git(&["rev-parse", "HEAD"])
}

#[test]
fn a_later_agents_worktree_and_branch_go_and_come_back() {
    let scene = team_with_work(&[("w", "echo work > made")]);
    let tip = scene.git(&["rev-parse", "swarm/t/w"]);

    scene.run_ok(&["undo"]);
    assert_eq!(scene.git(&["branch", "--list", "swarm/*"]), "");
    assert!(!scene.team_path("worktrees/w").exists());

    scene.run_ok(&["redo"]);
    assert_eq!(scene.git(&["rev-parse", "swarm/t/w"]), tip);
    assert_eq!(
        scene.read_file(scene.team_path("worktrees/w/made")),
        "work\n"
    );
    assert_eq!(scene.run_ok(&["merge", "w"]), "w: merged");
}

#[test]
fn a_worktree_that_the_user_has_edited_takes_force() {
    let scene = team_with_work(&[("w", "echo work > made")]);
    let by_hand = scene.team_path("worktrees/w/mine");
    scene.write_file(&by_hand, "mine");

    assert_contains(&scene.run(&["undo"], EXIT_FAILED).stderr, &["worktrees/w"]);
    scene.run_ok(&["undo", "--force"]);
    scene.run_ok(&["redo"]);

    assert_eq!(scene.read_file(by_hand), "mine");
}

#[test]
fn so_does_one_with_a_commit_or_an_ignored_file_of_the_users() {
    let scene = team_with_work(&[("w", "echo .env > .gitignore")]);
    let folder = scene.team_path("worktrees/w");
    let in_worktree =
        |args: &[&str]| scene.git(&[&["-C", folder.to_str().unwrap()], args].concat());

    in_worktree(&["commit", "--allow-empty", "--message", "Mine"]);
    scene.run(&["undo"], EXIT_FAILED);
    in_worktree(&["reset", "HEAD~"]);
    scene.run_ok(&["undo", "--dry-run"]);
    scene.write_file(folder.join(".env"), "mine");
    scene.run(&["undo"], EXIT_FAILED);

    let forced = scene.run(&["undo", "--force"], EXIT_OK).stderr;
    let aside = forced
        .split_once("is now in ")
        .unwrap()
        .1
        .split_once(".\n")
        .unwrap()
        .0;
    assert_eq!(scene.read_file(format!("{aside}/.env")), "mine");
}

#[test]
fn a_merge_into_a_branch_that_is_not_checked_out_is_not_passed_over() {
    let scene = team_with_work(&[("w", "touch made")]);
    scene.git(&["branch", "other"]);
    scene.run_ok(&["merge", "w"]);
    scene.git(&["checkout", "other"]);

    assert_contains(
        &scene.run(&["undo"], EXIT_FAILED).stderr,
        &["check that branch out"],
    );
}

#[test]
fn an_agent_goes_on_from_a_step_in_its_worktree() {
    let commit = "git add .; git -c user.name=n -c user.email=e commit -qm";
    let script = |last: &str| {
        let early = bash(&format!("touch committed; {commit} Early"));
        let steps = [early, write("draft", "x"), bash(last)];
        let mut replies = Vec::from(steps.map(|step| use_tools([step])));
        replies.push(say("done"));
        [("w", replies)]
    };
    let scene = Scene::scripted(script(&format!(
        "rm draft notes.txt; touch bad; {commit} Bad"
    )));
    scene.commit_all();
    scene.start_detached(&[]);
    scene.run_ok(&["spawn", "--name", "w", "--isolation", "worktree", "[[w]]"]);
    scene.run_ok(&["wait", "w"]);

    scene.run_ok(&["undo", "--to", &point_of(&scene, "bad")]);
    assert_eq!(
        scene.git(&["log", "-1", "--format=%s", "swarm/t/w"]),
        "Early"
    );
    scene.service.follow(script("ls > seen"));
    scene.run_ok(&["resume"]);

    let seen = scene.git(&["show", "swarm/t/w:seen"]);
    assert_eq!(seen, "committed\ndraft\nnotes.txt\nseen");
    assert_lacks(&scene.git(&["log", "swarm/t/w"]), &["Bad"]);
}

#[test]
fn the_merges_of_one_command_leave_the_branch_beside_the_users_edits() {
    let scene = team_with_work(&[("a", "seq 9 > a"), ("b", "rm notes.txt")]);
    let before = head(&scene);
    scene.run_ok(&["merge", "a", "b"]);
    let merged = head(&scene);
    scene.write_file("mine", "x");

    scene.run_ok(&["undo"]);
    assert_eq!(head(&scene), before);
    assert_eq!(scene.git(&["status", "--porcelain"]), "?? mine");

    scene.run_ok(&["redo"]);
    assert_eq!(head(&scene), merged);
    assert_eq!(scene.git(&["status", "--porcelain"]), "?? mine");
}

#[test]
fn a_merge_that_is_built_on_or_pushed_stays_and_only_its_files_go() {
    let build_on = ["commit", "--allow-empty", "--message", "Mine"].as_slice();
    let push = ["update-ref", "refs/remotes/origin/main", "HEAD"].as_slice();
    for (command, reason) in [(build_on, "on top of it"), (push, "pushed")] {
        let scene = team_with_work(&[("w", "touch made")]);
        scene.run_ok(&["merge", "w"]);
        scene.git(command);
        let before = head(&scene);

        let undo = scene.run(&["undo"], EXIT_OK);

        assert_contains(&undo.stderr, &[reason, "yours to commit"]);
        assert_eq!(head(&scene), before);
        assert!(!scene.exists("made"));
    }
}

#[test]
fn an_edit_in_place_is_found_in_a_checkout_that_is_large_enough_to_be_watched() {
    for isolation in ["in_process", "worktree"] {
        // The pause lets the stamps of the new worktree's files settle.
        let commands = ["sleep 0.1", "true", "echo more >> d/7", "chmod +x d/8"];
        let mut replies = Vec::from(commands.map(|command| use_tools([bash(command)])));
        replies.push(say("done"));
        let scene = Scene::scripted([("w", replies)]);
        for number in 0..2100 {
            scene.write_file(format!("d/{number}"), "x");
        }
        scene.commit_all();
        scene.start_detached(&[]);

        scene.run_ok(&["spawn", "--name", "w", "--isolation", isolation, "[[w]]"]);

        assert_eq!(
            elements(&scene.run_ok(&["wait", "w"]), "files"),
            ["d/7\nd/8"]
        );
    }
}
