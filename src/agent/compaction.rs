//! Keeping a conversation within the model's context: a summary takes the place of its older turns.
//!
//! A compaction is three records, so that a new process can take it up after any of them: the plan
//! (`Summarising`), the model's summary, and the text that replaces the turns (`Compacted`).

use std::sync::Arc;

use tracing::debug;

use super::history::{CompactionPlan, bytes_of, is_reply, total_bytes};
use super::{History, Host, TaskRun, prompts, unexpected_response};
use crate::protocol::{Block, Cause, Conversation, Record, Request, Response, Role, Turn, text};
use crate::tools::hooks::Occurrence;

/// How many compactions in a row, each half the size of the last, before an overflow is final.
const MAX_ATTEMPTS: u32 = 4;
/// How many of those leave the unanswered messages as they are.
const ATTEMPTS_THAT_KEEP_MESSAGES: u32 = 2;
/// A summary is at least this many times shorter than the text that it is made from.
const SUMMARY_SHRINK_FACTOR: usize = 4;
/// The least text that a first attempt after an overflow makes its summary from.
const MIN_SOURCE_BYTES: usize = 1000;

/// Why a compaction is planned.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Trigger {
    NearTheLimit,
    /// The conversation, or the last request for a summary, has proved to be too long.
    Overflow,
    User,
}

impl<H: Host> TaskRun<'_, H> {
    /// Begins a compaction if the conversation nears the limit, and says whether it did.
    pub(super) fn begin_compaction_if_due(&self) -> Result<bool, Cause> {
        if !is_due(&self.history(), self.context_window.get()) {
            return Ok(false);
        }
        self.begin_compaction(Trigger::NearTheLimit, None)
    }

    /// Begins a compaction, or fails the task with `error` if none can help.
    pub(super) fn compact_after_overflow(&self, error: String) -> Result<(), Cause> {
        // Another attempt at a compaction that the user has asked for is still theirs.
        let mut focus = None;
        if self.history().compaction.is_some() {
            focus = self.history().compaction_focus.clone();
        }
        if self.begin_compaction(Trigger::Overflow, focus)? {
            return Ok(());
        }
        Err(Cause::ContextOverflow { error })
    }

    /// Begins the compaction that the user has asked for, unless there is nothing to summarise.
    pub(super) fn compact_on_request(&self, focus: &str) -> Result<(), Cause> {
        self.begin_compaction(Trigger::User, Some(focus.to_owned()))?;
        Ok(())
    }

    fn begin_compaction(&self, trigger: Trigger, focus: Option<String>) -> Result<bool, Cause> {
        let plan = plan(&self.history(), self.context_window.get(), trigger);
        debug!(?trigger, ?plan, "planned a compaction");
        let Some(plan) = plan else {
            return Ok(false);
        };
        self.record(Record::Summarising {
            keep: plan.kept_turns,
            room: plan.source_bytes,
            focus,
        })?;
        Ok(true)
    }

    pub(super) async fn ask_for_summary(&self, plan: CompactionPlan) -> Result<(), Cause> {
        let is_first_attempt = self.history().compaction_attempts == 1;
        let focus = self.history().compaction_focus.clone();
        if is_first_attempt && !self.has_open_call() {
            self.fire(Occurrence::before_compaction(focus.as_deref()))
                .await;
        }
        let request = summary_request(&self.history().conversation.turns, plan, focus.as_deref());
        self.ask_model(Arc::new(request)).await
    }

    /// Replaces the older turns. What must not be lost is restated, and not left to the summary.
    pub(super) async fn compact(&self, plan: CompactionPlan, summary: &str) -> Result<(), Cause> {
        let response = self.agent.ask_or_fail(Request::Children).await?;
        let Response::Text(children_listing) = response else {
            return Err(unexpected_response());
        };
        let surroundings = self.agent.surroundings(&self.caller()).await;
        let mut briefing = self.briefing(prompts::setting(&self.caller(), &surroundings));
        for skill in self.restated_skills() {
            briefing.push(prompts::reminder(&skill));
        }
        if self.agent.spec.role == Role::Lead {
            let verdict = self.fire(Occurrence::session_start("compact")).await;
            let context = verdict.context;
            if !context.is_empty() {
                briefing.push(prompts::reminder(&prompts::from_hooks(&context)));
            }
        }
        // The instructions of subfolders may be among the turns that go.
        self.instructions.take();

        let text = self.replacement_text(plan, briefing, summary, &children_listing);
        self.record(Record::Compacted { text })
    }

    /// What stands in for the older turns: the briefing, what the agent was asked, and the summary.
    fn replacement_text(
        &self,
        plan: CompactionPlan,
        briefing: Vec<String>,
        summary: &str,
        children_listing: &str,
    ) -> String {
        let history = self.history();
        let max_summary_bytes = plan.source_bytes / SUMMARY_SHRINK_FACTOR;

        let mut parts = briefing;
        for prompt in prompts_to_restate(&history, plan) {
            // All the prompts together get as much room as the summary.
            let max_prompt_bytes = max_summary_bytes / history.prompts.len();
            parts.push(shorten(prompt.trim(), max_prompt_bytes));
        }
        let summary = shorten(summary, max_summary_bytes);
        let changed_files = text::list(history.files.changed());
        parts.push(match history.compaction_focus {
            Some(_) => prompts::summary_between_tasks(&summary),
            None => prompts::summary(&summary, &changed_files, children_listing),
        });
        parts.join("\n\n")
    }
}

/// The open prompts, apart from those that stay whole since the model has yet to answer them.
fn prompts_to_restate(history: &History, plan: CompactionPlan) -> Vec<&String> {
    let staying = history.unanswered.len().min(plan.kept_turns);
    let stays = |prompt: &String| {
        let mut latest = history.conversation.turns.iter().rev().take(staying);
        latest.any(|turn| matches!(turn, Turn::User(words) if words.text().ends_with(prompt)))
    };
    history.prompts.iter().filter(|it| !stays(it)).collect()
}

fn shorten(words: &str, max_bytes: usize) -> String {
    text::keep_ends(words, max_bytes, "it is in your transcript").into_owned()
}

/// Whether to compact before the service says that the conversation is too long.
fn is_due(history: &History, context_window: u64) -> bool {
    let has_just_compacted = history.compaction_attempts > 0;
    if has_just_compacted || history.estimated_tokens() <= context_window * 3 / 4 {
        return false;
    }

    // Where the latest reply and what follows it are most of the conversation, a summary would
    // only take the place of what the model has yet to see.
    let turns = &history.conversation.turns;
    let latest_reply = turns.iter().rposition(is_reply).unwrap_or(0);
    let (older, latest) = turns.split_at(latest_reply);
    total_bytes(older) * 4 > total_bytes(latest)
}

/// Plans a compaction, unless none can help.
fn plan(history: &History, context_window: u64, trigger: Trigger) -> Option<CompactionPlan> {
    let turns = &history.conversation.turns;
    let attempts = history.compaction_attempts;
    let has_nothing_to_summarise = attempts == 0 && !turns.iter().any(is_reply);
    if attempts >= MAX_ATTEMPTS || has_nothing_to_summarise {
        return None;
    }

    let conversation_bytes = total_bytes(turns);
    let bytes_that_should_fit = context_window as usize * 2;
    let source_bytes = match (history.compaction, trigger) {
        (Some(failed_plan), _) => failed_plan.source_bytes.min(conversation_bytes) / 2,
        // The context is smaller than was believed.
        (None, Trigger::Overflow) => bytes_that_should_fit
            .min(conversation_bytes / 2)
            .max(MIN_SOURCE_BYTES),
        (None, Trigger::NearTheLimit | Trigger::User) => bytes_that_should_fit,
    };

    let max_kept_bytes = match trigger {
        Trigger::User => 0,
        Trigger::NearTheLimit | Trigger::Overflow => source_bytes.min(conversation_bytes) / 2,
    };
    let mut kept_turns = count_turns_to_keep(turns, max_kept_bytes);
    // A message that the model has not answered should reach it whole. Large ones can be taken
    // again if they do not fit, so only small ones are summarised, and only as a last resort.
    if attempts < ATTEMPTS_THAT_KEEP_MESSAGES || history.withdrawable().next().is_some() {
        kept_turns = kept_turns.max(history.unanswered.len());
    }
    Some(CompactionPlan {
        kept_turns,
        source_bytes,
    })
}

/// How many of the latest turns fit in `max_bytes`. A call and its results are never parted, so
/// what is kept starts with a reply.
fn count_turns_to_keep(turns: &[Turn], max_bytes: usize) -> usize {
    let mut kept_turns = 0;
    let mut bytes = 0;
    for (index, turn) in turns.iter().rev().enumerate() {
        bytes += bytes_of(turn);
        if bytes > max_bytes {
            break;
        }
        if is_reply(turn) {
            kept_turns = index + 1;
        }
    }
    kept_turns
}

/// Asks for a summary of the older turns. They are given as plain text, so that the model
/// summarises them and does not carry them on.
fn summary_request(turns: &[Turn], plan: CompactionPlan, focus: Option<&str>) -> Conversation {
    let older = &turns[..turns.len().saturating_sub(plan.kept_turns)];
    let prompt = prompts::ask_for_summary(&turns_as_text(older, plan.source_bytes), focus);
    Conversation {
        system: prompts::SUMMARISER.into(),
        tools: Arc::default(),
        turns: vec![Turn::User(prompt.into())],
        ..Conversation::default()
    }
}

/// Turns as text of about `max_bytes`, in which the longest entries are shortened.
fn turns_as_text(turns: &[Turn], max_bytes: usize) -> String {
    let entries: Vec<String> = turns.iter().flat_map(entries_of).collect();
    let share = prompts::fair_share(entries.iter().map(String::len).collect(), max_bytes);
    let shortened: Vec<_> = entries
        .iter()
        .map(|entry| text::keep_ends(entry, share, "shortened"))
        .collect();

    // Every entry keeps some text, so very many of them are still too long together.
    let hard_limit = max_bytes + max_bytes / 4;
    text::keep_ends(&shortened.join("\n\n"), hard_limit, "shortened").into_owned()
}

fn entries_of(turn: &Turn) -> Vec<String> {
    match turn {
        Turn::User(words) => vec![format!("[told] {words}")],
        Turn::Results(results) => results
            .iter()
            .map(|result| format!("[tool result] {}", result.flagged_text()))
            .collect(),
        Turn::Assistant { blocks, .. } => {
            let mut entry = format!("[agent] {}", Block::text_of(blocks));
            for call in Block::calls_of(blocks) {
                entry.push_str(&format!("\n{} {}", call.name, call.input));
            }
            vec![entry]
        }
    }
}
