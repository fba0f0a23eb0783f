//! Starting processes as copies of one that is loaded already, which costs a fraction of
//! executing a program.
//!
//! [`Template`] starts that process, which runs [`serve`]. For each copy it sends one message over
//! a socket: the copy's [labels], with its standard input enclosed. The answer is one `i32`,
//! either the copy's pid or a negated `errno`.
//!
//! A copy is a child of whoever started the template, not of the template. So the template can
//! end at any time.

mod labels;
mod server;

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, IoSlice, Read};
use std::mem::MaybeUninit;
use std::os::fd::BorrowedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, ExitStatus, Stdio};
use std::time::Duration;

use rustix::io::retry_on_intr;
use rustix::net::{
    AddressFamily, SendAncillaryBuffer, SendAncillaryMessage, SendFlags, SocketFlags, SocketType,
    sendmsg, socketpair,
};
use rustix::process::{Pid, PidfdFlags, WaitOptions, pidfd_open, waitpid};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tracing::{debug, warn};

use super::{process, tree};
use crate::protocol::Exit;

pub use server::serve;

/// How long to wait for an answer. Only a template that someone has frozen takes so long.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(5);

/// The room in a message for the one file that it encloses.
const ENCLOSURE_BYTES: usize = rustix::cmsg_space!(ScmRights(1));

/// The variable from which the C library takes its settings when a program starts.
const TUNABLES: &str = "GLIBC_TUNABLES";

/// By default, `malloc` sets aside seven freed blocks of each size. In a process as small as a copy,
/// those make up a third of the heap.
const SMALL_HEAP: &str = "glibc.malloc.tcache_count=1";

/// What is reported of a process whose real exit cannot be learned.
const UNKNOWN_EXIT: Exit = Exit::Code(-1);

/// The process that is copied. Dropping this ends the template, and leaves its copies running.
pub struct Template {
    process: Child,
    socket: UnixStream,
}

impl Template {
    /// Starts a template whose copies have marks that begin with `mark`, and write errors to `log`.
    ///
    /// The template and its copies die with the thread that calls this.
    pub fn start(mark: &OsStr, secrets: &BTreeSet<String>, log: &File) -> io::Result<Self> {
        let (our_end, templates_end) = socketpair(
            AddressFamily::UNIX,
            SocketType::SEQPACKET,
            SocketFlags::CLOEXEC,
            None,
        )?;
        let socket = UnixStream::from(our_end);
        socket.set_read_timeout(Some(ANSWER_TIMEOUT))?;

        let blanks = " ".repeat(labels::BLANK_BYTES);
        let mut padded_mark = mark.to_owned();
        padded_mark.push(&blanks);

        let mut command = process::own_program(secrets);
        // The user's own settings stay as they are.
        if std::env::var_os(TUNABLES).is_none() {
            command.env(TUNABLES, SMALL_HEAP);
        }
        let process = command
            .args(["template", &blanks])
            .env(tree::MARK, padded_mark)
            .process_group(0)
            .stdin(templates_end)
            .stdout(Stdio::null())
            .stderr(log.try_clone()?)
            .spawn()?;
        debug!(pid = process.id(), "started a template process");
        Ok(Self { process, socket })
    }

    /// Starts a copy that shows `args` as its command line, and has `mark_end` added to its mark.
    pub fn copy(
        &mut self,
        args: &[&str],
        mark_end: &OsStr,
        stdin: BorrowedFd<'_>,
    ) -> io::Result<ChildProcess> {
        self.send_request(&labels::encode(mark_end, args), stdin)?;
        let pid = self.read_answer()?;
        Ok(ChildProcess { pid: Some(pid) })
    }

    fn send_request(&self, labels: &[u8], stdin: BorrowedFd<'_>) -> io::Result<()> {
        let files = [stdin];
        let mut space = [MaybeUninit::uninit(); ENCLOSURE_BYTES];
        let mut enclosure = SendAncillaryBuffer::new(&mut space);
        let has_fit = enclosure.push(SendAncillaryMessage::ScmRights(&files));
        debug_assert!(has_fit, "the enclosure has room for one file");

        let message = [IoSlice::new(labels)];
        sendmsg(&self.socket, &message, &mut enclosure, SendFlags::NOSIGNAL)?;
        Ok(())
    }

    fn read_answer(&mut self) -> io::Result<u32> {
        let mut answer = [0; size_of::<i32>()];
        self.socket.read_exact(&mut answer)?;
        match i32::from_ne_bytes(answer) {
            pid @ 1.. => Ok(pid as u32),
            negated_errno => Err(io::Error::from_raw_os_error(-negated_errno)),
        }
    }
}

impl Drop for Template {
    fn drop(&mut self) {
        if let Err(error) = self.process.kill().and_then(|()| self.process.wait()) {
            warn!(%error, "cannot end the template process");
        }
    }
}

/// A copy of the template. Dropping this kills the process, and waits for it.
pub struct ChildProcess {
    /// This is `None` once the process is collected, since its pid may then go to another.
    pid: Option<u32>,
}

impl ChildProcess {
    pub fn pid(&self) -> u32 {
        debug_assert!(self.pid.is_some(), "collecting consumes the value");
        self.pid.unwrap_or_default()
    }

    /// Kills the process, unless it has ended by itself, and says how it ended.
    pub async fn end(mut self) -> Exit {
        tree::kill(self.pid());
        if let Err(error) = self.has_ended().await {
            debug!(%error, "the wait for a killed process will block");
        }
        self.kill_and_collect()
    }

    /// Returns once the process can be collected without a wait.
    #[allow(unsafe_code)]
    async fn has_ended(&self) -> io::Result<()> {
        let pid = Pid::from_raw(self.pid() as i32).ok_or(io::ErrorKind::NotFound)?;
        let process = pidfd_open(pid, PidfdFlags::empty())?;
        // SAFETY: The value owns its descriptor, and nothing here replaces or closes it.
        let process = unsafe { AsyncFd::register_with_interest(process, Interest::READABLE) }?;
        process.readable().await.map(drop)
    }

    fn kill_and_collect(&mut self) -> Exit {
        let Some(pid) = self.pid.take() else {
            return UNKNOWN_EXIT;
        };
        tree::kill(pid);

        let child = Pid::from_raw(pid as i32);
        match retry_on_intr(|| waitpid(child, WaitOptions::empty())) {
            Ok(Some((_, status))) => process::exit_of(ExitStatus::from_raw(status.as_raw())),
            waited => {
                warn!(pid, ?waited, "cannot learn how a child process ended");
                UNKNOWN_EXIT
            }
        }
    }
}

impl Drop for ChildProcess {
    fn drop(&mut self) {
        self.kill_and_collect();
    }
}
