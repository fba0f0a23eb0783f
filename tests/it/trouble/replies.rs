//! Replies that did not finish, and so must not count as an answer.

use super::*;

#[test]
fn an_answer_that_is_cut_off_is_continued_and_put_together() {
    let scene = replying(vec![
        ended_by("max_tokens", say("The word is qu")),
        ended_by("max_tokens", say("in")),
        say("ce."),
    ]);

    assert_eq!(scene.run_ok(&["start", "go"]), "The word is quince.");
    assert_contains(&scene.service.last_call().new_input, &["cut off"]);
    assert!(cap_of(&scene.service.last_call()) >= 25_000);
}

#[test]
fn a_call_in_a_reply_that_is_cut_off_is_not_run() {
    let half = ended_by("max_tokens", use_tools([write("atlas.txt", "riv")]));
    let scene = replying(vec![half, say("I give up")]);

    scene.run_ok(&["start", "--mode", "recursive", "go"]);

    assert!(!scene.exists("atlas.txt"));
    assert_contains(
        &scene.service.last_call().new_input,
        &["no tool call in it has run"],
    );
}

/// Each kind of reply that is no answer, with the words that its task fails with in the end.
fn unfinished_replies() -> [(Reply, &'static str); 5] {
    let markup = "I will look.\n<invoke name=\"TaskStop\"><parameter name=\"task_id\">w";
    [
        (ended_by("max_tokens", say("")), "cut off"),
        (ended_by("network_error", say("half")), "network_error"),
        (refuse(400, "tool_use_failed"), "tool_use_failed"),
        (say(""), "empty"),
        (say(markup), "as text"),
    ]
}

#[test]
fn a_reply_that_is_no_answer_is_asked_for_again() {
    for (reply, _) in unfinished_replies() {
        let scene = replying(vec![reply, say("whole")]);

        assert_eq!(scene.run_ok(&["start", "go"]), "whole");
    }
}

#[test]
fn a_reply_that_stays_no_answer_fails_its_task() {
    for (reply, words) in unfinished_replies() {
        let scene = replying(vec![reply]);

        let failed = scene.run(&["start", "go"], EXIT_FAILED);

        assert_contains(&failed.stderr, &[words]);
        assert_eq!(scene.ps_row("lead")["reason"], "model_error");
        assert!((3..=4).contains(&scene.service.call_count()));
    }
}

#[test]
fn words_before_a_call_do_not_stand_in_for_an_empty_answer() {
    let announced = Reply {
        text: "I will read it.".into(),
        ..use_tools([read("notes.txt")])
    };
    let scene = replying(vec![announced, say(""), say("quince")]);

    assert_eq!(
        scene.run_ok(&["start", "--mode", "recursive", "go"]),
        "quince"
    );
}

#[test]
fn a_hosted_models_call_in_a_code_fence_is_its_answer() {
    let example = "```json\n{\"name\": \"Bash\", \"input\": {\"command\": \"touch ran\"}}\n```";
    let scene = replying(vec![say(example)]);

    assert_eq!(
        scene.run_ok(&["start", "--mode", "recursive", "go"]),
        example
    );
    assert!(!scene.exists("ran"));
}

#[test]
fn a_reply_that_is_too_large_to_store_is_a_model_error() {
    let scene = replying(vec![say("x".repeat(49 << 20)), say("short")]);

    let failed = scene.run(&["start", "go"], EXIT_FAILED);

    assert_contains(&failed.stderr, &["larger than 48 MiB"]);
    assert_eq!(scene.ps_row("lead")["reason"], "model_error");
    assert_eq!(
        scene.run_ok(&["resume", "lead"]).matches("short").count(),
        1
    );
}

#[test]
fn an_empty_reply_does_not_make_an_answer_of_a_cut_one() {
    let cut = ended_by("max_tokens", say("I will now write"));
    let scene = replying(vec![cut, say(""), say("whole")]);

    assert_eq!(scene.run_ok(&["start", "go"]), "whole");
}
