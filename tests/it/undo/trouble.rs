//! Undo with a team at work, after a kill, and past its limits.

use std::fs;

use super::{history, prompt, scene_that_runs_prompts};
use crate::support::*;

/// A team that is up, and whose agent is in the middle of a command that has changed files.
fn team_in_a_command() -> Scene {
    let scene = scene_that_runs_prompts();
    scene.start_detached(&[]);
    scene.run_ok(&["spawn", "run: rm notes.txt; touch made; sleep 617"]);
    wait_for("the command", || scene.exists("made"));

    // After a kill, a change is the command's only if it was made before the last heartbeat, or
    // soon after.
    let changed_at = |path| fs::metadata(path).and_then(|file| file.modified()).ok();
    wait_for("a heartbeat after the change", || {
        changed_at(scene.team_path("undo/heartbeat")) >= changed_at(scene.work.join("made"))
    });
    scene
}

#[test]
fn what_is_running_is_stopped_first() {
    let scene = team_in_a_command();

    scene.run_ok(&["undo"]);

    assert!(!scene.is_running("sleep 617"));
    assert!(scene.exists("notes.txt") && !scene.exists("made"));
}

#[test]
fn a_command_whose_coordinator_was_killed_is_taken_back() {
    let scene = team_in_a_command();
    scene.kill_all_processes();

    assert_eq!(history(&scene)[1]["files"], json!(["made", "notes.txt"]));
    scene.run_ok(&["undo"]);

    assert!(scene.exists("notes.txt") && !scene.exists("made"));
}

#[test]
fn what_a_command_changed_before_a_prompt_goes_only_with_its_own_prompt() {
    for is_killed in [false, true] {
        let scene = team_in_a_command();
        if is_killed {
            scene.kill_all_processes();
            prompt(&scene, "touch later");
        } else {
            scene.run_ok(&["spawn", "--name", "later", "run: touch later"]);
            scene.run_ok(&["wait", "later"]);
        }

        scene.run_ok(&["undo"]);
        assert!(scene.exists("made") && !scene.exists("later"));
        scene.run_ok(&["undo"]);
        assert!(scene.exists("notes.txt") && !scene.exists("made"));
    }
}

#[test]
fn an_undo_that_is_killed_halfway_is_finished_by_the_next_command() {
    let scene = scene_that_runs_prompts();
    prompt(&scene, "touch made");
    // The mailboxes come after the files and the transcripts, and before the journal.
    let mailbox = fs::File::open(scene.team_path("mailbox/user.jsonl")).unwrap();
    mailbox.lock().unwrap();
    let undo = scene.launch(&["undo"]);
    wait_for("half an undo", || {
        scene
            .read_file(scene.team_path("agents/lead.jsonl"))
            .contains("rewound")
    });

    signal(undo.pid(), Signal::SIGKILL);
    undo.wait();
    drop(mailbox);
    assert_contains(&scene.run(&["ps"], EXIT_OK).stderr, &["is now finished"]);

    assert!(!scene.exists("made") && history(&scene).is_empty());
    scene.run_ok(&["redo"]);
    assert!(scene.exists("made"));
    assert_contains(&scene.run_ok(&["logs", "lead"]), &["touch made"]);
}

#[test]
fn a_workspace_that_is_too_large_gets_a_warning_and_no_undo() {
    let scene = scene_that_runs_prompts();
    for number in 0..10 {
        let file = fs::File::create(scene.work.join(format!("video-{number}"))).unwrap();
        file.set_len(30 << 20).unwrap();
    }

    let run = prompt(&scene, "touch made");

    assert_contains(
        &run.stderr,
        &["cannot take back what commands change", "256 MiB"],
    );
    assert_contains(&scene.run(&["undo"], EXIT_FAILED).stderr, &["no snapshot"]);
    assert!(scene.exists("made"));
}

#[test]
fn the_oldest_points_are_dropped_past_the_bound() {
    let mut scene = scene_that_runs_prompts();
    scene.set_env("SWARM_MAX_UNDO_SIZE", "1M");
    for _ in 0..8 {
        prompt(&scene, "head -c 200000 /dev/urandom > data");
    }
    let before = fs::read(scene.work.join("data")).unwrap();
    prompt(&scene, "rm data");

    assert_contains(
        &scene.run(&["undo", "--to", "1"], EXIT_FAILED).stderr,
        &["--max-undo-size"],
    );
    scene.run_ok(&["undo"]);
    assert!(fs::read(scene.work.join("data")).unwrap() == before);
}
