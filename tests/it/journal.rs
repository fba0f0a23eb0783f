//! The journal as data: what its entries say, and what they never do.

use crate::support::*;

/// The entries of one kind, in order.
fn events(scene: &Scene, kind: &str) -> Vec<Value> {
    let mut entries = scene.journal();
    entries.retain(|entry| entry["event"] == kind);
    entries
}

#[test]
fn entries_are_numbered_from_one_across_coordinators() {
    let scene = Scene::scripted([("lead", vec![say("done")])]);

    scene.run_ok(&["start", "[[lead]]"]);
    scene.run_ok(&["start", "again"]);

    assert_eq!(events(&scene, "team_started").len(), 2);
    for (index, entry) in scene.journal().iter().enumerate() {
        assert_eq!(entry["seq"], index + 1, "{entry}");
    }
}

#[test]
fn a_tool_call_has_its_name_input_outcome_and_position() {
    let scene = Scene::unscripted();

    scene.run_tools(&[], vec![read("notes.txt"), read("missing.txt")]);

    let calls = &events(&scene, "call_answered")[0]["calls"];
    let mut outcomes = Vec::new();
    for call in calls.as_array().unwrap() {
        let mut ended = events(&scene, "tool_ended");
        ended.retain(|event| event["id"] == call["id"]);
        assert_eq!(ended.len(), 1, "{call}");
        outcomes.push(json!([call["name"], call["input"], ended[0]["outcome"]]));
    }
    let expected = [
        json!(["Read", "notes.txt", "succeeded"]),
        json!(["Read", "missing.txt", "failed"]),
    ];
    assert_eq!(outcomes, expected);

    let transcript = parse_json_lines(&scene.read_file(scene.team_path("agents/w.jsonl")));
    let reply_end = calls[0]["position"].as_u64().unwrap() as usize;
    assert_eq!(transcript[reply_end - 1]["type"], "assistant");
}

#[test]
fn settings_are_recorded_when_they_change_and_only_then() {
    let scene = Scene::scripted([("lead", vec![say("done")])]);

    for max_turns in ["7", "7", "8"] {
        scene.run_ok(&["start", "--max-turns", max_turns, "[[lead]]"]);
    }

    let changes = events(&scene, "settings_changed");
    let values: Vec<&Value> = changes
        .iter()
        .map(|change| &change["settings"]["max_turns"])
        .collect();
    assert_eq!(values, [7, 8]);
}

#[test]
fn an_event_of_an_unknown_kind_means_a_newer_swarm() {
    let scene = Scene::scripted([("lead", vec![say("done")])]);
    scene.run_ok(&["start", "[[lead]]"]);
    let journal = scene.team_path("journal.jsonl");
    scene.append_file(
        &journal,
        "{\"at\":1,\"seq\":99,\"event\":\"time_travelled\"}\n",
    );
    let before = scene.read_file(&journal);

    let commands: [&[&str]; 4] = [&["ps"], &["events"], &["resume"], &["start", "hi"]];
    for args in commands {
        let refused = scene.run(args, EXIT_FAILED);
        assert_contains(&refused.stderr, &["time_travelled", "newer swarm"]);
    }

    assert_eq!(scene.read_file(&journal), before);
}
