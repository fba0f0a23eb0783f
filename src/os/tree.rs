//! Finding and ending trees of processes, through `/proc`.
//!
//! A process can end between any two looks, and another user's is not ours to read. So a file of
//! `/proc` that cannot be read is no error here: it stands for a process that is gone, or that is
//! none of our business.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ffi::OsString;
use std::fs::{self, Metadata};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::{Duration, Instant};

use nix::sys::signal::{self, Signal};
use nix::unistd::Pid;
use tracing::{debug, warn};

use super::fs::is_same_file;
use crate::protocol::Name;

/// The environment variable that says whose a process is.
///
/// It is set for a worker and inherited by all that the worker starts, so that they can be found
/// once they are orphans.
pub const MARK: &str = "SWARM_AGENT";

/// A keeper's arguments, as `/proc` shows them.
const KEEPER_COMMAND_LINE: &[u8] = b"swarm\0keep\0";

/// How long a sweep waits for a process that the kernel will not let go.
const SWEEP_TIMEOUT: Duration = Duration::from_secs(5);
const SWEEP_POLL_INTERVAL: Duration = Duration::from_millis(1);

/// The value of [`MARK`] for one agent, or with `None` the prefix that all of a team's share.
pub fn mark(team_dir: &Path, agent: Option<&Name>) -> OsString {
    let mut mark = team_dir.as_os_str().to_owned();
    mark.push("#");
    if let Some(agent) = agent {
        mark.push(mark_end(agent));
    }
    mark
}

/// What an agent's mark has after its team's prefix.
pub fn mark_end(agent: &Name) -> String {
    // The closing `#` keeps one agent's mark from being a prefix of another's.
    format!("{agent}#")
}

/// Sends a signal to one process, if it is still there.
fn send(pid: u32, signal: Signal) {
    // The process may have ended by itself. Callers look at what is left, not at this result.
    let _ = signal::kill(Pid::from_raw(pid as i32), signal);
}

/// Ends a process at once, even one that is frozen.
pub fn kill(pid: u32) {
    send(pid, Signal::SIGKILL);
}

/// Ends the process group of a child of this process that has not been waited for.
pub fn kill_group(leader: u32) {
    // The group may have ended by itself.
    let _ = signal::killpg(Pid::from_raw(leader as i32), Signal::SIGKILL);
}

/// Asks a process to end. One that is frozen hears of it only after [`resume`].
pub fn terminate(pid: u32) {
    send(pid, Signal::SIGTERM);
}

/// Does to a process what Ctrl-C would.
pub fn interrupt(pid: u32) {
    send(pid, Signal::SIGINT);
}

/// Lets a process go on that someone has frozen.
pub fn resume(pid: u32) {
    send(pid, Signal::SIGCONT);
}

fn freeze(pid: u32) {
    send(pid, Signal::SIGSTOP);
}

/// Fails unless `/proc` numbers processes as this one does. Otherwise a signal to a pid from there
/// would hit some other process.
pub(super) fn check_proc() -> io::Result<()> {
    let own_entry = fs::read_link("/proc/self");
    if own_entry.is_ok_and(|entry| entry == Path::new(&std::process::id().to_string())) {
        return Ok(());
    }
    Err(io::Error::other(
        "/proc is missing, or is that of another pid namespace; mount one, as `unshare \
         --mount-proc` does",
    ))
}

/// The process that knows itself as `own_pid` and holds a lock on `file`, if it is in sight.
///
/// In a container, a process has another pid for itself than for those outside.
pub(super) fn find_locker(own_pid: u32, file: &Metadata) -> Option<u32> {
    let is_it = |&pid: &u32| innermost_pid(pid) == Some(own_pid) && has_locked(pid, file);
    if is_it(&own_pid) {
        return Some(own_pid);
    }
    ids_in("/proc").into_iter().find(is_it)
}

fn innermost_pid(pid: u32) -> Option<u32> {
    status_row(pid, "NSpid:")?
        .split_whitespace()
        .last()?
        .parse()
        .ok()
}

fn has_locked(pid: u32, file: &Metadata) -> bool {
    ids_in(&format!("/proc/{pid}/fd")).into_iter().any(|fd| {
        let opened = fs::metadata(format!("/proc/{pid}/fd/{fd}"));
        let details = || fs::read_to_string(format!("/proc/{pid}/fdinfo/{fd}"));
        opened.is_ok_and(|opened| is_same_file(&opened, file))
            && details().is_ok_and(|details| details.contains("\nlock:"))
    })
}

/// What follows `start` in a row of a process's status.
fn status_row(pid: u32, start: &str) -> Option<String> {
    let status = fs::read(format!("/proc/{pid}/status")).ok()?;
    let status = String::from_utf8_lossy(&status);
    let row = status.lines().find_map(|line| line.strip_prefix(start))?;
    Some(row.trim().to_owned())
}

/// Whether a process runs. One that has ended and waits to be collected does not.
pub fn is_alive(pid: u32) -> bool {
    parent_of(pid).is_some()
}

/// Whether a process has been sent SIGKILL. The kernel may need a while to take it down.
pub(super) fn is_killed(pid: u32) -> bool {
    let pending = status_row(pid, "ShdPnd:").and_then(|mask| u64::from_str_radix(&mask, 16).ok());
    let sigkill_bit = 1 << (Signal::SIGKILL as u32 - 1);
    pending.is_some_and(|mask| mask & sigkill_bit != 0)
}

/// The parent of a process, or `None` if the process has ended, collected or not.
fn parent_of(pid: u32) -> Option<u32> {
    // The file reads `PID (NAME) STATE PARENT ...`, and the name can hold any bytes.
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    let name_end = memchr::memrchr(b')', &stat)?;
    let after_name = str::from_utf8(&stat[name_end + 1..]).ok()?;

    let mut fields = after_name.split_whitespace();
    let state = fields.next()?;
    let parent = fields.next()?;
    let is_zombie_or_dead = matches!(state, "Z" | "X");
    if is_zombie_or_dead {
        return None;
    }
    parent.parse().ok()
}

/// The ids of the processes or threads that a folder of `/proc` lists.
fn ids_in(folder: &str) -> Vec<u32> {
    let Ok(entries) = fs::read_dir(folder) else {
        return Vec::new();
    };
    entries
        .flatten()
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
        .collect()
}

/// The processes whose parent is `pid`.
pub fn children(pid: u32) -> Vec<u32> {
    let kernel_lists_children = Path::new("/proc/thread-self/children").exists();
    if !kernel_lists_children {
        let mut processes = ids_in("/proc");
        processes.retain(|&other| parent_of(other) == Some(pid));
        return processes;
    }

    let mut children = Vec::new();
    for thread in ids_in(&format!("/proc/{pid}/task")) {
        let Ok(list) = fs::read_to_string(format!("/proc/{pid}/task/{thread}/children")) else {
            continue;
        };
        let ids = list.split_whitespace();
        children.extend(ids.filter_map(|id| id.parse::<u32>().ok()));
    }
    children
}

/// Every process below `root`, each after its parent.
pub(super) fn descendants(root: u32) -> Vec<u32> {
    let mut found = children(root);
    let mut next = 0;
    while let Some(&pid) = found.get(next) {
        found.extend(children(pid));
        next += 1;
    }
    found
}

/// Ends every process whose mark starts with one of `marks`, and everything below them.
///
/// This process and those above it are spared. It blocks until the others are gone, or for five
/// seconds if the kernel will not let one go.
pub fn sweep(marks: &[OsString]) {
    let deadline = Instant::now() + SWEEP_TIMEOUT;
    let spared = self_and_ancestors();

    while Instant::now() < deadline {
        let roots = topmost_marked(marks, &spared);
        if roots.is_empty() {
            return;
        }
        debug!(?roots, "ending processes that were left behind");

        // The roots go last. Until then, orphans that have cleared their environment still hang
        // below them, and can be found.
        for &root in &roots {
            hold_in_place(root);
        }
        let below_roots = || roots.iter().copied().flat_map(descendants).collect();
        kill_until_gone(below_roots, deadline);
        kill_until_gone(|| roots.clone(), deadline);
    }
    warn!(?marks, "some processes did not end in time");
}

/// Keeps a process from starting others, and from ending before those below it.
///
/// A keeper starts only its command and outlasts it, so it is left to run. If this process were
/// killed now, a frozen keeper would never end that command.
fn hold_in_place(pid: u32) {
    let command_line = fs::read(format!("/proc/{pid}/cmdline"));
    let is_keeper = command_line.is_ok_and(|line| line == KEEPER_COMMAND_LINE);
    if !is_keeper {
        freeze(pid);
    }
}

fn self_and_ancestors() -> HashSet<u32> {
    std::iter::successors(Some(std::process::id()), |&pid| parent_of(pid)).collect()
}

/// The processes that bear one of `marks` and whose parent is not another of them.
fn topmost_marked(marks: &[OsString], spared: &HashSet<u32>) -> Vec<u32> {
    let mut parent_by_pid = HashMap::new();
    for pid in ids_in("/proc") {
        if !spared.contains(&pid)
            && has_mark(pid, marks)
            && let Some(parent) = parent_of(pid)
        {
            parent_by_pid.insert(pid, parent);
        }
    }

    parent_by_pid
        .iter()
        .filter(|(_, parent)| !parent_by_pid.contains_key(parent))
        .map(|(&pid, _)| pid)
        .collect()
}

fn has_mark(pid: u32, marks: &[OsString]) -> bool {
    let Ok(environment) = fs::read(format!("/proc/{pid}/environ")) else {
        return false;
    };
    let mut variables = environment.split(|&byte| byte == 0);
    let Some(own_mark) = variables.find_map(mark_in) else {
        return false;
    };
    marks
        .iter()
        .any(|mark| own_mark.starts_with(mark.as_bytes()))
}

/// The value in `NAME=value`, if the name is [`MARK`].
fn mark_in(variable: &[u8]) -> Option<&[u8]> {
    variable.strip_prefix(MARK.as_bytes())?.strip_prefix(b"=")
}

/// Kills all that `find` returns, and asks again, since a process can fork until it dies.
fn kill_until_gone(find: impl Fn() -> Vec<u32>, deadline: Instant) {
    let mut remaining = BTreeSet::new();
    loop {
        remaining.extend(find());
        remaining.retain(|&pid| is_alive(pid));
        for &pid in &remaining {
            kill(pid);
        }

        if remaining.is_empty() || Instant::now() > deadline {
            return;
        }
        std::thread::sleep(SWEEP_POLL_INTERVAL);
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;
    use std::os::unix::process::{CommandExt, ExitStatusExt};
    use std::process::{Child, Command, Stdio};

    use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid};

    use super::*;

    fn sleeper() -> Child {
        Command::new("sleep").arg("30").spawn().unwrap()
    }

    #[test]
    fn a_frozen_process_can_be_killed() {
        let mut child = sleeper();
        assert!(is_alive(child.id()));

        freeze(child.id());
        kill(child.id());

        let status = child.wait().unwrap();
        assert_eq!(status.signal(), Some(Signal::SIGKILL as i32));
        assert!(!is_alive(child.id()));
    }

    /// Whether `hold_in_place` freezes a process with the command line `swarm ARGUMENT`.
    fn is_frozen_by_a_sweep(argument: &str) -> bool {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join(argument), "echo; read line").unwrap();
        let mut shell = Command::new("/bin/bash");
        shell.arg0("swarm").arg(argument).current_dir(&folder);
        shell.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = shell.spawn().unwrap();
        child.stdout.take().unwrap().read_exact(&mut [0]).unwrap();

        hold_in_place(child.id());
        drop(child.stdin.take());

        let pid = Id::Pid(Pid::from_raw(child.id() as i32));
        let changes = WaitPidFlag::WEXITED | WaitPidFlag::WSTOPPED | WaitPidFlag::WNOWAIT;
        let status = waitid(pid, changes).unwrap();
        child.kill().unwrap();
        child.wait().unwrap();
        matches!(status, WaitStatus::Stopped(..))
    }

    #[test]
    fn a_sweep_freezes_no_keeper() {
        assert!(!is_frozen_by_a_sweep("keep"));
        assert!(is_frozen_by_a_sweep("worker"));
    }

    #[test]
    fn a_process_counts_as_killed_from_the_moment_of_the_signal() {
        let mut child = sleeper();
        assert!(!is_killed(child.id()));

        kill(child.id());

        assert!(is_killed(child.id()));
        child.wait().unwrap();
    }

    #[test]
    fn a_frozen_process_terminates_once_it_is_resumed() {
        let mut child = sleeper();

        freeze(child.id());
        terminate(child.id());
        resume(child.id());

        let status = child.wait().unwrap();
        assert_eq!(status.signal(), Some(Signal::SIGTERM as i32));
    }
}
