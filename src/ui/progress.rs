//! The narrator's lines on standard error.

use std::io;
use std::sync::mpsc::Receiver;
use std::thread;
use std::time::Duration;

use tracing::debug;

use super::{Heading, Narrator};
use crate::coordinator::State;
use crate::os::thread::QueueThread;
use crate::protocol::{Entry, Name};

/// How long the writer rests after each batch, so that a busy team does not wake it for every line.
const BATCH_INTERVAL: Duration = Duration::from_millis(5);

/// Prints what a team does while a command runs it.
///
/// The coordinator's thread calls this, and a reader that has stopped reading must not stop the
/// team. So no method blocks, and a thread does the writing. Dropping this waits for that thread.
pub struct Progress {
    narrator: Narrator,
    writer: QueueThread<ProgressLine>,
}

enum ProgressLine {
    /// A line for standard error.
    Note(String),
    /// A line for standard output.
    Result(String),
}

impl Progress {
    /// Starts the thread that writes.
    pub fn start(team: &Name) -> io::Result<Self> {
        Ok(Self {
            narrator: Narrator::new(team, Heading::Agent),
            writer: QueueThread::start("progress", |lines| write_until_closed(&lines))?,
        })
    }

    /// Prints the progress lines for an entry. `state` is the state that the entry has led to.
    pub fn show(&mut self, entry: &Entry, state: &State) {
        for line in self.narrator.lines(entry, state) {
            self.note(line);
        }
    }

    /// Prints to standard error, in order with the progress lines.
    pub fn note(&self, note: String) {
        self.queue(ProgressLine::Note(note));
    }

    /// Prints to standard output, in order with the progress lines.
    pub fn result(&self, result: String) {
        self.queue(ProgressLine::Result(result));
    }

    fn queue(&self, line: ProgressLine) {
        if let Err(error) = self.writer.send(line) {
            debug!(%error, "a line is lost, since its writer has died");
        }
    }
}

fn write_until_closed(lines: &Receiver<ProgressLine>) {
    while let Ok(first) = lines.recv() {
        write(first);
        for line in lines.try_iter() {
            write(line);
        }
        thread::sleep(BATCH_INTERVAL);
    }
}

fn write(line: ProgressLine) {
    match line {
        ProgressLine::Note(note) => super::note(&note),
        ProgressLine::Result(result) => {
            if let Err(error) = super::print(&result) {
                super::warn(error);
            }
        }
    }
}
