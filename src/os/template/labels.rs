//! The command line and the mark by which others recognise a copy of the template.
//!
//! The kernel shows both straight from the memory in which it passed them to the process, and a
//! fork cannot get new ones. So the template is started with blanks in both, and writes over them.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;

use crate::os::tree;

/// How many blanks a template has in its command line, and at the end of its mark. Two names fit.
pub const BLANK_BYTES: usize = 420;

/// How much of what [`encode`] returns can be of use.
pub const MAX_ENCODED_BYTES: usize = 2 * BLANK_BYTES;

/// The encoded labels of the template itself: no end to its mark, and `swarm template`.
pub const OF_TEMPLATE: &[u8] = b"\0swarm\0template";

/// The fields of `/proc/self/stat` that hold the addresses at which the command line and the
/// environment start, numbered as in proc(5). The field after each holds the end.
const ARG_START_FIELD: usize = 48;
const ENV_START_FIELD: usize = 50;

/// The number of the field that follows the process's name, which stands in brackets.
const FIRST_FIELD_AFTER_NAME: usize = 3;

/// The end of a mark and then the arguments, with a zero byte between each and the next.
pub fn encode(mark_end: &OsStr, args: &[&str]) -> Vec<u8> {
    let mut encoded = mark_end.as_bytes().to_vec();
    for arg in args {
        encoded.push(0);
        encoded.extend_from_slice(arg.as_bytes());
    }
    encoded
}

/// The memory that the kernel shows as this process's command line, and as the end of its mark.
pub struct Labels {
    command_line: &'static mut [u8],
    mark_end: &'static mut [u8],
}

impl Labels {
    /// Finds that memory, or returns `None` if this process was not started as a template.
    ///
    /// Call it once, while the process has one thread.
    pub fn find() -> io::Result<Option<Self>> {
        let stat = std::fs::read_to_string("/proc/self/stat")?;
        Ok(Self::from_stat(&stat))
    }

    fn from_stat(stat: &str) -> Option<Self> {
        let command_line = startup_strings(stat, ARG_START_FIELD)?;
        let environment = startup_strings(stat, ENV_START_FIELD)?;

        let prefix = format!("{}=", tree::MARK);
        let mark = environment
            .split_mut(|&byte| byte == 0)
            .find(|variable| variable.starts_with(prefix.as_bytes()))?;
        let blanks_start = mark.len().checked_sub(BLANK_BYTES)?;

        Some(Self {
            command_line,
            mark_end: &mut mark[blanks_start..],
        })
    }

    /// Shows the labels that [`encode`] has made, as far as they fit.
    pub fn overwrite(&mut self, encoded: &[u8]) {
        let mut parts = encoded.splitn(2, |&byte| byte == 0);
        let mark_end = parts.next().unwrap_or_default();
        let command_line = parts.next().unwrap_or_default();

        write_padded(self.mark_end, mark_end, b' ');
        write_padded(self.command_line, command_line, 0);
    }
}

/// The memory from the address in one field of this process's `stat` to that in the next.
#[allow(unsafe_code)]
fn startup_strings(stat: &str, start_field: usize) -> Option<&'static mut [u8]> {
    let start = numeric_field(stat, start_field)?;
    let end = numeric_field(stat, start_field + 1)?;
    if start == 0 || end <= start {
        return None;
    }

    let pointer = std::ptr::with_exposed_provenance_mut(start);
    // SAFETY: The kernel has put the strings there, on the stack, for the life of the process. The
    // C library reads them only when it is called, and never during a write, since there is one
    // thread until the last write.
    Some(unsafe { std::slice::from_raw_parts_mut(pointer, end - start) })
}

fn numeric_field(stat: &str, number: usize) -> Option<usize> {
    let (_, after_name) = stat.rsplit_once(") ")?;
    let mut fields = after_name.split_whitespace();
    fields.nth(number - FIRST_FIELD_AFTER_NAME)?.parse().ok()
}

fn write_padded(target: &mut [u8], content: &[u8], padding: u8) {
    let length = content.len().min(target.len());
    target[..length].copy_from_slice(&content[..length]);
    target[length..].fill(padding);
}
