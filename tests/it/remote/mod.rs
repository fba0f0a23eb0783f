//! Remote agents, on a real `nats-server`.
//!
//! This file has what the tests share: the [`Broker`], the nodes, and a job for a remote agent.

mod failover;
mod partition;
mod setup;

use std::fs;
use std::process::Command;

use crate::support::*;

/// The flag of `nats-server` that turns on JetStream, which swarm needs.
const JETSTREAM: &str = "-js";

/// The command line of the worker process of the agent `w`.
const WORKER_OF_W: &str = "swarm worker -- w@t";

/// A `nats-server` that belongs to a scene, and keeps its data in the scene's folder `nats`.
struct Broker {
    url: String,
    server: Running,
}

impl Broker {
    /// Starts a server on a free port.
    fn start(scene: &Scene, flags: &[&str]) -> Self {
        const ANY_FREE_PORT: &str = "-1";
        Self::start_on_port(scene, ANY_FREE_PORT, flags)
    }

    /// Starts a server, and waits until it is ready.
    fn start_on_port(scene: &Scene, port: &str, flags: &[&str]) -> Self {
        let mut command = scene.program("nats-server");
        command.args(["-a", &listen_host(), "-p", port]);
        command.arg("-sd").arg(scene.path("nats"));
        command.args(flags);
        let server = scene.launch_command(&mut command);
        wait_for("nats-server", || {
            server.output_so_far().contains("Server is ready")
        });

        let log = server.output_so_far();
        let (_, from_address_on) = log.split_once("client connections on ").unwrap();
        let address = from_address_on.lines().next().unwrap();
        let url = format!("nats://{address}");
        Self { url, server }
    }

    fn port(&self) -> String {
        let (_, port) = self.url.rsplit_once(':').unwrap();
        port.to_owned()
    }

    /// Kills the server, and waits until it is gone.
    fn kill(self) {
        signal(self.server.pid(), Signal::SIGKILL);
        self.server.wait();
    }
}

/// Starts a node with room for four workers.
fn start_node(scene: &Scene, url: &str, name: &str) -> Running {
    let mut command = scene.program(SWARM);
    make_node(&mut command, scene, url, name);
    command.args(["--max-workers", "4"]);
    scene.launch_command(&mut command)
}

/// Makes a command that ends in `swarm` run a node, with a home of its own as on another machine.
fn make_node(command: &mut Command, scene: &Scene, url: &str, name: &str) {
    let home = scene.path(name);
    fs::create_dir_all(&home).unwrap();

    command.args(["node", "--nats", url, "--name", name]);
    command.current_dir(&home);
    command.env("HOME", &home);
    command.env("SWARM_HOME", home.join("state"));
}

/// A repository in which an agent appends to the file `made`, and then reports on its checkout.
///
/// The gate holds the answer to its second call, which lies between the two. Each node that takes
/// the task over makes that call again, so the count of calls shows how far a failover has come.
fn held_job(gate: &Gate) -> Scene {
    let report = use_tools([bash("git status --short; cat made")]).after(gate);
    let scene = Scene::new(move |call| match call.turn {
        0 => use_tools([bash("cat notes.txt >> made")]),
        1 => report.clone(),
        _ => say(call.new_input.trim()),
    });
    scene.commit_all();
    scene
}

/// Starts the team in the background, quick to give up on a node, and a remote agent `w`.
#[track_caller]
fn start_with_remote_worker(scene: &Scene, url: &str) {
    scene.start_detached(&[
        "--nats",
        url,
        "--heartbeat-timeout",
        "3s",
        "--max-restarts",
        "100",
    ]);
    let task = spawn_remote(scene, "w");
    assert!(task.starts_with('r'), "{task}");
}

/// Starts a remote agent whose name is also its tag, and returns the id of its task.
#[track_caller]
fn spawn_remote(scene: &Scene, name: &str) -> String {
    let prompt = format!("[[{name}]]");
    scene.run_ok(&["spawn", "--name", name, "--isolation", "remote", &prompt])
}

/// Waits for `w`, and asserts that the [`held_job`] was done once and reported once.
#[track_caller]
fn assert_job_is_done_once(scene: &Scene) {
    // The last node saw the file as uncommitted work, wherever it was made.
    let notification = scene.run_ok(&["wait", "w"]);
    assert_contains(
        &notification,
        &["?? made\nthe word is quince", "<branch>swarm/t/w</branch>"],
    );

    // The branch has one commit on top of the first.
    assert_eq!(scene.git(&["show", "swarm/t/w:made"]), "the word is quince");
    assert_eq!(scene.git(&["rev-list", "--count", "swarm/t/w"]), "2");

    assert_eq!(scene.mailbox("user").len(), 1);
    let calls = scene.service.calls();
    let first_turns = calls.iter().filter(|call| call.turn == 0).count();
    assert_eq!(first_turns, 1);
}
