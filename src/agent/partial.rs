//! What a task that ended early had said and done, from its transcript.

use crate::protocol::{Block, Record, TaskId, ToolCall, text};

const MAX_BYTES: usize = 30_000;
const CALLS_SHOWN: usize = 20;

pub struct PartialWork {
    task: TaskId,
    within_task: bool,
    is_summarising: bool,
    output: Option<String>,
    said: Vec<String>,
    calls: Vec<String>,
}

impl PartialWork {
    pub fn of(task: TaskId) -> Self {
        Self {
            task,
            within_task: false,
            is_summarising: false,
            output: None,
            said: Vec::new(),
            calls: Vec::new(),
        }
    }

    pub fn add(&mut self, record: &Record) {
        match record {
            Record::Task { id } => {
                (self.within_task, self.is_summarising) = (*id == self.task, false)
            }
            Record::Summarising { .. } => self.is_summarising = true,
            Record::Compacted { .. } => self.is_summarising = false,
            Record::Output { text } if self.within_task => self.output = Some(text.clone()),
            Record::Assistant(reply) if self.within_task && !self.is_summarising => {
                self.said
                    .extend(Some(Block::text_of(&reply.blocks)).filter(|said| !said.is_empty()));
                self.calls
                    .extend(Block::calls_of(&reply.blocks).map(ToolCall::headline));
            }
            _ => {}
        }
    }

    pub fn into_text(mut self) -> String {
        if let Some(output) = self.output {
            return output;
        }
        if !self.calls.is_empty() {
            let earlier = self.calls.len().saturating_sub(CALLS_SHOWN);
            let heading = if earlier == 0 {
                "Tool calls:".into()
            } else {
                format!("Tool calls, after {earlier} others:")
            };
            self.said.push(
                self.calls[earlier..]
                    .iter()
                    .fold(heading, |list, call| format!("{list}\n- {call}")),
            );
        }
        text::keep_ends(
            &self.said.join("\n\n"),
            MAX_BYTES,
            "the agent's transcript has all of it",
        )
        .into_owned()
    }
}
