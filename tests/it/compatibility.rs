//! Teams that earlier releases stored must open whole. The files under `fixtures/teams` never change.

use std::path::Path;

use crate::support::*;

/// A team of format 1, whose coordinator was killed with one worker finished, one in the middle of a
/// command, and a letter waiting for a teammate.
fn stored_team() -> Scene {
    let scene = Scene::scripted([
        ("lead", vec![say("all done")]),
        ("slow", vec![say("slow result")]),
        ("mate", vec![say("noted")]),
    ]);
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/teams/format-1");
    for file in ignore::Walk::new(&fixture)
        .flatten()
        .filter(|entry| entry.path().is_file())
    {
        let name = file
            .path()
            .strip_prefix(&fixture)
            .unwrap()
            .to_str()
            .unwrap();
        scene.write_file(scene.team_path(name), scene.read_file(file.path()));
    }
    scene.write_file(
        scene.team_path("team.json"),
        scene
            .read_file(scene.team_path("team.json"))
            .replace("/srv/bakery", scene.work.to_str().unwrap()),
    );
    scene
}

#[test]
fn a_team_of_format_1_opens_and_finishes() {
    let scene = stored_team();
    let rows: Vec<_> = scene
        .ps()
        .iter()
        .map(|row| json!([row["name"], row["status"], row["turns"], row["unread"]]))
        .collect();
    assert_eq!(
        Value::from(rows),
        json!([
            ["lead", "pending", 1, 0],
            ["mate", null, 0, 1],
            ["quick", "completed", 1, 0],
            ["slow", "pending", 1, 0]
        ])
    );
    let ran = scene.run(&["resume"], 0);
    assert_eq!(
        (
            ran.stdout.as_str(),
            ran.stderr.contains("warning"),
            scene.service.calls().len()
        ),
        ("all done", false, 3)
    );
    assert_eq!(
        elements(&scene.service.calls_of("lead")[0].new_input, "result"),
        ["quick result", "slow result"]
    );
    assert_contains(
        &scene.service.calls_of("slow")[0].new_input,
        &["interrupted"],
    );
}

#[test]
fn a_newer_format_is_refused_untouched() {
    let scene = stored_team();
    scene.write_file(scene.team_path("team.json"), r#"{"format": 2}"#);
    let files = || {
        ignore::Walk::new(scene.team_path(""))
            .flatten()
            .map(|entry| (std::fs::read(entry.path()).ok(), entry.into_path()))
            .collect::<Vec<_>>()
    };
    let before = files();
    for args in [
        &["start", "hi"][..],
        &["start", "--fresh"],
        &["resume"],
        &["send", "mate", "hi"],
        &["ps"],
        &["rm"],
    ] {
        assert_contains(&scene.run(args, 1).stderr, &["newer swarm"]);
    }
    assert!(files() == before);
}
