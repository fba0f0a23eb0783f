//! Budgets of turns, tokens, money, time and tasks.

use super::fan_out;
use crate::support::*;

/// Answers as a model that never finishes. It spends 1,500 output tokens a turn, if it may.
fn work_forever(call: &Call) -> Reply {
    let allowed_tokens = call.body["max_tokens"].as_u64().unwrap();
    Reply {
        tool_uses: vec![read("notes.txt")],
        output_tokens: allowed_tokens.min(1500),
        ..say(format!("progress {}", call.turn))
    }
}

/// Returns the tokens that `swarm ps` shows for an agent.
fn recorded_tokens(scene: &Scene, name: &str) -> u64 {
    scene.ps_row(name)["total_tokens"].as_u64().unwrap()
}

/// Asserts that a budget has held, and that what is left of it would not pay for another call.
///
/// The service never sees the call that was refused. Its input is taken to be at most twice the
/// largest that was sent, so that the bound follows the size of the prompts.
fn assert_used_up(scene: &Scene, spent: u64, budget: u64) {
    const SMALLEST_OUTPUT_CAP: u64 = 1000;
    let calls = scene.service.calls();
    let largest_input = calls.iter().map(Call::input_tokens).max().unwrap();
    let refused_call = 2 * largest_input + SMALLEST_OUTPUT_CAP;

    assert!(spent <= budget, "{spent} of {budget}");
    assert!(budget - spent < refused_call, "{spent} of {budget}");
}

#[test]
fn an_agent_is_warned_hands_back_its_work_and_can_be_given_more() {
    let scene = Scene::new(|call| {
        if call.turn == 6 {
            say("finished")
        } else {
            work_forever(call)
        }
    });

    let task = scene.start_with_worker(&["--max-turns", "4"]);
    let notification = scene.run(&["wait", &task], EXIT_FAILED).stdout;

    assert_contains(&notification, &["<reason>budget_exceeded", "--max-turns"]);
    assert_contains(
        &notification,
        &["progress 0", "progress 3", "Read notes.txt"],
    );
    let was_warned = which_were_told(&scene.service.calls(), "Wrap up");
    assert_eq!(was_warned, [false, false, false, true]);

    let notification = scene.run_ok(&["resume", "w"]);
    assert_eq!(elements(&notification, "result"), ["finished"]);
}

#[test]
fn a_token_budget_covers_a_task_with_its_children() {
    let scene = Scene::new(|call| match (call.tag.as_str(), call.turn) {
        ("lead", 0) => use_tools([agent_with("mid", json!({"budget_tokens": 30_000}))]),
        ("lead", _) => say("ok"),
        ("mid", 0) => use_tools([agent("a"), agent("b")]),
        _ => work_forever(call),
    });

    scene.run_ok(&["start", "--mode", "recursive", "[[lead]]"]);

    let mut spent = 0;
    for name in ["mid", "a", "b"] {
        spent += recorded_tokens(&scene, name);
    }
    assert_used_up(&scene, spent, 30_000);

    let lead_input = scene.service.last_call().new_input;
    assert_eq!(elements(&lead_input, "reason"), ["budget_exceeded"]);
    let mid_briefing = &scene.service.calls_of("mid")[0].all_input;
    assert_contains(mid_briefing, &["30000 tokens"]);
}

#[test]
fn the_teams_budget_holds_across_restarts_until_it_is_raised() {
    let scene = fan_out(6, work_forever);

    let stopped = scene.run(&["start", "--max-tokens", "60k", "[[lead]]"], EXIT_BUDGET);
    // The budget may be gone before a worker makes its first call, so none is sure to be listed.
    assert_contains(&stopped.stdout, &["## w", " (failed)\n\nprogress 0"]);
    let spent = scene.service.billed_tokens();
    assert_used_up(&scene, spent, 60_000);

    // No way of going on spends a token more.
    scene.run(&["resume"], EXIT_BUDGET);
    scene.start_detached(&[]);
    scene.run(&["resume", "lead"], EXIT_BUDGET);
    scene.run_ok(&["stop"]);
    assert_eq!(scene.service.billed_tokens(), spent);

    assert_eq!(scene.run_ok(&["resume", "--max-tokens", "70k"]), "all in");
}

/// A provider bills a call even if nobody is left to take the answer.
#[test]
fn a_call_cut_off_by_a_crash_stays_in_the_ledger() {
    let scene = Scene::scripted([("lead", vec![say("done").never_sent()])]);
    let coordinator = scene.launch(&["start", "[[lead]]"]);
    scene.wait_for_calls(1);

    signal(coordinator.pid(), Signal::SIGKILL);
    coordinator.wait();

    let sent_tokens = scene.service.last_call().input_tokens();
    assert!(recorded_tokens(&scene, "lead") >= sent_tokens);
}

#[test]
fn dollars_need_a_price_and_then_hold() {
    const DOLLARS_PER_MILLION_TOKENS: f64 = 50.0;
    let scene = Scene::new(work_forever);

    let refused = scene.run(&["start", "--max-cost", "1", "go"], EXIT_USAGE);
    assert_contains(&refused.stderr, &["input_price", "anthropic/test"]);

    scene.write_user_config(&format!(
        "max_cost = 1\n\
         mode = 'recursive'\n\
         [models.'anthropic/test']\n\
         input_price = {DOLLARS_PER_MILLION_TOKENS}\n\
         output_price = {DOLLARS_PER_MILLION_TOKENS}\n"
    ));
    let report = parse_json(&scene.run(&["start", "--json", "go"], EXIT_BUDGET).stdout);

    let reported_cost = report["cost_usd"].as_f64().unwrap();
    let billed_cost = scene.service.billed_tokens() as f64 * DOLLARS_PER_MILLION_TOKENS / 1e6;
    let tokens_per_dollar = (1e6 / DOLLARS_PER_MILLION_TOKENS) as u64;
    assert_used_up(&scene, scene.service.billed_tokens(), tokens_per_dollar);
    assert!((reported_cost - billed_cost).abs() < 1e-9, "{report}");
    assert_eq!(report["reason"], "budget_exceeded");
    assert_eq!(report["tasks"][0]["status"], "failed");
}

#[test]
fn a_task_that_outlasts_its_time_ends_and_the_waiting_lead_does_not() {
    let scene = fan_out(1, |_| use_tools([bash("sleep 300")]));

    let answer = scene.run_ok(&["start", "--task-timeout", "3s", "[[lead]]"]);

    assert_eq!(answer, "all in");
    let lead_input = scene.service.last_call().new_input;
    assert_contains(&lead_input, &["<reason>budget_exceeded", "--task-timeout"]);
}

#[test]
fn two_agents_cannot_wake_each_other_for_ever() {
    let scene = Scene::new(|call| {
        if !call.new_input.contains("your turn") {
            return say("sent");
        }
        let is_a = call.all_input.contains("You are a.");
        let other = if is_a { "b" } else { "a" };
        use_tools([send_message(other, "your turn")])
    });
    let teammates = ["--agent", "a", "--agent", "b"];
    let limits = ["--max-tasks", "4", "--max-workers", "1"];
    scene.start_detached(&[teammates, limits].concat());

    scene.run_ok(&["send", "a", "your turn"]);
    scene.wait_for_model_input("--max-tasks");
    scene.run_ok(&["wait", "a"]);
    scene.run_ok(&["wait", "b"]);

    // The user hears of the task that they started, and of the four that the agents started.
    assert_eq!(scene.mailbox("user").len(), 5);
}
