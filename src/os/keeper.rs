//! The small process that stands between a worker and each of its commands.
//!
//! It adopts every orphan of the command, so nothing escapes by `setsid` or `&`, and it ends them
//! all when its socket closes: because the worker said so, or because the worker is dead.

use std::io::{self, BufRead, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::prctl;
use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::SignalFd;
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::{Pid, setsid};
use serde::{Deserialize, Serialize};

use super::{process, tree};
use crate::protocol::Exit;

/// The line that a keeper reads first. It answers with the command's [`Exit`].
#[derive(Debug, Serialize, Deserialize)]
pub struct Job {
    pub script: String,
    pub folder: PathBuf,
}

pub fn run() -> io::Result<()> {
    process::set_name(c"swarm-keeper");
    // With no terminal, a command that wants a password fails instead of waiting.
    setsid()?;
    prctl::set_child_subreaper(true)?;
    let link = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let mut line = String::new();
    io::BufReader::new(&link).read_line(&mut line)?;

    let watched = SigSet::from_iter([Signal::SIGCHLD, Signal::SIGTERM, Signal::SIGINT, Signal::SIGHUP]);
    watched.thread_block()?;
    let signals = SignalFd::new(&watched)?;
    match start(&serde_json::from_str(&line)?) {
        Ok(shell) => {
            let watching = watch(shell, &link, &signals);
            end_everything();
            watching
        }
        Err(error) => report(&link, &Exit::NotStarted(error.to_string())),
    }
}

#[allow(unsafe_code)]
fn start(job: &Job) -> io::Result<Pid> {
    let mut shell = Command::new("bash");
    shell.arg("-c").arg(&job.script).current_dir(&job.folder).stdin(Stdio::null()).process_group(0);
    // SAFETY: the keeper has one thread, and the closure makes two system calls and allocates nothing.
    unsafe {
        shell.pre_exec(|| {
            SigSet::empty().thread_set_mask()?;
            process::die_with_parent()
        });
    }
    Ok(Pid::from_raw(shell.spawn()?.id() as i32))
}

/// Returns when no process is left, or when those that are must end.
fn watch(shell: Pid, link: &UnixStream, signals: &SignalFd) -> io::Result<()> {
    loop {
        match waitpid(None, Some(WaitPidFlag::WNOHANG)) {
            Ok(WaitStatus::Exited(pid, code)) if pid == shell => report(link, &Exit::Code(code))?,
            Ok(WaitStatus::Signaled(pid, signal, _)) if pid == shell => {
                report(link, &Exit::Signal(signal.to_string()))?
            }
            Ok(WaitStatus::StillAlive) => {
                let mut ready = [link.as_fd(), signals.as_fd()].map(|fd| PollFd::new(fd, PollFlags::POLLIN));
                poll(&mut ready, PollTimeout::NONE)?;
                if ready[0].any() != Some(false)
                    || signals.read_signal()?.is_some_and(|signal| signal.ssi_signo != Signal::SIGCHLD as u32)
                {
                    return Ok(());
                }
            }
            Err(Errno::ECHILD) => return Ok(()),
            _ => {}
        }
    }
}

/// Each child's children become ours as it dies, so this reaches the whole tree.
fn end_everything() {
    while waitpid(None, Some(WaitPidFlag::WNOHANG)) != Err(Errno::ECHILD) {
        let children = tree::children(std::process::id());
        children.iter().for_each(|child| tree::send(*child, Signal::SIGKILL));
        for child in children {
            let _ = waitpid(Pid::from_raw(child as i32), None);
        }
    }
}

fn report(mut link: &UnixStream, exit: &Exit) -> io::Result<()> {
    link.write_all(format!("{}\n", serde_json::to_string(exit)?).as_bytes())
}
