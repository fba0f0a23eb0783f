//! A coordinator that ends in the middle of the work, alone or with the rest of its team.

use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;

use super::{HalfwayTeam, HeldWorker, assert_nothing_was_repeated};
use crate::support::*;

#[test]
fn an_answer_that_no_worker_could_take_outlives_the_coordinator() {
    let HeldWorker { scene, gate } = HeldWorker::start(&[]);
    signal(scene.wait_for_pid("w"), Signal::SIGSTOP);
    gate.open();
    wait_for("the answer", || scene.ps_row("w")["turns"] == 2);

    scene.run_ok(&["stop"]);
    let notification = scene.run_ok(&["resume"]);

    assert_eq!(elements(&notification, "result"), ["done"]);
    assert_eq!(
        scene.service.call_count(),
        2,
        "the answer was paid for once"
    );
}

#[test]
fn however_the_coordinator_ends_nothing_is_left_and_resume_finishes() {
    for (ending, expected_code) in [
        (Signal::SIGKILL, None),
        (Signal::SIGINT, Some(EXIT_INTERRUPTED)),
        (Signal::SIGTERM, Some(EXIT_INTERRUPTED)),
    ] {
        let HalfwayTeam { scene, coordinator } = HalfwayTeam::start();

        signal(coordinator.pid(), ending);
        assert_eq!(coordinator.wait().code, expected_code);
        wait_for("every process to go", || scene.processes().is_empty());
        assert_eq!(scene.ps_row("slow")["status"], "pending");

        assert_eq!(scene.run_ok(&["resume"]), "all done");
        assert_nothing_was_repeated(&scene);
    }
}

#[test]
fn resume_first_ends_what_survived_a_kill_of_every_swarm_process() {
    let HalfwayTeam { scene, coordinator } = HalfwayTeam::start();
    let mut swarm_processes = scene.processes();
    swarm_processes.retain(|process| process.command_line.contains("swarm "));

    // All are frozen first, so that none can clean up after another. Some die along with their
    // parents before their turn comes.
    for process in &swarm_processes {
        signal_if_alive(process.pid, Signal::SIGSTOP);
    }
    for process in &swarm_processes {
        signal_if_alive(process.pid, Signal::SIGKILL);
    }
    coordinator.wait();

    assert_eq!(scene.run_ok(&["resume"]), "all done");
    assert_nothing_was_repeated(&scene);
}

/// SIGTERM to a worker alone kills its task, but a system that shuts down sends it to everything.
#[test]
fn a_shutdown_that_signals_the_workers_too_leaves_them_resumable() {
    let HalfwayTeam { scene, coordinator } = HalfwayTeam::start();
    let worker_pid = scene.wait_for_pid("slow");

    // The coordinator is frozen meanwhile, so that it learns of both signals at once.
    signal(coordinator.pid(), Signal::SIGSTOP);
    signal(worker_pid, Signal::SIGTERM);
    signal(coordinator.pid(), Signal::SIGTERM);
    signal(coordinator.pid(), Signal::SIGCONT);
    coordinator.finish(EXIT_INTERRUPTED);

    assert_eq!(scene.run_ok(&["resume"]), "all done");
    assert_nothing_was_repeated(&scene);
}

#[test]
fn frozen_keepers_end_their_commands_when_the_coordinator_dies() {
    let HalfwayTeam { scene, coordinator } = HalfwayTeam::start();
    for process in scene.processes() {
        if process.command_line == "swarm keep" {
            signal_if_alive(process.pid, Signal::SIGSTOP);
        }
    }

    signal(coordinator.pid(), Signal::SIGKILL);

    wait_for("the team to go", || scene.processes().is_empty());
}

/// A coordinator can die before its template has begun to run. A worker made after that would never
/// be told to end.
#[test]
fn a_template_that_has_lost_its_coordinator_makes_no_worker() {
    let scene = Scene::unscripted();
    let (_, templates_end) = UnixStream::pair().unwrap();
    // This process stands for the coordinator, and the shell for whoever has adopted the template.
    let mut adopter = scene.shell(r#""$0" template; exit $?"#);
    adopter.env("SWARM_AGENT", " ".repeat(1000));
    adopter.stdin(OwnedFd::from(templates_end));

    let template = scene.launch_command(&mut adopter).finish(EXIT_FAILED);

    assert_contains(&template.stderr, &["coordinator has gone"]);
}
