//! Taking mail into the conversation.
//!
//! One record holds both the text of the mail and its ids. That record is the commit point: an id
//! in the transcript is never shown again, however often it is delivered.

use tracing::debug;

use super::{Host, TaskRun, prompts};
use crate::protocol::{Cause, Content, Delivery, Payload, Record};

/// When the reminders that wait are taken too. A reminder is worth no model call of its own.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Reminders {
    /// The model is about to be called in any case.
    Always,
    OnlyWithOtherMail,
}

impl<H: Host> TaskRun<'_, H> {
    /// Takes new mail into the conversation, and says whether there was any.
    pub(super) fn take_mail(&self, reminders: Reminders) -> Result<bool, Cause> {
        let mut waiting_reminders = self.agent.reminders.borrow_mut();
        let mut delivered_ids = Vec::new();
        let mut new_mail = Vec::new();
        for delivery in self.agent.host.mail() {
            if matches!(delivery.payload, Payload::Reminder(_)) {
                waiting_reminders.push(delivery);
                continue;
            }
            delivered_ids.push(delivery.id.clone());
            if !self.history().has_taken(&delivery.id) {
                new_mail.push(delivery);
            }
        }

        if reminders == Reminders::Always || !new_mail.is_empty() {
            waiting_reminders.retain(|reminder| !self.history().has_taken(&reminder.id));
            new_mail.append(&mut waiting_reminders);
        }

        let has_new_mail = !new_mail.is_empty();
        if has_new_mail {
            self.record_mail(new_mail)?;
        }
        // What was taken before is reported too, since a crash may have lost the first report.
        if !delivered_ids.is_empty() {
            self.agent.host.taken(delivered_ids);
        }
        Ok(has_new_mail)
    }

    fn record_mail(&self, deliveries: Vec<Delivery>) -> Result<(), Cause> {
        let mut briefing = String::new();
        if !self.history().is_briefed {
            briefing = self.briefing().join("\n\n");
        }
        let briefing_bytes = briefing.len();

        let mut parts = Vec::new();
        if !briefing.is_empty() {
            parts.push(briefing.into());
        }
        parts.extend(prompts::mail(&deliveries, self.max_turn_bytes()));

        let is_prompt = |delivery: &Delivery| matches!(delivery.payload, Payload::Prompt(_));
        if let Some(suffix) = self.caller().model().prompt_suffix
            && deliveries.iter().any(is_prompt)
            && self.tools.has_built_in()
        {
            parts.push(suffix.into());
        }

        let ids: Vec<String> = deliveries.into_iter().map(|taken| taken.id).collect();
        debug!(?ids, "taking mail into the conversation");
        self.record(Record::User {
            content: Content::join(parts),
            mail: ids,
            briefing_bytes,
        })
    }
}
