//! The `Map` tool, and which of a map's results are reused.

use crate::support::*;

/// A scene whose lead makes this call of `Map`, and whose other agents answer as `item` does.
fn lead_that_maps(input: Value, item: impl Fn(&Call) -> Reply + Send + 'static) -> Scene {
    let scene = Scene::new(move |call| match (call.tag.as_str(), call.turn) {
        ("lead", 0) => use_tools([tool("Map", input.clone())]),
        ("lead", _) => say("done"),
        _ => item(call),
    });
    for name in ["a", "b", "c"] {
        scene.write_file(format!("src/{name}.rs"), name);
    }
    scene
}

fn result_of_map(scene: &Scene) -> ToolResult {
    scene
        .service
        .calls_of("lead")
        .pop()
        .unwrap()
        .tool_results
        .remove(0)
}

#[test]
fn results_come_by_item_with_the_failures_first() {
    let input = json!({"prompt": "[[{}]]", "glob": "src/*.rs"});
    let scene = lead_that_maps(input, |call| match call.tag.as_str() {
        "src/c.rs" => refuse(400, "no such thing"),
        tag => say(format!("{tag} is fine")),
    });

    scene.run_ok(&["start", "[[lead]]"]);

    let told = scene.service.last_call().all_input;
    let place_of = |part: &str| told.find(part).unwrap();
    assert_contains(&told, &["2 of 3 items completed"]);
    assert!(place_of("FAILED (model_error)") < place_of("src/a.rs is fine"));
    assert!(place_of("src/a.rs is fine") < place_of("src/b.rs is fine"));
    assert_lacks(&told, &["<task-notification>"]);
}

#[test]
fn what_does_not_fit_goes_to_a_file() {
    let input = json!({"prompt": "[[{}]]", "items": ["a", "b", "c"]});
    let scene = lead_that_maps(input, |call| {
        say(format!("{}end of {}", "word ".repeat(5000), call.tag))
    });

    scene.run_ok(&["start", "[[lead]]"]);

    let shown = result_of_map(&scene).unwrap();
    assert_lacks(&shown, &["end of c"]);
    let (_, after) = shown.split_once("All of it is in ").unwrap();
    let (file, _) = after.split_once(", ").unwrap();
    assert_contains(&scene.read_file(file), &["end of a", "end of c"]);
}

#[test]
fn the_file_of_a_long_result_holds_no_secret() {
    let input = json!({"prompt": "[[{}]]", "items": ["a", "b", "c"]});
    let mut scene = lead_that_maps(input, |_| {
        say(format!("{}made-up-secret-1", "word ".repeat(5000)))
    });
    scene.set_env("PAYMENTS_KEY", "made-up-secret-1");

    scene.run_ok(&["start", "[[lead]]"]);

    let shown = result_of_map(&scene).unwrap();
    let (_, after) = shown.split_once("All of it is in ").unwrap();
    let (file, _) = after.split_once(", ").unwrap();
    let saved = scene.read_file(file);
    assert_contains(&saved, &["[masked: $PAYMENTS_KEY]"]);
    assert_lacks(&saved, &["made-up-secret-1"]);
}

#[test]
fn with_reduce_the_lead_gets_the_combined_result() {
    let input = json!({"prompt": "[[item]] {}", "items": [1, 2], "reduce": "[[sum]]"});
    let scene = lead_that_maps(input, |call| say(format!("said by {}", call.tag)));

    scene.run_ok(&["start", "[[lead]]"]);

    let shown = result_of_map(&scene).unwrap();
    assert_contains(&shown, &["2 of 2 items completed", "said by sum"]);
    assert_lacks(&shown, &["said by item"]);
}

#[test]
fn its_agents_count_against_max_tasks() {
    let scene = lead_that_maps(json!({"prompt": "[[item]] {}", "glob": "src/*"}), |_| {
        say("fine")
    });

    scene.run_ok(&["start", "--max-tasks", "3", "[[lead]]"]);

    assert_eq!(scene.service.calls_of("item").len(), 2);
    assert_contains(
        &result_of_map(&scene).unwrap(),
        &["src/c.rs\nFAILED", "--max-tasks"],
    );
}

#[test]
fn it_is_no_way_round_the_rules_for_agents() {
    for (more, flags, refusal) in [
        (json!({}), ["--deny", "Agent"], "no tool named Map"),
        (json!({}), ["--deny", "Agent(general-purpose)"], "forbids"),
        (
            json!({"check": "rm -r src"}),
            ["--deny", "Bash(rm:*)"],
            "forbids",
        ),
        (
            json!({"subagent_type": "dream"}),
            ["--max-turns", "9"],
            "dream",
        ),
    ] {
        let mut input = more;
        input["prompt"] = json!("[[item]] {}");
        input["items"] = json!(["a"]);
        let scene = lead_that_maps(input, |_| panic!("no agent may be started"));

        scene.run_ok(&[&["start", "[[lead]]"], &flags[..]].concat());

        assert_tool_error(&result_of_map(&scene), &[refusal]);
    }
}

#[test]
fn a_lead_that_is_killed_finds_its_map_again() {
    let gate = Gate::default();
    let held = gate.clone();
    let input = json!({"prompt": "[[item]] {}", "glob": "src/*"});
    let scene = lead_that_maps(input, move |_| say("fine").after(&held));
    let start = scene.launch(&["start", "[[lead]]"]);
    scene.wait_for_calls(4);

    // With other contents, the items have other keys.
    scene.write_file("src/a.rs", "edited");
    scene.crash("lead");
    gate.open();
    start.finish(EXIT_OK);

    assert_eq!(scene.service.calls_of("item").len(), 3);
    assert_contains(&result_of_map(&scene).unwrap(), &["3 of 3"]);
}

#[test]
fn a_result_is_reused_while_what_its_agent_read_is_unchanged() {
    for isolation in [&[][..], &["--isolation", "worktree"]] {
        let scene = Scene::new(|call| match (call.tag.as_str(), call.turn) {
            ("reader", 0) => use_tools([read("notes.txt")]),
            _ => say("fine"),
        });
        scene.commit_all();
        let args = [&["map", "[[{}]]", "reader", "other"], isolation].concat();
        let map = || scene.run(&args, EXIT_OK).stderr;

        map();
        assert_contains(&map(), &["2 reused"]);

        scene.write_file("notes.txt", "another word");
        scene.git(&["commit", "--quiet", "--all", "--message", "Edit"]);
        assert_contains(&map(), &["1 reused"]);
        assert_contains(&map(), &["2 reused"]);
    }
}

#[test]
fn a_result_is_not_reused_once_a_file_that_its_agent_missed_is_there() {
    let scene = Scene::new(|call| match call.turn {
        0 => use_tools([read("rules.md")]),
        _ => say("fine"),
    });
    let map = || scene.run(&["map", "Look at {}", "one"], EXIT_OK).stderr;

    map();
    assert_contains(&map(), &["1 reused"]);

    scene.write_file("rules.md", "new");
    assert_contains(&map(), &["0 reused"]);
}

#[test]
fn a_maps_own_edits_outdate_none_of_its_results() {
    let scene = Scene::new(|call| match call.turn {
        0 => use_tools([
            read("notes.txt"),
            bash(&format!("echo {} >> notes.txt", call.tag)),
        ]),
        _ => say("fine"),
    });
    let map = || scene.run(&["map", "[[{}]]", "one", "two"], EXIT_OK).stderr;

    map();
    assert_contains(&map(), &["2 reused"]);

    scene.append_file("notes.txt", "the user's line\n");
    assert_contains(&map(), &["0 reused"]);
}

#[test]
fn a_check_can_name_its_item_which_stays_text() {
    let scene = Scene::new(|_| say("fine"));
    let check = r#"printf '%s\n' "$SWARM_ITEM" > seen"#;

    scene.run_ok(&["map", "Look at {}", "it's $(touch ran)", "--check", check]);

    assert_eq!(scene.read_file("seen"), "it's $(touch ran)\n");
    assert!(!scene.exists("ran"));
}
