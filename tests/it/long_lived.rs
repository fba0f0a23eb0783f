//! Teams with a long past: the cache of the state, and long conversations.

use std::fs;

use crate::support::*;

/// More entries than it takes for a cache to be made.
const MANY_ENTRIES: usize = 6000;

/// A team whose worker `w` has written a file and ended, long ago.
fn old_team() -> Scene {
    let scene = Scene::scripted([
        ("lead", vec![use_tools([agent("w")]), say("all done")]),
        ("w", vec![use_tools([write("made", "x")]), say("done")]),
        ("later", vec![say("done")]),
    ]);
    scene.run_ok(&["start", "[[lead]]"]);
    let_time_pass(&scene);
    scene
}

/// Adds entries that change nothing, and has a command make the cache.
fn let_time_pass(scene: &Scene) {
    let next = scene.journal().len() + 1;
    let mut lines = String::new();
    for seq in next..next + MANY_ENTRIES {
        lines += &format!(
            "{}\n",
            json!({"at": 1, "seq": seq, "event": "team_stopped"})
        );
    }
    scene.append_file(scene.team_path("journal.jsonl"), &lines);
    scene.ps();
    assert!(scene.team_path("state-cache.jsonl").exists());
}

#[test]
fn a_cache_that_is_missing_or_damaged_is_made_again() {
    let scene = old_team();
    let path = scene.team_path("state-cache.jsonl");
    let cache = scene.read_file(&path);
    let agents = scene.ps();
    let damaged = [
        cache.replace("completed", "failed"),
        cache[..cache.len() / 2].to_owned(),
        String::new(),
    ];

    fs::remove_file(&path).unwrap();
    assert_eq!(scene.ps(), agents);
    for content in damaged {
        assert_ne!(content, cache);
        scene.write_file(&path, &content);

        assert_eq!(scene.ps(), agents);
        assert_eq!(scene.read_file(&path).len(), cache.len());
    }
}

#[test]
fn the_cache_of_another_journal_is_passed_over() {
    let scene = old_team();
    let journal = scene.team_path("journal.jsonl");
    let whole = scene.read_file(&journal);
    let shortened = Vec::from_iter(whole.lines().take(3)).join("\n") + "\n";

    scene.write_file(&journal, shortened);

    assert!(scene.ps().iter().all(|row| row["name"] != "w"));
}

#[test]
fn a_stale_cache_is_caught_up_with() {
    let scene = old_team();
    let path = scene.team_path("state-cache.jsonl");
    let stale = scene.read_file(&path);
    scene.run_ok(&["map", "[[later]] {}", "one"]);
    let_time_pass(&scene);
    let agents = scene.ps();

    scene.write_file(&path, stale);

    assert_eq!(scene.ps(), agents);
    assert_eq!(agents.len(), 4);
}

#[test]
fn a_coordinator_renews_the_cache_while_it_runs() {
    let scene = Scene::scripted([("lead", vec![say("done")])]);
    scene.start_detached(&[]);
    let mut letters = String::new();
    for number in 0..MANY_ENTRIES {
        letters += &format!("{}\n", json!({"from": "lead", "text": number.to_string()}));
    }

    scene.write_file(scene.team_path("mailbox/user.jsonl"), &letters);

    // No command runs meanwhile, since it would make the cache itself.
    let cache = scene.team_path("state-cache.jsonl");
    wait_for("the cache", || cache.exists());
    let made = scene.read_file(&cache);
    scene.ps();
    assert_eq!(scene.read_file(&cache), made);
}

#[test]
fn an_undo_reaches_behind_the_cache() {
    let scene = old_team();

    scene.run_ok(&["undo"]);
    assert!(!scene.exists("made"));
    assert!(scene.ps().iter().all(|row| row["name"] != "w"));

    scene.run_ok(&["redo"]);
    assert!(scene.exists("made"));
    assert_eq!(scene.ps_row("w")["status"], "completed");
}

#[test]
fn mail_that_came_while_the_team_was_down_wakes_an_agent_that_ended_long_ago() {
    let scene = old_team();
    assert_eq!(scene.run_ok(&["send", "w", "one more thing"]), "queued");
    assert_eq!(scene.ps_row("w")["unread"], 1);

    scene.run_ok(&["resume"]);

    let calls = scene.service.calls_of("w");
    assert_eq!(
        which_were_told(&calls, "one more thing"),
        [false, false, true]
    );
    assert_eq!(scene.ps_row("w")["unread"], 0);
}

#[test]
fn a_long_conversation_reaches_the_model_whole() {
    let files = Vec::from_iter((0..6).map(|number| format!("file{number}")));
    let mut replies = Vec::from_iter(files.iter().map(|file| use_tools([read(file)])));
    replies.push(say("done"));
    let scene = Scene::scripted([("lead", replies)]);
    for file in &files {
        scene.write_file(file, format!("a line of {file}\n").repeat(1500));
    }

    scene.run_ok(&["start", "--mode", "recursive", "[[lead]]"]);

    let request = scene.service.last_call().body.to_string();
    for file in &files {
        assert_eq!(occurrences(&request, &format!("a line of {file}")), 1500);
    }
}
