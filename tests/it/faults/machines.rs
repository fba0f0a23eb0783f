//! Odd machines and moments: containers, limits, and folders and terminals that go away.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;

use super::HeldWorker;
use crate::support::*;

/// Runs what follows as the first process of a new pid namespace.
const CONTAINER: &str = "unshare --map-root-user --pid --fork --mount-proc";

fn coordinator_pid(scene: &Scene) -> u32 {
    let teams = parse_json(&scene.run_ok(&["teams", "--json"]));
    teams[0]["pid"].as_u64().unwrap() as u32
}

fn wait_for_lead(scene: &Scene) {
    wait_for("the team", || scene.team_path("team.json").exists());
    scene.wait_for_pid("lead");
}

#[test]
fn as_a_first_process_it_collects_orphans_and_is_stopped_from_outside() {
    let command = bash("setsid sleep 300 & sleep 301");
    let scene = Scene::scripted([("w", vec![use_tools([command])])]);
    let container = scene.launch_command(&mut scene.shell(&format!("{CONTAINER} {SWARM} start")));
    wait_for_lead(&scene);
    scene.run_ok(&["spawn", "--name", "w", "[[w]]"]);
    wait_for("the command", || scene.is_running("sleep 301"));
    let pids = Vec::from_iter(scene.processes().iter().map(|process| process.pid));

    scene.run_ok(&["kill", "w"]);

    let is_zombie = |pid: &u32| {
        fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| stat.contains(") Z "))
    };
    wait_for("the orphans to be collected", || {
        !pids.iter().any(is_zombie)
    });
    scene.run_ok(&["stop"]);
    container.finish(0);
}

#[test]
fn a_stop_from_another_container_spares_the_process_with_the_coordinators_pid() {
    let scene = Scene::unscripted();
    let container = scene.launch_command(&mut scene.shell(&format!("{CONTAINER} {SWARM} start")));
    wait_for_lead(&scene);
    assert_eq!(coordinator_pid(&scene), 2);

    let script = format!("sleep 300 & {SWARM} stop && kill -0 2 && echo $! lives");
    let mut other = scene.shell(&format!("{CONTAINER} sh -c '{script}'"));

    assert_eq!(
        scene.launch_command(&mut other).finish(0).stdout.trim(),
        "2 lives"
    );
    container.finish(0);
}

#[test]
fn a_start_from_another_container_is_refused() {
    let scene = Scene::unscripted();
    scene.run_ok(&["start", "--detach"]);
    let mut other = scene.shell(&format!("{CONTAINER} {SWARM} start --detach"));

    let refused = scene.launch_command(&mut other).finish(1);

    assert_contains(&refused.stderr, &["is already running"]);
}

#[test]
fn commands_get_no_settings_for_the_c_library_but_the_users() {
    for users in ["", "glibc.malloc.arena_max=2"] {
        let scene = Scene::unscripted();
        let mut start = scene.shell(&format!("{SWARM} start --detach"));
        if !users.is_empty() {
            start.env("GLIBC_TUNABLES", users);
        }
        scene.launch_command(&mut start).finish(0);

        let show = "echo \"[$GLIBC_TUNABLES]\"";
        let task = scene.run_ok(&["spawn", "--bash", show]);

        let shown = scene.run_ok(&["wait", task.trim()]);
        assert_contains(&shown, &[&format!("[{users}]")]);
    }
}

#[test]
fn the_proc_of_another_namespace_is_refused() {
    let scene = Scene::unscripted();
    let mut command = scene.shell(&format!(
        "unshare --map-root-user --pid --fork {SWARM} start"
    ));

    let refused = scene.launch_command(&mut command).finish(1);

    assert_contains(&refused.stderr, &["is that of another pid namespace"]);
}

#[test]
fn a_team_whose_folder_is_moved_stops() {
    let scene = Scene::unscripted();
    let coordinator = scene.launch(&["start"]);
    wait_for_lead(&scene);

    fs::rename(scene.team_path(""), scene.path("moved")).unwrap();

    assert_contains(
        &coordinator.finish(1).stderr,
        &["was deleted, moved or replaced"],
    );
    wait_for("the workers to end", || scene.processes().is_empty());
}

#[test]
fn a_workspace_that_is_moved_is_not_made_anew_and_the_work_goes_on_once_it_is_back() {
    let gate = Gate::default();
    let replies = vec![
        use_tools([write("sub/a.txt", "x")]).after(&gate),
        use_tools([write("b.txt", "x")]),
        say("done").after(&Gate::default()),
    ];
    let scene = Scene::scripted([("lead", replies)]);
    let coordinator = scene.launch(&["start", "--mode", "recursive", "[[lead]]"]);
    scene.wait_for_calls(1);

    fs::rename(&scene.work, scene.path("moved")).unwrap();
    gate.open();

    assert_contains(&coordinator.finish(1).stderr, &["the workspace", "is gone"]);
    assert!(!scene.work.exists());
    fs::rename(scene.path("moved"), &scene.work).unwrap();
    assert_eq!(scene.ps_row("lead")["status"], "pending");
}

#[test]
fn a_home_that_is_not_utf8_is_refused_at_once() {
    let scene = Scene::unscripted();
    let mut command = scene.command(&["start", "go"]);
    command.env(
        "SWARM_HOME",
        scene.path("").join(OsStr::from_bytes(b"h\xe9")),
    );

    let refused = scene.launch_command(&mut command).finish(2);

    assert_contains(&refused.stderr, &["is not UTF-8; set SWARM_HOME"]);
}

#[test]
fn a_command_says_that_it_waits_for_a_frozen_coordinator_and_goes_on_when_that_does() {
    let HeldWorker { scene, gate } = HeldWorker::start(&[]);
    let pid = coordinator_pid(&scene);
    signal(pid, Signal::SIGSTOP);

    let waiting = scene.launch(&["wait", "w"]);
    let advice = format!("kill -CONT {pid}");
    wait_for("the warning", || waiting.output_so_far().contains(&advice));

    signal(pid, Signal::SIGCONT);
    gate.open();
    assert_contains(&waiting.finish(0).stdout, &["<result>done</result>"]);
}

#[test]
fn a_map_that_hosts_the_team_stays_for_another() {
    let first_gate = Gate::default();
    let second_gate = Gate::default();
    let scene = Scene::scripted([
        ("a", vec![say("first result").after(&first_gate)]),
        ("b", vec![say("second result").after(&second_gate)]),
    ]);
    let first = scene.launch(&["map", "[[a]] {}", "x"]);
    scene.wait_for_calls(1);
    let second = scene.launch(&["map", "[[b]] {}", "y"]);
    scene.wait_for_calls(2);

    first_gate.open();
    wait_for("the first to stay", || {
        first.output_so_far().contains("stays until")
    });
    second_gate.open();

    assert_contains(&second.finish(0).stdout, &["second result"]);
    assert_contains(&first.finish(0).stdout, &["first result"]);
    assert_eq!(scene.service.call_count(), 2);
}

#[test]
fn maps_that_begin_at_the_same_moment_all_finish() {
    let scene = Scene::new(|_| say("done"));

    let maps = ["a", "b", "c", "d", "e", "f"].map(|item| scene.launch(&["map", item, "1", "2"]));

    for map in maps {
        assert_eq!(occurrences(&map.finish(0).stdout, "done"), 2);
    }
    assert_eq!(scene.service.call_count(), 12);
}

#[test]
fn a_step_that_floods_standard_error_has_a_bounded_log_and_shows_the_true_end() {
    let scene = Scene::unscripted();
    let script = "head -c 80000000 /dev/zero >&2; echo the cause >&2; exit 1";
    scene.write_file("flood.yaml", format!("steps:\n  a: {{run: '{script}'}}\n"));

    let failed = scene.run(&["run", "flood.yaml"], 1);

    assert_contains(&failed.stderr, &["the cause"]);
    for log in fs::read_dir(scene.team_path("logs")).unwrap() {
        assert!(log.unwrap().metadata().unwrap().len() <= 72 << 20);
    }
}

#[test]
fn the_chat_and_top_end_when_their_terminal_goes_away_without_a_signal() {
    for command in ["start", "top"] {
        let mut scene = Scene::unscripted();
        scene.set_env("TERM", "xterm");
        if command == "top" {
            scene.start_detached(&[]);
        }
        let terminal = nix::pty::openpty(None, None).unwrap();
        let mut screen = fs::File::from(terminal.master);
        nix::fcntl::fcntl(&screen, nix::fcntl::F_SETFD(nix::fcntl::FdFlag::FD_CLOEXEC)).unwrap();
        let mut swarm = scene.command(&[command]);
        swarm.stdin(terminal.slave.try_clone().unwrap());
        let mut child = swarm.stdout(terminal.slave).spawn().unwrap();
        std::io::Read::read_exact(&mut screen, &mut [0]).unwrap();

        drop(screen);

        wait_for(command, || child.try_wait().unwrap().is_some());
    }
}
