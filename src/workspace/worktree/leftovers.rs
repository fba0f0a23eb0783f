//! Finding work in a checkout that no commit holds.
//!
//! A commit leaves out the files in nested repositories and submodules, those that git ignores,
//! and those that were copied in. Such a file is a *leftover* if it was written after the set-up
//! and is not in a cache. The answer decides a deletion, so a place that cannot be read is an
//! error.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Result;
use ignore::{DirEntry, WalkBuilder};

use super::Worktree;
use crate::os::git::{Git, GitError};

/// The mode of an entry in git's index that stands for another repository.
const GITLINK_MODE: &[u8] = b"160000 ";

/// The folders that are submodules or other repositories, relative to the checkout's root.
pub(super) async fn nested_repositories(git: &Git) -> Result<Vec<PathBuf>, GitError> {
    let index = git.bytes(&["ls-files", "--stage", "-z"]).await?;

    let mut folders = Vec::new();
    for entry in entries_of(&index) {
        // An entry reads `MODE ID STAGE`, and then has a tab and the path.
        if entry.starts_with(GITLINK_MODE)
            && let Some(tab) = memchr::memchr(b'\t', entry)
        {
            folders.push(path_from(&entry[tab + 1..]));
        }
    }
    Ok(folders)
}

/// The files and folders that git does not track, ignored or not, relative to the checkout's root.
pub(super) async fn untracked_paths(git: &Git) -> Result<Vec<PathBuf>, GitError> {
    let list_untracked = ["ls-files", "--others", "--directory", "-z"];
    let listing = git.bytes(&list_untracked).await?;
    Ok(entries_of(&listing).map(path_from).collect())
}

/// The entries in what git prints with `-z`.
fn entries_of(listing: &[u8]) -> impl Iterator<Item = &[u8]> {
    listing
        .split(|&byte| byte == 0)
        .filter(|entry| !entry.is_empty())
}

fn path_from(bytes: &[u8]) -> PathBuf {
    PathBuf::from(OsStr::from_bytes(bytes))
}

impl Worktree {
    /// The first leftover at or below any of `places`, which are relative to the checkout's root.
    pub(super) async fn find_leftover(&self, places: Vec<PathBuf>) -> Result<Option<PathBuf>> {
        // Writing the claim is the last step of the set-up.
        let ready_at = self.claim_file().metadata()?.modified()?;
        let root = self.path.clone();

        let search = move || {
            for place in places {
                if let Some(file) = find_file_newer_than(ready_at, &root.join(place))? {
                    return Ok(Some(file));
                }
            }
            Ok(None)
        };
        tokio::task::spawn_blocking(search).await?
    }
}

fn find_file_newer_than(time: SystemTime, place: &Path) -> Result<Option<PathBuf>> {
    // The walk's filter is not asked about the place where it starts.
    if is_cache(place) {
        return Ok(None);
    }
    let walk = WalkBuilder::new(place)
        .standard_filters(false)
        .filter_entry(|entry| !is_cache(entry.path()))
        .build();

    for entry in walk {
        match entry.and_then(|entry| path_if_newer_file(entry, time)) {
            Ok(Some(file)) => return Ok(Some(file)),
            Ok(None) => {}
            // What is gone holds no work.
            Err(error) if is_not_found(&error) => {}
            Err(error) => return Err(error.into()),
        }
    }
    Ok(None)
}

fn path_if_newer_file(entry: DirEntry, time: SystemTime) -> Result<Option<PathBuf>, ignore::Error> {
    let metadata = entry.metadata()?;
    if metadata.is_dir() || metadata.modified()? <= time {
        return Ok(None);
    }
    Ok(Some(entry.into_path()))
}

fn is_not_found(error: &ignore::Error) -> bool {
    error.io_error().map(io::Error::kind) == Some(io::ErrorKind::NotFound)
}

/// Caches are not work. A folder whose tag cannot be seen is not taken for one.
fn is_cache(path: &Path) -> bool {
    path.ends_with("__pycache__")
        || path.ends_with("node_modules")
        || path.join("CACHEDIR.TAG").exists()
}
