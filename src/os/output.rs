//! Writing to the standard streams, either of which may be closed.

use std::io::{self, IsTerminal, Write};

use serde::Serialize;

use crate::protocol::text;

/// A result. A pipe gets it as it is; a terminal, without anything that it would obey.
pub fn print(result: &str) -> io::Result<()> {
    let mut out = io::stdout().lock();
    let result = result.trim_end_matches('\n');
    let written = if out.is_terminal() {
        writeln!(out, "{}", text::printable(result))
    } else {
        writeln!(out, "{result}")
    };
    written.and_then(|()| out.flush()).map_err(|error| {
        io::Error::new(
            error.kind(),
            format!("cannot write to standard output: {error}"),
        )
    })
}

pub fn print_json(value: &impl Serialize) -> io::Result<()> {
    print(&serde_json::to_string(value)?)
}

/// Progress and advice, which are not worth failing over.
pub fn note(line: &str) {
    let _ = io::stderr().write_all(format!("{}\n", text::printable(line)).as_bytes());
}

pub fn warn(what: impl std::fmt::Display) {
    note(&format!("swarm: warning: {what}"));
}

/// Waits so long, unless whoever reads standard output leaves first; says whether they did.
pub fn has_no_reader(patience: std::time::Duration) -> bool {
    use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
    let (out, patience) = (
        io::stdout(),
        patience.try_into().unwrap_or(PollTimeout::MAX),
    );
    poll(
        &mut [PollFd::new(
            std::os::fd::AsFd::as_fd(&out),
            PollFlags::empty(),
        )],
        patience,
    )
    .is_ok_and(|ready| ready > 0)
}
