//! This process, and the programs that it starts: what they inherit, and when they die.
//!
//! [`signals`] hears the requests to stop, and [`background`] lets the process leave its terminal.

mod background;
mod signals;

use std::collections::BTreeSet;
use std::ffi::CStr;
use std::fs::File;
use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};
use std::sync::Arc;

use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::libc;
use nix::sys::prctl;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::Signal;
use nix::unistd;
use tracing::{debug, warn};

use crate::protocol::Exit;
pub use background::{Detached, Starting, detach};
pub use signals::{StopSignal, on_stop_signal, stop_signal};

/// The first file descriptor after the three standard streams.
const FIRST_OTHER_FD: libc::c_int = 3;

/// The limit on open files that a coordinator or a node asks for.
const WANTED_OPEN_FILES: libc::rlim_t = 65_536;

/// A process that is this nice gets a tenth of a core that another also wants.
const BACKGROUND_NICENESS: i32 = 10;

/// A command that runs this same program, even if its file has been replaced since it started.
///
/// The variables that `secrets` names are left out of its environment.
pub fn own_program(secrets: &BTreeSet<String>) -> Command {
    let mut command = Command::new("/proc/self/exe");
    command.arg0("swarm");
    for secret in secrets {
        command.env_remove(secret);
    }
    command
}

/// Tells this build of the program from others. It is the same for every copy of its file.
pub fn build_name() -> io::Result<String> {
    let size = std::fs::metadata("/proc/self/exe")?.len();
    Ok(format!("{} of {size} bytes", env!("CARGO_PKG_VERSION")))
}

/// A command that runs a program on swarm's own behalf, outside any sandbox.
///
/// If this thread dies the program gets SIGTERM, at which git removes its lock files. It has a
/// session of its own, so Ctrl-C does not reach it and it cannot wait for a password at the
/// terminal.
pub fn helper(program: &str) -> tokio::process::Command {
    let mut command = Command::new(program);
    set_apart(&mut command);
    command.into()
}

/// Makes a command run as a [`helper`] does. Its pid is then also that of its process group.
#[allow(unsafe_code)]
pub fn set_apart(command: &mut Command) {
    let detach = || {
        unistd::setsid()?;
        Ok(prctl::set_pdeathsig(Signal::SIGTERM)?)
    };
    // SAFETY: The closure makes two system calls, and neither allocates nor locks.
    unsafe { command.pre_exec(detach) };
}

/// Lets the program of `command` inherit `file`, and with it any lock on the file.
#[allow(unsafe_code)]
pub fn pass_on(command: &mut tokio::process::Command, file: Arc<File>) {
    let keep_open = move || {
        fcntl(&file, FcntlArg::F_SETFD(FdFlag::empty()))?;
        Ok(())
    };
    // SAFETY: The closure makes one system call, and neither allocates nor locks.
    unsafe { command.pre_exec(keep_open) };
}

/// Makes the kernel end this process, frozen or not, when the thread that started it ends.
pub fn die_with_parent() -> io::Result<()> {
    Ok(prctl::set_pdeathsig(Signal::SIGKILL)?)
}

/// Undoes what the parent may have passed on to this process.
///
/// Files that it left open would reach into the sandbox, so they are marked to close when a
/// program is executed. An ignored SIGCHLD would lose the exit status of every child.
#[allow(unsafe_code)]
pub fn disinherit() {
    // SAFETY: Neither call touches memory, closes a file or installs a handler.
    unsafe {
        let flags = libc::CLOSE_RANGE_CLOEXEC;
        libc::syscall(libc::SYS_close_range, FIRST_OTHER_FD, u32::MAX, flags);
        libc::signal(libc::SIGCHLD, libc::SIG_DFL);
    }
}

/// Sets the name that `top` shows, which would otherwise be `exe`.
pub fn set_name(name: &CStr) {
    // The name is only for show, and nothing depends on it.
    let _ = prctl::set_name(name);
}

/// Lets other work go before that of this process, which must have only one thread.
pub fn lower_priority() {
    if let Err(error) = rustix::process::nice(BACKGROUND_NICENESS) {
        debug!(%error, "the process keeps its priority");
    }
}

/// Lets this process open many files, as far as the system allows.
///
/// Many systems start at 1,024 open files, and each worker takes two of the coordinator's.
pub fn raise_open_files_limit() {
    if let Err(error) = try_raise_open_files_limit() {
        warn!(%error, "cannot raise the limit on open files");
    }
}

fn try_raise_open_files_limit() -> nix::Result<()> {
    let (soft_limit, hard_limit) = getrlimit(Resource::RLIMIT_NOFILE)?;
    let raised = WANTED_OPEN_FILES.min(hard_limit).max(soft_limit);
    setrlimit(Resource::RLIMIT_NOFILE, raised, hard_limit)
}

/// How a process ended, as the journal records it.
pub fn exit_of(status: ExitStatus) -> Exit {
    let Some(number) = status.signal() else {
        // A process that no signal ended always has a code.
        return Exit::Code(status.code().unwrap_or_default());
    };
    match Signal::try_from(number) {
        Ok(signal) => Exit::Signal(signal.to_string()),
        Err(_) => Exit::Signal(format!("signal {number}")),
    }
}
