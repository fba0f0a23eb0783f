//! The log of a command that is a task of its own.
//!
//! Output is written just as it comes, so that it can be read while the command runs and outlives
//! a kill. It is made readable only when it is read.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;

use tracing::warn;

use super::capture::MAX_SPILL_BYTES;
use crate::protocol::{TaskId, text};
use crate::store::{self, IoContext, TeamDir, if_present};
use crate::workspace::Screen;

/// The writing end. A log that cannot be written does not stop its command.
pub struct CommandLog {
    file: Option<File>,
    bytes: u64,
}

impl CommandLog {
    pub fn create(team: &TeamDir, task: TaskId) -> Self {
        let created = File::create(path(team, task));
        Self {
            file: created.inspect_err(warn_of_loss).ok(),
            bytes: 0,
        }
    }

    pub fn append(&mut self, output: &[u8]) {
        if let Some(file) = &mut self.file
            && let Err(error) = file.write_all(output)
        {
            warn_of_loss(&error);
            self.file = None;
        }

        self.bytes += output.len() as u64;
        if self.bytes >= MAX_SPILL_BYTES {
            self.file = None;
        }
    }

    /// About `max_bytes` of what a task's command has printed so far. Other tasks have no log.
    pub fn read(team: &TeamDir, task: TaskId, max_bytes: usize) -> store::Result<String> {
        let log = path(team, task);
        let Some(output) = if_present(fs::read(&log)).io_context("read", &log)? else {
            return Ok(String::new());
        };
        let shown = Screen::render(&output);
        let whereabouts = format!("all of it is in {}", log.display());
        Ok(text::keep_ends(shown.trim_end(), max_bytes, &whereabouts).into_owned())
    }
}

fn path(team: &TeamDir, task: TaskId) -> PathBuf {
    team.log(&format!("{task}.out"))
}

fn warn_of_loss(error: &io::Error) {
    warn!(%error, "a command's output cannot be saved");
}
