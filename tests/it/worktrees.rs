//! Worktrees, merging and checks.

use crate::support::*;

/// An agent whose prompt is `[[COMMAND]]` runs that command.
fn workshop() -> Scene {
    let scene = Scene::new(|call| match (call.turn, &*call.tag) {
        (0, "") => using([bash("echo settled > notes.txt")]),
        (0, command) => using([bash(command)]),
        _ => say(call.latest.trim()),
    });
    scene.commit();
    scene
}

fn isolated(scene: &Scene, name: &str, command: &str, more: &[&str], code: i32) -> String {
    scene.ok(&[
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
    .concat());
    scene.run(&["wait", name], code).out
}

#[test]
fn the_lead_merges_what_passes() {
    let build = |name: &str| agent_with(name, json!({"isolation": "worktree"}));
    let merge = (
        "Merge",
        json!({"agents": ["w-a", "w-b", "w-c"], "check": "test ! -e w-b"}),
    );
    let scene = Scene::new(move |call| match (&*call.tag, call.turn) {
        ("lead", 0) => using(["w-a", "w-b", "w-c"].map(build)),
        ("lead", 1) => using([merge.clone()]),
        (name, 0) => using([write(name, "a feature")]),
        _ => say(&call.latest),
    });
    scene.commit();
    let ran: Value = serde_json::from_str(&scene.ok(&["start", "--json", "[[lead]]"])).unwrap();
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
        scene.service.of("w-a")[0].body["system"],
        scene.service.of("w-b")[0].body["system"]
    );
    mentions(&scene.run(&["rm"], 0).err, &["Kept the branch swarm/t/w-b"]);
    assert_eq!(
        scene.git(&["branch", "--format=%(refname:short)"]),
        "main\nswarm/t/w-b"
    );
}

#[test]
fn a_conflict_is_left_out_or_settled_by_an_agent() {
    let scene = workshop();
    scene.ok(&["start", "--detach"]);
    ["a", "b"].iter().for_each(|name| {
        drop(isolated(
            &scene,
            name,
            &format!("echo {name} > notes.txt"),
            &[],
            0,
        ))
    });
    scene.ok(&["stop"]);
    mentions(&scene.ok(&["diff", "b"]), &["-the word is quince\n+b"]);
    scene.put("notes.txt", "my own edit");
    mentions(&scene.run(&["merge", "a"], 1).err, &["uncommitted edits"]);
    assert_eq!(scene.get("notes.txt"), "my own edit");
    scene.git(&["checkout", "."]);
    assert_eq!(
        scene.run(&["merge", "a", "b"], 1).out,
        "a: merged\nb: left out, conflict in notes.txt"
    );
    assert_eq!(
        scene.ok(&["merge", "a", "b", "--resolve"]),
        "a: nothing to merge\nb: merged"
    );
    assert_eq!(
        (
            &*scene.get("notes.txt"),
            &*scene.git(&["branch", "--no-merged"])
        ),
        ("settled\n", "")
    );
}

#[test]
fn copy_setup_and_base_furnish_a_worktree() {
    let scene = workshop();
    scene.put(".gitignore", "built\n*.out\n");
    scene.commit();
    scene.put(".env", "KEY=1\n");
    scene.configure("[worktree]\ncopy = ['.env', 'missing']\nsetup = 'echo ready > built'\n");
    scene.ok(&["start", "--detach"]);
    mentions(
        &isolated(&scene, "a", "cat .env built > made", &[], 0),
        &["<branch>swarm/t/a</branch>"],
    );
    assert_eq!(
        scene.git(&["diff", "--name-only", "main", "swarm/t/a"]),
        "made"
    );
    assert!(!isolated(&scene, "reviewer", "true", &["--base", "a"], 0).contains("<branch>"));
    assert!(!scene.state("worktrees/reviewer").exists());
    mentions(
        &isolated(
            &scene,
            "c",
            "cat made | tee ignored.out",
            &["--base", "reviewer"],
            0,
        ),
        &["KEY=1\nready", "<worktree>"],
    );
    assert!(scene.state("worktrees/c/ignored.out").exists());
}

#[test]
fn work_is_committed_however_its_task_ends() {
    let scene = workshop();
    scene.ok(&["start", "--detach"]);
    for name in ["up", "down"] {
        scene.ok(&[
            "spawn",
            "--isolation",
            "worktree",
            "--name",
            name,
            "[[echo half > made; sleep 300]]",
        ]);
        wait_for("the edit", || {
            std::fs::read(scene.state(&format!("worktrees/{name}/made")))
                .is_ok_and(|made| made == b"half\n")
        });
    }
    scene.ok(&["kill", "up"]);
    scene.ok(&["stop"]);
    scene.ok(&["kill", "down"]);
    assert_eq!(
        ["up", "down"].map(|name| scene.git(&["show", &format!("swarm/t/{name}:made")])),
        ["half", "half"]
    );
}

#[test]
fn a_worktree_that_cannot_be_made_fails_the_task_and_deletes_nothing() {
    let scene = Scene::scripted([]);
    scene.ok(&["start", "--detach"]);
    mentions(
        &isolated(&scene, "a", "", &[], 1),
        &["needs a git repository", "git init"],
    );
    scene.git(&["init", "-q", "-b", "main"]);
    mentions(&isolated(&scene, "b", "", &[], 1), &["has no commit yet"]);
    scene.commit();
    scene.git(&["branch", "swarm/t/c"]);
    mentions(
        &isolated(&scene, "c", "", &[], 1),
        &["swarm/t/c exists already"],
    );
    mentions(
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
            vec![say("it passes"), using([write("fixed", "")]), say("now")],
        ),
    ]);
    scene.ok(&["start", "--detach"]);
    let ended = scene
        .run(
            &[
                "wait",
                &scene.ok(&["spawn", "--check", "touch ~/escaped", "[[idle]]"]),
            ],
            1,
        )
        .out;
    mentions(
        &ended,
        &[
            "<reason>check_failed</reason>",
            "<check>failed: touch ~/escaped</check>",
        ],
    );
    assert_eq!(
        scene
            .service
            .of("idle")
            .iter()
            .map(|call| call.latest.contains("Read-only"))
            .collect::<Vec<_>>(),
        [false, true, true]
    );
    mentions(
        &scene.ok(&[
            "wait",
            &scene.ok(&["spawn", "--check", "test -e fixed", "[[honest]]"]),
        ]),
        &["<check>passed: "],
    );
}

#[test]
fn new_python_caches_are_not_committed_but_changes_to_tracked_ones_are() {
    let scene = workshop();
    scene.put("pk/__pycache__/old.pyc", "x");
    scene.commit();
    scene.ok(&["start", "--detach"]);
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
