//! Starting processes as copies of one that is loaded already, which costs a fraction of executing a program.
//!
//! A copy is a child of whoever started the template, not of the template, so that can end at any time.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use nix::errno::Errno;
use nix::libc;
use nix::sys::signal::Signal;
use nix::unistd::{Pid, dup2_stdin, setpgid};
use rustix::net::{
    AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, SocketFlags, SocketType, recvmsg, sendmsg, socketpair,
};
use rustix::process::WaitOptions;

use super::{process, tree};
use crate::protocol::Exit;

/// A copy's command line and the end of its mark are written over this many blanks. Two names fit.
const ROOM: usize = 420;
/// For a template that someone has frozen.
const PATIENCE: Duration = Duration::from_secs(5);

pub struct Template {
    process: std::process::Child,
    link: UnixStream,
}

/// Dropping it kills the process.
pub struct ChildProcess(Option<u32>);

impl Template {
    /// The template and its copies die with the thread that calls this.
    pub fn start(mark: &OsStr, secrets: &BTreeSet<String>, log: &File) -> io::Result<Self> {
        let (link, its_link) = socketpair(
            AddressFamily::UNIX,
            SocketType::SEQPACKET,
            SocketFlags::CLOEXEC,
            None,
        )?;
        let (link, blanks, mut mark) = (UnixStream::from(link), " ".repeat(ROOM), mark.to_owned());
        link.set_read_timeout(Some(PATIENCE))?;
        mark.push(&blanks);
        let mut command = process::own_program(secrets);
        command
            .args(["template", &blanks])
            .env(tree::MARK, mark)
            .process_group(0);
        Ok(Self {
            process: command
                .stdin(its_link)
                .stdout(Stdio::null())
                .stderr(log.try_clone()?)
                .spawn()?,
            link,
        })
    }

    /// The copy shows `words` as its command line, and has `mark_end` added to its mark.
    pub fn copy(
        &mut self,
        words: &[&str],
        mark_end: &OsStr,
        stdin: BorrowedFd<'_>,
    ) -> io::Result<ChildProcess> {
        let order = [mark_end.as_bytes(), b"\0", words.join("\0").as_bytes()].concat();
        let (mut space, files) = (
            [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))],
            [stdin],
        );
        let mut enclosed = SendAncillaryBuffer::new(&mut space);
        enclosed.push(SendAncillaryMessage::ScmRights(&files));
        sendmsg(
            &self.link,
            &[IoSlice::new(&order)],
            &mut enclosed,
            SendFlags::NOSIGNAL,
        )?;
        let mut answer = [0; 4];
        self.link.read_exact(&mut answer)?;
        match i32::from_ne_bytes(answer) {
            pid @ 1.. => Ok(ChildProcess(Some(pid as u32))),
            errno => Err(io::Error::from_raw_os_error(-errno)),
        }
    }
}

impl Drop for Template {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

impl ChildProcess {
    pub fn pid(&self) -> u32 {
        self.0.unwrap_or_default()
    }

    /// Kills it, unless it has ended by itself, and says how it ended.
    pub async fn end(mut self) -> Exit {
        tokio::task::spawn_blocking(move || self.collect())
            .await
            .ok()
            .flatten()
            .unwrap_or(Exit::Code(-1))
    }

    fn collect(&mut self) -> Option<Exit> {
        let pid = self.0.take()?;
        tree::send(pid, Signal::SIGKILL);
        let wait = || {
            rustix::process::waitpid(
                rustix::process::Pid::from_raw(pid as i32),
                WaitOptions::empty(),
            )
        };
        let (_, status) = rustix::io::retry_on_intr(wait).ok()??;
        Some(process::exit_of(ExitStatus::from_raw(status.as_raw())))
    }
}

impl Drop for ChildProcess {
    fn drop(&mut self) {
        self.collect();
    }
}

/// The template's process. It returns true in each copy, and at its own end false.
pub fn serve() -> io::Result<bool> {
    process::die_with_parent()?;
    process::set_name(c"swarm-template");
    let (mut link, mut labels) = (
        UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?),
        Labels::find()?,
    );
    let mut order = [0; 2 * ROOM];
    while let Some((length, stdin)) = receive(&link, &mut order)? {
        // Labelled before it exists and reported from here, a copy that is killed at once holds nobody up.
        labels.write(&order[..length]);
        let copy = fork_a_sibling();
        if copy == Ok(0) {
            process::die_with_parent()?;
            // In a group of its own, so that a signal to one group reaches one worker.
            setpgid(Pid::from_raw(0), Pid::from_raw(0))?;
            dup2_stdin(stdin)?;
            return Ok(true);
        }
        drop(stdin);
        labels.write(b"\0swarm\0template");
        link.write_all(
            &copy
                .map_or_else(|errno| -(errno as i32), |pid| pid as i32)
                .to_ne_bytes(),
        )?;
    }
    Ok(false)
}

fn receive(link: &UnixStream, order: &mut [u8]) -> io::Result<Option<(usize, OwnedFd)>> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut enclosed = RecvAncillaryBuffer::new(&mut space);
    let length = recvmsg(
        link,
        &mut [IoSliceMut::new(order)],
        &mut enclosed,
        RecvFlags::CMSG_CLOEXEC,
    )?
    .bytes;
    let Some(RecvAncillaryMessage::ScmRights(mut files)) = enclosed.drain().next() else {
        return Ok(None);
    };
    Ok(files.next().map(|file| (length, file)))
}

#[allow(unsafe_code)]
fn fork_a_sibling() -> nix::Result<libc::c_long> {
    let (flags, none) = (
        (libc::CLONE_PARENT | libc::SIGCHLD) as libc::c_ulong,
        std::ptr::null_mut::<libc::c_void>(),
    );
    // SAFETY: with no stack and nothing shared this is `fork`, and the template has one thread, so no lock is held.
    Errno::result(unsafe { libc::syscall(libc::SYS_clone, flags, none, none, none, none) })
}

/// The bytes that the kernel shows as this process's command line, and as the blanks in its mark.
struct Labels {
    command_line: &'static mut [u8],
    mark_end: &'static mut [u8],
}

impl Labels {
    #[allow(unsafe_code)]
    fn find() -> io::Result<Self> {
        let stat = std::fs::read_to_string("/proc/self/stat")?;
        let fields: Vec<&str> = stat
            .rsplit(") ")
            .next()
            .unwrap_or_default()
            .split(' ')
            .collect();
        // proc(5) counts from 1, and has two fields before the bracket.
        let field = |number: usize| {
            fields
                .get(number - 3)
                .and_then(|field| field.trim().parse::<usize>().ok())
        };
        let bytes = |first_field: usize| {
            let (start, end) = field(first_field)
                .zip(field(first_field + 1))
                .filter(|(start, end)| 0 < *start && start < end)?;
            // SAFETY: the kernel has put the strings there, on the stack, for the life of the process. The C library
            // reads them only when it is called, never during a write, since there is one thread until the last.
            Some(unsafe {
                std::slice::from_raw_parts_mut(
                    std::ptr::with_exposed_provenance_mut(start),
                    end - start,
                )
            })
        };
        let mark_end = bytes(50).and_then(|environment: &'static mut [u8]| {
            let name = format!("{}=", tree::MARK);
            let mark = environment
                .split_mut(|byte| *byte == 0)
                .find(|pair| pair.starts_with(name.as_bytes()))?;
            Some(mark.split_at_mut(mark.len().checked_sub(ROOM)?).1)
        });
        let labels = bytes(48)
            .zip(mark_end)
            .map(|(command_line, mark_end)| Self {
                command_line,
                mark_end,
            });
        labels.ok_or_else(|| {
            io::Error::other("a worker is started by its coordinator; use `swarm start`")
        })
    }

    fn write(&mut self, order: &[u8]) {
        let mut parts = order.splitn(2, |byte| *byte == 0);
        self.command_line.fill(0);
        self.mark_end.fill(b' ');
        for place in [&mut *self.mark_end, &mut *self.command_line] {
            place
                .iter_mut()
                .zip(parts.next().unwrap_or_default())
                .for_each(|(place, byte)| *place = *byte);
        }
    }
}
