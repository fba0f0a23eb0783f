//! `swarm map`.
//!
//! The template `[[{}]]` makes each item the tag of the agent that works on it.

use crate::support::*;

/// Returns the tags of the calls from this index on, in the order of their arrival.
fn tags_since(scene: &Scene, first_index: usize) -> Vec<String> {
    let calls = scene.service.calls();
    calls[first_index..]
        .iter()
        .map(|call| call.tag.clone())
        .collect()
}

#[test]
fn only_what_has_changed_or_failed_is_done_again() {
    const ITEMS: [&str; 4] = ["a", "b", "c", "folder"];

    struct MapRun {
        output: Finished,
        /// The items for which the model was called, sorted.
        items_done: Vec<String>,
    }

    fn run_map(scene: &Scene, flags: &[&str], expected_code: i32) -> MapRun {
        let calls_before = scene.service.call_count();
        let args = [&["map", "--json", "[[{}]]"][..], &ITEMS, flags].concat();
        let output = scene.run(&args, expected_code);

        let mut items_done = tags_since(scene, calls_before);
        items_done.sort();
        MapRun { output, items_done }
    }

    let scene = Scene::new(|call| {
        let is_first_run = call.index < ITEMS.len();
        if is_first_run && call.tag == "c" {
            refuse(400, "no")
        } else {
            say(call.tag.to_uppercase())
        }
    });
    for path in ["a", "b", "c", "folder/d"] {
        scene.write_file(path, "old");
    }

    let first = run_map(&scene, &[], EXIT_FAILED);
    let rows = parse_json_lines(&first.output.stdout);
    assert_eq!(
        rows[0],
        json!({"item": "a", "status": "completed", "result": "A"})
    );
    assert_eq!(rows[2]["reason"], "model_error");

    scene.write_file("b", "new");
    scene.write_file("folder/d", "new");
    let after_changes = run_map(&scene, &[], EXIT_OK);
    assert_eq!(after_changes.items_done, ["b", "c", "folder"]);
    assert_contains(&after_changes.output.stderr, &["1 reused"]);

    let unchanged = run_map(&scene, &[], EXIT_OK);
    assert!(unchanged.items_done.is_empty());

    let fresh = run_map(&scene, &["--fresh"], EXIT_OK);
    assert_eq!(fresh.items_done, ITEMS);

    let other_model = run_map(&scene, &["--model", "anthropic/other"], EXIT_OK);
    assert_eq!(other_model.items_done, ITEMS);
}

#[test]
fn a_killed_map_goes_on_where_it_was() {
    let gate = Gate::default();
    let held_reply = say("late").after(&gate);
    let scene = Scene::new(move |call| {
        if call.tag == "3" {
            held_reply.clone()
        } else {
            say("early")
        }
    });
    let args = ["map", "--max-workers", "1", "[[{}]]", "1", "2", "3", "4"];

    let first_run = scene.launch(&args);
    scene.wait_for_calls(3);
    signal(first_run.pid(), Signal::SIGKILL);
    first_run.wait();
    gate.open();
    let results = scene.run_ok(&args);

    assert_eq!(results, "## 1\nearly\n## 2\nearly\n## 3\nlate\n## 4\nearly");
    assert_eq!(tags_since(&scene, 0), ["1", "2", "3", "3", "4"]);
}

#[test]
fn results_are_held_to_a_schema() {
    let wrong_type = say(r#"{"n": "one"}"#);
    let corrected = say("```json\n{\"n\": 1}\n```");
    let scene = Scene::scripted([
        ("a", vec![wrong_type, corrected]),
        ("b", vec![say("prose")]),
    ]);
    let schema = json!({"properties": {"n": {"type": "integer"}}});
    scene.write_file("schema.json", schema.to_string());

    let args = [
        "map",
        "--json",
        "--schema",
        "schema.json",
        "[[{}]]",
        "a",
        "b",
    ];
    let rows = parse_json_lines(&scene.run(&args, EXIT_FAILED).stdout);
    assert_eq!(rows[0]["result"], json!({"n": 1}));
    assert_eq!(rows[1]["reason"], "check_failed");

    scene.write_file("schema.json", r#"{"type": 7}"#);
    let refused = scene.run(&["map", "--schema", "schema.json", "{}", "a"], EXIT_USAGE);
    assert_contains(&refused.stderr, &["schema.json is not a JSON Schema"]);
}

/// Adds up the numbers that a text holds in the form `=N;`.
fn sum_of_marked_numbers(text: &str) -> u32 {
    let mut sum = 0;
    for part in text.split('=') {
        if let Some((digits, _)) = part.split_once(';')
            && let Ok(number) = digits.parse::<u32>()
        {
            sum += number;
        }
    }
    sum
}

/// The numbers from 1 to 20 add up to 210 only if the stages count each result exactly once.
#[test]
fn results_too_large_for_one_context_are_reduced_in_stages() {
    let scene = Scene::new(|call| match call.tag.as_str() {
        "sum" => say(format!("={};", sum_of_marked_numbers(&call.all_input))),
        number => say(format!("={number}; {}", "padding ".repeat(300))),
    });
    scene.write_user_config("[models.'anthropic/test']\ncontext_window = 4000\n");
    let rows: String = (1..=20).map(|number| format!("{number}\n")).collect();
    scene.write_file("rows.csv", format!("n\n{rows}"));

    let total = scene.run_ok(&["map", "--csv", "rows.csv", "--reduce", "[[sum]]", "[[{n}]]"]);

    assert_eq!(total, "=210;");
    let reductions = scene.service.calls_of("sum");
    assert!(reductions.len() > 2);
    for call in reductions {
        assert!(call.all_input.len() < 9000);
    }
}

#[test]
fn a_budget_stops_a_map_and_a_running_team_keeps_its_own() {
    const ITEM_COUNT: usize = 40;

    fn run_map(scene: &Scene, max_tokens: &str, expected_code: i32) -> Finished {
        let mut map = scene.command(&["map", "--json", "--max-workers", "2"]);
        map.args(["--max-tokens", max_tokens, "{}"]);
        map.args((0..ITEM_COUNT).map(|item| item.to_string()));
        scene.launch_command(&mut map).finish(expected_code)
    }

    let scene = Scene::new(|_| say("done"));

    let stopped = run_map(&scene, "6000", EXIT_BUDGET);
    let rows = parse_json_lines(&stopped.stdout);
    assert_eq!(rows[ITEM_COUNT - 1]["status"], "pending");
    assert!(scene.service.billed_tokens() <= 6000);

    // With a larger budget the map finishes, and no item is paid for twice.
    run_map(&scene, "1M", EXIT_OK);
    assert_eq!(scene.service.call_count(), ITEM_COUNT);

    // A team that is up takes a map, but no new budget with it.
    scene.start_detached(&[]);
    let refused = run_map(&scene, "9000", EXIT_USAGE);
    assert_contains(&refused.stderr, &["is up with other settings"]);
    scene.run_ok(&["map", "{}", "more"]);
}
