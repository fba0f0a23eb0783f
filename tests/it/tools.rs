//! The work tools, as a model sees them.

use std::os::unix::fs::{PermissionsExt, symlink};

use crate::support::*;

fn results(
    prepare: impl FnOnce(&Scene),
    calls: Vec<ToolUse>,
) -> (Scene, Vec<Result<String, String>>) {
    let scene = Scene::scripted([("w", vec![use_tools(calls), say("done")])]);
    prepare(&scene);
    scene.run_ok(&["wait", &scene.start_with_worker(&[])]);
    let results = scene.service.last_call().tool_results;
    (scene, results)
}

fn edit(path: &str, old: &str, new: &str) -> ToolUse {
    tool(
        "Edit",
        json!({"file_path": path, "old_string": old, "new_string": new}),
    )
}

#[test]
fn calls_about_one_file_keep_their_order_under_any_of_its_names() {
    let write = tool(
        "Write",
        json!({"file_path": "new/a.txt", "content": "one\n"}),
    );
    let calls = vec![
        write,
        edit("./new/../new/a.txt", "one", "two"),
        edit("link", "two", "three"),
        read("new/a.txt"),
    ];
    let (scene, results) = results(
        |scene| symlink("new/a.txt", scene.work.join("link")).unwrap(),
        calls,
    );
    assert_eq!(results[3], Ok("1\tthree\n".into()));
    assert!(scene.work.join("link").is_symlink());
}

#[test]
fn other_calls_run_side_by_side() {
    let meet = |own: &str, other: &str| {
        bash(&format!(
            "touch {own}; until [ -e {other} ]; do sleep 0.01; done; echo met"
        ))
    };
    assert_eq!(
        results(|_| {}, vec![meet("a", "b"), meet("b", "a")]).1,
        [Ok("met".into()), Ok("met".into())]
    );
}

#[test]
fn an_edit_keeps_the_files_mode() {
    let mode = |scene: &Scene| {
        std::fs::metadata(scene.work.join("notes.txt"))
            .unwrap()
            .permissions()
            .mode()
            & 0o777
    };
    let make_executable = |scene: &Scene| {
        std::fs::set_permissions(
            scene.work.join("notes.txt"),
            PermissionsExt::from_mode(0o751),
        )
        .unwrap()
    };
    let (scene, _) = results(make_executable, vec![edit("notes.txt", "quince", "pear")]);
    assert_eq!(
        (scene.read_file("notes.txt").as_str(), mode(&scene)),
        ("the word is pear\n", 0o751)
    );
}

#[test]
fn searches_skip_what_git_ignores() {
    let prepare = |scene: &Scene| {
        for (path, content) in [
            (".gitignore", "out\n"),
            ("out/c.rs", "fn c"),
            ("src/a.rs", "fn a\r\nfn aa\r\n"),
            ("src/deep/b.rs", "FN b"),
        ] {
            scene.write_file(path, content);
        }
    };
    let (glob, grep) = (
        |pattern| tool("Glob", json!({"pattern": pattern})),
        |input| tool("Grep", input),
    );
    let calls = vec![
        glob("*.rs"),
        glob("src/*.rs"),
        glob("out/*"),
        grep(json!({"pattern": "fn a$"})),
        grep(json!({"pattern": "(?i)fn", "glob": "*.rs", "output_mode": "count"})),
        grep(json!({"pattern": "fn", "path": "src", "output_mode": "files_with_matches"})),
    ];
    let expected = [
        "src/a.rs\nsrc/deep/b.rs",
        "src/a.rs",
        "out/c.rs",
        "src/a.rs:1:fn a",
        "src/a.rs:2\nsrc/deep/b.rs:1",
        "src/a.rs",
    ];
    assert_eq!(
        results(prepare, calls).1,
        expected.map(|text| Ok(text.to_owned()))
    );
}

#[test]
fn huge_binary_and_odd_files_get_a_clear_answer() {
    let prepare = |scene: &Scene| {
        scene.write_file("long.txt", "line\n".repeat(500_000));
        scene.write_file("wide.txt", "x".repeat(5_000_000));
        scene.write_file("image.png", b"\x89PNG\0\0");
        nix::unistd::mkfifo(&scene.work.join("pipe"), nix::sys::stat::Mode::S_IRWXU).unwrap();
    };
    let (_, results) = results(
        prepare,
        ["long.txt", "wide.txt", "image.png", "pipe", ".", "absent"]
            .map(read)
            .into(),
    );
    let expected = [
        "offset 2001",
        "more bytes",
        "binary",
        "not a regular file",
        "is a folder",
        "does not exist",
    ];
    for (index, (result, part)) in results.iter().zip(expected).enumerate() {
        let (Ok(text) | Err(text)) = result;
        assert!(
            text.contains(part) && text.len() < 31_000 && result.is_ok() == (index < 2),
            "{part}: {text:.200}"
        );
    }
}

#[test]
fn long_output_keeps_both_ends_and_names_the_file_with_the_rest() {
    let (scene, results) = results(|_| {}, vec![bash("seq 200000")]);
    let text = results[0].clone().unwrap();
    assert!(text.starts_with("1\n2\n") && text.ends_with("\n200000") && text.len() < 31_000);
    let file = text
        .split_once("all of it is in ")
        .unwrap()
        .1
        .split_once(" …")
        .unwrap()
        .0;
    assert_eq!(scene.read_file(file).lines().count(), 200_000);
}

#[test]
fn failures_are_results_and_the_loop_goes_on() {
    let endless = tool(
        "Bash",
        json!({"command": "echo began; setsid yes & wait", "timeout": 500}),
    );
    let (_, results) = results(
        |_| {},
        vec![
            bash("echo oops >&2; exit 7"),
            endless,
            tool("Teleport", json!({})),
            agent("x"),
            tool("Read", json!({})),
        ],
    );
    let expected = [
        "oops\n[The command exited with status 7.]",
        "timed out",
        "Yours are: Read, Write",
        "no tool named Agent",
        "missing field `file_path`",
    ];
    results
        .into_iter()
        .zip(expected)
        .for_each(|(result, part)| assert_contains(&result.unwrap_err(), &[part]));
}

#[test]
fn what_a_command_leaves_running_lives_until_the_task_ends() {
    let gate = Gate::default();
    let scene = Scene::scripted([(
        "w",
        vec![
            use_tools([bash("(setsid sleep 301 &); echo started")]),
            say("done").after(&gate),
        ],
    )]);
    scene.run_ok(&["start", "--detach", "--agent", "w"]);
    scene.run_ok(&["send", "w", "[[w]]"]);
    scene.wait_for_calls(2);
    wait_for("the detached process", || scene.is_running("sleep 301"));
    gate.open();
    scene.run_ok(&["wait", "w"]);
    assert!(!scene.is_running("sleep 301"));
}

#[test]
fn no_command_or_file_gets_the_key() {
    let (scene, results) = results(|_| {}, vec![bash("env")]);
    assert_contains(results[0].as_ref().unwrap(), &["PATH="]);
    let found = std::process::Command::new("grep")
        .args(["-r", API_KEY])
        .arg(scene.path("state"))
        .output()
        .unwrap();
    assert_eq!(
        (
            found.status.code(),
            scene.service.last_call().all_input.contains(API_KEY)
        ),
        (Some(1), false)
    );
}
