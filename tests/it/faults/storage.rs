//! Files that are damaged, deleted, out of space or reached by another path.

use std::fs;
use std::os::unix::fs::symlink;

use crate::support::*;

/// Replaces the first `old` in a file of the team, and ends the file with half a line.
///
/// Returns the number of the line that had `old`.
fn damage(scene: &Scene, file: &str, old: &str, new: &str) -> usize {
    const TORN_LINE: &str = r#"{"to"#;
    let path = scene.team_path(file);
    let content = scene.read_file(&path);
    let (before, after) = content.split_once(old).unwrap();
    scene.write_file(&path, format!("{before}{new}{after}{TORN_LINE}"));
    occurrences(before, "\n") + 1
}

#[test]
fn damage_in_any_file_is_reported_and_costs_only_its_own_line() {
    let scene = Scene::with_idle_teammate();
    for text in ["first", "second"] {
        scene.run_ok(&["send", "w", text]);
        scene.run_ok(&["wait", "w"]);
    }
    scene.run_ok(&["stop"]);

    let journal_line = damage(&scene, "journal.jsonl", r#""agent":{"name":"w""#, "#");
    damage(&scene, "agents/w.jsonl", r#""type":"assistant""#, "#");
    // The first message is marked as unread again, and is followed by a line that is not JSON.
    damage(&scene, "mailbox/w.jsonl", "true }\n", "false}\nnot json\n");
    scene.run_ok(&["send", "w", "third"]);

    let ps = scene.run(&["ps"], EXIT_OK);
    let in_journal = format!("journal.jsonl:{journal_line}:");
    assert_contains(&ps.stderr, &[&in_journal, "w.jsonl:2"]);
    let report = scene.run(&["report"], EXIT_OK);
    assert_contains(&report.stderr, &[&in_journal, "w.jsonl:2"]);
    let logs = scene.run(&["logs", "w"], EXIT_OK);
    assert_contains(&logs.stderr, &["w.jsonl:4"]);

    scene.run_ok(&["resume"]);
    let input = scene.service.last_call().all_input;
    for text in ["first", "second", "third"] {
        assert_eq!(occurrences(&input, text), 1, "{text}");
    }
}

#[test]
fn deleted_sockets_cost_no_mail() {
    let scene = Scene::with_idle_teammate();
    let agent_socket = scene.team_path("sockets/w@t.sock");
    fs::remove_file(&agent_socket).unwrap();
    fs::remove_file(scene.team_path("control.sock")).unwrap();

    scene.run_ok(&["send", agent_socket.to_str().unwrap(), "still there?"]);
    scene.run_ok(&["wait", "w"]);

    assert_contains(&scene.service.last_call().all_input, &["still there?"]);
}

#[test]
fn a_full_mailbox_disk_is_an_error_to_the_sender() {
    let scene = Scene::with_idle_teammate();
    let mailbox = scene.team_path("mailbox/w.jsonl");
    fs::remove_file(&mailbox).unwrap();
    symlink("/dev/full", &mailbox).unwrap();

    let refused = scene.run(&["send", "w", "no room"], EXIT_FAILED);
    assert_contains(&refused.stderr, &["w.jsonl", "No space left"]);

    // Mail that was refused does not turn up once there is room.
    fs::remove_file(&mailbox).unwrap();
    assert_eq!(scene.run_ok(&["send", "w", "room again"]), "delivered");
    scene.run_ok(&["wait", "w"]);
    assert_lacks(&scene.service.last_call().all_input, &["no room"]);
}

#[test]
fn a_full_journal_stops_the_team_and_resume_finishes() {
    const WORKER_COUNT: usize = 24;
    let workers = vec![agent("w"); WORKER_COUNT];
    let scene = Scene::scripted([
        ("lead", vec![use_tools(workers), say("all done")]),
        ("w", vec![say("part")]),
    ]);

    // With this limit, a write past 24 KiB fails halfway, as on a full disk. The output goes to a
    // pipe, to which the limit does not apply.
    let mut limited = scene.shell(r#"trap '' XFSZ; ulimit -f 24; exec "$0" start '[[lead]]'"#);
    let stopped = limited.output().unwrap();

    let complaint = String::from_utf8_lossy(&stopped.stderr);
    assert_contains(
        &complaint,
        &["cannot write", "journal.jsonl", "swarm resume"],
    );
    assert_eq!(stopped.status.code(), Some(EXIT_FAILED));
    assert_eq!(scene.processes(), []);

    assert_eq!(scene.run_ok(&["resume"]), "all done");
    let lead_input = scene.service.last_call().all_input;
    assert_eq!(elements(&lead_input, "result"), ["part"; WORKER_COUNT]);
}

/// The real path is too long for a socket and the link is not, yet both must lead to one socket.
#[test]
fn a_team_is_the_same_through_any_spelling_of_its_home() {
    let mut scene = Scene::scripted([("w", vec![say("done")])]);
    let long_home = scene.path(&"h".repeat(120));
    scene.set_env("SWARM_HOME", &long_home);
    scene.start_detached(&[]);

    let short_link = scene.path("link");
    symlink(&long_home, &short_link).unwrap();
    scene.set_env("SWARM_HOME", &short_link);
    let task = scene.run_ok(&["spawn", "[[w]]"]);

    let notification = scene.run_ok(&["wait", &task]);
    assert_eq!(elements(&notification, "result"), ["done"]);
}
