//! Conversations longer than the model's context.

use std::sync::atomic::{AtomicUsize, Ordering};

use crate::support::*;

/// A model that takes 20,000 tokens, and reads a file 30 times.
fn long_reader(summary: &'static str) -> Scene {
    let reads = AtomicUsize::new(0);
    let scene = Scene::new(move |call| match () {
        () if call.body_bytes / 4 > 20_000 => refuse(400, "prompt is too long"),
        () if call.tool_names().is_empty() => say(summary),
        () if call.tag == "slow" => say("late").after(&Gate::default()),
        () => match reads.fetch_add(1, Ordering::Relaxed) {
            0 => use_tools([agent_with("slow", json!({"run_in_background": true}))]),
            1..30 => use_tools([read("big.txt")]),
            30 => use_tools([tool("TaskStop", json!({"task_id": "slow"}))]),
            _ => say("finished"),
        },
    });
    scene.write_file("big.txt", "a line of no importance\n".repeat(400));
    scene
}

#[test]
fn the_task_and_the_children_are_restated_whether_or_not_the_context_is_known() {
    for settings in ["[models.'anthropic/test']\ncontext_window = 20000\n", ""] {
        let scene = long_reader("some notes");
        scene.write_user_config(settings);
        assert_eq!(
            scene.run_ok(&["start", "--mode", "recursive", "[[lead]] count quinces"]),
            "finished"
        );
        let calls = scene.service.calls();
        assert_eq!(
            calls.iter().any(|call| call.body_bytes / 4 > 20_000),
            settings.is_empty()
        );
        let late = calls
            .iter()
            .rfind(|call| call.new_input.contains("no importance") && !call.tool_names().is_empty())
            .unwrap();
        assert_contains(
            &late.all_input,
            &[
                "[[lead]] count quinces",
                "some notes",
                "Still at work for you: slow",
            ],
        );
        assert_eq!(
            scene
                .read_file(scene.team_path("agents/lead.jsonl"))
                .matches("400\\ta line")
                .count(),
            29
        );
    }
}

#[test]
fn with_no_summary_the_task_fails_and_forgets_nothing() {
    let scene = long_reader("");
    assert_contains(
        &scene
            .run(&["start", "--mode", "recursive", "[[lead]]"], 1)
            .stderr,
        &["gave no summary"],
    );
    assert!(
        !scene
            .read_file(scene.team_path("agents/lead.jsonl"))
            .contains(r#""type":"compacted""#)
    );
}

#[test]
fn two_hundred_results_at_once_are_shortened_to_fit() {
    let workers = (0..200).map(|index| agent(&format!("w-{index}")));
    let scene = Scene::scripted([
        ("lead", vec![use_tools(workers), say("ok")]),
        ("w", vec![say("long ".repeat(4000))]),
    ]);
    scene.run_ok(&["start", "[[lead]]"]);
    let last = scene.service.last_call();
    assert_eq!(
        (
            last.tool_results.len(),
            last.new_input.matches("TaskOutput with task_id").count()
        ),
        (200, 200)
    );
    assert!(last.body_bytes / 4 < 128_000 && !last.tool_names().is_empty());
}
