//! The messages that the model has not answered, and taking one of them back.

use std::sync::Arc;

use super::{History, is_prompt_of, total_bytes};
use crate::protocol::{Cause, PromptId, Record, TaskId, Turn};

/// A message in the conversation that no reply has followed.
#[derive(Clone, Debug)]
pub struct UnansweredMessage {
    /// The ids of the mail in it.
    pub mail: Vec<String>,
    /// Its size, without the briefing.
    pub bytes: usize,
    /// The task of which it was the first message, if it was that.
    pub(super) first_of: Option<TaskId>,
}

impl UnansweredMessage {
    pub fn has_prompt_of(&self, task: TaskId) -> bool {
        self.mail.iter().any(|id| is_prompt_of(task, id))
    }

    /// Whether it is one prompt and no more, so that it cannot be taken in smaller portions.
    pub fn is_one_prompt(&self) -> bool {
        matches!(&self.mail[..], [id] if PromptId::parse(id).is_some())
    }
}

impl History {
    /// The unanswered messages that may still be withdrawn.
    pub(in crate::agent) fn withdrawable(&self) -> impl Iterator<Item = &UnansweredMessage> {
        let messages = self.unanswered.iter();
        messages.filter(|message| Record::is_large(message.bytes) && !message.mail.is_empty())
    }

    /// Removes the unanswered message that holds this mail.
    pub(super) fn withdraw(&mut self, mail: &[String], refusal: Option<String>) {
        let mut messages = self.unanswered.iter();
        let Some(index) = messages.position(|message| message.mail == mail) else {
            // The line that had the message is damaged.
            return;
        };

        let conversation = Arc::make_mut(&mut self.conversation);
        let turn_index = conversation.turns.len() - self.unanswered.len() + index;
        let turn = conversation.turns.remove(turn_index);
        // No reply came after the message, so no signature covers it.
        conversation.edition += 1;
        conversation.signed_from = conversation.signed_from.min(turn_index);
        let message = self.unanswered.remove(index);

        self.uncounted_bytes = self
            .uncounted_bytes
            .saturating_sub(total_bytes(std::slice::from_ref(&turn)));
        self.stop = None;
        if message.first_of.is_some() && message.first_of == self.task {
            self.is_briefed = false;
        }
        if let Turn::User(content) = turn {
            let text = content.text();
            self.prompts
                .retain(|prompt| prompt.len() != message.bytes || !text.ends_with(prompt));
        }

        let Some(error) = refusal else {
            for id in mail {
                self.taken_mail.remove(id);
            }
            return;
        };
        // A prompt that an earlier task has left behind is no fault of this one.
        if self.task.is_some_and(|task| message.has_prompt_of(task)) {
            let bytes = message.bytes as u64;
            self.halt = Some(Cause::PromptTooLong { bytes, error });
        }
    }
}
