//! Putting back the files of a checkout that git has stopped writing halfway.
//!
//! The user may have edited a file since. So a file is replaced only if it holds what git was
//! writing, or the start of that.

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use tracing::debug;

use super::change::Change;
use crate::os::fs::folder_in_memory;
use crate::os::git::Git;
use crate::store::{self, IoContext};
use crate::workspace::repository::{Entry, set_entries};

/// A write is cut off only at the end of a block, which tells it from a file that the user has
/// shortened.
const BLOCK_BYTES: usize = 512;

/// Undoes as much of `changes` as has been written below `top`. The index must not have them yet.
///
/// This can be killed and run again. It needs no room on the disk but what it frees.
pub async fn put_back(changes: &[Change], git: &Git, top: &Path) -> Result<()> {
    let old = changes.iter().filter_map(|change| change.old.as_ref());
    let new = changes.iter().filter_map(|change| change.new.as_ref());
    let still_old = files_that_match(old, git).await?;
    let already_new = files_that_match(new, git).await?;

    for change in changes {
        let path = &change.path;
        // Behind a link that is to become a folder, there is some other file.
        let is_behind_link = path
            .ancestors()
            .skip(1)
            .any(|above| top.join(above).is_symlink());
        if still_old.contains(path) || is_behind_link {
            continue;
        }
        if already_new.contains(path) || is_half_written(change, git, top).await? {
            store::remove_file(&top.join(path))?;
        }
        remove_empty_folders(top, path);
    }

    // Unlike the changes, this list has nothing that a sparse checkout leaves out.
    let mut missing = git.paths(&["ls-files", "--deleted", "-z"]).await?;
    let changed: HashSet<&PathBuf> = changes.iter().map(|change| &change.path).collect();
    missing.retain(|path| changed.contains(path));

    debug!(files = missing.len(), "putting the old files back");
    Ok(git
        .feed(&["checkout-index", "-z", "--stdin"], missing)
        .await?)
}

/// The paths of those entries whose files hold just what the entry does.
async fn files_that_match(
    entries: impl Iterator<Item = &Entry>,
    git: &Git,
) -> Result<HashSet<PathBuf>> {
    let files: Vec<&Entry> = entries.filter(|entry| !entry.is_gitlink()).collect();
    let scratch = folder_in_memory()?;
    let git = git.with_index(&scratch.path().join("index"));
    let git = git.with_setting("core.splitIndex", "false");
    set_entries(&git, files.iter().copied()).await?;
    git.test(&["update-index", "-q", "--refresh"]).await?;

    let mut matching: HashSet<PathBuf> = files.iter().map(|entry| entry.path.clone()).collect();
    for path in git.paths(&["diff-files", "--name-only", "-z"]).await? {
        matching.remove(&path);
    }
    Ok(matching)
}

/// Whether the file holds the start of its new content, or of its old one from an earlier rollback.
async fn is_half_written(change: &Change, git: &Git, top: &Path) -> Result<bool> {
    let file = top.join(&change.path);
    if file.is_symlink() || !file.is_file() {
        return Ok(false);
    }
    let content = fs::read(&file).io_context("read", &file)?;
    if !content.len().is_multiple_of(BLOCK_BYTES) {
        return Ok(false);
    }

    let entries = change.new.iter().chain(&change.old);
    for entry in entries.filter(|entry| !entry.is_gitlink()) {
        let mut path = OsString::from("--path=");
        path.push(&entry.path);
        let show = [
            "cat-file".into(),
            "--filters".into(),
            path,
            (&entry.id).into(),
        ];
        if git.bytes(&show).await?.starts_with(&content) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Removes the folders at and above `path` that hold nothing, as git does.
fn remove_empty_folders(top: &Path, path: &Path) {
    for folder in path.ancestors().filter(|folder| folder.parent().is_some()) {
        // This fails for all that is to stay: a file, or a folder with something in it.
        let _ = fs::remove_dir(top.join(folder));
    }
}
