//! Finding, weighing and ending trees of processes, through `/proc`.

use std::collections::{HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::{Duration, Instant};

use nix::sys::signal::{self, Signal};
use nix::unistd::Pid;

use crate::protocol::Name;

/// Set for a worker and inherited by all that it starts, so that they can be found once they are orphans.
pub const MARK: &str = "SWARM_AGENT";

/// The value of [`MARK`] for one agent, or with `None` the prefix that all of a team's share.
pub fn mark(team_dir: &Path, agent: Option<&Name>) -> OsString {
    let mut mark = team_dir.as_os_str().to_owned();
    mark.push(format!("#{}", agent.map(mark_end).unwrap_or_default()));
    mark
}

/// What an agent's mark has after that prefix.
pub fn mark_end(agent: &Name) -> String {
    format!("{agent}#")
}

pub fn send(pid: u32, signal: Signal) {
    // It may have ended by itself; callers look at what is left, not at this result.
    let _ = signal::kill(Pid::from_raw(pid as i32), signal);
}

/// Ends a process at once, even one that is frozen.
pub fn kill(pid: u32) {
    send(pid, Signal::SIGKILL);
}

/// Asks a process to end. One that is frozen hears of it only after [`resume`].
pub fn terminate(pid: u32) {
    send(pid, Signal::SIGTERM);
}

/// Lets a process go on that someone has frozen.
pub fn resume(pid: u32) {
    send(pid, Signal::SIGCONT);
}

pub fn is_alive(pid: u32) -> bool {
    parent_of(pid).is_some()
}

/// `None` for a process that has ended, collected or not.
fn parent_of(pid: u32) -> Option<u32> {
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    let mut fields = str::from_utf8(&stat[memchr::memrchr(b')', &stat)? + 1..])
        .ok()?
        .split_whitespace();
    fields.next().filter(|state| !matches!(*state, "Z" | "X"))?;
    fields.next()?.parse().ok()
}

fn numbers_in(folder: &str) -> impl Iterator<Item = u32> + use<> {
    fs::read_dir(folder)
        .into_iter()
        .flatten()
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
}

pub fn children(pid: u32) -> Vec<u32> {
    if !Path::new("/proc/thread-self/children").exists() {
        return numbers_in("/proc")
            .filter(|other| parent_of(*other) == Some(pid))
            .collect();
    }
    let lists = numbers_in(&format!("/proc/{pid}/task")).filter_map(|thread| {
        fs::read_to_string(format!("/proc/{pid}/task/{thread}/children")).ok()
    });
    lists
        .flat_map(|list| {
            list.split_whitespace()
                .filter_map(|child| child.parse().ok())
                .collect::<Vec<_>>()
        })
        .collect()
}

/// The process itself, then everything below it.
fn family(root: u32) -> Vec<u32> {
    let (mut found, mut next) = (vec![root], 0);
    while let Some(&pid) = found.get(next) {
        found.extend(children(pid));
        next += 1;
    }
    found
}

/// The bytes that these processes and all below them use, if that is more than `limit`.
pub fn memory_above(roots: &[u32], limit: u64) -> Option<u64> {
    // The first figure is cheap, but counts shared pages once for each process.
    let at_most: u64 = roots
        .iter()
        .map(|root| total(*root, "status", &["RssAnon", "RssShmem", "VmSwap"]))
        .sum();
    (at_most > limit)
        .then(|| roots.iter().copied().map(memory).sum())
        .filter(|bytes| *bytes > limit)
}

pub fn memory(root: u32) -> u64 {
    total(root, "smaps_rollup", &["Pss_Anon", "Pss_Shmem", "SwapPss"])
}

fn total(root: u32, file: &str, fields: &[&str]) -> u64 {
    let texts = family(root)
        .into_iter()
        .filter_map(|pid| fs::read_to_string(format!("/proc/{pid}/{file}")).ok());
    texts.map(|text| kibibytes(&text, fields) * 1024).sum()
}

fn kibibytes(table: &str, fields: &[&str]) -> u64 {
    let rows = table
        .lines()
        .filter_map(|row| row.split_once(':'))
        .filter(|(field, _)| fields.contains(field));
    rows.filter_map(|(_, value)| value.split_whitespace().next()?.parse::<u64>().ok())
        .sum()
}

/// Ends every process whose mark starts with one of these, and everything below them. Returns once
/// they are gone, or after five seconds for one that the kernel will not let go.
pub fn sweep(marks: &[OsString]) {
    let deadline = Instant::now() + Duration::from_secs(5);
    let own_line: HashSet<u32> =
        std::iter::successors(Some(std::process::id()), |pid| parent_of(*pid)).collect();
    while Instant::now() < deadline {
        let marked: HashMap<u32, u32> = numbers_in("/proc")
            .filter(|pid| !own_line.contains(pid) && bears(*pid, marks))
            .filter_map(|pid| Some((pid, parent_of(pid)?)))
            .collect();
        if marked.is_empty() {
            return;
        }
        // The topmost go last: until then, orphans that cleared their environment still hang below them.
        let topmost: Vec<u32> = marked
            .keys()
            .copied()
            .filter(|pid| !marked.contains_key(&marked[pid]))
            .collect();
        topmost.iter().for_each(|pid| send(*pid, Signal::SIGSTOP));
        end_all(deadline, || {
            topmost
                .iter()
                .flat_map(|pid| family(*pid).split_off(1))
                .collect()
        });
        end_all(deadline, || topmost.clone());
    }
}

fn end_all(deadline: Instant, find: impl Fn() -> Vec<u32>) {
    let mut doomed = Vec::new();
    loop {
        doomed.extend(find());
        doomed.sort_unstable();
        doomed.dedup();
        doomed.retain(|pid| is_alive(*pid));
        doomed.iter().for_each(|pid| send(*pid, Signal::SIGKILL));
        if doomed.is_empty() || Instant::now() > deadline {
            return;
        }
        std::thread::sleep(Duration::from_millis(1));
    }
}

fn bears(pid: u32, marks: &[OsString]) -> bool {
    let environment = fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
    let value = environment
        .split(|byte| *byte == 0)
        .find_map(|pair| pair.strip_prefix(MARK.as_bytes())?.strip_prefix(b"="));
    value.is_some_and(|value| {
        marks
            .iter()
            .any(|mark| value.starts_with(OsStr::as_bytes(mark)))
    })
}
