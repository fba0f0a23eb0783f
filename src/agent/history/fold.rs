//! How each record changes a [`History`].

use std::collections::HashSet;
use std::sync::Arc;

use super::{
    CompactionPlan, History, OpenToolCall, Repeats, Standing, SystemPromptBasis, UnansweredMessage,
    bytes_of, is_reply, total_bytes,
};
use crate::agent::{objections, prompts};
use crate::protocol::{
    Block, Content, Conversation, ForkPoint, MAX_REPLY_BYTES, Mode, Record, Reply, StopReason,
    TaskId, ToolOutcome, ToolResult, ToolSpec, Turn,
};
use crate::store::{self, Damage, TranscriptReader};

/// How many prompts a compaction restates: the first, and the latest ones.
const PROMPTS_KEPT: usize = 4;

impl History {
    /// Reads a whole transcript. The damaged lines are passed over, and returned.
    pub fn read(mut transcript: TranscriptReader) -> store::Result<(Self, Vec<Damage>)> {
        let mut history = Self::default();
        let damage = transcript.read_with_positions(|position, record| {
            history.move_to(position);
            history.apply(record);
        })?;
        history.move_to(transcript.position());
        history.damaged_lines = damage.len();
        Ok((history, damage))
    }

    /// Makes a fork's first record from its parent's transcript.
    pub fn read_for_fork(
        mut parents_transcript: TranscriptReader,
        fork: ForkPoint,
        mode: Mode,
    ) -> store::Result<Record> {
        let mut history = Self::default();
        // Damaged lines are the parent's to report, and it has gone on without them too.
        parents_transcript.read_with_positions(|position, record| {
            if position < fork.position {
                history.apply(record);
            }
        })?;
        // The open calls are the parent's to finish, and the fork must not read them as errors.
        history.close_calls(prompts::LEFT_TO_PARENT, ToolOutcome::Succeeded);
        Ok(Record::Inherited {
            conversation: Arc::unwrap_or_clone(history.conversation),
            mode,
            files: history.files.versions,
        })
    }

    /// Whether the transcript has no line that counts, not even a damaged one.
    pub fn is_empty(&self) -> bool {
        self.task.is_none() && !self.is_fork && self.damaged_lines == 0
    }

    /// Passes over the lines that are damaged or forgotten, up to this position.
    pub fn move_to(&mut self, position: u64) {
        self.position = position;
    }

    /// Adds the transcript's next record.
    pub fn apply(&mut self, record: Record) {
        self.position += 1;
        self.taken_mail.extend(record.mail().iter().cloned());

        let leaves_calls_open = matches!(
            record,
            Record::ToolStarted { .. }
                | Record::ToolResult { .. }
                | Record::System { .. }
                | Record::Skill { .. }
                | Record::Halted { .. }
        );
        if !leaves_calls_open {
            self.close_calls(prompts::INTERRUPTED, ToolOutcome::Failed);
        }

        match record {
            Record::System {
                prompt,
                tools,
                mode,
                damaged_lines,
            } => {
                let basis = SystemPromptBasis {
                    mode,
                    damaged_lines,
                };
                self.set_system_prompt(prompt, tools, basis);
            }
            Record::Inherited {
                conversation,
                mode,
                files,
            } => {
                self.inherit(conversation, mode);
                self.is_fork = true;
                self.files.versions = files;
            }
            Record::TakenOver(taken) => self.take_over(*taken),
            Record::Task {
                id,
                began_at,
                takes_up_work,
            } => {
                if !takes_up_work {
                    self.prompts.clear();
                    self.skills.begin_task();
                }
                self.begin_task(id);
                self.files.begin_task(began_at);
            }
            Record::User {
                content,
                mail,
                briefing_bytes,
            } => self.add_message(content, mail, briefing_bytes),
            Record::Noted { content, .. } => self.add_note(content),
            Record::Cleared { .. } => self.clear(),
            Record::Withdrawn { mail, refusal } => self.withdraw(&mail, refusal),
            // Its ids are taken, and that is all that it says.
            Record::Dropped { .. } => {}
            Record::Halted { cause, .. } => self.halt = Some(cause),
            Record::Passed => {
                let position = self.position;
                self.standing = Standing::Passed { position };
            }
            Record::Reviewed { findings } => self.standing = Standing::Reviewed(findings),
            Record::Skill { name, text } => self.skills.note(name, text),
            Record::Assistant(reply) if self.compaction.is_some() => self.summary = Some(reply),
            Record::Assistant(reply) => self.add_reply(reply),
            Record::ToolStarted { id } => self.mark_as_started(&id),
            Record::ToolResult {
                id,
                content,
                is_error,
                file,
                ..
            } => {
                if let Some(file) = file {
                    self.files.note(file);
                }
                self.add_result(ToolResult {
                    id,
                    content,
                    is_error,
                });
            }
            Record::Summarising { keep, room, focus } => {
                self.compaction_focus = focus;
                self.begin_compaction(CompactionPlan {
                    kept_turns: keep,
                    source_bytes: room,
                });
            }
            Record::Compacted { text } => self.replace_older_turns(text),
            Record::ImagesRefused { error } => self.drop_refused_images(&error),
            // These are no part of any conversation.
            Record::Cursor { .. } | Record::Rewound { .. } | Record::Output { .. } => {}
        }
    }

    fn set_system_prompt(
        &mut self,
        prompt: String,
        tools: Vec<ToolSpec>,
        basis: SystemPromptBasis,
    ) {
        let conversation = Arc::make_mut(&mut self.conversation);
        conversation.void_signatures();
        conversation.system = prompt.into();
        conversation.tools = tools.into();
        self.system_prompt_basis = Some(basis);
    }

    pub(super) fn inherit(&mut self, mut conversation: Conversation, mode: Mode) {
        self.call_ids = call_ids_in(&conversation.turns);
        conversation.edition = 1;
        self.conversation = Arc::new(conversation);
        self.system_prompt_basis = Some(SystemPromptBasis {
            mode,
            damaged_lines: 0,
        });
    }

    fn begin_task(&mut self, task: TaskId) {
        self.task = Some(task);
        self.report = String::new();
        self.repeats = Repeats::default();
        self.is_briefed = false;
        self.last_words = String::new();
        self.stop = None;
        self.halt = None;
        self.standing = Standing::Unjudged;
        self.has_replied = false;
        self.unfinished_replies = 0;
        self.is_mid_reply = false;
        self.call_outcomes.clear();

        self.compaction = None;
        self.summary = None;
        self.compaction_attempts = 0;
    }

    fn add_message(&mut self, content: Content, mail: Vec<String>, briefing_bytes: usize) {
        let text = content.text();
        let after_briefing = text.get(briefing_bytes..).unwrap_or(&text);
        let message = UnansweredMessage {
            mail,
            bytes: after_briefing.len(),
            first_of: if self.is_briefed { None } else { self.task },
        };

        // A task's first message is what it was asked, even if that is a letter.
        let has_prompt = self.task.is_some_and(|task| message.has_prompt_of(task));
        if has_prompt || !self.is_briefed {
            self.prompts.push(after_briefing.to_owned());
            self.repeats = Repeats::default();
        }
        let was_no_report = message
            .mail
            .iter()
            .any(|id| objections::is_about_written_calls(id));
        if has_prompt || was_no_report {
            self.report = String::new();
        }
        if self.prompts.len() > PROMPTS_KEPT {
            self.prompts.remove(1);
        }

        self.is_briefed = true;
        self.stop = None;
        self.standing = Standing::Unjudged;
        self.unanswered.push(message);

        let adds_images = content.has_images();
        self.push(Turn::User(content));
        if adds_images {
            self.limit_images();
        }
    }

    fn add_note(&mut self, content: Content) {
        self.unanswered.push(UnansweredMessage {
            mail: Vec::new(),
            bytes: content.text().len(),
            first_of: None,
        });
        self.push(Turn::User(content));
    }

    /// Forgets the conversation. What stays is the place in the transcript, the task, and which
    /// mail has been taken.
    pub(super) fn clear(&mut self) {
        let earlier = std::mem::take(self);
        *self = Self {
            position: earlier.position,
            damaged_lines: earlier.damaged_lines,
            task: earlier.task,
            taken_mail: earlier.taken_mail,
            ..Self::default()
        };
        Arc::make_mut(&mut self.conversation).edition = earlier.conversation.edition + 1;
    }

    fn add_reply(&mut self, reply: Reply) {
        self.is_briefed = true;
        self.has_replied = true;
        self.stop = Some(reply.stop.clone());
        self.unfinished_replies = match reply.stop {
            StopReason::Truncated | StopReason::Unknown(_) => self.unfinished_replies + 1,
            _ => 0,
        };
        if reply.stop.voids_reply() {
            return;
        }

        if self.conversation.turns.is_empty() {
            self.push(Turn::User(prompts::LOST_START.into()));
        }
        self.note_words(&reply);
        self.open_calls(&reply.blocks);
        let ends_turn = reply.stop == StopReason::Done && self.calls.is_empty();
        if ends_turn && !self.last_words_are_a_remark() {
            self.report.clone_from(&self.last_words);
        }
        self.unanswered.clear();
        self.compaction_attempts = 0;

        self.push(Turn::Assistant {
            model: reply.model,
            blocks: reply.blocks,
        });
        self.counted_tokens = reply.usage.total();
        self.uncounted_bytes = 0;
    }

    fn note_words(&mut self, reply: &Reply) {
        let words = Block::text_of(&reply.blocks);
        let is_cut = reply.stop == StopReason::Truncated;
        // An empty reply does not make an answer of the pieces before it.
        let continues = self.is_mid_reply && (is_cut || !words.is_empty());
        if !continues {
            self.last_words.clear();
        }
        self.last_words += &words;
        self.is_mid_reply = is_cut;

        if self.last_words.len() > MAX_REPLY_BYTES {
            self.stop = Some(StopReason::TooLarge);
        }
    }

    fn open_calls(&mut self, blocks: &[Block]) {
        debug_assert!(self.calls.is_empty(), "a reply closes the calls before it");
        for (index, call) in Block::calls_of(blocks).enumerate() {
            self.call_ids.insert(call.id.clone());
            self.calls.push(OpenToolCall {
                index,
                call: call.clone(),
                has_started: false,
                result: None,
            });
        }
        self.call_outcomes = vec![None; self.calls.len()];
        self.calls_position = self.position;
        if !self.calls.is_empty() {
            self.progress_position = self.position;
        }
    }

    fn mark_as_started(&mut self, call_id: &str) {
        if let Some(open) = self.calls.iter_mut().find(|open| open.call.id == call_id) {
            open.has_started = true;
        }
    }

    /// Notes a call's result, and with the last one closes the turn.
    ///
    /// A result whose call stood in a damaged line is dropped.
    fn add_result(&mut self, result: ToolResult) {
        if let Some(open) = self.calls.iter_mut().find(|open| open.call.id == result.id) {
            let outcome = if result.is_error {
                ToolOutcome::Failed
            } else {
                ToolOutcome::Succeeded
            };
            self.call_outcomes[open.index] = Some(outcome);
            open.result = Some(result);
        }

        if self.calls.iter().all(|open| open.result.is_some()) {
            // No result is missing, so this text and this outcome go unused.
            self.close_calls(prompts::INTERRUPTED, ToolOutcome::Failed);
        }
    }

    /// Makes one turn of the results of the open calls, in the order of the calls.
    ///
    /// Every call must have a result before the conversation can go on, so one that has none gets
    /// this text and this outcome.
    pub(super) fn close_calls(&mut self, text_if_missing: &str, outcome_if_missing: ToolOutcome) {
        if self.calls.is_empty() {
            return;
        }

        self.repeats.add_step(&self.calls);
        let mut results = Vec::with_capacity(self.calls.len());
        for open in std::mem::take(&mut self.calls) {
            self.call_outcomes[open.index].get_or_insert(outcome_if_missing);
            results.push(open.result.unwrap_or_else(|| ToolResult {
                id: open.call.id,
                content: text_if_missing.into(),
                is_error: outcome_if_missing == ToolOutcome::Failed,
            }));
        }
        let adds_images = results.iter().any(|result| result.content.has_images());
        self.push(Turn::Results(results));
        if adds_images {
            self.limit_images();
        }
        self.files.close_turn();
        self.stop = None;
    }

    fn begin_compaction(&mut self, plan: CompactionPlan) {
        self.compaction = Some(plan);
        self.summary = None;
        self.compaction_attempts += 1;
    }

    fn replace_older_turns(&mut self, text: String) {
        let first_kept = self.first_turn_to_keep();
        let conversation = Arc::make_mut(&mut self.conversation);
        let replacement = Turn::User(text.into());
        conversation.turns.splice(..first_kept, [replacement]);
        if self.unanswered.len() >= conversation.turns.len() {
            // They are among the turns that were replaced.
            self.unanswered.clear();
        }
        conversation.void_signatures();

        self.compaction = None;
        self.summary = None;
        self.stop = None;
        self.counted_tokens = 0;
        self.uncounted_bytes = total_bytes(&conversation.turns);
        self.call_ids = call_ids_in(&conversation.turns);
    }

    /// The index of the first turn that the compaction leaves as it is.
    fn first_turn_to_keep(&self) -> usize {
        let turns = &self.conversation.turns;
        let kept_turns = self.compaction.map_or(0, |plan| plan.kept_turns);
        let planned = turns.len().saturating_sub(kept_turns);
        if kept_turns > 0 && kept_turns == self.unanswered.len() {
            return planned;
        }
        // The planned turn is itself a reply, unless a line of the transcript was damaged.
        if let Some(offset) = turns[planned..].iter().position(is_reply) {
            return planned + offset;
        }

        // The plan keeps nothing. In format 1 it did not count the messages that the model had not
        // seen, which stayed at the first attempt.
        if self.compaction_attempts != 1 {
            return turns.len();
        }
        let is_message = |turn: &&Turn| matches!(turn, Turn::User(_));
        let unseen_messages = turns.iter().rev().take_while(is_message).count();
        turns.len() - unseen_messages
    }

    fn push(&mut self, turn: Turn) {
        self.uncounted_bytes += bytes_of(&turn);
        Arc::make_mut(&mut self.conversation).turns.push(turn);
    }
}

fn call_ids_in(turns: &[Turn]) -> HashSet<String> {
    let mut ids = HashSet::new();
    for turn in turns {
        if let Turn::Assistant { blocks, .. } = turn {
            ids.extend(Block::calls_of(blocks).map(|call| call.id.clone()));
        }
    }
    ids
}
