//! Which messages of a mailbox have been seen, and where the unread ones are.

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use serde_json::Value;

use super::line::WrittenMessage;
use super::rewind::Rewinds;
use crate::protocol::Message;
use crate::store::fingerprint::{FINGERPRINT_BYTES, fingerprint, raw_fingerprint};
use crate::store::jsonl::Line;

/// Gives each line of a mailbox an id that stays the same however often the file is read.
#[derive(Default)]
pub struct Index {
    /// A hash of the sender and the text of every message that was ever seen, by id.
    seen: HashMap<ShortId, u64>,
    unread: HashMap<String, LinePlace>,
    /// How often each text without an id has occurred in the file so far, by its fingerprint.
    /// To say a thing twice is to send two messages.
    occurrences: HashMap<String, u32>,
}

/// Stands for a message's id in a third of the memory, since one is kept for every message.
#[derive(PartialEq, Eq, Hash)]
struct ShortId([u8; FINGERPRINT_BYTES]);

/// Where a line is in the file.
pub struct LinePlace {
    pub offset: u64,
    pub length: u64,
}

impl Index {
    /// Takes in the next line of the file, and returns its message unless that was seen before or
    /// has been taken back.
    pub fn add(&mut self, line: Line<WrittenMessage>, rewinds: &Rewinds) -> Option<Message> {
        let written = line.value;
        // A message that was taken back may come again under its id, with another text.
        if let Some(id) = written.given_id()
            && rewinds.has_forgotten(&id, line.offset)
        {
            return None;
        }
        let content_hash = content_hash(&written);
        let id = self.id_of(&written, content_hash);
        if written.rewind.is_some() || rewinds.has_forgotten(&id, line.offset) {
            self.seen.insert(ShortId::of(&id), content_hash);
            return None;
        }

        let message = Message {
            timestamp: written.timestamp.as_ref().and_then(Value::as_u64),
            read: written.read.unwrap_or(false) && !rewinds.makes_unread(&id, line.offset),
            id,
            from: written.from,
            text: written.text,
        };
        if !message.read {
            let place = LinePlace {
                offset: line.offset,
                length: line.length,
            };
            self.unread.insert(message.id.clone(), place);
        }

        match self.seen.insert(ShortId::of(&message.id), content_hash) {
            Some(_) => None,
            None => Some(message),
        }
    }

    /// Prepares for the file to be read again from its first line.
    pub fn start_over(&mut self) {
        self.occurrences.clear();
        // Another message may now stand where one that was deleted stood.
        self.unread.clear();
    }

    pub fn has_seen(&self, id: &str) -> bool {
        self.seen.contains_key(&ShortId::of(id))
    }

    pub fn is_unread(&self, id: &str) -> bool {
        self.unread.contains_key(id)
    }

    pub fn has_any_unread(&self) -> bool {
        !self.unread.is_empty()
    }

    /// Counts a message as read, and returns its place if it was unread until now.
    pub fn mark_read(&mut self, id: &str) -> Option<LinePlace> {
        self.unread.remove(id)
    }

    fn id_of(&mut self, written: &WrittenMessage, content_hash: u64) -> String {
        if let Some(id) = written.given_id() {
            // A line that was copied and then edited keeps its old id, but is a new message.
            let seen = self.seen.get(&ShortId::of(&id));
            let is_edited_copy = seen.is_some_and(|seen| *seen != content_hash);
            if !is_edited_copy {
                return id;
            }
        }

        let content = fingerprint(format!("{}\0{}", written.from, written.text).as_bytes());
        let occurrence = self.occurrences.entry(content.clone()).or_default();
        *occurrence += 1;
        format!("h{content}-{occurrence}")
    }
}

impl ShortId {
    fn of(id: &str) -> Self {
        Self(raw_fingerprint(id.as_bytes()))
    }
}

/// This hash is never stored, so it can be cheaper than a fingerprint.
fn content_hash(written: &WrittenMessage) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one((&written.from, &written.text))
}
