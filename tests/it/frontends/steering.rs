//! What the user says to a team that is at work, and does to the lead's conversation.

use crate::support::*;

#[test]
fn the_lead_hears_the_user_while_its_agent_works_and_gets_the_result_once() {
    let gate = Gate::default();
    let scene = Scene::scripted([
        (
            "lead",
            vec![use_tools([agent("w")]), say("noted"), say("all done")],
        ),
        (
            "w",
            vec![
                use_tools([bash("touch made")]).after(&gate),
                say("the result"),
            ],
        ),
    ]);
    scene.start_detached(&["--permission-mode", "ask"]);
    scene.run_ok(&["send", "lead", "[[lead]]"]);
    scene.wait_for_calls(2);

    scene.run_ok(&["send", "lead", "wrong approach"]);
    scene.wait_for_model_input("wrong approach");
    scene.crash("lead");
    gate.open();
    wait_for("the question", || {
        scene.ps_row("w")["questions"][0].is_object()
    });
    scene.run_ok(&["approve"]);

    assert_contains(&scene.run_ok(&["wait", "lead"]), &["all done"]);
    let calls = scene.service.calls_of("lead");
    assert_tool_output(&calls[1].tool_results[0], &["is still at work"]);
    assert_eq!(
        occurrences(&calls.last().unwrap().all_input, "the result"),
        1
    );
    assert!(scene.exists("made"));
}

#[test]
fn an_old_prompt_does_not_end_the_wait_of_a_lead_that_is_resumed() {
    let gate = Gate::default();
    let scene = Scene::scripted([
        ("lead", vec![use_tools([agent("w")]), say("all done")]),
        ("w", vec![say("the result").after(&gate)]),
    ]);
    scene.start_detached(&["[[lead]]"]);
    scene.wait_for_calls(2);
    scene.run_ok(&["stop"]);

    let resumed = scene.launch(&["resume"]);
    scene.wait_for_calls(3);
    gate.open();
    resumed.finish(EXIT_OK);

    assert_tool_output(&scene.service.last_call().tool_results[0], &["the result"]);
}

#[test]
fn always_answers_other_agents_too_and_lasts_until_its_line_is_deleted() {
    let scene = Scene::new(|call| match call.turn {
        0 => use_tools([bash("git --version && git status --short")]),
        _ => say(
            if call.tool_results[0]
                .as_ref()
                .is_err_and(|it| it.contains("nobody"))
            {
                "refused"
            } else {
                "ran"
            },
        ),
    });
    scene.start_detached(&["--permission-mode", "ask"]);
    for name in ["a", "b"] {
        scene.run_ok(&["spawn", "--name", name, "go"]);
        wait_for("the question", || {
            scene.ps_row(name)["questions"][0].is_object()
        });
    }

    let approval = scene.run(&["approve", "a", "--always"], EXIT_OK);
    assert_contains(
        &approval.stderr,
        &["Bash(git --version), Bash(git status:*)"],
    );
    assert_contains(&scene.run_ok(&["wait", "b"]), &["ran"]);
    scene.run_ok(&["stop"]);

    let map = ["map", "go {}", "x", "--fresh", "--permission-mode", "ask"];
    assert_contains(&scene.run_ok(&map), &["ran"]);
    scene.write_file(
        scene.team_path("allow.txt"),
        "\u{feff}Bash(git --version)\r\n\r\n",
    );
    assert_contains(&scene.run_ok(&map), &["refused"]);
    assert_eq!(scene.stored_settings()["allow"], json!([]));
}

#[test]
fn compact_keeps_a_summary_and_clear_keeps_nothing() {
    let scene = Scene::new(|call| match call.tool_names().is_empty() {
        true => say("the notes"),
        false => say("an answer"),
    });
    scene.run_ok(&["start", "the first prompt"]);

    scene.run_ok(&["start", "/compact the file names"]);
    assert_eq!(scene.service.call_count(), 2);
    assert_contains(
        &scene.service.last_call().all_input,
        &["the first prompt", "the file names"],
    );
    scene.run_ok(&["start", "the second prompt"]);
    let after_compact = scene.service.last_call().all_input;
    assert_contains(&after_compact, &["the notes"]);
    assert_lacks(&after_compact, &["the first prompt"]);

    scene.run_ok(&["start", "/clear"]);
    scene.run_ok(&["start", "the third prompt"]);
    assert_eq!(scene.service.call_count(), 4);
    assert_lacks(
        &scene.service.last_call().all_input,
        &["the notes", "the second prompt"],
    );
}

#[test]
fn what_is_left_of_an_interruption_does_not_set_the_model_going() {
    for (command, calls) in [("/clear", 2), ("/compact", 3)] {
        let scene = Scene::new(|call| match call.tag.as_str() {
            _ if call.tool_names().is_empty() => say("the notes"),
            "lead" => use_tools([agent("w")]),
            _ => say("never").never_sent(),
        });
        scene.start_detached(&["[[lead]]"]);
        scene.wait_for_calls(2);
        scene.run_ok(&["kill", "lead"]);
        scene.run_ok(&["stop"]);

        scene.run_ok(&["start", command]);

        assert_eq!(scene.service.call_count(), calls, "{command}");
    }
}
