//! Writing to the standard streams, either of which may be closed.
//!
//! Results go to standard output, and a failure to write one is an error. Progress and advice go
//! to standard error, and are not worth failing over.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::os::fd::AsFd;
use std::time::Duration;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use serde::Serialize;

use crate::protocol::text;

/// Writes a result to standard output, with exactly one newline at its end.
///
/// A pipe gets the text as it is. A terminal gets it without anything that it would obey.
pub fn print(result: &str) -> io::Result<()> {
    write_result(result.trim_end_matches('\n')).map_err(|error| {
        let message = format!("cannot write to standard output: {error}");
        io::Error::new(error.kind(), message)
    })
}

fn write_result(result: &str) -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    if stdout.is_terminal() {
        writeln!(stdout, "{}", text::printable(result))?;
    } else {
        writeln!(stdout, "{result}")?;
    }
    stdout.flush()
}

/// Writes a result to standard output as one line of JSON.
pub fn print_json(value: &impl Serialize) -> io::Result<()> {
    print(&serde_json::to_string(value)?)
}

/// Writes a line of progress or advice to standard error.
pub fn note(line: &str) {
    // A single write keeps the line whole when several processes share the stream.
    let line = format!("{}\n", text::printable(line));
    // If standard error is closed, there is nowhere left to say so.
    let _ = io::stderr().write_all(line.as_bytes());
}

/// Writes a warning to standard error.
pub fn warn(warning: impl Display) {
    note(&format!("swarm: warning: {warning}"));
}

/// Waits up to `timeout` for the reader of standard output to leave, and says whether it did.
pub fn has_no_reader(timeout: Duration) -> bool {
    let stdout = io::stdout();
    let timeout = PollTimeout::try_from(timeout).unwrap_or(PollTimeout::MAX);
    // With no event asked for, only a hang-up or an error on the stream ends the wait.
    let mut watched = [PollFd::new(stdout.as_fd(), PollFlags::empty())];

    // A wait that a signal cuts short says nothing of the reader. The next write will.
    poll(&mut watched, timeout).is_ok_and(|ready_count| ready_count > 0)
}
