//! The template's own process, which forks a copy for each request.
//!
//! It must keep to one thread, since a fork would inherit any lock that another thread held.

use std::io::{self, IoSliceMut, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;

use nix::errno::Errno;
use nix::libc;
use nix::unistd::{ForkResult, Pid, dup2_stdin, getppid, setpgid};
use rustix::net::sockopt::socket_peercred;
use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, recvmsg};

use super::labels::{self, Labels};
use super::{ENCLOSURE_BYTES, SMALL_HEAP, TUNABLES};
use crate::os::process;

/// A request for one copy.
struct CopyRequest<'a> {
    labels: &'a [u8],
    stdin: OwnedFd,
}

/// Serves requests for copies, from the socket that is standard input.
///
/// It returns true in each copy. In the template itself it returns false, once the socket closes.
pub fn serve() -> io::Result<bool> {
    process::set_name(c"swarm-template");
    remove_own_tunables();
    let mut socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let Some(mut own_labels) = Labels::find()? else {
        let message = "a worker is started by its coordinator; use `swarm start`";
        return Err(io::Error::other(message));
    };

    // The socket names the process that made it, even if that has died since.
    let coordinator = Pid::from_raw(socket_peercred(&socket)?.pid.as_raw_pid());
    die_with(coordinator)?;

    let mut buffer = [0; labels::MAX_ENCODED_BYTES];
    while let Some(request) = receive(&socket, &mut buffer)? {
        // A copy is labelled before it exists, and its pid is reported from here. So one that is
        // killed at once holds nobody up.
        own_labels.overwrite(request.labels);
        let answer = match fork_sibling() {
            Ok(ForkResult::Child) => {
                set_up_copy(request.stdin, coordinator)?;
                return Ok(true);
            }
            Ok(ForkResult::Parent { child }) => child.as_raw(),
            Err(errno) => -(errno as i32),
        };

        drop(request.stdin);
        own_labels.overwrite(labels::OF_TEMPLATE);
        socket.write_all(&answer.to_ne_bytes())?;
    }
    Ok(false)
}

/// Keeps the setting for a small heap from the programs that the copies start.
#[allow(unsafe_code)]
fn remove_own_tunables() {
    if std::env::var_os(TUNABLES).is_some_and(|value| value == SMALL_HEAP) {
        // SAFETY: The template has one thread, so nothing reads the environment meanwhile.
        unsafe { std::env::remove_var(TUNABLES) };
    }
}

/// The next request, or `None` once the socket has closed.
fn receive<'a>(socket: &UnixStream, buffer: &'a mut [u8]) -> io::Result<Option<CopyRequest<'a>>> {
    let mut space = [MaybeUninit::uninit(); ENCLOSURE_BYTES];
    let mut enclosure = RecvAncillaryBuffer::new(&mut space);
    let received = recvmsg(
        socket,
        &mut [IoSliceMut::new(buffer)],
        &mut enclosure,
        RecvFlags::CMSG_CLOEXEC,
    )?;

    let Some(RecvAncillaryMessage::ScmRights(mut files)) = enclosure.drain().next() else {
        return Ok(None);
    };
    let labels = &buffer[..received.bytes];
    Ok(files.next().map(|stdin| CopyRequest { labels, stdin }))
}

/// Forks a process whose parent is this process's parent.
#[allow(unsafe_code)]
fn fork_sibling() -> nix::Result<ForkResult> {
    let flags = (libc::CLONE_PARENT | libc::SIGCHLD) as libc::c_ulong;
    let null = std::ptr::null_mut::<libc::c_void>();
    // SAFETY: With no stack and nothing shared, this is `fork`. The template has one thread, so no
    // lock is held.
    let result = unsafe { libc::syscall(libc::SYS_clone, flags, null, null, null, null) };

    match Errno::result(result)? {
        0 => Ok(ForkResult::Child),
        pid => Ok(ForkResult::Parent {
            child: Pid::from_raw(pid as i32),
        }),
    }
}

/// Ties this process to its parent, which must still be `coordinator`.
fn die_with(coordinator: Pid) -> io::Result<()> {
    process::die_with_parent()?;
    // The kernel sends no signal for a parent that has died already.
    if getppid() != coordinator {
        return Err(io::Error::other("the worker's coordinator has gone"));
    }
    Ok(())
}

fn set_up_copy(stdin: OwnedFd, coordinator: Pid) -> io::Result<()> {
    die_with(coordinator)?;
    // Each copy has a group of its own, so that a signal to one group reaches one worker.
    let this_process = Pid::from_raw(0);
    setpgid(this_process, this_process)?;
    dup2_stdin(stdin)?;
    Ok(())
}
