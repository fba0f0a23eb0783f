//! What `diff`, `history` and `undo` say and do about the user's checkout.

use super::{history, point_of, prompt, scene_that_runs_prompts};
use crate::support::*;

#[test]
fn only_the_teams_changes_are_shown_and_taken_back() {
    let scene = scene_that_runs_prompts();
    scene.write_file("poem", "1\n2\n3\n4\n5\n6\n");
    scene.commit_all();
    scene.append_file("notes.txt", "a draft\n");
    let objects = scene.git(&["count-objects", "-v"]);

    let run = prompt(
        &scene,
        "sed -i s/1/one/ poem; rm notes.txt; mkdir d; echo new > d/new",
    );
    scene.append_file("poem", "mine\n");

    assert_contains(
        &run.stderr,
        &["3 files changed, +2 −3; `swarm diff`, `swarm undo`"],
    );
    let diff = scene.run_ok(&["diff"]);
    assert_contains(&diff, &["+one", "-a draft", "+++ b/d/new"]);
    assert_lacks(&diff, &["mine"]);
    assert_contains(
        &scene.run_ok(&["diff", "lead", "--stat"]),
        &["3 files changed"],
    );
    let notification = scene.run_ok(&["wait", "lead"]);
    assert_eq!(elements(&notification, "files"), ["d/new\nnotes.txt\npoem"]);

    assert_contains(
        &scene.run_ok(&["undo", "--dry-run"]),
        &["Would go back", "poem"],
    );
    assert!(scene.exists("d/new"));
    scene.run_ok(&["undo"]);
    assert_eq!(scene.read_file("poem"), "1\n2\n3\n4\n5\n6\nmine\n");
    assert_eq!(
        scene.read_file("notes.txt"),
        "the word is quince\na draft\n"
    );
    assert!(!scene.exists("d"));
    assert_eq!(scene.git(&["count-objects", "-v"]), objects);
}

#[test]
fn an_overlap_changes_nothing_until_it_is_forced_and_redo_brings_the_edit_back() {
    let scene = scene_that_runs_prompts();
    prompt(&scene, "echo team > notes.txt; touch other");
    scene.write_file("notes.txt", "mine\n");

    let refused = scene.run(&["undo"], EXIT_FAILED);
    assert_contains(&refused.stderr, &["notes.txt", "--force"]);
    assert!(scene.exists("other"));

    scene.run_ok(&["undo", "--force"]);
    assert_eq!(scene.read_file("notes.txt"), "the word is quince\n");
    scene.run_ok(&["redo"]);
    assert_eq!(scene.read_file("notes.txt"), "mine\n");
}

#[test]
fn undos_and_redos_go_prompt_by_prompt_until_there_is_new_work() {
    let scene = scene_that_runs_prompts();
    prompt(&scene, "touch first");
    prompt(&scene, "touch second");
    assert_lacks(&scene.run_ok(&["diff"]), &["first"]);
    let since_first = ["diff", "--since", &point_of(&scene, "first")];
    assert_contains(&scene.run_ok(&since_first), &["first", "second"]);

    for (command, expected) in [
        ("undo", [true, false]),
        ("undo", [false, false]),
        ("redo", [true, false]),
        ("redo", [true, true]),
        ("undo", [true, false]),
    ] {
        scene.run_ok(&[command]);
        assert_eq!([scene.exists("first"), scene.exists("second")], expected);
    }

    prompt(&scene, "touch third");
    assert_contains(
        &scene.run(&["redo"], EXIT_FAILED).stderr,
        &["nothing to redo"],
    );
    let points: Vec<Value> = history(&scene)
        .iter()
        .map(|row| row["point"].clone())
        .collect();
    assert_eq!(points, [1, 2, 5, 6]);
    assert_contains(
        &scene.run(&["undo", "--to", "3"], EXIT_USAGE).stderr,
        &["no point 3"],
    );
}

#[test]
fn what_cannot_be_taken_back_is_named() {
    let mut scene = Scene::unscripted();
    let outside = scene.path("outside/file");
    scene.write_file(&outside, "");
    scene.write_file(".gitignore", "*.log\n");
    scene.set_env("SWARM_PERMISSION_MODE", "full");
    let outside = outside.with_file_name("new");
    scene.run_tools(
        &[],
        [
            write(&outside, "x"),
            bash("touch build.log; truncate -s 40M large"),
        ],
    );

    let undo = scene.run(&["undo"], EXIT_OK);

    let named = [
        "git ignores: build.log",
        "32 MiB: large",
        "outside/new",
        "other systems",
    ];
    assert_contains(&undo.stderr, &named);
}

#[test]
fn what_a_hook_changes_is_taken_back() {
    let scene = Scene::unscripted();
    let hook = json!({"hooks": [{"type": "command", "command": "touch formatted"}]});
    let settings = json!({"hooks": {"PostToolUse": [hook]}});
    scene.write_file(
        scene.path("home/.claude/settings.json"),
        settings.to_string(),
    );
    scene.run_tools(&[], [write("code", "x")]);
    assert!(scene.exists("formatted"));

    scene.run_ok(&["undo"]);

    assert!(!scene.exists("formatted") && !scene.exists("code"));
}

#[test]
fn a_job_that_only_reads_takes_no_snapshot() {
    let scene = Scene::unscripted();
    scene.run_tools(&[], [read("notes.txt"), glob("*")]);

    assert_eq!(history(&scene).len(), 1);
    assert!(!scene.team_path("undo").exists());
}

#[test]
fn no_git_is_left_running_once_a_task_has_ended() {
    let scene = Scene::unscripted();
    scene.run_tools(&[], [write("made", "x")]);

    wait_for("only the coordinator and the lead", || {
        scene.processes().len() == 2
    });
}

#[test]
fn a_setting_turns_it_off() {
    let mut scene = scene_that_runs_prompts();
    scene.set_env("SWARM_UNDO", "false");
    prompt(&scene, "touch made");

    assert!(!scene.team_path("undo").exists());
    assert_contains(
        &scene.run(&["undo"], EXIT_FAILED).stderr,
        &["`undo` is off"],
    );
}

#[test]
fn the_teams_own_files_are_left_out() {
    let mut scene = scene_that_runs_prompts();
    scene.set_env("SWARM_HOME", scene.work.join("state"));
    prompt(&scene, "touch made");

    assert_eq!(history(&scene)[1]["files"], json!(["made"]));
}
