//! What is particular to Linux: processes, signals, sockets, locks and the sandbox; and git. All `unsafe` code is here.

pub mod command;
pub mod duplex;
pub mod git;
pub mod http;
pub mod keeper;
pub mod lock;
pub mod namespaces;
pub mod output;
pub mod process;
pub mod sandbox;
pub mod socket;
pub mod template;
pub mod tree;
pub mod watch;

use std::time::{SystemTime, UNIX_EPOCH};

use crate::protocol::Millis;

pub fn wall_clock() -> Millis {
    SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .map_or(0, |since| since.as_millis() as Millis)
}

/// A hint only: whoever needs the file on the disk must still sync it.
#[allow(unsafe_code)]
pub fn start_writing_back(file: &std::fs::File) {
    // SAFETY: the call touches no memory, and the descriptor is open.
    unsafe {
        nix::libc::sync_file_range(
            std::os::fd::AsRawFd::as_raw_fd(file),
            0,
            0,
            nix::libc::SYNC_FILE_RANGE_WRITE,
        )
    };
}
