//! The terminal that is this process's standard input.

use std::io;

use nix::sys::termios::{FlushArg, tcflush};
use nix::unistd::{getpgrp, tcgetpgrp};
use tracing::debug;

/// Whether this process can read the terminal without being stopped as a background job.
///
/// It is false where standard input is not a terminal.
pub fn is_in_foreground() -> bool {
    tcgetpgrp(io::stdin()) == Ok(getpgrp())
}

/// Throws away what the user has typed and this process has not read yet.
pub fn discard_typed_input() {
    // The call fails where there is no terminal, and then nothing was typed.
    if let Err(error) = tcflush(io::stdin(), FlushArg::TCIFLUSH) {
        debug!(%error, "cannot discard typed input");
    }
}

/// Whether standard input has something to be read now. A device such as `/dev/null` never has.
pub fn has_waiting_input() -> bool {
    rustix::io::ioctl_fionread(io::stdin()).is_ok_and(|bytes| bytes > 0)
}
