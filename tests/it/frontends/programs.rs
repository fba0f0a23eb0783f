//! What programs give to swarm and get from it: streams, schemas and standard input.

use super::small_job;
use crate::support::*;

fn types_of(lines: &[Value], agent: &str) -> Vec<String> {
    let own = lines.iter().filter(|line| line["agent"] == agent);
    own.map(|line| line["type"].as_str().unwrap().to_owned())
        .collect()
}

fn run_in_shell(scene: &Scene, script: &str, code: i32) -> Finished {
    let script = script.replace("SWARM", SWARM);
    scene.launch_command(&mut scene.shell(&script)).finish(code)
}

#[test]
fn a_stream_has_each_step_in_order_and_the_result_last() {
    let scene = small_job();

    let lines = parse_json_lines(&scene.run_ok(&["start", "--stream", "[[lead]]"]));

    let life = [
        "task_started",
        "tool_call",
        "tool_result",
        "text",
        "task_ended",
    ];
    assert_eq!(types_of(&lines, "lead"), life);
    assert_eq!(types_of(&lines, "w"), life);
    let call = lines.iter().find(|line| line["name"] == "Bash").unwrap();
    assert_eq!(call["input"], json!({"command": "touch made"}));

    let result = lines.last().unwrap();
    assert_eq!(
        (&result["type"], &result["status"]),
        (&json!("result"), &json!("completed"))
    );
    assert_eq!(result["tasks"][1]["task_id"], call["task"]);
}

#[test]
fn a_stream_that_is_cut_off_ends_with_a_result_and_its_resumption_repeats_nothing() {
    let scene = small_job();
    let flags = ["--stream", "--permission-mode", "ask"];
    let running = scene.launch(&[&["start", "[[lead]]"], &flags[..]].concat());
    wait_for("the question", || {
        running.output_so_far().contains(r#""type":"question""#)
    });

    scene.run_ok(&["stop"]);
    let lines = parse_json_lines(&running.finish(EXIT_INTERRUPTED).stdout);
    assert_eq!(lines.last().unwrap()["status"], "pending");

    let resumed = scene.run_ok(&["resume", "--stream", "--permission-mode", "workspace"]);
    let rest = ["task_started", "tool_result", "text", "task_ended"];
    assert_eq!(types_of(&parse_json_lines(&resumed), "w"), rest);
}

#[test]
fn a_map_and_a_workflow_stream_only_their_own_tasks() {
    let scene = Scene::new(|_| say("fine"));
    scene.write_file("flow.yaml", "steps:\n  only: {prompt: go}\n");
    scene.start_detached(&[]);

    let map = parse_json_lines(&scene.run_ok(&["map", "See {}", "a", "b", "--stream"]));
    let workflow = parse_json_lines(&scene.run_ok(&["run", "flow.yaml", "--stream"]));

    assert_eq!(
        types_of(&map, "item-2"),
        ["task_started", "text", "task_ended"]
    );
    let item = json!({"item": "b", "status": "completed", "result": "fine"});
    assert_eq!(map.last().unwrap()["items"][1], item);
    let result = workflow.last().unwrap();
    assert_eq!(result["answer"], "fine");
    assert_eq!(result["tasks"].as_array().unwrap().len(), 2);
}

#[test]
fn a_schema_holds_for_the_lead_for_a_spawned_agent_and_for_a_delegated_one() {
    let schema = json!({"type": "object", "required": ["sum"]});
    let tries = || vec![say("It is 3."), say("```json\n{\"sum\": \"1 < 3\"}\n```")];
    let mut lead = vec![use_tools([agent_with("w", json!({"schema": schema}))])];
    lead.extend(tries());
    lead.push(say("plain words"));
    let scene = Scene::scripted([("lead", lead), ("w", tries())]);
    scene.write_file("schema.json", schema.to_string());
    let value = json!({"sum": "1 < 3"});

    let run = scene.run_ok(&["start", "[[lead]]", "--schema", "schema.json", "--json"]);
    assert_eq!(parse_json(&run)["answer"], value);
    assert_eq!(
        parse_json(&scene.run_ok(&["wait", "w", "--json"]))["result"],
        value
    );
    assert_eq!(
        scene.run_ok(&["start", "with no schema"]).trim(),
        "plain words"
    );

    scene.start_detached(&[]);
    scene.run_ok(&["spawn", "--name", "x", "--schema", "schema.json", "[[w]]"]);
    assert_eq!(
        parse_json(&scene.run_ok(&["wait", "x", "--json"]))["result"],
        value
    );
}

#[test]
fn standard_input_is_added_with_a_dash_and_warned_of_without() {
    let scene = Scene::new(|_| say("fine"));

    let added = run_in_shell(
        &scene,
        "echo THE-DIFF | SWARM start 'review this' -",
        EXIT_OK,
    );
    assert_contains(
        &scene.service.last_call().new_input,
        &["review this\n\nTHE-DIFF"],
    );
    assert_lacks(&added.stderr, &["standard input"]);

    let left = run_in_shell(&scene, "echo THE-REST | (SWARM start again; cat)", EXIT_OK);
    assert_eq!(
        occurrences(&left.stderr, "standard input is left unread"),
        1
    );
    assert_contains(&left.stdout, &["THE-REST"]);
}

#[test]
fn a_maps_failures_name_their_item_and_the_reducer_has_its_own_status() {
    let scene = Scene::new(|call| match call.all_input.contains("See bad.py") {
        true => refuse(400, "no"),
        false => say("fine"),
    });

    let run = scene.run(
        &[
            "map", "See {}", "good.py", "bad.py", "--reduce", "Sum", "--json",
        ],
        EXIT_FAILED,
    );

    assert_eq!(
        parse_json_lines(&run.stdout)[2],
        json!({"item": null, "status": "completed", "result": "fine"})
    );
    assert_contains(&run.stderr, &["bad.py: failed", "swarm: bad.py: "]);
}

#[test]
fn rows_come_from_standard_input_and_a_title_is_passed_over() {
    let scene = Scene::new(|_| say("fine"));
    let tables = [
        ("Cities, 2025\n\ncity;land\nOslo;NO\n", "'See {city}'"),
        ("Cities,\r\n,\r\ncity,land\r\nOslo,NO\r\n", "'See {land}'"),
        ("Cities\ncity,land\nOslo,NO\n", "'See {}' --skip-lines 1"),
    ];

    for (table, arguments) in tables {
        scene.write_file("in.csv", table);
        let run = run_in_shell(
            &scene,
            &format!("SWARM map {arguments} --csv - --json < in.csv"),
            EXIT_OK,
        );
        assert_eq!(
            parse_json(&run.stdout)["item"],
            json!({"city": "Oslo", "land": "NO"}),
            "{table}"
        );
    }
    let unclear = run_in_shell(&scene, "SWARM map 'See {}' --csv - < in.csv", EXIT_USAGE);
    assert_contains(&unclear.stderr, &["standard input:2", "--skip-lines"]);

    scene.write_file("in.csv", "city,\nLima,dry\nOslo,wet\n");
    let doubtful = run_in_shell(&scene, "SWARM map 'See {}' --csv in.csv --json", EXIT_OK);
    assert_eq!(parse_json_lines(&doubtful.stdout).len(), 2);
    assert_contains(
        &doubtful.stderr,
        &["in.csv:1: this row names only one column"],
    );
}

#[test]
fn the_example_program_follows_a_team_and_answers_its_questions() {
    let lead = vec![use_tools([agent("w")]), say("all done")];
    let worker = vec![use_tools([bash("ls"), bash("touch made")]), say("done")];
    let scene = Scene::scripted([("lead", lead), ("w", worker)]);

    let mut program = scene.program(project_path("examples/drive.py"));
    program.env("SWARM_BIN", SWARM).arg("[[lead]]");
    let run = scene.launch_command(&mut program).finish(EXIT_OK);

    assert_contains(
        &run.stdout,
        &[
            "w: approved Bash ls",
            "w: denied Bash touch made",
            "all done",
        ],
    );
    assert!(!scene.exists("made"));
}

#[test]
fn the_example_job_commits_only_a_fix_that_passes() {
    for (answer, code, last_commit) in [("42", EXIT_OK, true), ("7", EXIT_FAILED, false)] {
        let lead = vec![use_tools([agent("w")]), say("Mend the answer")];
        let worker = vec![use_tools([write("answer.txt", answer)]), say("done")];
        let scene = Scene::scripted([("lead", lead), ("w", worker)]);
        scene.write_file("tests/run.sh", "echo '[[lead]]'; grep -qx 42 answer.txt");
        scene.commit_all();
        scene.write_user_config("[models.'anthropic/test']\ninput_price = 1\noutput_price = 1");

        let mut job = scene.program(project_path("examples/ci/fix-tests.sh"));
        job.env("SWARM_BIN", SWARM)
            .args(["sh tests/run.sh", "tests/**"]);
        scene.launch_command(&mut job).finish(code);

        let has_fix = scene
            .git(&["log", "-1", "--format=%B"])
            .contains("Mend the answer");
        assert_eq!(has_fix, last_commit);
    }
}
