//! What a transcript adds up to: the conversation so far, and what the agent must do next.

use std::collections::HashSet;
use std::sync::Arc;

use super::prompts;
use crate::protocol::{
    Block, Cause, Conversation, Mode, Record, Reply, StopReason, TaskId, ToolCall, ToolResult, Turn,
};

const BRIEFS_KEPT: usize = 4;

#[derive(Default)]
pub struct History {
    pub conversation: Arc<Conversation>,
    /// How many lines the transcript has, damaged ones included, so that damage moves no key.
    pub position: u64,
    /// The mode, and the count of damaged lines, when the system prompt was last set.
    pub set_up_for: Option<(Mode, usize)>,
    pub task: Option<TaskId>,
    /// Whether anything has been said to the model in this task.
    pub briefed: bool,
    /// The model's latest words in this task.
    pub said: String,
    pub is_fork: bool,
    /// The calls of the latest reply, until all have results.
    pub calls: Vec<OpenCall>,
    /// The position just after that reply.
    pub calls_position: u64,
    /// What it was asked first, and most recently.
    pub briefs: Vec<String>,
    /// The compaction under way.
    pub compaction: Option<Compaction>,
    /// Compactions begun since the conversation last got a reply.
    pub attempts: u32,
    summary: Option<Reply>,
    /// The tokens that the service counted at its last reply, and the bytes added since.
    measured: (u64, usize),
    /// How the latest reply stopped, if nothing has followed it.
    stop: Option<StopReason>,
    taken: HashSet<String>,
    call_ids: HashSet<String>,
}

#[derive(Clone)]
pub struct OpenCall {
    pub call: ToolCall,
    pub started: bool,
    pub result: Option<ToolResult>,
}

#[derive(Clone, Copy)]
pub struct Compaction {
    /// How many of the latest turns stay as they are.
    pub keep: usize,
    /// How many bytes of the others the summary is made from.
    pub room: usize,
}

pub enum Step {
    AskModel,
    RunTools,
    Summarise(Compaction),
    Compact(String),
    /// The model has nothing to answer.
    Rest,
    GiveUp(Cause),
}

impl History {
    pub fn step(&self) -> Step {
        if let Some(plan) = self.compaction {
            return match &self.summary {
                None => Step::Summarise(plan),
                Some(Reply {
                    stop: StopReason::OutOfBudget,
                    ..
                }) => Step::GiveUp(Cause::SummaryOverBudget),
                Some(Reply {
                    stop: StopReason::Refused(_),
                    ..
                }) => Step::Compact(String::new()),
                Some(reply) => Step::Compact(Block::text_of(&reply.blocks)),
            };
        }
        match &self.stop {
            _ if !self.calls.is_empty() => Step::RunTools,
            None | Some(StopReason::Paused) if self.briefed => Step::AskModel,
            None | Some(StopReason::Paused | StopReason::Done) => Step::Rest,
            Some(StopReason::OutOfBudget) => Step::GiveUp(Cause::ReplyOverBudget),
            Some(StopReason::Truncated) => Step::GiveUp(Cause::ReplyTruncated),
            Some(StopReason::Refused(word)) => Step::GiveUp(Cause::ReplyRefused {
                category: word.clone(),
            }),
        }
    }

    /// About how many tokens the next request has.
    pub fn tokens(&self) -> u64 {
        self.measured.0.saturating_add(self.measured.1 as u64 / 3)
    }

    pub fn was_prompted_for(&self, task: TaskId) -> bool {
        self.taken
            .iter()
            .any(|id| id.starts_with(&format!("{task}-p")))
    }

    pub fn was_offered(&self, tool: &str) -> bool {
        self.conversation
            .tools
            .iter()
            .any(|offered| offered.name == tool)
    }

    pub fn has_taken(&self, id: &str) -> bool {
        self.taken.contains(id)
    }

    /// Gives a new id to each call whose own is missing, odd or used before; services insist on that.
    pub fn with_sound_ids(&self, mut reply: Reply) -> Reply {
        let mut fresh = HashSet::new();
        for (index, block) in reply.blocks.iter_mut().enumerate() {
            let Block::Call(ToolCall { id, .. }) = block else {
                continue;
            };
            let is_plain = !id.is_empty()
                && id
                    .bytes()
                    .all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
            if !is_plain || self.call_ids.contains(id) || !fresh.insert(id.clone()) {
                *id = format!("call_{}_{index}", self.position);
            }
        }
        reply
    }

    /// The conversation as a fork inherits it.
    pub fn into_inheritance(mut self) -> Conversation {
        self.close_calls(prompts::LEFT_TO_PARENT, false);
        Arc::unwrap_or_clone(self.conversation)
    }

    pub fn apply(&mut self, record: Record) {
        self.position += 1;
        self.taken.extend(record.mail().iter().cloned());
        if !matches!(
            record,
            Record::ToolStarted { .. } | Record::ToolResult { .. } | Record::System { .. }
        ) {
            self.close_calls(prompts::INTERRUPTED, true);
        }
        match record {
            Record::System {
                prompt,
                tools,
                mode,
                damaged_lines,
            } => {
                let conversation = Arc::make_mut(&mut self.conversation);
                conversation.forget_native();
                (conversation.system, conversation.tools) = (prompt, tools);
                self.set_up_for = Some((mode, damaged_lines));
            }
            Record::Inherited { conversation, mode } => {
                for turn in &conversation.turns {
                    if let Turn::Assistant { blocks, .. } = turn {
                        self.call_ids
                            .extend(Block::calls_of(blocks).map(|call| call.id.clone()));
                    }
                }
                (self.conversation, self.set_up_for) = (
                    Arc::new(Conversation {
                        edition: 1,
                        ..conversation
                    }),
                    Some((mode, 0)),
                );
            }
            Record::Task { id } => {
                (self.task, self.briefed, self.said, self.stop) =
                    (Some(id), false, String::new(), None);
                (self.compaction, self.summary, self.attempts) = (None, None, 0);
            }
            Record::User { content, mail } => {
                let text = content.text();
                let is_prompt = |id: &String| {
                    self.task
                        .is_some_and(|task| id.starts_with(&format!("{task}-p")))
                };
                if !self.briefed || mail.iter().any(is_prompt) {
                    self.briefs.push(text.to_string());
                }
                if self.briefs.len() > BRIEFS_KEPT {
                    self.briefs.remove(1);
                }
                self.is_fork |= text.starts_with(prompts::FORK_MARKER);
                (self.briefed, self.stop) = (true, None);
                self.push(Turn::User(content));
            }
            Record::Assistant(reply) if self.compaction.is_some() => self.summary = Some(reply),
            Record::Assistant(reply) => self.hear(reply),
            Record::Summarising { keep, room } => {
                (self.compaction, self.summary, self.attempts) =
                    (Some(Compaction { keep, room }), None, self.attempts + 1);
            }
            Record::Compacted { text } => self.compact(text),
            Record::Cursor { .. } | Record::Output { .. } => {}
            Record::ToolStarted { id } => self
                .open_call(&id)
                .into_iter()
                .for_each(|open| open.started = true),
            Record::ToolResult {
                id,
                content,
                is_error,
                ..
            } => {
                if let Some(open) = self.open_call(&id) {
                    open.result = Some(ToolResult {
                        id,
                        content,
                        is_error,
                    });
                }
                if self.calls.iter().all(|open| open.result.is_some()) {
                    self.close_calls(prompts::INTERRUPTED, true);
                }
            }
        }
    }

    fn compact(&mut self, text: String) {
        let (keep, conversation) = (
            self.compaction.take().map_or(0, |plan| plan.keep),
            Arc::make_mut(&mut self.conversation),
        );
        let turns = &conversation.turns;
        // It is a reply unless a line of the transcript was damaged.
        let is_reply = |index: &usize| matches!(turns[*index], Turn::Assistant { .. });
        // Mail that the model has not seen stays too, unless that was tried and did not fit.
        let unseen = turns
            .iter()
            .rev()
            .take_while(|turn| self.attempts == 1 && matches!(turn, Turn::User(_)))
            .count();
        let first_kept = (turns.len().saturating_sub(keep)..turns.len())
            .find(is_reply)
            .unwrap_or(turns.len() - unseen);
        conversation
            .turns
            .splice(..first_kept, [Turn::User(text.into())]);
        conversation.forget_native();
        (self.summary, self.stop, self.measured) = (
            None,
            None,
            (0, conversation.turns.iter().map(size_of).sum()),
        );
    }

    fn hear(
        &mut self,
        Reply {
            model,
            blocks,
            stop,
            usage,
        }: Reply,
    ) {
        if self.conversation.turns.is_empty() {
            self.push(Turn::User(
                "(The start of this conversation was lost.)".into(),
            ));
        }
        let said = Block::text_of(&blocks);
        if !said.is_empty() {
            self.said = said;
        }
        self.calls = Block::calls_of(&blocks)
            .map(|call| OpenCall {
                call: call.clone(),
                started: false,
                result: None,
            })
            .collect();
        self.call_ids
            .extend(self.calls.iter().map(|open| open.call.id.clone()));
        (self.calls_position, self.briefed, self.stop) = (self.position, true, Some(stop));
        self.push(Turn::Assistant { model, blocks });
        (self.measured, self.attempts) = ((usage.total(), 0), 0);
    }

    fn open_call(&mut self, id: &str) -> Option<&mut OpenCall> {
        self.calls.iter_mut().find(|open| open.call.id == id)
    }

    /// Every call must have a result before the conversation can go on.
    fn close_calls(&mut self, for_the_missing: &str, is_error: bool) {
        if self.calls.is_empty() {
            return;
        }
        let result = |open: OpenCall| {
            open.result.unwrap_or_else(|| ToolResult {
                id: open.call.id,
                content: for_the_missing.into(),
                is_error,
            })
        };
        let results = std::mem::take(&mut self.calls)
            .into_iter()
            .map(result)
            .collect();
        self.push(Turn::Results(results));
        self.stop = None;
    }

    fn push(&mut self, turn: Turn) {
        self.measured.1 += size_of(&turn);
        Arc::make_mut(&mut self.conversation).turns.push(turn);
    }
}

pub fn size_of(turn: &Turn) -> usize {
    match turn {
        Turn::User(content) => content.text().len(),
        Turn::Results(results) => results
            .iter()
            .map(|result| result.content.text().len())
            .sum(),
        Turn::Assistant { blocks, .. } => {
            Block::text_of(blocks).len()
                + Block::calls_of(blocks)
                    .map(|call| call.input.to_string().len())
                    .sum::<usize>()
        }
    }
}
