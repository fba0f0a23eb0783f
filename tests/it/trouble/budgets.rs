//! Budgets that hold, and yet slow nothing down that fits them.

use super::*;

#[test]
fn twenty_agents_call_at_once_under_a_budget_that_their_full_caps_would_exceed() {
    let gate = Gate::default();
    let held = say("done").after(&gate);
    let scene = Scene::new(move |_| held.clone());
    let items: Vec<String> = (0..20).map(|number| number.to_string()).collect();
    let mut args = vec!["map", "Do {}", "--model", "opus", "--max-cost", "2"];
    args.extend(items.iter().map(String::as_str));

    let map = scene.launch(&args);
    scene.wait_for_calls(20);
    gate.open();
    map.finish(EXIT_OK);

    let opus_dollars_per_token = 20e-6;
    let caps: u64 = scene.service.calls().iter().map(cap_of).sum();
    assert!(caps as f64 * opus_dollars_per_token < 2.0);
}

#[test]
fn a_reply_that_is_cut_off_at_its_share_is_asked_for_again_with_the_full_cap() {
    let scene = Scene::new(|call| match (call.tag.as_str(), call.turn) {
        ("lead", 0) => use_tools([agent("w-1"), agent("w-2"), agent("w-3")]),
        ("w-1", _) if cap_of(call) < 30_000 => ended_by("max_tokens", say("half")),
        ("w-1", _) => say("all of it"),
        _ => say("done"),
    });

    scene.run_ok(&["start", "--max-tokens", "60000", "[[lead]]"]);

    let results = elements(&scene.service.last_call().new_input, "result");
    assert_eq!(results, ["all of it", "done", "done"]);
    assert_lacks(
        &scene.service.calls_of("w-1").last().unwrap().all_input,
        &["cut off"],
    );
}

#[test]
fn the_exit_status_is_3_when_the_budget_ended_a_worker_although_the_lead_completed() {
    let scene = Scene::scripted([
        ("lead", vec![use_tools([agent("w")]), say("I ran out")]),
        ("w", vec![use_tools([read("big.txt")])]),
    ]);
    scene.write_file(
        "big.txt",
        "a line of sixty characters, give or take a few of them\n".repeat(500),
    );

    let finished = scene.run(&["start", "--max-tokens", "16000", "[[lead]]"], EXIT_BUDGET);

    assert_eq!(finished.stdout, "I ran out");
    assert_contains(&finished.stderr, &["w did not finish", "--max-tokens N"]);
    scene.run_ok(&["start", "anything else?"]);
}
