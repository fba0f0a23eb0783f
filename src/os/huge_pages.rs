//! Asking for pages of 2 MiB, where faults on small pages would be much of the work.
//!
//! A system that has no such pages does the same work more slowly.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use bytes::Bytes;
use memmap2::{Advice, MmapMut};
use nix::errno::Errno;
use nix::libc;
use tracing::debug;

/// The start of a release build holds its constants and the functions that every agent runs.
const HOT_PROGRAM_BYTES: usize = 10 << 20;

/// The `libc` crate has this constant only for glibc.
const MADV_COLLAPSE: libc::c_int = 25;

/// Reads a file that may be very large.
///
/// To map the file would be quicker still, but whoever cut it short would then crash this process.
pub fn read(path: &Path) -> io::Result<Bytes> {
    let mut file = File::open(path)?;
    let mut content = MmapMut::map_anon(file.metadata()?.len() as usize)?;
    if let Err(error) = content.advise(Advice::HugePage) {
        debug!(%error, "a file is read into small pages");
    }
    file.read_exact(&mut content)?;
    Ok(Bytes::from_owner(content))
}

/// Has the system cache the start of this program's file in huge pages. Each process of the program
/// then maps that part in a few page faults.
#[allow(unsafe_code)]
pub fn cache_own_program() {
    // SAFETY: The linker defines this symbol, and only its address is used.
    unsafe extern "C" {
        static __executable_start: u8;
    }

    let start = (&raw const __executable_start).cast_mut().cast();
    // SAFETY: This advice changes neither what the memory holds nor where it is mapped.
    let advised = unsafe { libc::madvise(start, HOT_PROGRAM_BYTES, MADV_COLLAPSE) };
    if let Err(error) = Errno::result(advised) {
        debug!(%error, "the program stays in small pages");
    }
}
