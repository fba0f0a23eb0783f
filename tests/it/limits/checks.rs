//! The check on the lead's work.

use crate::support::*;

#[test]
fn the_check_decides_the_exit_status() {
    let scene = Scene::new(|_| say("done"));

    // This check passes only if it runs in the workspace and without the key.
    let passing_check = r#"test -e notes.txt && test -z "$ANTHROPIC_API_KEY""#;
    scene.run_ok(&["start", "--check", passing_check, "go"]);

    let failing_check = "echo red; false";
    let failed = scene.run(
        &["start", "--json", "--check", failing_check, "go"],
        EXIT_FAILED,
    );
    let report = parse_json(&failed.stdout);
    assert_eq!(report["reason"], "check_failed");
    assert_eq!(report["check"]["output"], "red");
    assert_eq!(report["answer"], "done");
}

#[test]
fn a_lead_that_is_resumed_as_advised_is_still_checked() {
    let scene = Scene::scripted([("lead", vec![say("done")])]);

    let args = [
        "start",
        "--max-tokens",
        "100",
        "--check",
        "false",
        "[[lead]]",
    ];
    let stopped = scene.run(&args, EXIT_BUDGET);
    assert_contains(&stopped.stderr, &["lead --max-tokens N"]);

    let resumed = scene.run(&["resume", "lead", "--max-tokens", "1M"], EXIT_FAILED);
    assert_contains(&resumed.stderr, &["the check `false`"]);

    // A new prompt has neither the check nor the budget, and the user is told about the budget.
    let next = scene.run(&["start", "[[lead]]"], EXIT_OK);
    assert_contains(&next.stderr, &["the earlier --max-tokens 1000000"]);
}
