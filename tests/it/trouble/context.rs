//! Requests that are too large for the model.

use super::*;

const WINDOW: u64 = 12_000;

/// A service with a smaller context than swarm assumes, which may say how large that is.
fn small_context(is_revealed: bool, answer: impl Fn(&Call) -> Reply + Send + 'static) -> Scene {
    Scene::new(move |call| match call.input_tokens() {
        ..=WINDOW => answer(call),
        tokens if is_revealed => refuse(
            400,
            &format!("prompt is too long: {tokens} tokens > {WINDOW} maximum"),
        ),
        _ => refuse(400, "Input is too long for requested model."),
    })
}

fn accepted_calls(scene: &Scene) -> Vec<Call> {
    let mut calls = scene.service.calls();
    calls.retain(|call| call.input_tokens() <= WINDOW);
    calls
}

#[test]
fn the_window_that_an_overflow_reveals_is_remembered_by_the_next_coordinator() {
    let scene = small_context(true, |_| say("noted"));
    let prompt = "many words ".repeat(800);

    for _ in 0..14 {
        assert_eq!(scene.run_ok(&["start", &prompt]), "noted");
    }

    let refused = scene.service.call_count() - accepted_calls(&scene).len();
    assert_eq!(refused, 1);
}

#[test]
fn a_context_that_fills_in_the_middle_of_a_reply_is_compacted() {
    let scene = replying(vec![
        use_tools([read("notes.txt")]),
        ended_by("model_context_window_exceeded", say("The word is qu")),
        say("notes so far"),
        say("quince"),
    ]);

    assert_eq!(
        scene.run_ok(&["start", "--mode", "recursive", "go"]),
        "quince"
    );
    assert_contains(&scene.service.last_call().all_input, &["notes so far"]);
}

#[test]
fn a_prompt_that_cannot_fit_is_refused_with_its_size_and_spoils_nothing() {
    for is_revealed in [true, false] {
        let scene = small_context(is_revealed, |_| say("noted"));
        let huge = "log line\n".repeat(12_000);
        let refuse_huge = || {
            let failed = scene.run(&["start", &huge], EXIT_FAILED);
            assert_contains(&failed.stderr, &["108000 bytes", "does not fit"]);
        };

        refuse_huge();
        assert_eq!(scene.run_ok(&["start", "the first question"]), "noted");
        refuse_huge();
        assert_eq!(scene.run_ok(&["start", "the second question"]), "noted");

        let conversation = scene.service.last_call().all_input;
        assert_contains(&conversation, &["the second question"]);
        // An earlier request is either still there, or was given to the model to summarise.
        let calls = scene.service.calls();
        let summary_request = calls.iter().find(|call| call.tool_names().is_empty());
        let earlier = summary_request.map_or(&conversation, |call| &call.all_input);
        assert_contains(earlier, &["the first question"]);
        assert_lacks(&conversation, &["log line"]);
        assert!(conversation.len() < 30_000);
    }
}

#[test]
fn all_of_a_backlog_reaches_a_model_whose_context_is_smaller_than_was_thought() {
    for is_revealed in [true, false] {
        let scene = small_context(is_revealed, |_| say("noted"));
        scene.start_detached(&["--agent", "a"]);
        scene.run_ok(&["stop"]);
        let letter = |number| format!("<{number:03}{}", "x".repeat(300)).replace('<', "letter ");
        for number in 0..300 {
            let line = json!({"from": "ci", "text": letter(number)});
            scene.append_file(scene.team_path("mailbox/a.jsonl"), &format!("{line}\n"));
        }

        scene.start_detached(&[]);
        scene.run_ok(&["wait", "a"]);

        let mut answered = accepted_calls(&scene);
        answered.retain(|call| !call.tool_names().is_empty());
        for number in 0..300 {
            let was_told = which_were_told(&answered, &letter(number));
            assert!(was_told.contains(&true), "{number}");
        }
        assert_eq!(scene.ps_row("a")["unread"], 0);
    }
}

#[test]
fn a_large_portion_of_mail_stays_unread_until_the_model_has_answered_it() {
    let scene = replying(vec![refuse(401, "wrong key"), say("noted")]);
    scene.start_detached(&["--agent", "a"]);

    scene.run_ok(&["send", "a", &"long ".repeat(2000)]);
    scene.run(&["wait", "a"], EXIT_FAILED);
    assert_eq!(scene.ps_row("a")["unread"], 1);

    scene.run_ok(&["resume", "a"]);
    assert_eq!(scene.ps_row("a")["unread"], 0);
    assert_eq!(
        occurrences(&scene.service.last_call().all_input, "<message"),
        1
    );
}

#[test]
fn an_output_cap_that_does_not_fit_is_lowered_once_for_good() {
    let counts_the_cap = |call: &Call| {
        let requested = call.input_tokens() + cap_of(call);
        let words = format!("Request too large (TPM): Limit 8000, Requested {requested}");
        (requested > 8000).then(|| refuse(413, &words))
    };
    let has_a_limit =
        |call: &Call| (cap_of(call) > 4096).then(|| refuse(400, "max_tokens must be at most 4096"));

    for refusal in [counts_the_cap, has_a_limit] {
        let scene = Scene::new(move |call| refusal(call).unwrap_or(say("ok")));

        scene.run_ok(&["start", "one"]);
        scene.run_ok(&["start", "two"]);

        assert_eq!(scene.service.call_count(), 3);
    }
}

#[test]
fn a_kill_just_after_a_prompt_is_refused_does_not_complete_its_task() {
    let scene = small_context(true, |_| say("noted"));
    scene.run(&["start", &"log line\n".repeat(12_000)], EXIT_FAILED);
    let journal = scene.journal();
    let before_the_end = journal
        .iter()
        .take_while(|entry| entry["event"] != "task_stopping");
    let lines: String = before_the_end.map(|entry| format!("{entry}\n")).collect();
    scene.write_file(scene.team_path("journal.jsonl"), lines);

    let resumed = scene.run(&["resume"], EXIT_FAILED);

    assert_contains(&resumed.stderr, &["does not fit"]);
}

#[test]
fn a_short_prompt_that_does_not_fit_a_tiny_context_spoils_nothing_either() {
    for has_history in [true, false] {
        let scene = Scene::new(|call| match call.all_input.len() {
            ..3000 => say("noted"),
            _ => refuse(400, "Prompt too long"),
        });
        if has_history {
            scene.run_ok(&["start", "hi"]);
        }

        // With a history, the prompt may get through in a shortened form.
        scene.launch(&["start", &"x".repeat(4000)]).wait();

        assert_eq!(scene.run_ok(&["start", "short"]), "noted");
    }
}

#[test]
fn a_long_objection_of_a_check_reaches_a_model_with_a_small_context() {
    let scene = small_context(true, |_| say("done"));
    scene.start_detached(&[]);

    let task = scene.run_ok(&["spawn", "--check", "seq 1 9000; exit 1", "go"]);
    let notification = scene.run(&["wait", &task], EXIT_FAILED).stdout;

    assert_eq!(elements(&notification, "reason"), ["check_failed"]);
}
