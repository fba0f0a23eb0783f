//! What a task that ended early had said and done, from its transcript.

use crate::protocol::{Block, Record, Reply, TaskId, text};

/// The limit on the whole text.
const MAX_BYTES: usize = 30_000;
/// How many of the latest tool calls are listed.
const CALLS_SHOWN: usize = 20;

/// Makes the result of a task that failed or was killed.
///
/// The coordinator [adds](Self::add) each record of the agent's transcript in order, and then
/// takes the [text](Self::into_text). The records of other tasks are passed over.
pub struct PartialWork {
    task: TaskId,
    is_within_task: bool,
    /// Whether the next reply is a summary, and so no part of the work.
    is_summarising: bool,
    /// What the task has recorded as its result.
    output: Option<String>,
    /// The text of each reply that had any.
    texts: Vec<String>,
    /// A line for each tool call.
    calls: Vec<String>,
}

impl PartialWork {
    pub fn of(task: TaskId) -> Self {
        Self {
            task,
            is_within_task: false,
            is_summarising: false,
            output: None,
            texts: Vec::new(),
            calls: Vec::new(),
        }
    }

    pub fn add(&mut self, record: &Record) {
        match record {
            Record::Task { id, .. } => {
                self.is_within_task = *id == self.task;
                self.is_summarising = false;
            }
            Record::Summarising { .. } => self.is_summarising = true,
            Record::Compacted { .. } => self.is_summarising = false,
            Record::Output { text } if self.is_within_task => self.output = Some(text.clone()),
            Record::TakenOver(taken) if self.is_within_task => {
                self.texts = vec![taken.result.clone()];
                self.calls.clear();
            }
            Record::Assistant(reply) if self.is_within_task && !self.is_summarising => {
                self.add_reply(reply);
            }
            _ => {}
        }
    }

    /// All that the model said, and then its latest tool calls.
    pub fn into_text(self) -> String {
        if let Some(output) = self.output {
            return output;
        }

        let mut paragraphs = self.texts;
        if !self.calls.is_empty() {
            paragraphs.push(list_latest(&self.calls));
        }
        let whereabouts = "the agent's transcript has all of it";
        text::keep_ends(&paragraphs.join("\n\n"), MAX_BYTES, whereabouts).into_owned()
    }

    fn add_reply(&mut self, reply: &Reply) {
        let words = Block::text_of(&reply.blocks);
        if !words.is_empty() {
            self.texts.push(words);
        }
        for call in Block::calls_of(&reply.blocks) {
            self.calls.push(call.headline());
        }
    }
}

fn list_latest(calls: &[String]) -> String {
    let earlier = calls.len().saturating_sub(CALLS_SHOWN);
    let mut list = match earlier {
        0 => "Tool calls:".to_owned(),
        _ => format!("Tool calls, after {earlier} others:"),
    };
    for call in &calls[earlier..] {
        list.push_str("\n- ");
        list.push_str(call);
    }
    list
}
