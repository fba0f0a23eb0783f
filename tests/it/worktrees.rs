//! Worktrees, merging and checks.

use crate::support::*;

/// An agent whose prompt is `[[COMMAND]]` runs that command.
fn workshop() -> Scene {
    let scene = Scene::new(|call| match (call.turn, &*call.tag) {
        (0, "") => use_tools([bash("echo settled > notes.txt")]),
        (0, command) => use_tools([bash(command)]),
        _ => say(call.new_input.trim()),
    });
    scene.commit_all();
    scene
}

fn isolated(scene: &Scene, name: &str, command: &str, more: &[&str], code: i32) -> String {
    scene.run_ok(
        &[
            &[
                "spawn",
                "--isolation",
                "worktree",
                "--name",
                name,
                &format!("[[{command}]]"),
            ],
            more,
        ]
        .concat(),
    );
    scene.run(&["wait", name], code).stdout
}

#[test]
fn the_lead_merges_what_passes() {
    let build = |name: &str| agent_with(name, json!({"isolation": "worktree"}));
    let merge = tool(
        "Merge",
        json!({"agents": ["w-a", "w-b", "w-c"], "check": "test ! -e w-b"}),
    );
    let scene = Scene::new(move |call| match (&*call.tag, call.turn) {
        ("lead", 0) => use_tools(["w-a", "w-b", "w-c"].map(build)),
        ("lead", 1) => use_tools([merge.clone()]),
        (name, 0) => use_tools([write(name, "a feature")]),
        _ => say(&call.new_input),
    });
    scene.commit_all();
    let ran: Value = serde_json::from_str(&scene.run_ok(&["start", "--json", "[[lead]]"])).unwrap();
    assert_eq!(
        ran["answer"].as_str().unwrap().trim(),
        "w-a: merged\nw-b: left out, the check exited with status 1\nw-c: merged"
    );
    assert_eq!(ran["tasks"][2]["branch"], "swarm/t/w-b");
    assert_eq!(
        (
            &*scene.git(&["ls-files"]),
            &*scene.git(&["status", "--porcelain"])
        ),
        ("notes.txt\nw-a\nw-c", "")
    );
    assert_eq!(
        scene.service.calls_of("w-a")[0].body["system"],
        scene.service.calls_of("w-b")[0].body["system"]
    );
    assert_contains(
        &scene.run(&["rm"], 0).stderr,
        &["Kept the branch swarm/t/w-b"],
    );
    assert_eq!(
        scene.git(&["branch", "--format=%(refname:short)"]),
        "main\nswarm/t/w-b"
    );
}

#[test]
fn a_conflict_is_left_out_or_settled_by_an_agent() {
    let scene = workshop();
    scene.run_ok(&["start", "--detach"]);
    ["a", "b"].iter().for_each(|name| {
        drop(isolated(
            &scene,
            name,
            &format!("echo {name} > notes.txt"),
            &[],
            0,
        ))
    });
    scene.run_ok(&["stop"]);
    assert_contains(&scene.run_ok(&["diff", "b"]), &["-the word is quince\n+b"]);
    scene.write_file("notes.txt", "my own edit");
    assert_contains(
        &scene.run(&["merge", "a"], 1).stderr,
        &["uncommitted edits"],
    );
    assert_eq!(scene.read_file("notes.txt"), "my own edit");
    scene.git(&["checkout", "."]);
    assert_eq!(
        scene.run(&["merge", "a", "b"], 1).stdout,
        "a: merged\nb: left out, conflict in notes.txt"
    );
    assert_eq!(
        scene.run_ok(&["merge", "a", "b", "--resolve"]),
        "a: nothing to merge\nb: merged"
    );
    assert_eq!(
        (
            &*scene.read_file("notes.txt"),
            &*scene.git(&["branch", "--no-merged"])
        ),
        ("settled\n", "")
    );
}

#[test]
fn copy_setup_and_base_furnish_a_worktree() {
    let scene = workshop();
    scene.write_file(".gitignore", "built\n*.out\n");
    scene.commit_all();
    scene.write_file(".env", "KEY=1\n");
    scene.write_user_config(
        "[worktree]\ncopy = ['.env', 'missing']\nsetup = 'echo ready > built'\n",
    );
    scene.run_ok(&["start", "--detach"]);
    assert_contains(
        &isolated(&scene, "a", "cat .env built > made", &[], 0),
        &["<branch>swarm/t/a</branch>"],
    );
    assert_eq!(
        scene.git(&["diff", "--name-only", "main", "swarm/t/a"]),
        "made"
    );
    assert!(!isolated(&scene, "reviewer", "true", &["--base", "a"], 0).contains("<branch>"));
    assert!(!scene.team_path("worktrees/reviewer").exists());
    assert_contains(
        &isolated(
            &scene,
            "c",
            "cat made | tee ignored.out",
            &["--base", "reviewer"],
            0,
        ),
        &["KEY=1\nready", "<worktree>"],
    );
    assert!(scene.team_path("worktrees/c/ignored.out").exists());
}

#[test]
fn work_is_committed_however_its_task_ends() {
    let scene = workshop();
    scene.run_ok(&["start", "--detach"]);
    for name in ["up", "down"] {
        scene.run_ok(&[
            "spawn",
            "--isolation",
            "worktree",
            "--name",
            name,
            "[[echo half > made; sleep 300]]",
        ]);
        wait_for("the edit", || {
            std::fs::read(scene.team_path(&format!("worktrees/{name}/made")))
                .is_ok_and(|made| made == b"half\n")
        });
    }
    scene.run_ok(&["kill", "up"]);
    scene.run_ok(&["stop"]);
    scene.run_ok(&["kill", "down"]);
    assert_eq!(
        ["up", "down"].map(|name| scene.git(&["show", &format!("swarm/t/{name}:made")])),
        ["half", "half"]
    );
}

#[test]
fn a_worktree_that_cannot_be_made_fails_the_task_and_deletes_nothing() {
    let scene = Scene::scripted([]);
    scene.run_ok(&["start", "--detach"]);
    assert_contains(
        &isolated(&scene, "a", "", &[], 1),
        &["needs a git repository", "git init"],
    );
    scene.git(&["init", "-q", "-b", "main"]);
    assert_contains(&isolated(&scene, "b", "", &[], 1), &["has no commit yet"]);
    scene.commit_all();
    scene.git(&["branch", "swarm/t/c"]);
    assert_contains(
        &isolated(&scene, "c", "", &[], 1),
        &["swarm/t/c exists already"],
    );
    assert_contains(
        &isolated(&scene, "d", "", &["--base", "nowhere"], 1),
        &["neither a commit nor an agent"],
    );
    assert_eq!(
        scene.git(&["branch", "--format=%(refname:short)"]),
        "main\nswarm/t/c"
    );
    assert!(scene.service.calls().is_empty());
}

#[test]
fn a_failed_check_goes_back_twice_and_runs_in_the_sandbox() {
    let scene = Scene::scripted([
        ("idle", vec![say("it passes")]),
        (
            "honest",
            vec![
                say("it passes"),
                use_tools([write("fixed", "")]),
                say("now"),
            ],
        ),
    ]);
    scene.run_ok(&["start", "--detach"]);
    let ended = scene
        .run(
            &[
                "wait",
                &scene.run_ok(&["spawn", "--check", "touch ~/escaped", "[[idle]]"]),
            ],
            1,
        )
        .stdout;
    assert_contains(
        &ended,
        &[
            "<reason>check_failed</reason>",
            "<check>failed: touch ~/escaped</check>",
        ],
    );
    assert_eq!(
        scene
            .service
            .calls_of("idle")
            .iter()
            .map(|call| call.new_input.contains("Read-only"))
            .collect::<Vec<_>>(),
        [false, true, true]
    );
    assert_contains(
        &scene.run_ok(&[
            "wait",
            &scene.run_ok(&["spawn", "--check", "test -e fixed", "[[honest]]"]),
        ]),
        &["<check>passed: "],
    );
}

#[test]
fn new_python_caches_are_not_committed_but_changes_to_tracked_ones_are() {
    let scene = workshop();
    scene.write_file("pk/__pycache__/old.pyc", "x");
    scene.commit_all();
    scene.run_ok(&["start", "--detach"]);
    isolated(
        &scene,
        "w",
        "mv pk/__pycache__/old.pyc pk/__pycache__/new.pyc",
        &[],
        0,
    );
    assert_eq!(
        scene.git(&["ls-tree", "-r", "--name-only", "swarm/t/w"]),
        "notes.txt"
    );
}
