//! The lock that makes one process a team's coordinator.
//!
//! The locked range is as many bytes long as the holder's pid, so anyone can ask the kernel who
//! holds it without taking it, and the answer is never stale.

use std::fs::{File, OpenOptions};
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, fcntl};
use nix::libc;

use super::tree;

/// Held until it is dropped or the process ends.
pub struct Lock {
    _file: File,
}

/// Takes the lock, or returns the pid that holds it.
pub fn acquire(path: &Path) -> io::Result<Result<Lock, u32>> {
    // A child that was being started shares its dead parent's lock until it executes.
    let mut patience = 0..1000;
    loop {
        let file = OpenOptions::new()
            .write(true)
            .create(true)
            .truncate(false)
            .mode(0o600)
            .open(path)?;
        match fcntl(&file, FcntlArg::F_OFD_SETLK(&range(std::process::id()))) {
            // The last holder may have moved the whole team aside since the file was opened.
            Ok(_) if path.metadata()?.ino() == file.metadata()?.ino() => {
                return Ok(Ok(Lock { _file: file }));
            }
            Ok(_) => {}
            Err(Errno::EAGAIN | Errno::EACCES) => match holder_of(&file)? {
                Some(pid) if tree::is_alive(pid) || patience.next().is_none() => {
                    return Ok(Err(pid));
                }
                _ => std::thread::sleep(std::time::Duration::from_millis(1)),
            },
            Err(error) => return Err(error.into()),
        }
    }
}

pub fn holder(path: &Path) -> io::Result<Option<u32>> {
    match File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        file => holder_of(&file?),
    }
}

fn holder_of(file: &File) -> io::Result<Option<u32>> {
    let mut conflict = range(1);
    fcntl(file, FcntlArg::F_OFD_GETLK(&mut conflict))?;
    Ok((conflict.l_type != libc::F_UNLCK as libc::c_short).then_some(conflict.l_len as u32))
}

fn range(length: u32) -> libc::flock {
    libc::flock {
        l_type: libc::F_WRLCK as libc::c_short,
        l_whence: libc::SEEK_SET as libc::c_short,
        l_start: 0,
        l_len: length as libc::off_t,
        l_pid: 0,
    }
}
