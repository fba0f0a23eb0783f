//! A service that is down, or whose credit is spent.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::*;

/// A team whose lead starts `w-1` and `w-2`. While the switch is on, the service refuses every
/// call but the lead's first.
fn team_behind_a_switch(status: u16, message: &'static str) -> (Scene, Arc<AtomicBool>) {
    let is_down = Arc::new(AtomicBool::new(true));
    let switch = Arc::clone(&is_down);
    let scene = Scene::new(move |call| match (call.tag.as_str(), call.turn) {
        ("lead", 0) => use_tools([agent("w-1"), agent("w-2")]),
        _ if is_down.load(Ordering::SeqCst) => refuse(status, message),
        _ => say("done"),
    });
    (scene, switch)
}

fn statuses(scene: &Scene) -> Vec<Value> {
    scene.ps().iter().map(|row| row["status"].clone()).collect()
}

#[test]
fn the_team_waits_out_an_outage_and_says_who_waits() {
    let (scene, is_down) = team_behind_a_switch(529, "Overloaded");
    let team = scene.launch(&["start", "[[lead]]"]);

    scene.wait_for_calls(30);
    for worker in ["w-1", "w-2"] {
        wait_for("a worker to be held", || {
            !scene.ps_row(worker)["waiting"].is_null()
        });
    }
    let waiting = scene.ps_row("w-2")["waiting"].clone();
    let table = scene.run_ok(&["ps"]);
    is_down.store(false, Ordering::SeqCst);
    let finished = team.finish(EXIT_OK);

    assert_eq!(waiting["model"], "anthropic/test");
    assert_contains(
        &table,
        &[
            "running (waiting for anthropic/test)",
            "w-1, w-2 waiting for",
            "Overloaded",
        ],
    );
    assert_contains(
        &finished.stderr,
        &[
            "Overloaded; the team waits",
            "waits for anthropic/test",
            "answers again",
        ],
    );
    assert_eq!(statuses(&scene), ["completed"; 3]);
}

#[test]
fn past_the_timeout_the_team_stops_and_a_resume_finishes_it_with_the_time_that_it_had() {
    let (scene, is_down) = team_behind_a_switch(503, "Come back later");
    let limits = ["--outage-timeout", "6s", "--task-timeout", "5s"];

    let stopped = scene.run(&[&["start", "[[lead]]"], &limits[..]].concat(), EXIT_FAILED);
    assert_contains(
        &stopped.stderr,
        &["Come back later", "finishes its 3 tasks"],
    );
    assert_eq!(statuses(&scene), ["pending"; 3]);

    // The next coordinator knows that the service has answered before, and so fails nobody either.
    scene.run(&["resume", "--outage-timeout", "1s"], EXIT_FAILED);
    assert_eq!(statuses(&scene), ["pending"; 3]);

    is_down.store(false, Ordering::SeqCst);
    assert_eq!(scene.run_ok(&["resume"]), "done");
    assert_eq!(statuses(&scene), ["completed"; 3]);
}

#[test]
fn a_spent_quota_stops_the_team_at_once_although_it_comes_as_a_429() {
    let (scene, is_down) = team_behind_a_switch(429, "Usage limit reached for 5 hours");

    let stopped = scene.run(&["start", "[[lead]]"], EXIT_FAILED);
    assert_contains(&stopped.stderr, &["Usage limit reached"]);
    assert_contains(&scene.run_ok(&["ps"]), &["Usage limit reached"]);
    assert!(scene.service.call_count() <= 3);

    is_down.store(false, Ordering::SeqCst);
    scene.run_ok(&["resume"]);
    assert_eq!(statuses(&scene), ["completed"; 3]);
}

#[test]
fn a_map_and_a_team_that_stays_up_stop_with_the_services_words_too() {
    let scene = Scene::new(|_| refuse(402, "Insufficient Balance"));

    let map = scene.run(&["map", "Do {}", "a", "b"], EXIT_FAILED);
    let serving = scene.run(&["start"], EXIT_FAILED);

    assert_contains(&map.stderr, &["Insufficient Balance", "Nothing is lost"]);
    assert_contains(&serving.stderr, &["Insufficient Balance", "swarm resume"]);
}

#[test]
fn a_fallback_on_another_provider_takes_over_in_the_middle_of_a_task() {
    let mut scene = replying(vec![
        use_tools([read("notes.txt")]),
        refuse(529, "Overloaded"),
    ]);
    let choice = json!({"delta": {"content": "from the second"}, "finish_reason": "stop"});
    let second =
        Service::start(move |_| raw(format!("data: {}\n\n", json!({"choices": [choice]}))));
    scene.write_user_config(&format!("providers.groq.base_url = '{}'", second.url));
    let args = [
        "start",
        "--mode",
        "recursive",
        "--fallback-model",
        "groq/m",
        "go",
    ];

    let without_key = scene.run(&args, EXIT_USAGE);
    scene.set_env("GROQ_API_KEY", "second-key");
    let finished = scene.run(&args, EXIT_OK);

    assert_contains(&without_key.stderr, &["--fallback-model", "GROQ_API_KEY"]);
    assert_eq!(finished.stdout, "from the second");
    assert_contains(&finished.stderr, &["groq/m takes over"]);
    assert_contains(
        &second.last_call().body.to_string(),
        &["the word is quince"],
    );
    assert_eq!(scene.service.call_count(), 1 + 3);
}

#[test]
fn a_map_can_name_the_fallback_of_a_team_that_is_up_by_its_short_name() {
    let scene = Scene::new(|_| say("done"));
    scene.start_detached(&["--fallback-model", "haiku"]);

    scene.run_ok(&["map", "--fallback-model", "haiku", "Do {}", "a"]);
    scene.run(
        &["map", "--fallback-model", "opus", "Do {}", "a"],
        EXIT_USAGE,
    );
}

#[test]
fn a_fallback_that_cannot_take_a_call_leaves_it_to_its_own_model() {
    let too_long = "prompt is too long: 25000 tokens > 9000 maximum";
    for (status, words) in [(404, "no such model"), (402, "no credit"), (400, too_long)] {
        let scene = Scene::new(move |call| match call.index {
            _ if call.body["model"] == "second" => refuse(status, words),
            0..3 => refuse(529, "Overloaded"),
            _ => say("from the first"),
        });
        let prompt = "word ".repeat(20_000);

        let finished = scene.run(
            &["start", "--fallback-model", "anthropic/second", &prompt],
            EXIT_OK,
        );

        assert_eq!(finished.stdout, "from the first");
        assert_contains(&finished.stderr, &["cannot take over", words]);
    }
}

#[test]
fn a_task_that_waits_for_one_in_an_outage_keeps_its_time_too() {
    let is_down = Arc::new(AtomicBool::new(true));
    let switch = Arc::clone(&is_down);
    let scene = Scene::new(move |call| match (call.tag.as_str(), call.turn) {
        ("lead", 0) => use_tools([agent("parent")]),
        ("parent", 0) => use_tools([agent("child")]),
        _ if is_down.load(Ordering::SeqCst) => refuse(529, "Overloaded"),
        _ => say("done"),
    });
    let limits = ["--outage-timeout", "6s", "--task-timeout", "5s"];

    scene.run(
        &[&["start", "--mode", "recursive", "[[lead]]"], &limits[..]].concat(),
        EXIT_FAILED,
    );
    switch.store(false, Ordering::SeqCst);
    scene.run_ok(&["resume"]);

    assert_eq!(statuses(&scene), ["completed"; 3]);
}
