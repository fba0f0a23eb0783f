//! Telling whether a file is still as an agent believes it to be.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;

use super::locked::Snapshot;
use crate::protocol::Millis;
use crate::store;

/// A larger file is known by its size and its time, so that reading a page of it stays quick.
pub const MAX_HASHED_BYTES: usize = 8 << 20;

/// What an agent's transcript says of the files that the agent has seen.
pub trait FilesSeen {
    /// `path` is as [`Access::display`](crate::workspace::Access::display) gives it.
    fn baseline(&self, path: &str) -> Baseline;
}

/// The state of a file from which an agent works.
#[derive(Clone, Debug, PartialEq)]
pub enum Baseline {
    /// The agent last saw this version.
    Version(String),
    /// The agent has never seen the file, and its task began at this time.
    TaskStart(Millis),
    /// The task began under a release that did not record when.
    Unknown,
}

impl Baseline {
    /// Whether nobody has changed the file since.
    pub fn is_current(&self, file: &Snapshot) -> bool {
        match self {
            Self::Version(seen) => *seen == version_of(&file.content, &file.metadata),
            Self::TaskStart(began_at) => last_change(&file.metadata) <= *began_at as i64,
            Self::Unknown => true,
        }
    }
}

/// A name for a file's content, which changes when the content does.
///
/// `content` may be only the start of a file, if it is longer than [`MAX_HASHED_BYTES`].
pub fn version_of(content: &[u8], metadata: &Metadata) -> String {
    if content.len() <= MAX_HASHED_BYTES {
        return store::fingerprint(content);
    }
    format!("{}@{}", metadata.len(), last_change(metadata))
}

/// When a file last changed, in milliseconds. The inode's time is used, since programs can set the
/// time of modification to anything, and a file that is moved into place keeps its old one.
fn last_change(metadata: &Metadata) -> i64 {
    metadata.ctime() * 1000 + metadata.ctime_nsec() / 1_000_000
}
