//! `swarm map`.

use crate::support::*;

fn rows(out: &str) -> Vec<Value> {
    out.lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

#[test]
fn only_what_has_changed_or_failed_is_done_again() {
    let scene = Scene::new(|call| {
        if call.tag == "c" && call.index < 4 {
            refuse(400, "no")
        } else {
            say(call.tag.to_uppercase())
        }
    });
    ["a", "b", "c", "folder/d"]
        .iter()
        .for_each(|name| scene.write_file(name, "old"));
    let map = |more: &[&str], code| {
        let before = scene.service.calls().len();
        let ran = scene.run(
            &[&["map", "--json", "[[{}]]", "a", "b", "c", "folder"], more].concat(),
            code,
        );
        let mut asked: Vec<_> = scene
            .service
            .calls()
            .drain(before..)
            .map(|call| call.tag)
            .collect();
        asked.sort();
        (asked.join(" "), ran)
    };
    let (_, first) = map(&[], 1);
    assert_eq!(
        rows(&first.stdout)[0],
        json!({"item": "a", "status": "completed", "result": "A"})
    );
    assert_eq!(rows(&first.stdout)[2]["reason"], "model_error");
    scene.write_file("b", "new");
    scene.write_file("folder/d", "new");
    let (asked, second) = map(&[], 0);
    assert_eq!(
        (&*asked, second.stderr.contains("1 reused")),
        ("b c folder", true)
    );
    assert_eq!(map(&[], 0).0, "");
    assert_eq!(
        [
            map(&["--fresh"], 0).0,
            map(&["--model", "anthropic/other"], 0).0
        ],
        ["a b c folder"; 2]
    );
}

#[test]
fn a_killed_map_goes_on_where_it_was() {
    let gate = Gate::default();
    let held = gate.clone();
    let scene = Scene::new(move |call| {
        if call.tag == "3" {
            say("late").after(&held)
        } else {
            say("early")
        }
    });
    let command = ["map", "--max-workers", "1", "[[{}]]", "1", "2", "3", "4"];
    let first = scene.launch(&command);
    scene.wait_for_calls(3);
    signal(first.pid(), Signal::SIGKILL);
    first.wait();
    gate.open();
    assert_eq!(
        scene.run_ok(&command),
        "## 1\nearly\n## 2\nearly\n## 3\nlate\n## 4\nearly"
    );
    assert_eq!(
        Vec::from_iter(scene.service.calls().into_iter().map(|call| call.tag)),
        ["1", "2", "3", "3", "4"]
    );
}

#[test]
fn results_are_held_to_a_schema() {
    let scene = Scene::scripted([
        (
            "a",
            vec![say(r#"{"n": "one"}"#), say("```json\n{\"n\": 1}\n```")],
        ),
        ("b", vec![say("prose")]),
    ]);
    scene.write_file(
        "schema.json",
        r#"{"properties": {"n": {"type": "integer"}}}"#,
    );
    let found = rows(
        &scene
            .run(
                &[
                    "map",
                    "--json",
                    "--schema",
                    "schema.json",
                    "[[{}]]",
                    "a",
                    "b",
                ],
                1,
            )
            .stdout,
    );
    assert_eq!(
        (&found[0]["result"], &found[1]["reason"]),
        (&json!({"n": 1}), &json!("check_failed"))
    );
    scene.write_file("schema.json", r#"{"type": 7}"#);
    assert_contains(
        &scene
            .run(&["map", "--schema", "schema.json", "{}", "a"], 2)
            .stderr,
        &["schema.json is not a JSON Schema"],
    );
}

#[test]
fn results_too_large_for_one_context_are_reduced_in_stages() {
    let scene = Scene::new(|call| match &*call.tag {
        "sum" => say(format!(
            "={};",
            call.all_input
                .split('=')
                .filter_map(|part| part.split_once(';')?.0.parse::<u32>().ok())
                .sum::<u32>()
        )),
        number => say(format!("={number}; {}", "padding ".repeat(300))),
    });
    scene.write_user_config("[models.'anthropic/test']\ncontext_window = 4000\n");
    scene.write_file(
        "rows.csv",
        (1..=20).fold("n\n".to_owned(), |rows, n| format!("{rows}{n}\n")),
    );
    assert_eq!(
        scene.run_ok(&["map", "--csv", "rows.csv", "--reduce", "[[sum]]", "[[{n}]]"]),
        "=210;"
    );
    assert!(
        scene.service.calls_of("sum").len() > 2
            && scene
                .service
                .calls_of("sum")
                .iter()
                .all(|call| call.all_input.len() < 9000)
    );
}

#[test]
fn a_budget_stops_a_map_and_a_running_team_keeps_its_own() {
    let scene = Scene::new(|_| say("done"));
    let items: Vec<String> = (0..40).map(|index| index.to_string()).collect();
    let map = |budget| {
        [
            vec![
                "map",
                "--json",
                "--max-workers",
                "2",
                "--max-tokens",
                budget,
                "{}",
            ],
            items.iter().map(String::as_str).collect(),
        ]
        .concat()
    };
    assert_eq!(
        rows(&scene.run(&map("6000"), 3).stdout)[39]["status"],
        "pending"
    );
    assert!(scene.service.billed_tokens() <= 6000);
    scene.run_ok(&map("1M"));
    assert_eq!(scene.service.calls().len(), 40);
    scene.run_ok(&["start", "--detach"]);
    assert_contains(
        &scene.run(&map("9000"), 2).stderr,
        &["is up with other settings"],
    );
    scene.run_ok(&["map", "{}", "more"]);
}
