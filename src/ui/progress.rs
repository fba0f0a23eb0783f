//! The narrator's lines on standard error.

use std::sync::mpsc::{self, Sender};
use std::thread::JoinHandle;

use super::Narrator;
use crate::coordinator::State;
use crate::protocol::{Entry, Name};

enum Line {
    Note(String),
    Result(String),
}

pub struct Progress {
    /// A reader that has stopped reading must not stop the team, so a thread does the writing.
    writer: Option<(Sender<Line>, JoinHandle<()>)>,
    narrator: Narrator,
}

impl Progress {
    pub fn start(team: &Name) -> std::io::Result<Self> {
        let (lines, unwritten) = mpsc::channel();
        let thread = std::thread::Builder::new()
            .name("progress".into())
            .spawn(move || {
                while let Ok(first) = unwritten.recv() {
                    for line in [first].into_iter().chain(unwritten.try_iter()) {
                        match line {
                            Line::Note(note) => super::note(&note),
                            Line::Result(result) => {
                                super::print(&result).unwrap_or_else(super::warn)
                            }
                        }
                    }
                    // So that a busy team does not wake this thread for every line.
                    std::thread::sleep(std::time::Duration::from_millis(5));
                }
            })?;
        Ok(Self {
            writer: Some((lines, thread)),
            narrator: Narrator::new(team),
        })
    }

    pub fn note(&self, note: String) {
        self.write(Line::Note(note));
    }

    /// To standard output, in order with the progress lines.
    pub fn result(&self, result: String) {
        self.write(Line::Result(result));
    }

    fn write(&self, line: Line) {
        let _ = self.writer.as_ref().map(|(lines, _)| lines.send(line));
    }

    pub fn show(&mut self, entry: &Entry, state: &State) {
        self.narrator
            .lines(entry, state)
            .into_iter()
            .for_each(|line| self.note(line));
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if let Some((lines, thread)) = self.writer.take() {
            drop(lines);
            let _ = thread.join();
        }
    }
}
