//! The lock that makes one process a team's coordinator.
//!
//! The locked range is as many bytes long as the holder's pid, so anyone can ask the kernel who
//! holds it without taking it, and the answer is never stale. That is the pid by which the holder
//! knows itself, so only [`holder_in_sight`] gives one that may be signalled.
//!
//! The holder also locks one byte far beyond that range, whose place tells its pid namespace.

use std::fs::{File, OpenOptions};
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::time::Duration;

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, fcntl};
use nix::libc;
use tracing::debug;

use super::fs::is_same_file;
use super::tree;

/// How often to try again while the lock is held in the name of a dead or dying process. A child
/// that was being started shares its dead parent's lock until it executes its program.
const MAX_RETRIES: u32 = 5000;
const RETRY_DELAY: Duration = Duration::from_millis(1);

/// A holder in another pid namespace cannot be looked at. It gets this many retries, in case it has
/// just been killed.
const MAX_RETRIES_OUT_OF_SIGHT: u32 = 200;

/// Where the bytes begin that stand for pid namespaces. No pid is as large.
const NAMESPACES_START: libc::off_t = 1 << 32;

/// The length of a range that has no end.
const TO_THE_END: libc::off_t = 0;

/// The lock, which is held until this is dropped or the process ends.
pub struct Lock {
    _file: File,
}

/// Takes the lock. The inner error is the pid of the process that holds it already.
pub fn acquire(path: &Path) -> io::Result<Result<Lock, u32>> {
    tree::check_proc()?;
    let own_namespace = byte_of_own_namespace()?;
    let mut retries = 0;
    loop {
        let file = open_or_create(path)?;
        if try_lock(&file, exclusive_range(0, std::process::id().into()))? {
            try_lock(&file, exclusive_range(own_namespace, 1))?;
            // The last holder may have moved the whole team aside since the file was opened.
            if is_same_file(&path.metadata()?, &file.metadata()?) {
                return Ok(Ok(Lock { _file: file }));
            }
            debug!(path = %path.display(), "the lock's file was replaced; trying again");
            continue;
        }

        if let Some(pid) = holder_of(&file)? {
            let will_go_on = !tree::is_killed(pid) && tree::is_alive(pid);
            let namespace = lock_within(&file, exclusive_range(NAMESPACES_START, TO_THE_END))?;
            let is_out_of_sight = namespace.is_some_and(|byte| byte.l_start != own_namespace);
            let has_waited_enough = if is_out_of_sight {
                retries >= MAX_RETRIES_OUT_OF_SIGHT
            } else {
                retries >= MAX_RETRIES
            };
            if will_go_on || has_waited_enough {
                debug!(pid, path = %path.display(), "another process holds the lock");
                return Ok(Err(pid));
            }
            retries += 1;
        }
        std::thread::sleep(RETRY_DELAY);
    }
}

/// The pid of the process that holds the lock, if any does.
pub fn holder(path: &Path) -> io::Result<Option<u32>> {
    match File::open(path) {
        Ok(file) => holder_of(&file),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error),
    }
}

/// The pid that the holder has for this process. There is none for a holder in another container.
pub fn holder_in_sight(path: &Path) -> io::Result<Option<u32>> {
    tree::check_proc()?;
    match holder(path)? {
        Some(own_pid) => Ok(tree::find_locker(own_pid, &path.metadata()?)),
        None => Ok(None),
    }
}

fn open_or_create(path: &Path) -> io::Result<File> {
    OpenOptions::new()
        .write(true)
        .create(true)
        .truncate(false)
        .mode(0o600)
        .open(path)
}

/// Returns false if the lock is held through another open file.
fn try_lock(file: &File, range: libc::flock) -> io::Result<bool> {
    match fcntl(file, FcntlArg::F_OFD_SETLK(&range)) {
        Ok(_) => Ok(true),
        Err(Errno::EAGAIN | Errno::EACCES) => Ok(false),
        Err(error) => Err(error.into()),
    }
}

fn holder_of(file: &File) -> io::Result<Option<u32>> {
    let held = lock_within(file, exclusive_range(0, 1))?;
    Ok(held.map(|range| range.l_len as u32))
}

/// A lock that is held through another open file, and stands in the way of `range`.
pub(super) fn lock_within(file: &File, mut range: libc::flock) -> io::Result<Option<libc::flock>> {
    // The kernel overwrites the range with that of the lock.
    fcntl(file, FcntlArg::F_OFD_GETLK(&mut range))?;

    if range.l_type == libc::F_UNLCK as libc::c_short {
        return Ok(None);
    }
    Ok(Some(range))
}

fn byte_of_own_namespace() -> io::Result<libc::off_t> {
    // A kernel without pid namespaces has no such file, and all its processes see each other.
    let number = match std::fs::metadata("/proc/self/ns/pid") {
        Ok(namespace) => namespace.ino(),
        Err(error) if error.kind() == io::ErrorKind::NotFound => 0,
        Err(error) => return Err(error),
    };
    Ok(NAMESPACES_START + number as libc::off_t)
}

pub(super) fn exclusive_range(start: libc::off_t, length: libc::off_t) -> libc::flock {
    libc::flock {
        l_type: libc::F_WRLCK as libc::c_short,
        l_whence: libc::SEEK_SET as libc::c_short,
        l_start: start,
        l_len: length,
        l_pid: 0,
    }
}
