//! What an agent does when its conversation has proved too long for the model.
//!
//! Mostly a compaction helps. It keeps the messages that the model has not answered, though, so if
//! one of those is the cause, that message is withdrawn. Mail is then taken again in smaller
//! portions, and a prompt, which cannot be split, is refused.

use tracing::debug;

use super::history::{UnansweredMessage, is_reply, total_bytes};
use super::{History, Host, TaskRun, max_turn_bytes};
use crate::protocol::{Cause, Record};

/// Little text has longer tokens than this, so a guess with it errs towards too few.
const MAX_BYTES_PER_TOKEN: u64 = 4;

/// What is done about an overflow.
#[derive(Debug)]
enum Remedy {
    Compact,
    /// The message's mail is to be taken again, in portions for a context of this size.
    SplitMail(UnansweredMessage, u64),
    RefusePrompt(UnansweredMessage),
}

impl<H: Host> TaskRun<'_, H> {
    /// Makes the conversation shorter, or fails the task with `error` if nothing can.
    pub(super) fn make_room(&self, error: String) -> Result<(), Cause> {
        let remedy = choose_remedy(&self.history(), self.context_window.get());
        debug!(?remedy, "the conversation does not fit the context");

        match remedy {
            Remedy::Compact => {
                let at_most = context_at_most(&self.history());
                self.narrow_context(at_most);
                self.compact_after_overflow(error)
            }
            Remedy::SplitMail(message, context_window) => {
                self.narrow_context(context_window);
                self.withdraw(message, None)
            }
            Remedy::RefusePrompt(message) => {
                self.withdraw(message, Some(error))?;
                self.report_answered_mail();
                Ok(())
            }
        }
    }

    /// Reckons with a smaller context for the rest of the task.
    pub(super) fn narrow_context(&self, tokens: u64) {
        self.context_window
            .set(self.context_window.get().min(tokens));
    }

    fn withdraw(&self, message: UnansweredMessage, refusal: Option<String>) -> Result<(), Cause> {
        let mail = message.mail;
        self.record(Record::Withdrawn { mail, refusal })
    }
}

fn choose_remedy(history: &History, context_window: u64) -> Remedy {
    let is_summary_too_long = history.compaction.is_some();
    if is_summary_too_long {
        return Remedy::Compact;
    }

    let turns = &history.conversation.turns;
    let largest = history.withdrawable().max_by_key(|message| message.bytes);
    let Some(message) = largest.cloned() else {
        return match earlier_prompt(history) {
            Some(prompt) if !turns.iter().any(is_reply) => Remedy::RefusePrompt(prompt.clone()),
            _ => Remedy::Compact,
        };
    };

    let is_most_of_it = message.bytes > total_bytes(turns) / 2;
    let can_compaction_help = match history.compaction_attempts {
        0 => turns.iter().any(is_reply),
        1 => !is_most_of_it,
        _ => false,
    };

    let least_tokens = message.bytes as u64 / MAX_BYTES_PER_TOKEN;
    if message.is_one_prompt() {
        if can_compaction_help && least_tokens < context_window {
            return Remedy::Compact;
        }
        return Remedy::RefusePrompt(message);
    }

    let is_sized_for_this_context = message.bytes <= 2 * max_turn_bytes(context_window);
    if can_compaction_help && is_sized_for_this_context {
        return Remedy::Compact;
    }
    // A context of so many tokens takes portions of well under half of this message.
    let smaller = least_tokens.min(context_window);
    Remedy::SplitMail(message, smaller)
}

/// An unanswered prompt that an earlier task has left behind.
fn earlier_prompt(history: &History) -> Option<&UnansweredMessage> {
    let task = history.task?;
    let mut messages = history.unanswered.iter();
    messages.find(|message| message.is_one_prompt() && !message.has_prompt_of(task))
}

/// The most tokens that the context can hold, if this conversation does not fit it.
fn context_at_most(history: &History) -> u64 {
    // With less than this, every turn would be followed by a compaction.
    let workable = 2 * history.prefix_tokens();
    history.estimated_tokens().max(workable)
}
