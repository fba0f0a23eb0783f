//! Finding a scene's processes, and sending them signals.

use std::fs;

use nix::errno::Errno;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::scene::{MARKER_VARIABLE, Scene};
use super::wait::wait_for;

/// A live process that a scene started, directly or through others.
#[derive(Debug, PartialEq)]
pub struct Process {
    pub pid: u32,
    /// The program and its arguments, joined by spaces.
    pub command_line: String,
}

impl Scene {
    /// Lists the scene's live processes. Orphans are among them, since they keep the environment.
    pub fn processes(&self) -> Vec<Process> {
        let marker = format!("{MARKER_VARIABLE}={}\0", self.env[MARKER_VARIABLE]);

        let mut processes = Vec::new();
        for pid in all_pids() {
            if read_proc_file(pid, "environ").contains(&marker) {
                let args = read_proc_file(pid, "cmdline");
                let command_line = args.replace('\0', " ").trim().to_owned();
                processes.push(Process { pid, command_line });
            }
        }
        processes
    }

    /// Says whether one of the scene's processes has exactly this command line.
    pub fn is_running(&self, command_line: &str) -> bool {
        let processes = self.processes();
        processes
            .iter()
            .any(|process| process.command_line == command_line)
    }

    /// Kills the scene's processes until none is left, since a coordinator restarts its workers.
    pub fn kill_all_processes(&self) {
        let mut killed = Vec::new();
        loop {
            let survivors = self.processes();
            if survivors.is_empty() {
                break;
            }
            for process in survivors {
                signal_if_alive(process.pid, Signal::SIGKILL);
                killed.push(process.pid);
            }
        }

        // A process that is dying loses its environment before it lets go of its locks.
        wait_for("the killed processes to end", || {
            killed.iter().copied().all(has_ended)
        });
    }
}

/// Sends a signal to a process that must exist.
#[track_caller]
pub fn signal(pid: u32, signal: Signal) {
    kill(Pid::from_raw(pid as i32), signal).unwrap();
}

/// Sends a signal to a process that may have ended already.
pub fn signal_if_alive(pid: u32, signal: Signal) {
    match kill(Pid::from_raw(pid as i32), signal) {
        Ok(()) | Err(Errno::ESRCH) => {}
        Err(error) => panic!("cannot send {signal} to {pid}: {error}"),
    }
}

/// Says whether a process is gone or is a zombie.
fn has_ended(pid: u32) -> bool {
    let status = read_proc_file(pid, "status");
    status.is_empty() || status.contains("\nState:\tZ")
}

fn all_pids() -> Vec<u32> {
    let mut pids = Vec::new();
    // An entry that cannot be read belongs to a process that has just ended.
    for entry in fs::read_dir("/proc").unwrap().flatten() {
        if let Ok(pid) = entry.file_name().to_string_lossy().parse() {
            pids.push(pid);
        }
    }
    pids
}

/// Reads a file about a process. It is empty for one that has ended or is another user's.
fn read_proc_file(pid: u32, name: &str) -> String {
    let bytes = fs::read(format!("/proc/{pid}/{name}")).unwrap_or_default();
    String::from_utf8_lossy(&bytes).into_owned()
}
