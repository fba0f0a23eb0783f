//! The one reader of an agent's transcript.

use super::{Damage, Reader, Result, TeamDir};
use crate::protocol::{Name, Record};

/// Reads a transcript in order. Each read goes on where the last one stopped.
///
/// A record's position is the number of lines before it, damaged ones included. Model calls, tool
/// calls and forks are keyed by position, so a transcript is never rewritten.
pub struct TranscriptReader {
    lines: Reader,
}

impl TranscriptReader {
    pub fn new(team: &TeamDir, agent: &Name) -> Self {
        Self {
            lines: Reader::new(team.transcript(agent)),
        }
    }

    /// The position of the next record.
    pub fn position(&self) -> u64 {
        self.lines.lines()
    }

    /// Hands over each new record, and returns the damaged lines.
    pub fn read(&mut self, mut take: impl FnMut(Record)) -> Result<Vec<Damage>> {
        self.read_with_positions(|_, record| take(record))
    }

    /// Hands over each new record after its position, and returns the damaged lines.
    pub fn read_with_positions(
        &mut self,
        mut take: impl FnMut(u64, Record),
    ) -> Result<Vec<Damage>> {
        self.lines
            .read_lines(|line| take(line.lines_before, line.value))
    }
}
