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
use nix::unistd::{ForkResult, Pid, fork, setsid};
use serde::{Deserialize, Serialize};

use super::namespaces::{self, Namespaces};
use super::sandbox::Sandbox;
use super::{process, tree};
use crate::protocol::Exit;

/// The line that a keeper reads first. It answers with the command's [`Exit`].
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Program {
    pub words: Vec<String>,
    pub folder: PathBuf,
    pub environment: Vec<(String, String)>,
    pub sandbox: Option<Sandbox>,
    /// Its standard output is a socket, which is also its input.
    pub converses: bool,
}

pub fn run() -> io::Result<()> {
    process::set_name(c"swarm-keeper");
    // With no terminal, a command that wants a password fails instead of waiting.
    setsid()?;
    prctl::set_child_subreaper(true)?;
    wake_with_parents_death()?;
    let link = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let mut line = String::new();
    io::BufReader::new(&link).read_line(&mut line)?;
    let watched = SigSet::from_iter([
        Signal::SIGCHLD,
        Signal::SIGTERM,
        Signal::SIGINT,
        Signal::SIGHUP,
    ]);
    watched.thread_block()?;
    let program: Program = serde_json::from_str(&line)?;
    match program
        .sandbox
        .as_ref()
        .map_or(Ok(()), move_in)
        .and_then(|()| start(program))
    {
        Ok(shell) => {
            let watching = watch(shell, &link, &SignalFd::new(&watched)?);
            // When the first process of a namespace exits, the kernel sees to the rest.
            if std::process::id() != 1 {
                end_everything();
            }
            watching
        }
        Err(error) => report(&link, &Exit::NotStarted(error.to_string())),
    }
}

/// A keeper that someone has frozen must still see its socket close.
fn wake_with_parents_death() -> nix::Result<()> {
    prctl::set_pdeathsig(Signal::SIGCONT)
}

/// Goes on as the first process of the sandbox's namespaces, if it has any. The process outside only waits.
#[allow(unsafe_code)]
fn move_in(sandbox: &Sandbox) -> io::Result<()> {
    let Some(address) = &sandbox.namespaces else {
        return Ok(());
    };
    Namespaces::open(address)?.enter(sandbox.network)?;
    // SAFETY: the keeper has one thread, so the child inherits no lock that is held.
    if let ForkResult::Parent { child } = unsafe { fork() }? {
        // Entering the namespaces has cleared it.
        wake_with_parents_death()?;
        loop {
            match waitpid(child, Some(WaitPidFlag::WUNTRACED))? {
                WaitStatus::Stopped(..) => tree::send(child.as_raw() as u32, Signal::SIGCONT),
                ended => std::process::exit(i32::from(ended != WaitStatus::Exited(child, 0))),
            }
        }
    }
    process::die_with_parent()?;
    namespaces::arrange_mounts(sandbox)
        .map_err(|error| io::Error::other(format!("cannot set up the sandbox: {error}")))
}

#[allow(unsafe_code)]
fn start(
    Program {
        words,
        folder,
        environment,
        sandbox,
        converses,
    }: Program,
) -> io::Result<Pid> {
    let (name, arguments) = words.split_first().ok_or(io::ErrorKind::InvalidInput)?;
    let input = if converses {
        io::stdout().as_fd().try_clone_to_owned()?.into()
    } else {
        Stdio::null()
    };
    let mut command = Command::new(name);
    command
        .args(arguments)
        .current_dir(folder)
        .envs(environment)
        .stdin(input)
        .process_group(0);
    // SAFETY: the keeper has one thread, so the closure can allocate and finds no lock held.
    unsafe {
        command.pre_exec(move || {
            SigSet::empty().thread_set_mask()?;
            sandbox.iter().try_for_each(Sandbox::confine)?;
            process::die_with_parent()
        });
    }
    let shell = command
        .spawn()
        .map_err(|error| io::Error::other(format!("{name}: {error}")))?;
    if converses {
        // Whoever listens must hear the end when the program dies.
        nix::unistd::dup2_stdout(std::fs::File::open("/dev/null")?)?;
    }
    Ok(Pid::from_raw(shell.id() as i32))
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
                let mut ready =
                    [link.as_fd(), signals.as_fd()].map(|fd| PollFd::new(fd, PollFlags::POLLIN));
                poll(&mut ready, PollTimeout::NONE)?;
                if ready[0].any() != Some(false)
                    || signals
                        .read_signal()?
                        .is_some_and(|signal| signal.ssi_signo != Signal::SIGCHLD as u32)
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
        children
            .iter()
            .for_each(|child| tree::send(*child, Signal::SIGKILL));
        for child in children {
            let _ = waitpid(Pid::from_raw(child as i32), None);
        }
    }
}

fn report(mut link: &UnixStream, exit: &Exit) -> io::Result<()> {
    link.write_all(format!("{}\n", serde_json::to_string(exit)?).as_bytes())
}
