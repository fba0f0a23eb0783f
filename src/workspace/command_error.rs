//! The ways in which a shell command can fail.

use std::fmt::Display;
use std::io;
use std::path::PathBuf;

use crate::protocol::{Exit, Millis, text};

/// Why a command did not succeed. Its text completes the sentence "The command …".
#[derive(Debug, thiserror::Error)]
pub enum CommandError {
    /// The command needs a sandbox, and this kernel has none.
    #[error(
        "was not run: this kernel has no Landlock (Linux 6.2 or later), so there is no sandbox. \
         --permission-mode ask lets the user approve each command, and --permission-mode full \
         runs them unconfined"
    )]
    NoSandbox,
    /// The command's files or its keeper could not be set up, for this reason.
    #[error("could not be started: {0}")]
    NotStarted(String),
    /// The command ran past its timeout.
    #[error("timed out after {0} ms and was ended")]
    TimedOut(Millis),
    /// The keeper reported an end other than status 0.
    #[error("{0}")]
    Exited(Exit),
    /// The command has made entries in the copy of the home folder, which are now at these paths.
    #[error(
        "wrote in the user's home folder, which stays as it was: Read-only file system. What it \
         wrote there is now at {}. The user can add a place to write with --allow-write PATH",
        text::list(.0.iter().map(|path| path.display()))
    )]
    WroteInHome(Vec<PathBuf>),
    /// Contact with the keeper was lost, so nobody knows how far the command got.
    #[error("was interrupted and may have partly run: {0}")]
    Interrupted(io::Error),
}

impl CommandError {
    pub(super) fn not_started(reason: impl Display) -> Self {
        Self::NotStarted(reason.to_string())
    }
}

/// A check or a setup command that did not succeed.
pub struct Failure {
    /// The text of a [`CommandError`], which completes the sentence "The command …".
    pub how: String,
    /// The end of what the command printed, with any advice on the sandbox.
    pub output: String,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_error_completes_the_sentence() {
        let errors = [
            CommandError::not_started("no room"),
            CommandError::TimedOut(50),
            CommandError::Exited(Exit::Code(2)),
            CommandError::Interrupted(io::Error::other("no keeper")),
        ];
        let expected = [
            "could not be started: no room",
            "timed out after 50 ms and was ended",
            "exited with status 2",
            "was interrupted and may have partly run: no keeper",
        ];
        assert_eq!(errors.map(|error| error.to_string()), expected);
    }
}
