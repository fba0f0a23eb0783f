//! The chat, in tmux.

use super::small_job;
use super::terminal::{CLEAN_EXIT, Terminal};
use crate::support::*;

/// A lead that repeats how many replies its conversation holds.
fn counting_lead() -> Scene {
    Scene::new(|call| say(format!("reply number {}", call.turn)))
}

#[test]
fn a_chat_asks_interrupts_and_restores_the_terminal() {
    let scene = small_job();
    scene.write_file(".mcp.json", r#"{"mcpServers": {}}"#);

    let chat = Terminal::open(&scene, "start --permission-mode ask");
    chat.wait_for_text("trust it?");
    chat.enter("y");
    chat.wait_for_text("\n>");

    chat.enter("[[lead]] 找词");
    chat.wait_for_text("Approve for w?");
    chat.enter("y");
    chat.wait_for_text("done");
    chat.wait_until_idle();
    assert!(scene.exists("made"));
    assert_contains(
        &chat.text(),
        &["● w Bash touch made", "exited with status 0"],
    );
    assert_lacks(&chat.title(), &["hijacked"]);

    // The prompt is sent again from the history, and Ctrl-C stops only that task.
    chat.press(&["Up", "Enter"]);
    chat.wait_for_text("waiting for the model");
    chat.press(&["C-c"]);
    chat.wait_for_text("Interrupted.");
    chat.enter("/cost");
    chat.wait_for_text("1 completed, 1 killed");

    chat.enter("/exit");
    chat.wait_for_text(CLEAN_EXIT);

    // The trust that was given in the chat is remembered.
    assert_lacks(&scene.run_ok(&["doctor"]), &["--trust"]);
}

#[test]
fn after_an_interruption_the_lead_can_have_its_agent_carry_on() {
    let carry_on = tool("Agent", json!({"resume": "w", "prompt": "Carry on."}));
    let scene = Scene::scripted([
        (
            "lead",
            vec![
                use_tools([agent("w")]),
                use_tools([carry_on]),
                say("all done"),
            ],
        ),
        ("w", vec![use_tools([bash("sleep 300")]), say("finished")]),
    ]);
    let chat = Terminal::chat(&scene, "");

    chat.enter("[[lead]]");
    wait_for("the command", || scene.is_running("sleep 300"));
    chat.press(&["Escape"]);
    chat.wait_for_text("Interrupted, with w.");
    chat.enter("carry on");

    chat.wait_for_text("all done");
    assert_contains(
        &scene.service.calls_of("lead")[1].new_input,
        &[
            "call Agent with resume: w",
            "The user interrupted your last turn",
        ],
    );
    assert_eq!(scene.service.calls_of("w")[1].turn, 1);
    assert_lacks(&chat.text(), &[": Carry on."]);
}

#[test]
fn a_question_takes_a_reason_or_a_rule_but_nothing_that_was_being_typed() {
    let gate = Gate::default();
    let replies = vec![
        use_tools([bash("touch first")]).after(&gate),
        use_tools([edit("a.txt", "old", "new")]),
        use_tools([write("b.txt", "unasked")]),
        say("all done"),
    ];
    let scene = Scene::scripted([("lead", replies)]);
    scene.write_file("a.txt", "old\n");
    let chat = Terminal::chat(&scene, "--mode recursive --permission-mode ask");

    chat.enter("[[lead]]");
    chat.press(&["y"]);
    chat.wait_for_text("\n> y");
    gate.open();
    chat.wait_for_text("from before the question");
    chat.press(&["Enter"]);
    chat.wait_for_text("so it is no answer");

    chat.enter("n edit a.txt instead");
    chat.wait_for_text("always: allow Edit");
    assert_contains(&chat.text(), &["1 - old", "1 + new"]);
    chat.enter("a");
    chat.wait_for_text("all done");

    assert_tool_error(
        &scene.service.calls()[1].tool_results[0],
        &["and said: edit a.txt instead"],
    );
    assert!(!scene.exists("first"));
    assert_eq!(scene.read_file("b.txt"), "unasked");
    assert_contains(&chat.text(), &["Allowed from now on: Edit"]);
}

#[test]
fn a_mistyped_command_costs_nothing_and_files_and_outputs_reach_the_lead() {
    let scene = counting_lead();
    scene.write_file("docs/plans.txt", "quince\n".repeat(20_000));
    let chat = Terminal::chat(&scene, "");

    chat.enter("/modle opus");
    chat.wait_for_text("Did you mean /model");
    chat.enter("/merge");
    chat.wait_for_text("No agent has left work on a branch.");
    chat.enter("!printf '\\033[1m'; expr 6 '*' 7; exit 3");
    chat.wait_for_text("exited with status 3");
    assert_eq!(scene.service.call_count(), 0);

    chat.press(&["look at @plan", "Tab"]);
    chat.wait_for_text("@docs/plans.txt");
    chat.press(&["Enter"]);
    chat.wait_for_text("reply number 0");
    assert_contains(
        &chat.text(),
        &["attached the start and the end of docs/plans.txt"],
    );
    assert_contains(
        &scene.service.last_call().new_input,
        &["quince", "Its output:\n42"],
    );
}

#[test]
fn changes_are_shown_undone_and_redone_and_the_chat_goes_on() {
    let scene = Scene::scripted([(
        "lead",
        vec![use_tools([edit("a.txt", "old", "new")]), say("edited")],
    )]);
    scene.write_file("a.txt", "old\n");
    let chat = Terminal::chat(&scene, "--mode recursive");
    chat.enter("[[lead]]");
    chat.wait_for_text("edited");
    chat.wait_until_idle();

    chat.enter("/diff");
    chat.wait_for_text("\n+new");
    chat.wait_until_idle();
    chat.enter("/undo");
    chat.wait_for_text("`/redo` takes this back");
    assert_eq!(scene.read_file("a.txt"), "old\n");

    chat.enter("/redo");
    chat.wait_for_text("Brought back");
    assert_eq!(scene.read_file("a.txt"), "new\n");
    chat.enter("and now?");
    scene.wait_for_model_input("and now?");
}

#[test]
fn the_history_of_a_chat_has_every_prompt_and_the_last_steps() {
    let writes = (0..12).map(|number| use_tools([write(format!("{number}.txt"), "x")]));
    let scene = Scene::scripted([("lead", writes.chain([say("all done")]).collect())]);
    let chat = Terminal::chat(&scene, "--mode recursive");
    chat.enter("[[lead]]");
    chat.wait_for_text("all done");
    chat.wait_until_idle();

    chat.enter("/history");
    chat.wait_for_text("Without 2 earlier steps; `/history --all` lists all.");
    chat.wait_until_idle();
    chat.enter("/undo --dry-run");
    chat.wait_for_text("file    11.txt, deleted");
}

#[test]
fn coming_back_shows_the_conversation_and_recalls_the_lines() {
    let mut scene = counting_lead();
    scene.write_file("editor.sh", "echo ' and more' >> \"$1\"");
    scene.set_env("EDITOR", "sh editor.sh");
    let first = Terminal::chat(&scene, "");
    first.enter("a first prompt");
    first.wait_for_text("reply number 0");
    first.wait_until_idle();
    first.press(&["C-d"]);
    first.wait_for_text(CLEAN_EXIT);

    let second = Terminal::chat(&scene, "");
    second.wait_for_text("/clear starts anew");
    assert_contains(&second.text(), &["> a first prompt", "reply number 0"]);
    second.press(&["Up", "C-g"]);
    second.wait_for_text("> a first prompt and more");
    second.press(&["Enter"]);
    second.wait_for_text("reply number 1");
}

#[test]
fn tab_goes_through_the_choices_and_esc_ends_a_search() {
    let scene = counting_lead();
    scene.write_file("plan-a.txt", "");
    scene.write_file("plan-b.txt", "");
    let chat = Terminal::chat(&scene, "");

    chat.press(&["/re"]);
    chat.wait_for_text("> /re\n/redo  /resume\n");
    chat.press(&["C-u", "see @pl", "Tab", "Tab", "Tab", "Enter"]);
    chat.wait_for_text("attached plan-b.txt");
    chat.wait_until_idle();

    chat.press(&["C-r", "PLAN"]);
    chat.wait_for_text("search: PLAN_");
    chat.press(&["Tab", " again", "Enter"]);
    chat.wait_for_text("reply number 1");
    assert_contains(
        &scene.service.last_call().new_input,
        &["see @plan-b.txt again"],
    );
}

#[test]
fn the_lead_is_told_of_its_surroundings_only_when_they_have_changed() {
    let scene = counting_lead();
    let chat = Terminal::chat(&scene, "");

    for (turn, line) in ["one", "two", "three", "four"].into_iter().enumerate() {
        match line {
            "three" => scene.write_file("new.txt", ""),
            "four" => std::fs::remove_file(scene.work.join("new.txt")).unwrap(),
            _ => {}
        }
        chat.enter(line);
        chat.wait_for_text(&format!("reply number {turn}"));
        chat.wait_until_idle();
    }

    let calls = scene.service.calls();
    let told = Vec::from_iter(calls.iter().map(|call| call.new_input.contains("Today is")));
    assert_eq!(told, [true, false, true, true]);
}

#[test]
fn the_model_and_the_mode_change_in_the_middle_of_a_task() {
    let scene = Scene::scripted([(
        "lead",
        vec![use_tools([bash("touch made")]), say("all done")],
    )]);
    let chat = Terminal::chat(&scene, "--mode recursive --permission-mode ask");
    chat.enter("[[lead]]");
    chat.wait_for_text("Approve for lead?");

    chat.enter("/model haiku");
    chat.wait_for_text("The model is now anthropic/claude-haiku");
    chat.enter("/mode workspace");

    chat.wait_for_text("all done");
    assert!(scene.exists("made"));
    assert_contains(
        &scene.service.last_call().body["model"].to_string(),
        &["haiku"],
    );
}

#[test]
fn a_mode_that_shift_tab_only_passes_approves_nothing() {
    let scene = Scene::scripted([(
        "lead",
        vec![use_tools([bash("touch made")]), say("all done")],
    )]);
    let chat = Terminal::chat(&scene, "--mode recursive --permission-mode ask");
    chat.enter("[[lead]]");
    chat.wait_for_text("Approve for lead?");

    chat.press(&["BTab", "BTab"]);

    chat.wait_for_text("The mode is now readonly");
    chat.wait_for_text("all done");
    assert!(!scene.exists("made"));
    assert_lacks(&chat.text(), &["The mode is now workspace"]);
}

#[test]
fn a_new_model_takes_over_a_call_that_keeps_failing() {
    // The retry is due only after the test's deadline, so the call cannot use up its attempts.
    let scene = Scene::new(|call| match call.body["model"].as_str() {
        Some("test") => http("503 X\r\nretry-after-ms: 120000", "down"),
        _ => say("from the other model"),
    });
    let chat = Terminal::chat(&scene, "");
    chat.enter("hello");
    chat.wait_for_text("trying again");

    chat.enter("/model haiku");

    chat.wait_for_text("from the other model");
}

#[test]
fn a_new_model_takes_over_a_call_that_fails_after_the_change() {
    let gate = Gate::default();
    let held_refusal = refuse(503, "down").after(&gate);
    let scene = Scene::new(move |call| match call.body["model"].as_str() {
        Some("test") => held_refusal.clone(),
        _ => say("from the other model"),
    });
    let chat = Terminal::chat(&scene, "");
    chat.enter("hello");
    scene.wait_for_calls(1);

    chat.enter("/model haiku");
    chat.wait_for_text("The model is now");
    gate.open();

    chat.wait_for_text("from the other model");
    assert_eq!(scene.service.call_count(), 2);
}

#[test]
fn a_narrower_mode_holds_for_the_rest_of_a_reply() {
    let wait = bash("touch begun; until [ -e go ]; do sleep 0.01; done");
    let scene = Scene::scripted([(
        "lead",
        vec![use_tools([wait, bash("touch late")]), say("all done")],
    )]);
    let chat = Terminal::chat(&scene, "--mode recursive");
    chat.enter("[[lead]]");
    wait_for("the command", || scene.exists("begun"));

    chat.enter("/mode readonly");
    chat.wait_for_text("The mode is now readonly");
    scene.write_file("go", "");

    chat.wait_for_text("all done");
    assert!(scene.service.last_call().tool_results[0].is_ok());
    assert!(!scene.exists("late"));
}

#[test]
fn clear_also_drops_a_prompt_that_the_lead_never_read() {
    let scene = Scene::new(|call| match call.all_input.contains("the first prompt") {
        true => say("never").never_sent(),
        false => say("a fresh answer"),
    });
    let chat = Terminal::chat(&scene, "");
    chat.enter("the first prompt");
    scene.wait_for_calls(1);
    chat.enter("a stale prompt");
    chat.press(&["C-c"]);
    chat.wait_for_text("Interrupted");

    chat.enter("/clear the cache");
    chat.wait_for_text("takes no words");
    chat.enter("/clear");
    chat.wait_for_text("/undo brings it back");
    chat.enter("a new prompt");

    chat.wait_for_text("a fresh answer");
    assert_eq!(scene.service.call_count(), 2);
    assert_lacks(&scene.service.last_call().all_input, &["a stale prompt"]);
}
