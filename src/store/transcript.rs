//! The one reader of an agent's transcript.

use super::{Damage, Jump, Reader, Result, TeamDir, Timeline};
use crate::protocol::{Name, Record};

/// Reads a transcript in order. Each read goes on where the last one stopped.
///
/// A record's position is the number of lines before it, damaged and forgotten ones included. Model
/// calls, tool calls and forks are keyed by position, so a transcript is never rewritten.
pub struct TranscriptReader {
    lines: Reader,
    /// Goes ahead, to find the records that an undo has taken back. This is `None` if they are
    /// wanted.
    scout: Option<Reader>,
}

impl TranscriptReader {
    /// Reads the records that the agent remembers.
    pub fn new(team: &TeamDir, agent: &Name) -> Self {
        Self {
            scout: Some(Reader::new(team.transcript(agent))),
            ..Self::whole(team, agent)
        }
    }

    /// Reads every record, for a copy of the file.
    pub fn whole(team: &TeamDir, agent: &Name) -> Self {
        Self {
            lines: Reader::new(team.transcript(agent)),
            scout: None,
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
        let Some(scout) = &mut self.scout else {
            return self
                .lines
                .read_lines(|line| take(line.lines_before, line.value));
        };

        let mut jumps = Vec::new();
        scout.search("\"rewound\"", |at, record| {
            if let Record::Rewound { from } = record {
                jumps.push(Jump { from, at });
            }
        })?;
        let timeline = Timeline::new(&jumps);
        self.lines.read_lines(|line| {
            let is_jump = matches!(line.value, Record::Rewound { .. });
            if !is_jump && !timeline.has_forgotten(line.lines_before) {
                take(line.lines_before, line.value);
            }
        })
    }
}
