//! Turning the records of a transcript into [`Doing`]s.

use std::collections::HashMap;
use std::sync::Arc;

use super::{Call, CallResult, Doing, DoingKind};
use crate::protocol::{Block, Name, PromptId, Record, Reply, TaskId, ToolUse, markup};
use crate::store::{self, TranscriptReader};

/// Follows one agent's transcript. Each read goes on where the last one stopped.
pub struct DoingReader {
    agent: Name,
    transcript: TranscriptReader,
    task: Option<TaskId>,
    /// Whether the next reply is a summary, and so no part of the work.
    is_summarising: bool,
    /// The calls that have no result yet, by the id that the model gave each.
    open_calls: HashMap<String, Call>,
    /// How many tokens the conversation had at its latest reply.
    pub tokens: u64,
}

impl DoingReader {
    pub fn new(agent: Name, transcript: TranscriptReader) -> Self {
        Self {
            agent,
            transcript,
            task: None,
            is_summarising: false,
            open_calls: HashMap::new(),
            tokens: 0,
        }
    }

    /// How many lines have been read.
    pub fn position(&self) -> u64 {
        self.transcript.position()
    }

    pub fn read(&mut self, mut take: impl FnMut(Doing)) -> store::Result<()> {
        let mut records = Vec::new();
        // The agent's own worker warns of damaged lines.
        self.transcript
            .read_with_positions(|position, record| records.push((position, record)))?;

        for (position, record) in records {
            let kinds = self.interpret(position, record);
            let Some(task) = self.task else {
                continue;
            };
            for kind in kinds {
                let agent = self.agent.clone();
                take(Doing {
                    agent,
                    task,
                    position,
                    kind,
                });
            }
        }
        Ok(())
    }

    fn interpret(&mut self, position: u64, record: Record) -> Vec<DoingKind> {
        match record {
            Record::Task { id, .. } => {
                self.task = Some(id);
                self.is_summarising = false;
                self.open_calls.clear();
            }
            Record::Summarising { .. } => self.is_summarising = true,
            Record::Compacted { .. } => {
                self.is_summarising = false;
                self.tokens = 0;
            }
            Record::Cleared { .. } => {
                self.tokens = 0;
                return vec![DoingKind::Cleared];
            }
            Record::User {
                content,
                mail,
                briefing_bytes,
            } if mail.iter().any(|id| PromptId::parse(id).is_some()) => {
                let text = content.text();
                let message = text.get(briefing_bytes..).unwrap_or(&text);
                let typed = markup::before_reminders(markup::after_reminder(message));
                return vec![DoingKind::Prompted(typed.to_owned())];
            }
            Record::Assistant(reply) if !self.is_summarising => {
                return self.reply(position, &reply);
            }
            Record::ToolResult {
                id,
                content,
                is_error,
                edit,
                ..
            } => {
                if let Some(of) = self.open_calls.remove(&id) {
                    let output = content.to_string();
                    return vec![DoingKind::Returned(CallResult {
                        of,
                        output,
                        is_error,
                        edit,
                    })];
                }
            }
            _ => {}
        }
        Vec::new()
    }

    fn reply(&mut self, position: u64, reply: &Reply) -> Vec<DoingKind> {
        let mut kinds = Vec::new();
        let Some(task) = self.task else {
            return kinds;
        };
        if reply.stop.voids_reply() {
            return kinds;
        }
        self.tokens = reply.usage.total();

        let words = Block::text_of(&reply.blocks);
        if !words.trim().is_empty() {
            kinds.push(DoingKind::Said(words));
        }
        for (index, call) in Block::calls_of(&reply.blocks).enumerate() {
            let made = Call {
                key: ToolUse::key(task, position + 1, index),
                call: Arc::new(call.clone()),
            };
            self.open_calls.insert(call.id.clone(), made.clone());
            kinds.push(DoingKind::Called(made));
        }
        kinds
    }
}
