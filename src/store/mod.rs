//! A team's files: where they are, and how they are read and appended to.
//!
//! Logs are only ever appended to, and other files are replaced in one step, so a kill at any
//! moment leaves files that can be read. Each log has one reader: [`JournalReader`],
//! [`TranscriptReader`] and [`Mailbox`]. Every error names its file.

pub mod bounded;
mod error;
mod files;
mod fingerprint;
pub mod images;
mod journal;
mod jsonl;
pub mod kept_rules;
mod mailbox;
mod memory;
mod paths;
mod syncer;
mod team_file;
mod timeline;
mod transcript;

pub use crate::os::fs::if_present;
pub use bounded::BoundedLog;
pub use error::{FileError, IoContext, Result};
pub use files::{
    create_private, read_json, read_text, remove_file, remove_tree, replace, write_json,
};
pub use fingerprint::{fingerprint, fingerprint_of_hash};
pub use journal::JournalReader;
pub use jsonl::{Bookmark, Damage, Log, Reader};
pub use mailbox::{LOCK_TIMEOUT, MailRewind, Mailbox, NewMail, ReadMail};
pub use memory::read_memory;
pub use paths::{Home, SharedLog, TeamDir};
pub use syncer::{SyncHandle, Syncer};
pub use team_file::TeamFile;
pub use timeline::{Jump, Timeline};
pub use transcript::TranscriptReader;
