//! A file in which processes show that they live, also to those in other pid namespaces.
//!
//! Each holds a shared lock on the byte that has the number of its pid. The kernel lets go of it
//! when the process ends.

use std::fs::File;
use std::io;
use std::path::Path;

use nix::fcntl::{FcntlArg, fcntl};
use nix::libc;

use super::lock::{exclusive_range, lock_within};

/// This process counts as present until the value is dropped.
pub struct Presence {
    file: File,
}

impl Presence {
    pub fn announce(path: &Path) -> io::Result<Self> {
        let file = File::options()
            .read(true)
            .append(true)
            .create(true)
            .open(path)?;
        // The lock is shared, since a process in another namespace may have the same pid.
        let own_byte = libc::flock {
            l_type: libc::F_RDLCK as libc::c_short,
            ..byte_of(std::process::id())
        };
        fcntl(&file, FcntlArg::F_OFD_SETLK(&own_byte))?;
        Ok(Self { file })
    }

    /// Whether any other is present that knows itself by this pid.
    pub fn has_other(&self, pid: u32) -> io::Result<bool> {
        Ok(lock_within(&self.file, byte_of(pid))?.is_some())
    }
}

fn byte_of(pid: u32) -> libc::flock {
    exclusive_range(pid.into(), 1)
}
