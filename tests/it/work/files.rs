//! Changing files without losing anyone's work, or anything that a model cannot see.

use std::fs;

use rustix::fs::{XattrFlags, getxattr, setxattr};
use rustix::io::Errno;

use super::*;

#[test]
fn two_thousand_lines_come_in_one_call() {
    let scene = lead_calling([read("big.py")]);
    scene.write_file(
        "big.py",
        "        value = compute(argument, other)\n".repeat(2001),
    );

    let results = run_lead(&scene);

    assert_tool_output(&results[0], &["\n2000\t", "offset 2001"]);
}

#[test]
fn a_write_from_an_old_copy_is_refused_also_after_a_crash() {
    let gate = Gate::default();
    let replies = vec![
        use_tools([read("notes.txt")]),
        use_tools([write("notes.txt", "stale")]).after(&gate),
        // The model has not seen this read when it makes the write.
        use_tools([read("notes.txt"), write("notes.txt", "blind")]),
        use_tools([write("notes.txt", "merged"), write("notes.txt", "again")]),
        say("done"),
    ];
    let scene = Scene::scripted([("w", replies)]);
    let task = scene.start_with_worker(&[]);
    scene.wait_for_calls(2);

    scene.write_file("notes.txt", "the user's line");
    scene.crash("w");
    gate.open();
    scene.run_ok(&["wait", &task]);

    let calls = scene.service.calls();
    let results: Vec<_> = calls
        .into_iter()
        .flat_map(|call| call.tool_results)
        .collect();
    assert_tool_error(&results[1], &["since you last saw it", "Read it again"]);
    assert_tool_output(&results[2], &["the user's line"]);
    assert_tool_error(&results[3], &["Read it again"]);
    assert_eq!(scene.read_file("notes.txt"), "again");
}

#[test]
fn an_unseen_file_may_be_replaced_unless_it_has_changed_since_the_task_began() {
    let scene = lead_calling([
        write("notes.txt", "replaced"),
        bash("echo theirs > new.txt"),
        edit("new.txt", "theirs", "their own"),
        write("new.txt", "mine"),
    ]);

    let results = run_lead(&scene);

    assert_eq!(scene.read_file("notes.txt"), "replaced");
    assert_tool_error(&results[3], &["since your task began"]);
    assert_eq!(scene.read_file("new.txt"), "their own\n");
}

#[test]
fn a_fork_knows_which_version_its_parent_saw() {
    let fork = agent_with("w", json!({"subagent_type": "fork"}));
    let scene = Scene::new(move |call| match call.turn {
        0 => use_tools([read("notes.txt")]),
        1 => use_tools([bash("echo newer > notes.txt"), fork.clone()]),
        2 if call.new_input.contains("You are a fork") => use_tools([write("notes.txt", "stale")]),
        _ => say(call.new_input.trim()),
    });

    let answer = scene.run_ok(&["start", "--mode", "recursive", "[[lead]]"]);

    assert_contains(&answer, &["since you last saw it"]);
    assert_eq!(scene.read_file("notes.txt"), "newer\n");
}

#[test]
fn line_ends_the_mark_and_foreign_bytes_survive_a_write() {
    let scene = lead_calling([
        read("dos.txt"),
        write("dos.txt", "a\nB\n"),
        read("latin.txt"),
        write("latin.txt", "caf\u{fffd}\n9\n"),
        write("latin.txt", "café\n9\n"),
    ]);
    scene.write_file("dos.txt", "\u{feff}a\r\nb\r\n");
    scene.write_file("latin.txt", b"caf\xe9\n7\n");

    let results = run_lead(&scene);

    assert_eq!(results[0].as_deref(), Ok("1\ta\n2\tb\n"));
    assert_eq!(scene.read_file("dos.txt"), "\u{feff}a\r\nB\r\n");
    assert_tool_output(&results[2], &["not UTF-8"]);
    assert_tool_error(&results[4], &["not UTF-8"]);
    let latin = fs::read(scene.work.join("latin.txt")).unwrap();
    assert_eq!(latin, b"caf\xe9\n9\n");
}

#[test]
fn every_name_of_a_file_shows_an_edit() {
    let scene = lead_calling([edit("notes.txt", "quince", "fig")]);
    fs::hard_link(scene.work.join("notes.txt"), scene.work.join("twin")).unwrap();

    let results = run_lead(&scene);

    assert_tool_output(&results[0], &["1\tthe word is fig"]);
    assert_eq!(scene.read_file("twin"), "the word is fig\n");
}

#[test]
fn extended_attributes_survive_an_edit() {
    let scene = lead_calling([edit("notes.txt", "quince", "fig")]);
    let notes = scene.work.join("notes.txt");
    match setxattr(&notes, "user.colour", b"gold", XattrFlags::empty()) {
        Err(Errno::NOTSUP) => return eprintln!("skipped: this file system has no attributes"),
        result => result.unwrap(),
    }

    run_lead(&scene);

    let mut value = [0; 4];
    getxattr(&notes, "user.colour", &mut value[..]).unwrap();
    assert_eq!(&value, b"gold");
    assert_eq!(scene.read_file(&notes), "the word is fig\n");
}

#[test]
fn the_file_tools_share_tmp_with_the_agents_commands() {
    let machines_file = tempfile::NamedTempFile::new_in("/tmp").unwrap();
    fs::write(&machines_file, "the machine's").unwrap();
    let path = machines_file.path().to_str().unwrap();
    let name = path.strip_prefix("/tmp/").unwrap();
    let scene = lead_calling([
        read(path),
        glob(path),
        edit(path, "the", "a"),
        bash(&format!("echo printed > $TMPDIR/{name}")),
        read(path),
        write(path, "written"),
        bash(&format!("cat $TMPDIR/{name}")),
    ]);

    let results = run_lead(&scene);

    assert_tool_output(&results[0], &["the machine's"]);
    assert_tool_output(&results[1], &[path]);
    assert_tool_error(&results[2], &["in the machine's /tmp"]);
    assert_tool_output(&results[4], &["printed"]);
    assert_tool_output(&results[6], &["written"]);
    assert_eq!(fs::read_to_string(path).unwrap(), "the machine's");
}
