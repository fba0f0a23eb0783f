//! The commands around the work.

use crate::support::*;

#[test]
fn the_demo_kills_a_worker_and_finishes() {
    let scene = Scene::new(|_| refuse(500, "not to be called"));
    let ran = scene.run(&["demo"], 0);
    assert_contains(
        &ran.stderr,
        &["scripted", "died of SIGKILL", "restarted", "4 completed"],
    );
    assert_contains(
        &scene.run_ok(&["mailbox", "--team", "swarm-demo", "lead"]),
        &["enough for 25 loaves"],
    );
}

#[test]
fn teams_are_listed_and_removed() {
    let mut scene = Scene::new(|_| say("ok"));
    scene.env.remove("SWARM_TEAM");
    scene.run_ok(&["start", "hi"]);
    let listed: Value = serde_json::from_str(&scene.run_ok(&["teams", "--json"])).unwrap();
    assert_eq!(
        listed,
        json!([{"name": "work", "pid": null, "agents": 1, "unfinished": 0, "workspace": scene.work}])
    );
    assert_contains(
        &scene.run(&["ps", "--team", "wrok"], 1).stderr,
        &["no team wrok", "work"],
    );
    scene.run_ok(&["rm", "work"]);
    assert_eq!(scene.run_ok(&["teams", "--json"]), "[]");
}

#[test]
fn no_escape_sequence_reaches_progress_or_listings() {
    let nasty = "\x1b]0;title\x07\x1b[2J";
    let scene = Scene::scripted([
        ("lead", vec![use_tools([agent("w")]), say("ok")]),
        (
            "w",
            vec![use_tools([bash(&format!("echo '{nasty}'"))]), say(nasty)],
        ),
    ]);
    let progress = scene.run(&["start", "[[lead]]"], 0).stderr;
    scene.run_ok(&["send", "w", nasty]);
    for shown in [
        progress,
        scene.run_ok(&["logs", "w"]),
        scene.run_ok(&["mailbox", "w"]),
        scene.run_ok(&["wait", "--", scene.ps_row("w")["task_id"].as_str().unwrap()]),
    ] {
        assert!(
            shown.contains("title") && !shown.contains(['\x1b', '\x07']),
            "{shown:?}"
        );
    }
}
