//! Nodes, teams and brokers that end while a remote agent is at work.

use std::fs;

use super::{
    Broker, JETSTREAM, WORKER_OF_W, assert_job_is_done_once, held_job, spawn_remote, start_node,
    start_with_remote_worker,
};
use crate::support::*;

/// Returns the names of swarm's streams in the broker's folder.
fn stored_streams(scene: &Scene) -> Vec<String> {
    let mut names = Vec::new();
    for entry in fs::read_dir(scene.path("nats/jetstream/$G/streams")).unwrap() {
        let name = entry.unwrap().file_name().into_string().unwrap();
        // The server hides the folder of a deleted stream, and removes it later.
        if name.contains("SWARM_") && !name.starts_with('.') {
            names.push(name);
        }
    }
    names
}

#[test]
fn the_node_the_team_and_the_broker_may_each_die_mid_task() {
    let gate = Gate::default();
    let scene = held_job(&gate);
    let broker = Broker::start(&scene, &[JETSTREAM]);
    let first_node = start_node(&scene, &broker.url, "one");
    start_with_remote_worker(&scene, &broker.url);
    scene.wait_for_calls(2);
    let row = scene.ps_row("w");
    assert_eq!(row["node"], "one");
    assert_eq!(row["pid"], Value::Null);

    // The node dies, and another takes over.
    signal(first_node.pid(), Signal::SIGKILL);
    start_node(&scene, &broker.url, "two");
    scene.wait_for_calls(3);

    // The team stops, gets mail, and starts again.
    scene.run_ok(&["stop"]);
    assert_eq!(scene.run_ok(&["send", "w", "a letter"]), "queued");
    scene.start_detached(&[]);
    scene.wait_for_calls(4);

    // The broker dies, and the model answers before it is back.
    let port = broker.port();
    broker.kill();
    gate.open();
    Broker::start_on_port(&scene, &port, &[JETSTREAM]);

    assert_job_is_done_once(&scene);
    let input = scene.service.last_call().all_input;
    assert_eq!(occurrences(&input, "a letter"), 1);
    assert_contains(&scene.run_ok(&["logs", "w"]), &["on the node two"]);

    // Removing the team leaves only the stream that all teams share.
    scene.run_ok(&["stop"]);
    scene.run_ok(&["rm"]);
    assert_eq!(stored_streams(&scene), ["SWARM_TASKS"]);
}

#[test]
fn a_map_over_three_nodes_survives_the_death_of_one() {
    const ITEM_COUNT: usize = 200;
    const ANSWERED_AT_ONCE: usize = 100;
    const WORKERS_ON_ALL_NODES: usize = 3 * 4;
    let gate = Gate::default();
    let second_half = gate.clone();
    let scene = Scene::new(move |call| {
        if call.index < ANSWERED_AT_ONCE {
            say(&call.tag)
        } else {
            say(&call.tag).after(&second_half)
        }
    });
    scene.commit_all();
    let url = Broker::start(&scene, &[JETSTREAM]).url;
    let doomed_node = start_node(&scene, &url, "one");
    start_node(&scene, &url, "two");
    start_node(&scene, &url, "three");

    let items: Vec<String> = (0..ITEM_COUNT).map(|item| item.to_string()).collect();
    let mut command = scene.command(&["map", "--json", "--nats", &url, "--isolation", "remote"]);
    command.args(["--heartbeat-timeout", "5s", "[[{}]]"]);
    command.args(&items);
    let map = scene.launch_command(&mut command);

    // Every worker of every node waits for the model when the node dies.
    scene.wait_for_calls(ANSWERED_AT_ONCE + WORKERS_ON_ALL_NODES);
    signal(doomed_node.pid(), Signal::SIGKILL);
    gate.open();

    let finished = map.finish(EXIT_OK);
    let rows = parse_json_lines(&finished.stdout);
    let results: Vec<&str> = rows
        .iter()
        .map(|row| row["result"].as_str().unwrap())
        .collect();
    assert_eq!(results, items);
    assert_contains(&finished.stderr, &["stopped answering"]);
}

/// No restart is allowed and no heartbeat is missed for an hour, so neither can explain a recovery.
#[test]
fn a_node_that_is_shut_down_costs_no_restart_and_a_dead_team_no_worker() {
    let gate = Gate::default();
    let scene = held_job(&gate);
    let url = Broker::start(&scene, &[JETSTREAM]).url;
    let first_node = start_node(&scene, &url, "one");

    let mut start = scene.command(&["start", "--nats", &url, "--model", "anthropic/test"]);
    start.args(["--max-restarts", "0", "--heartbeat-timeout", "1h"]);
    start.env_remove("ANTHROPIC_API_KEY");
    let coordinator = scene.launch_command(&mut start);
    scene.wait_for_pid("lead");
    spawn_remote(&scene, "w");
    scene.wait_for_calls(2);

    signal(first_node.pid(), Signal::SIGTERM);
    start_node(&scene, &url, "two");
    scene.wait_for_calls(3);

    signal(coordinator.pid(), Signal::SIGKILL);
    coordinator.wait();
    wait_for("the worker's end", || !scene.is_running(WORKER_OF_W));

    gate.open();
    scene.run_ok(&["resume"]);
    assert_job_is_done_once(&scene);
}
