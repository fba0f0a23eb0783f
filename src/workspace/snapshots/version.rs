//! What is at a path at one moment, and a change from one such version to another.

use std::fmt;
use std::io::{self, Read};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use tracing::debug;

use super::store::{BlobId, Store};
use crate::os::folder::{Kind, Stamp, stamp_at};
use crate::os::fs::open_exactly;

/// The content of a larger file is not kept.
pub const MAX_FILE_BYTES: u64 = 32 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Version {
    File {
        blob: BlobId,
        mode: u32,
    },
    /// The blob is the link's target.
    Link {
        blob: BlobId,
    },
    Folder {
        mode: u32,
    },
    /// The content is not known, and only the time tells one such version from another.
    Unkept {
        why: Unkept,
        changed_at: i64,
    },
}

/// Why the content of a path is not kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Unkept {
    Ignored,
    /// It was moved here from a place that no snapshot covers.
    MovedIn,
    TooLarge,
    TooMany,
    Unreadable,
    /// Only the user's repository had it, and no longer does.
    Collected,
}

/// `None` means that nothing is at the path.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Change {
    /// The real, absolute path.
    #[serde(with = "crate::protocol::any_path")]
    pub path: PathBuf,
    pub old: Option<Version>,
    pub new: Option<Version>,
}

impl Version {
    /// What is at a path now. Its content is put in the store.
    pub fn at(path: &Path, store: &mut Store) -> Result<Option<Self>> {
        let stamp = stamp_at(path).with_context(|| format!("cannot find {}", path.display()))?;
        match stamp {
            Some(stamp) => Self::read(path, &stamp, store),
            None => Ok(None),
        }
    }

    /// What is at a path that had this stamp a moment ago.
    pub fn read(path: &Path, stamp: &Stamp, store: &mut Store) -> Result<Option<Self>> {
        let mode = stamp.mode;
        let content = match stamp.kind {
            Kind::Folder => return Ok(Some(Self::Folder { mode })),
            _ if stamp.size > MAX_FILE_BYTES => {
                return Ok(Some(Self::unkept(Unkept::TooLarge, stamp)));
            }
            Kind::File => read_file(path),
            Kind::Link => path.read_link().map(|it| it.into_os_string().into_vec()),
        };

        let content = match content {
            Ok(content) if content.len() as u64 > MAX_FILE_BYTES => {
                return Ok(Some(Self::unkept(Unkept::TooLarge, stamp)));
            }
            Ok(content) => content,
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            Err(error) => {
                debug!(path = %path.display(), %error, "a file cannot be kept");
                return Ok(Some(Self::unkept(Unkept::Unreadable, stamp)));
            }
        };
        Ok(Some(Self::with_content(store.put(&content)?, stamp)))
    }

    /// The version of a file or a link.
    pub fn with_content(blob: BlobId, stamp: &Stamp) -> Self {
        if stamp.kind == Kind::Link {
            return Self::Link { blob };
        }
        let mode = stamp.mode;
        Self::File { blob, mode }
    }

    pub fn unkept(why: Unkept, stamp: &Stamp) -> Self {
        let changed_at = stamp.changed_at;
        Self::Unkept { why, changed_at }
    }

    pub fn blob(&self) -> Option<BlobId> {
        match self {
            Self::File { blob, .. } | Self::Link { blob } => Some(*blob),
            Self::Folder { .. } | Self::Unkept { .. } => None,
        }
    }

    pub fn is_folder(&self) -> bool {
        matches!(self, Self::Folder { .. })
    }

    pub fn why_unkept(&self) -> Option<Unkept> {
        match self {
            Self::Unkept { why, .. } => Some(*why),
            _ => None,
        }
    }
}

impl Change {
    /// The versions that there are, the old one first.
    pub fn versions(&self) -> impl Iterator<Item = &Version> {
        self.old.iter().chain(&self.new)
    }

    /// Why the change cannot be taken back, if it cannot.
    pub fn why_unkept(&self) -> Option<Unkept> {
        self.versions().find_map(Version::why_unkept)
    }

    /// Whether people would name it among the files that have changed.
    pub fn is_of_file(&self) -> bool {
        self.why_unkept() != Some(Unkept::Ignored) && !self.versions().all(Version::is_folder)
    }
}

/// Completes "files that …".
impl fmt::Display for Unkept {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ignored => f.write_str("git ignores"),
            Self::MovedIn => f.write_str("were moved here from an ignored or outside place"),
            Self::TooLarge => write!(f, "are larger than {} MiB", MAX_FILE_BYTES >> 20),
            Self::TooMany => f.write_str("came in too great a number"),
            Self::Unreadable => f.write_str("could not be read"),
            Self::Collected => f.write_str("only your repository had a copy of, until `git gc`"),
        }
    }
}

/// Reads one byte more than is kept at most, since the file may have grown.
fn read_file(path: &Path) -> io::Result<Vec<u8>> {
    let mut content = Vec::new();
    open_exactly(path)?
        .take(MAX_FILE_BYTES + 1)
        .read_to_end(&mut content)?;
    Ok(content)
}
