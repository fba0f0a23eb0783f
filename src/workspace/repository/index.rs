//! Reading and writing the entries of git's index.

use std::ffi::OsString;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use crate::os::git::{Git, GitError, entries_of, path_from};
use crate::store::{self, IoContext, if_present};

/// The mode of an entry that stands for another repository.
const GITLINK_MODE: &str = "160000";

/// What an index or a commit holds at one path.
#[derive(Clone, Debug)]
pub struct Entry {
    pub mode: String,
    pub id: String,
    /// The path is relative to the top of the checkout.
    pub path: PathBuf,
}

impl Entry {
    /// Whether the entry is a commit of another repository, as that of a submodule is.
    pub fn is_gitlink(&self) -> bool {
        self.mode == GITLINK_MODE
    }

    /// Reads `MODE ID STAGE`, a tab and the path.
    pub fn parse(line: &[u8]) -> Option<Self> {
        let tab = memchr::memchr(b'\t', line)?;
        let mut fields = str::from_utf8(&line[..tab]).ok()?.split(' ');
        Some(Self {
            mode: fields.next()?.to_owned(),
            id: fields.next()?.to_owned(),
            path: path_from(&line[tab + 1..]),
        })
    }
}

/// The entries of the index that stand for submodules or other repositories.
pub async fn gitlinks(git: &Git) -> Result<Vec<Entry>, GitError> {
    let index = git.bytes(&["ls-files", "--stage", "-z"]).await?;
    let lines = entries_of(&index).filter(|line| line.starts_with(GITLINK_MODE.as_bytes()));
    Ok(lines.filter_map(Entry::parse).collect())
}

/// Puts entries in the index, without a look at any file.
pub async fn set_entries(
    git: &Git,
    entries: impl IntoIterator<Item = &Entry>,
) -> Result<(), GitError> {
    let mut lines = Vec::new();
    for Entry { mode, id, path } in entries {
        let mut line = OsString::from(format!("{mode} {id}\t"));
        line.push(path);
        lines.push(line);
    }
    git.feed(&["update-index", "-z", "--index-info"], lines)
        .await
}

/// Takes entries off the index, without a look at any file.
pub async fn remove_entries(git: &Git, paths: Vec<PathBuf>) -> Result<(), GitError> {
    if paths.is_empty() {
        return Ok(());
    }
    git.feed(&["update-index", "--force-remove", "-z", "--stdin"], paths)
        .await
}

/// Has git pass over these tracked files, as if they had not changed.
pub async fn overlook(git: &Git, paths: Vec<PathBuf>) -> Result<(), GitError> {
    git.feed(&["update-index", "--skip-worktree", "-z", "--stdin"], paths)
        .await
}

/// Copies an index, if there is one.
///
/// The copy keeps its time, by which git knows the files that may have changed unnoticed.
pub fn copy_index(from: &Path, to: &Path) -> store::Result<()> {
    if_present(fs::remove_file(to)).io_context("remove", to)?;
    let Some(metadata) = if_present(from.metadata()).io_context("read", from)? else {
        return Ok(());
    };
    let copy = || {
        fs::copy(from, to)?;
        File::open(to)?.set_modified(metadata.modified()?)
    };
    copy().io_context("write", to)
}
