//! Teammates that the lead starts, and a board that works by itself.

use crate::support::*;

fn create_team(teammates: Value) -> ToolUse {
    tool("TeamCreate", json!({"teammates": teammates}))
}

fn create_item(subject: &str, blocked_by: &[u32]) -> ToolUse {
    tool(
        "TaskCreate",
        json!({"subject": subject, "blocked_by": blocked_by}),
    )
}

/// Answers as a teammate that claims and completes the item that it is woken for.
fn do_item(call: &Call) -> Reply {
    if !call.tool_results.is_empty() {
        return say("my part is done");
    }
    let (_, rest) = call.new_input.rsplit_once("Item ").unwrap();
    let (id, _) = rest.split_once(' ').unwrap();
    use_tools([
        tool("TaskClaim", json!({"id": id})),
        tool("TaskUpdate", json!({"id": id, "status": "completed"})),
    ])
}

/// A scene whose lead starts two teammates, puts a chain of two items on the board, and waits.
fn lead_with_board(teammate: impl Fn(&Call) -> Reply + Send + 'static) -> Scene {
    Scene::new(move |call| match (call.tag.as_str(), call.turn) {
        ("lead", 0) => use_tools([create_team(json!(["ann", {"name": "bob"}]))]),
        ("lead", 1) => use_tools([create_item("first", &[]), create_item("second", &[1])]),
        ("lead", _) => say("so it stands"),
        _ => teammate(call),
    })
}

#[test]
fn each_free_item_wakes_one_teammate_and_the_lead_hears_of_the_end() {
    let scene = lead_with_board(do_item);

    let run = scene.run(&["start", "[[lead]]"], EXIT_OK);

    let leads_calls = scene.service.calls_of("lead");
    assert!(!leads_calls[0].tool_names().contains(&"TaskCreate"));
    assert!(leads_calls.len() <= 4);
    let told = &leads_calls.last().unwrap().all_input;
    assert_eq!(occurrences(told, "Every item of the board is completed"), 1);
    assert_eq!(occurrences(told, "my part is done"), 2);
    assert_eq!(scene.service.calls_of("").len(), 4);
    assert_lacks(&run.stderr, &["open item"]);

    let board = parse_json(&scene.run_ok(&["board", "--json"]));
    assert_eq!(board[1]["status"], "completed");
    assert_eq!(board[1]["blocked_by"], json!([1]));
}

#[test]
fn a_board_that_cannot_move_is_named_to_the_lead_and_to_the_user() {
    let scene = lead_with_board(|_| say("not for me"));

    let run = scene.run(&["start", "[[lead]]"], EXIT_OK);

    // Each teammate is asked once, and then no more is spent.
    assert_eq!(scene.service.calls_of("").len(), 2);
    let told = scene.service.calls_of("lead").pop().unwrap().all_input;
    assert_contains(&told, &["cannot move", "not for me"]);
    assert_contains(
        &run.stderr,
        &["2 open items", "Item 2 (pending, blocked by 1): second"],
    );
    assert_contains(&scene.run_ok(&["board"]), &["WAITS FOR", "first", "second"]);
}

#[test]
fn the_item_of_a_teammate_that_is_killed_goes_to_another() {
    let scene = lead_with_board(|call| match call.all_input.contains("You are ann") {
        true if call.turn == 0 => use_tools([tool("TaskClaim", json!({}))]),
        true => say("never").never_sent(),
        false => do_item(call),
    });
    let start = scene.launch(&["start", "[[lead]]"]);
    scene.wait_for_model_input("in_progress, ann");

    scene.run_ok(&["kill", "ann"]);
    start.finish(EXIT_OK);

    let board = parse_json(&scene.run_ok(&["board", "--json"]));
    assert_eq!(
        [&board[0]["owner"], &board[1]["status"]],
        ["bob", "completed"]
    );
}

#[test]
fn a_blocked_item_cannot_be_claimed() {
    let claim = tool("TaskClaim", json!({"id": 2}));
    let scene = lead_with_board(move |call| match call.turn {
        0 => use_tools([claim.clone()]),
        _ => say("blocked"),
    });

    scene.run_ok(&["start", "[[lead]]"]);

    let refused = scene.service.calls_of("").pop().unwrap();
    assert_tool_error(
        &refused.tool_results[0],
        &["cannot be claimed", "blocked by 1"],
    );
}

#[test]
fn an_item_that_the_lead_reopens_is_done_again() {
    let scene = Scene::new(|call| {
        let times_done = occurrences(&call.all_input, "Every item");
        match (call.tag.as_str(), call.turn) {
            ("lead", 0) => use_tools([create_item("first", &[])]),
            ("lead", _) if times_done == 1 && call.new_input.contains("Every item") => {
                use_tools([tool("TaskUpdate", json!({"id": 1, "status": "pending"}))])
            }
            ("lead", _) => say("so it stands"),
            _ => do_item(call),
        }
    });

    scene.run_ok(&["start", "--agent", "ann", "[[lead]]"]);

    assert_eq!(scene.service.calls_of("").len(), 4);
}

#[test]
fn the_board_stops_with_the_lead_and_goes_on_with_it() {
    let gate = Gate::default();
    let held = gate.clone();
    let scene = lead_with_board(move |call| do_item(call).after(&held));
    scene.start_detached(&["[[lead]]"]);
    scene.wait_for_model_input("This item of the team's board");
    wait_for("both items", || scene.run_ok(&["board"]).contains("second"));

    scene.run_ok(&["kill", "lead"]);
    assert!(scene.ps().iter().all(|row| row["status"] != "running"));
    gate.open();
    scene.run_ok(&["resume", "lead"]);

    assert_lacks(&scene.run_ok(&["board"]), &["pending"]);
}

#[test]
fn a_dismissed_teammate_has_no_process_now_or_at_the_next_start() {
    let scene = Scene::scripted([(
        "lead",
        vec![
            use_tools([create_team(json!(["ann", "bob"]))]),
            use_tools([tool("TeamDelete", json!({"teammates": ["ann"]}))]),
            say("done"),
        ],
    )]);
    scene.start_detached(&["[[lead]]"]);

    scene.run_ok(&["wait", "lead"]);

    assert_contains(
        &scene.service.last_call().new_input,
        &["Those left are: bob"],
    );
    wait_for("the end of ann's process", || {
        scene.ps_row("ann")["pid"].is_null()
    });
    scene.run_ok(&["stop"]);
    scene.start_detached(&[]);
    assert!(scene.ps_row("ann")["pid"].is_null() && scene.ps_row("bob")["pid"].is_number());
}

#[test]
fn the_lead_cannot_start_a_teammate_of_a_type_that_is_denied() {
    let calls = [create_team(json!(["ann"]))];
    let scene = Scene::scripted([("lead", vec![use_tools(calls), say("done")])]);

    scene.run_ok(&["start", "--deny", "Agent(general-purpose)", "[[lead]]"]);

    assert_tool_error(&scene.service.last_call().tool_results[0], &["forbids"]);
}

#[test]
fn each_participant_of_a_chat_keeps_its_conversation_and_sees_the_others_files() {
    let scene = Scene::new(|call| {
        if !call.tool_results.is_empty() {
            return say(format!(
                "I saw {}",
                call.tool_results[0].as_ref().unwrap().trim()
            ));
        }
        match call.new_input.contains("You are coder") {
            true => use_tools([bash("echo line >> work; echo nothing")]),
            false => use_tools([bash("cat work | wc -l")]),
        }
    });
    scene.commit_all();
    let step = "{chat: [Explore, coder], prompt: Talk, max_rounds: 3, isolation: worktree}";
    scene.write_file(
        "flow.yaml",
        format!("steps: {{talk: {step}}}\noutput: '{{{{ talk.branch }}}}'"),
    );

    let branch = scene.run_ok(&["run", "flow.yaml"]);

    let calls = scene.service.calls();
    let explorers_last = calls
        .iter()
        .rfind(|call| call.all_input.contains("You are Explore"))
        .unwrap();
    assert_eq!(explorers_last.turn, 5);
    assert_eq!(explorers_last.tool_results[0].as_ref().unwrap().trim(), "2");
    assert_eq!(occurrences(&explorers_last.all_input, "Talk\n"), 1);
    assert_eq!(occurrences(&explorers_last.all_input, "I saw nothing"), 2);
    assert_eq!(
        scene
            .git(&["show", &format!("{branch}:work")])
            .lines()
            .count(),
        3
    );
}

#[test]
fn the_example_of_a_lead_at_scale_completes_its_board() {
    let scene = Scene::unscripted();
    let model = format!(
        "script/{}",
        project_path("examples/lead-at-scale.yaml").display()
    );

    let run = scene.run(&["start", "--model", &model, "Plan it"], EXIT_OK);

    assert_contains(&run.stderr, &["item-1", "item 2 is completed", "dismissed"]);
}
