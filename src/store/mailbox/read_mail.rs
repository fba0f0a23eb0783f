//! Which messages a transcript shows to have been read.

use std::collections::HashSet;

use crate::protocol::Record;

/// The ids of the messages that are in a conversation for good. It is fed each record in order.
///
/// A large portion of mail is not among them until the model has answered it, since it may yet be
/// withdrawn.
#[derive(Default)]
pub struct ReadMail {
    read: HashSet<String>,
    unanswered: HashSet<String>,
    /// Whether the next reply is a summary, and so answers nothing.
    is_summarising: bool,
}

impl ReadMail {
    pub fn add(&mut self, record: &Record) {
        match record {
            Record::User {
                content,
                mail,
                briefing_bytes,
            } if Record::is_large(content.text().len().saturating_sub(*briefing_bytes)) => {
                self.unanswered.extend(mail.iter().cloned());
            }
            Record::Withdrawn { mail, .. } => {
                for id in mail {
                    self.unanswered.remove(id);
                }
            }
            Record::Assistant(reply) if !self.is_summarising && !reply.stop.voids_reply() => {
                self.read.extend(self.unanswered.drain());
            }
            Record::Summarising { .. } => self.is_summarising = true,
            Record::Compacted { .. } | Record::Task { .. } => self.is_summarising = false,
            other => self.read.extend(other.mail().iter().cloned()),
        }
    }

    pub fn has(&self, id: &str) -> bool {
        self.read.contains(id)
    }
}
