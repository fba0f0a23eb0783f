//! What commands are not given, and what nobody is shown.

use crate::support::*;

const SECRET: &str = "made-up-0123456789";

#[test]
fn a_secret_can_be_used_and_is_shown_nowhere() {
    let mut scene = Scene::unscripted();
    scene.set_env("PAYMENTS_KEY", SECRET);
    scene.set_env("GH_TOKEN", "made-up-forge-token");
    scene.write_file("saved", SECRET);

    let calls = [
        bash("env; echo length ${#PAYMENTS_KEY} ${#GH_TOKEN}"),
        bash("for _ in $(seq 5000); do echo $PAYMENTS_KEY; done"),
        read("saved"),
        write("saved", "[masked: $PAYMENTS_KEY]\nmore\n"),
    ];
    let results = scene.run_tools(&[], calls);
    let task = scene.run_ok(&["spawn", "--bash", "cat saved; cat saved >&2"]);
    scene.run_ok(&["wait", &task]);

    assert_tool_output(&results[0], &["PAYMENTS_KEY=[masked", "length 18 0"]);
    assert_tool_output(&results[2], &["[masked: $PAYMENTS_KEY]"]);
    assert_tool_error(&results[3], &["Use Edit"]);
    assert_eq!(scene.read_file("saved").trim(), SECRET);

    let mut search = scene.program("grep");
    let found = search
        .args(["-rl", SECRET])
        .arg(scene.path("state"))
        .output()
        .unwrap();
    assert_eq!(String::from_utf8_lossy(&found.stdout), "");
}

#[test]
fn a_rule_against_reading_hides_files_from_commands() {
    let search = "cat notes.txt .env deep/.env keys/a ~/private/a; \
                  grep -r marke[r] . $SWARM_HOME/teams/t/worktrees";
    let scene = Scene::scripted([("w", vec![use_tools([bash(search)]), say("done")])]);
    scene.write_file(".gitignore", ".env\n");
    for file in [".env", "deep/.env", "keys/a", "../home/private/a"] {
        scene.write_file(file, "marker");
    }
    scene.commit_all();
    scene.start_detached(&[
        "--deny",
        "Read(.env)",
        "--deny",
        "Read(keys/**)",
        "--deny",
        "Read(~/private)",
    ]);

    for flags in [&[][..], &["--isolation", "worktree"]] {
        let task = scene.run_ok(&[&["spawn", "[[w]]"], flags].concat());
        let notification = scene.run_ok(&["wait", &task]);

        let input = scene.service.last_call().new_input;
        assert_contains(&input, &["quince"]);
        assert_lacks(&input, &["marker"]);
        assert_lacks(&notification, &["<branch>"]);
    }
}

#[test]
fn a_tracked_file_that_is_hidden_is_no_obstacle_to_an_agents_git() {
    let commit = bash(
        "echo more >> notes.txt && git stash -q && git stash pop -q && \
         git add -A && git commit -qm More",
    );
    let scene = Scene::scripted([("w", vec![use_tools([commit]), say("done")])]);
    scene.write_file("keys/a", "marker");
    scene.commit_all();
    scene.start_detached(&["--deny", "Read(keys/*)"]);

    let task = scene.run_ok(&["spawn", "--name", "w", "--isolation", "worktree", "[[w]]"]);
    scene.run_ok(&["wait", &task]);

    assert_eq!(
        scene.git(&["log", "--format=%s", "--name-only", "main..swarm/t/w"]),
        "More\n\nnotes.txt"
    );

    let merge = ["merge", "w", "--check", "cat keys/a; false"];
    assert_lacks(&scene.run(&merge, EXIT_FAILED).stdout, &["marker"]);
    let in_worktree = scene.run_ok(&[
        "spawn",
        "--bash",
        "cat $SWARM_HOME/teams/t/worktrees/w/keys/a",
    ]);
    assert_lacks(&scene.run_ok(&["wait", &in_worktree]), &["marker"]);

    let in_checkout = "echo edit >> notes.txt; git status -s && git diff";
    let task = scene.run_ok(&["spawn", "--bash", in_checkout]);
    let notification = scene.run_ok(&["wait", &task]);
    assert_contains(&notification, &["+edit"]);
    assert_lacks(&notification, &["keys/a"]);
}
