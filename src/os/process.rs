//! This process: its limits, its signals, and its place among the others.

use std::collections::BTreeSet;
use std::ffi::CStr;
use std::fs::File;
use std::io::{self, PipeWriter, Read, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};

use nix::libc;
use nix::sys::prctl;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::Signal;
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::{self, ForkResult};
use tokio::signal::unix::{SignalKind, signal};

use crate::protocol::Exit;

/// This same program, even if its file has been replaced since it started, without the variables named.
pub fn own_program(secrets: &BTreeSet<String>) -> Command {
    let mut command = Command::new("/proc/self/exe");
    command.arg0("swarm");
    for secret in secrets {
        command.env_remove(secret);
    }
    command
}

/// Makes the kernel end this process, frozen or not, when the thread that started it ends.
pub fn die_with_parent() -> io::Result<()> {
    Ok(prctl::set_pdeathsig(Signal::SIGKILL)?)
}

/// Undoes what the parent may have passed on: open files, which would reach into the sandbox, and an ignored SIGCHLD.
#[allow(unsafe_code)]
pub fn disinherit() {
    // SAFETY: neither call touches memory, closes a file or installs a handler.
    unsafe {
        libc::syscall(
            libc::SYS_close_range,
            3,
            u32::MAX,
            libc::CLOSE_RANGE_CLOEXEC,
        );
        libc::signal(libc::SIGCHLD, libc::SIG_DFL);
    }
}

/// A program that swarm runs for itself. If this thread dies it gets SIGTERM, at which git removes its lock files.
#[allow(unsafe_code)]
pub fn helper(program: &str) -> tokio::process::Command {
    let mut command = tokio::process::Command::new(program);
    // SAFETY: the closure makes one system call, and neither allocates nor locks.
    unsafe { command.pre_exec(|| Ok(prctl::set_pdeathsig(Signal::SIGTERM)?)) };
    command
}

/// The name that `top` shows, which would otherwise be `exe`.
pub fn set_name(name: &CStr) {
    let _ = prctl::set_name(name);
}

/// Many systems start at 1,024 open files, and each worker takes two of the coordinator's.
pub fn raise_open_files_limit() {
    if let Ok((soft, hard)) = getrlimit(Resource::RLIMIT_NOFILE) {
        let _ = setrlimit(Resource::RLIMIT_NOFILE, soft.max(hard.min(65_536)), hard);
    }
}

pub fn exit_of(status: ExitStatus) -> Exit {
    match status.signal() {
        Some(number) => Exit::Signal(
            Signal::try_from(number).map_or(format!("signal {number}"), |s| s.to_string()),
        ),
        None => Exit::Code(status.code().unwrap_or_default()),
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum StopSignal {
    /// Ctrl-C, or the terminal went away.
    Interrupt,
    /// SIGTERM, which is also what `swarm stop` sends.
    Terminate,
}

/// Starts to catch the signals that ask for a stop; the future ends with the first.
pub fn stop_signal() -> io::Result<impl Future<Output = StopSignal>> {
    let under_nohup = is_ignored(Signal::SIGHUP);
    let (mut interrupt, mut terminate) = (
        signal(SignalKind::interrupt())?,
        signal(SignalKind::terminate())?,
    );
    let mut hangup = signal(SignalKind::hangup())?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => StopSignal::Interrupt,
            _ = hangup.recv(), if !under_nohup => StopSignal::Interrupt,
            _ = terminate.recv() => StopSignal::Terminate,
        }
    })
}

/// For a program with no runtime of its own.
pub fn on_stop_signal(act: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_io()
        .build()?;
    let signal = runtime.block_on(async { stop_signal() })?;
    std::thread::Builder::new().spawn(move || {
        runtime.block_on(signal);
        act();
    })?;
    Ok(())
}

#[allow(unsafe_code)]
fn is_ignored(signal: Signal) -> bool {
    // SAFETY: all zeroes is a valid `sigaction`, and with no new action the call only fills it in.
    unsafe {
        let mut current: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal as i32, std::ptr::null(), &mut current) == 0
            && current.sa_sigaction == libc::SIG_IGN
    }
}

pub enum Detached {
    /// The process that was started: it should exit with this status.
    Parent(u8),
    Child(Starting),
}

/// A background process that still has its parent's terminal, to report how its start went.
pub struct Starting(PipeWriter);

/// Goes on in the background. The parent returns once the child is ready or has ended.
/// Call it before any thread is started or any file opened.
#[allow(unsafe_code)]
pub fn detach() -> io::Result<Detached> {
    if std::fs::read_dir("/proc/self/task")?.count() != 1 {
        return Err(io::Error::other("cannot detach a process that has threads"));
    }
    // SAFETY: nothing in this process owns these; the caller may be waiting for them to close.
    unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, 0) };
    let (mut ready, starting) = io::pipe()?;
    // SAFETY: there is one thread, so the child inherits no lock that is held.
    match unsafe { unistd::fork() }? {
        ForkResult::Child => {
            unistd::setsid()?;
            Ok(Detached::Child(Starting(starting)))
        }
        ForkResult::Parent { child } => {
            drop(starting);
            if ready.read(&mut [0])? == 1 {
                return Ok(Detached::Parent(0));
            }
            Ok(Detached::Parent(
                if let WaitStatus::Exited(_, code) = waitpid(child, None)? {
                    code as u8
                } else {
                    1
                },
            ))
        }
    }
}

impl Starting {
    /// Lets go of the terminal, writing to `log` from now on, and lets the parent exit.
    pub fn ready(mut self, log: &File) -> io::Result<()> {
        unistd::dup2_stdin(File::open("/dev/null")?)?;
        unistd::dup2_stdout(log)?;
        unistd::dup2_stderr(log)?;
        self.0.write_all(b"!")
    }
}
