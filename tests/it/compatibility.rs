//! Teams that earlier releases stored must open whole.
//!
//! The files under `tests/fixtures/teams` never change.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use crate::support::*;

/// The workspace that the stored team names.
const STORED_WORKSPACE: &str = "/srv/bakery";

/// How many entries the stored team's journal has.
const STORED_ENTRIES: usize = 25;

/// A team of format 1 whose coordinator was killed.
///
/// The worker `quick` had finished, `slow` was in the middle of a command, and a message was
/// waiting for the teammate `mate`.
fn stored_team() -> Scene {
    let scene = Scene::scripted([
        ("lead", vec![say("all done")]),
        ("slow", vec![say("slow result")]),
        ("mate", vec![say("noted")]),
    ]);

    let team_folder = scene.team_path("");
    for (path, content) in snapshot(&project_path("tests/fixtures/teams/format-1")) {
        if let Some(content) = content {
            scene.write_file(team_folder.join(path), content);
        }
    }

    let workspace = scene.work.to_str().unwrap();
    scene.replace_in_file(scene.team_path("team.json"), STORED_WORKSPACE, workspace);
    scene
}

/// Maps the relative path of everything in a folder to its content, which only a file has.
fn snapshot(folder: &Path) -> BTreeMap<PathBuf, Option<Vec<u8>>> {
    let mut entries = BTreeMap::new();
    for entry in ignore::Walk::new(folder) {
        let path = entry.unwrap().into_path();
        let content = if path.is_file() {
            Some(fs::read(&path).unwrap())
        } else {
            None
        };
        entries.insert(path.strip_prefix(folder).unwrap().to_owned(), content);
    }
    entries
}

#[test]
fn a_team_of_format_1_opens_and_finishes() {
    let scene = stored_team();

    let mut rows = Vec::new();
    for row in scene.ps() {
        rows.push(json!([
            row["name"],
            row["status"],
            row["turns"],
            row["unread"]
        ]));
    }
    let expected_rows = [
        json!(["lead", "pending", 1, 0]),
        json!(["mate", null, 0, 1]),
        json!(["quick", "completed", 1, 0]),
        json!(["slow", "pending", 1, 0]),
    ];
    assert_eq!(rows, expected_rows);

    let resumed = scene.run(&["resume"], EXIT_OK);

    assert_eq!(resumed.stdout, "all done");
    assert_lacks(&resumed.stderr, &["warning"]);
    assert_eq!(scene.service.call_count(), 3);
    let lead_input = &scene.service.calls_of("lead")[0].new_input;
    assert_eq!(
        elements(lead_input, "result"),
        ["quick result", "slow result"]
    );
    let slow_input = &scene.service.calls_of("slow")[0].new_input;
    assert_contains(slow_input, &["interrupted"]);
}

#[test]
fn commands_that_only_read_leave_format_1_as_it_is() {
    let scene = stored_team();
    let before = snapshot(&scene.team_path(""));

    let commands: [&[&str]; 6] = [
        &["ps"],
        &["logs", "slow"],
        &["mailbox", "mate"],
        &["events"],
        &["wait", "quick"],
        &["report"],
    ];
    for args in commands {
        scene.run_ok(args);
        let after = snapshot(&scene.team_path(""));
        assert!(after == before, "{args:?} has changed the team's files");
    }
}

#[test]
fn a_migration_only_appends_to_the_logs() {
    let scene = stored_team();
    let logs = ["journal.jsonl", "agents/lead.jsonl", "agents/slow.jsonl"];
    let before = logs.map(|log| scene.read_file(scene.team_path(log)));

    scene.run_ok(&["resume"]);

    assert_eq!(scene.read_json(scene.team_path("team.json"))["format"], 2);
    for (log, before) in logs.iter().zip(before) {
        let after = scene.read_file(scene.team_path(log));
        assert!(after.starts_with(&before), "{log} was rewritten");
    }

    let first_new_entry = &scene.journal()[STORED_ENTRIES];
    assert_eq!(first_new_entry["seq"], STORED_ENTRIES + 1);
    assert_eq!(first_new_entry["event"], "settings_changed");
    assert_eq!(first_new_entry["settings"]["max_tokens"], 1_000_000);
}

/// A migration appends one line and then stamps the format, so a kill leaves a part of that line.
#[test]
fn a_migration_that_was_killed_is_finished_by_the_next_coordinator() {
    let migrated = stored_team();
    migrated.run_ok(&["resume"]);
    let line = format!("{}\n", migrated.journal()[STORED_ENTRIES]);

    for bytes_written in [1, line.len() / 2, line.len() - 1, line.len()] {
        let scene = stored_team();
        scene.append_file(scene.team_path("journal.jsonl"), &line[..bytes_written]);

        let resumed = scene.run(&["resume"], EXIT_OK);

        assert_eq!(resumed.stdout, "all done");
        assert_lacks(&resumed.stderr, &["warning"]);
        assert_eq!(scene.read_json(scene.team_path("team.json"))["format"], 2);
        let journal = scene.read_file(scene.team_path("journal.jsonl"));
        assert_eq!(occurrences(&journal, "settings_changed"), 1);
    }
}

#[test]
fn a_newer_format_is_refused_untouched() {
    let scene = stored_team();
    scene.write_file(scene.team_path("team.json"), r#"{"format": 3}"#);
    let before = snapshot(&scene.team_path(""));

    let commands: [&[&str]; 6] = [
        &["start", "hi"],
        &["start", "--fresh"],
        &["resume"],
        &["send", "mate", "hi"],
        &["ps"],
        &["rm"],
    ];
    for args in commands {
        let refused = scene.run(args, EXIT_FAILED);
        assert_contains(&refused.stderr, &["newer swarm"]);
    }

    let after = snapshot(&scene.team_path(""));
    assert!(after == before, "the team's files have changed");
}
