//! Conversations longer than the model's context.

use std::sync::atomic::{AtomicUsize, Ordering};

use crate::support::*;

/// The model of [`long_reader`] refuses a call with more input tokens than this.
const CONTEXT_WINDOW: u64 = 20_000;

/// The lead of [`long_reader`] reads its file this often, which fills the context several times.
const READ_COUNT: usize = 29;

/// A lead that starts `slow` in the background, reads a big file over and over, and stops `slow`.
///
/// Asked to sum up the conversation, the model answers with `summary`.
fn long_reader(summary: &'static str) -> Scene {
    // Compaction shortens the conversation, so `call.turn` does not tell how far the lead is.
    let steps_taken = AtomicUsize::new(0);
    let scene = Scene::new(move |call| {
        if call.input_tokens() > CONTEXT_WINDOW {
            return refuse(400, "prompt is too long");
        }
        if asks_for_summary(call) {
            return say(summary);
        }
        if call.tag == "slow" {
            return say("late").never_sent();
        }
        long_reader_step(steps_taken.fetch_add(1, Ordering::Relaxed))
    });
    scene.write_file("big.txt", "a line of no importance\n".repeat(400));
    scene
}

fn long_reader_step(step: usize) -> Reply {
    if step == 0 {
        use_tools([background_agent("slow")])
    } else if step <= READ_COUNT {
        // Each call differs, so that the agent is not taken to be stuck.
        let input = json!({"file_path": "big.txt", "limit": 1000 + step});
        use_tools([tool("Read", input)])
    } else if step == READ_COUNT + 1 {
        use_tools([tool("TaskStop", json!({"task_id": "slow"}))])
    } else {
        say("finished")
    }
}

/// A call for a summary is the only kind that offers no tools.
fn asks_for_summary(call: &Call) -> bool {
    call.tool_names().is_empty()
}

/// A known context is never overrun. An unknown one is learned from the service's refusal.
#[test]
fn the_task_and_the_children_are_restated_whether_or_not_the_context_is_known() {
    for is_context_known in [true, false] {
        let scene = long_reader("some notes");
        if is_context_known {
            let config = format!("[models.'anthropic/test']\ncontext_window = {CONTEXT_WINDOW}\n");
            scene.write_user_config(&config);
        }

        let prompt = "[[lead]] count quinces";
        let answer = scene.run_ok(&["start", "--mode", "recursive", prompt]);

        assert_eq!(answer, "finished");
        let calls = scene.service.calls();
        let was_overrun = calls
            .iter()
            .any(|call| call.input_tokens() > CONTEXT_WINDOW);
        assert_eq!(was_overrun, !is_context_known);

        let after_last_read = calls
            .iter()
            .rfind(|call| call.new_input.contains("no importance") && !asks_for_summary(call))
            .unwrap();
        assert_contains(
            &after_last_read.all_input,
            &[prompt, "some notes", "Still at work for you: slow"],
        );

        // The transcript keeps every read whole, down to its last line, number 400.
        let transcript = scene.read_file(scene.team_path("agents/lead.jsonl"));
        assert_eq!(occurrences(&transcript, r"400\ta line"), READ_COUNT);
    }
}

#[test]
fn with_no_summary_the_task_fails_and_forgets_nothing() {
    let scene = long_reader("");

    let failed = scene.run(&["start", "--mode", "recursive", "[[lead]]"], EXIT_FAILED);

    assert_contains(&failed.stderr, &["gave no summary"]);
    let transcript = scene.read_file(scene.team_path("agents/lead.jsonl"));
    assert_lacks(&transcript, &[r#""type":"compacted""#]);
}

#[test]
fn two_hundred_results_at_once_are_shortened_to_fit() {
    const WORKER_COUNT: usize = 200;
    const ASSUMED_CONTEXT_WINDOW: u64 = 128_000;
    let workers = (0..WORKER_COUNT).map(|number| agent(&format!("w-{number}")));
    let scene = Scene::scripted([
        ("lead", vec![use_tools(workers), say("ok")]),
        ("w", vec![say("long ".repeat(4000))]),
    ]);

    scene.run_ok(&["start", "[[lead]]"]);

    let lead_call = scene.service.last_call();
    assert_eq!(lead_call.tool_results.len(), WORKER_COUNT);
    let pointers_to_the_rest = occurrences(&lead_call.new_input, "TaskOutput with task_id");
    assert_eq!(pointers_to_the_rest, WORKER_COUNT);
    assert!(lead_call.input_tokens() < ASSUMED_CONTEXT_WINDOW);
    assert!(!asks_for_summary(&lead_call));
}
