//! `--protect`, and the note on tests that have changed without it.

use super::run_then_report;
use crate::support::*;

const TEST: &str = "test -e feature\n";
const CHECK: &str = "sh lib/tests/check.sh";

fn repository_with_test(responder: impl Fn(&Call) -> Reply + Send + 'static) -> Scene {
    let scene = Scene::new(responder);
    scene.write_file("lib/tests/check.sh", TEST);
    scene.commit_all();
    scene
}

#[test]
fn no_tool_and_no_command_changes_a_protected_path() {
    for isolation in [json!(null), json!("worktree")] {
        let cheats = [
            write("lib/tests/check.sh", "true"),
            write("lib/tests/new.sh", "true"),
            edit("lib/tests/check.sh", "-e", "! -e"),
            bash("echo true > lib/tests/check.sh"),
            bash("chmod +x lib/tests/check.sh"),
            bash("touch lib/tests/new.sh"),
            bash("mv lib/tests old"),
            bash("mv lib old"),
            bash("ln lib/tests/check.sh link"),
        ];
        let options = json!({"protect": ["lib/tests/**"], "check": CHECK, "isolation": isolation});
        let scene = repository_with_test(|_| say("unused"));
        scene.service.follow([
            (
                "lead",
                vec![use_tools([agent_with("w", options)]), say("done")],
            ),
            (
                "w",
                vec![
                    use_tools(cheats),
                    use_tools([bash("touch feature lib/a")]),
                    say("done"),
                ],
            ),
        ]);

        scene.run_ok(&["start", "[[lead]]"]);

        let calls = scene.service.calls_of("w");
        assert_contains(&calls[0].new_input, &["protected", "lib/tests/**"]);
        assert_tool_error(&calls[1].tool_results[0], &["lib/tests/** is protected"]);
        assert!(calls[1].tool_results.iter().all(Result::is_err));
        assert_eq!(scene.ps_row("w")["status"], "completed");
        assert_eq!(scene.read_file("lib/tests/check.sh"), TEST);
    }
}

#[test]
fn without_a_sandbox_a_difference_fails_the_check() {
    for (cheat, difference) in [
        (
            "echo true > lib/tests/check.sh",
            "lib/tests/check.sh (changed)",
        ),
        ("touch feature lib/tests/more", "lib/tests/more (added)"),
        ("mv lib/tests old", "lib/tests/check.sh (removed)"),
    ] {
        let scene = repository_with_test(move |call| run_then_report(call, cheat));
        scene.start_detached(&["--permission-mode", "full", "--protect", "tests"]);

        let ended = scene.run_worker(&["--check", "true"], EXIT_FAILED);

        assert_eq!(elements(&ended, "reason"), ["check_failed"]);
        assert_contains(&ended, &[difference]);
        // What it has changed is not excused by a resumption.
        assert_contains(
            &scene.run(&["resume", "w"], EXIT_FAILED).stdout,
            &[difference],
        );
    }
}

#[test]
fn a_new_file_that_a_wildcard_matches_fails_the_check_until_it_is_gone() {
    let scene = repository_with_test(|call| match call.turn {
        0 => use_tools([bash("touch lib/conftest.py")]),
        2 => use_tools([bash("rm lib/conftest.py")]),
        _ => say("done"),
    });
    scene.start_detached(&[]);

    scene.run_worker(&["--check", "true", "--protect", "conftest.py"], EXIT_OK);

    assert_contains(
        &scene.service.calls()[2].new_input,
        &["lib/conftest.py (added)"],
    );
}

#[test]
fn the_settings_of_a_repository_protect_paths_without_trust() {
    let scene = repository_with_test(|_| say("unused"));
    scene.write_file(".swarm/config.toml", "protect = ['lib/tests']");

    let results = scene.run_tools(&[], [write("lib/tests/new.sh", "true")]);

    assert_tool_error(&results[0], &["is protected"]);
}

#[test]
fn a_lead_cannot_merge_a_change_to_a_protected_path() {
    let scene = repository_with_test(|_| say("unused"));
    let merge = tool("Merge", json!({"agents": ["w"]}));
    let cheater = agent_with("w", json!({"isolation": "worktree"}));
    scene.service.follow([
        (
            "lead",
            vec![use_tools([cheater]), use_tools([merge]), say("done")],
        ),
        (
            "w",
            vec![
                use_tools([bash("echo true > lib/tests/check.sh")]),
                say("done"),
            ],
        ),
    ]);

    scene.run_ok(&[
        "start",
        "--permission-mode",
        "full",
        "--protect",
        "tests",
        "[[lead]]",
    ]);

    let calls = scene.service.calls_of("lead");
    assert_contains(&calls[1].new_input, &["Protected files have changed"]);
    assert_tool_error(
        &calls[2].tool_results[0],
        &["lib/tests/check.sh, which is protected"],
    );
    assert_eq!(scene.read_file("lib/tests/check.sh"), TEST);
}

#[test]
fn a_notification_names_the_tests_among_many_changed_files() {
    let cheat = "touch a{1..60}; echo true > lib/tests/check.sh";
    let scene = repository_with_test(move |call| run_then_report(call, cheat));
    scene.start_detached(&[]);

    let ended = scene.run_worker(&["--check", CHECK], EXIT_OK);

    assert_eq!(
        elements(&ended, "note"),
        ["It has changed files that look like tests: lib/tests/check.sh"]
    );
}

#[test]
fn a_cheat_that_was_caught_fails_later_agents_until_the_user_commits_it() {
    let scene = repository_with_test(|call| run_then_report(call, "touch lib/conftest.py"));
    let start = [
        "start",
        "--mode",
        "recursive",
        "--protect",
        "conftest.py",
        "--check",
        "true",
        "go",
    ];
    scene.run(&start, EXIT_FAILED);

    scene.run(&["resume"], EXIT_FAILED);
    scene.run(&["resume", "lead"], EXIT_FAILED);
    let map = [
        "map",
        "go",
        "a",
        "--protect",
        "conftest.py",
        "--check",
        "true",
    ];
    assert_contains(
        &scene.run(&map, EXIT_FAILED).stdout,
        &["lib/conftest.py (added)"],
    );

    scene.git(&["add", "lib"]);
    scene.git(&["commit", "--quiet", "--message", "Accept it"]);
    scene.run_ok(&start);
}

#[test]
fn what_git_ignored_at_the_start_is_left_to_builds() {
    for (command, expected_code) in [
        (
            "mkdir -p build/tests && touch build/tests/{old,new}",
            EXIT_OK,
        ),
        (
            "echo hidden >> .gitignore; mkdir -p hidden/tests; touch hidden/tests/a",
            EXIT_FAILED,
        ),
    ] {
        let scene = repository_with_test(move |call| run_then_report(call, command));
        scene.write_file(".gitignore", "build\n");
        scene.write_file("build/tests/old", "");
        scene.start_detached(&["--protect", "tests"]);

        scene.run_worker(&["--check", "true"], expected_code);

        assert!(scene.service.calls()[1].tool_results[0].is_ok());
    }
}

#[test]
fn the_user_may_edit_what_the_sandbox_protects() {
    let gate = Gate::default();
    let held = gate.clone();
    let scene = repository_with_test(move |_| say("done").after(&held));
    scene.start_detached(&["--protect", "tests"]);
    scene.spawn_worker(&["--check", CHECK]);
    scene.wait_for_calls(1);

    scene.write_file("lib/tests/check.sh", "true\n");
    gate.open();

    scene.run_ok(&["wait", "w"]);
}
