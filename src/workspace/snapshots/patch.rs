//! Showing changes as git does, without the edits that others have made between them.

use std::ffi::OsString;
use std::fmt;
use std::path::Path;

use anyhow::Result;

use super::reversal::{by_path, drop_unkept, reverse};
use super::store::Store;
use super::version::{Change, Version};
use crate::os::git::{entries_of, listing_of};
use crate::protocol::text;

/// Two trees in the store, which differ by some changes and by nothing else.
pub struct Patch<'a> {
    store: &'a Store,
    old_tree: String,
    new_tree: String,
}

/// How large a patch is.
#[derive(Default)]
pub struct Totals {
    pub files: u64,
    added_lines: u64,
    removed_lines: u64,
}

impl<'a> Patch<'a> {
    /// `changes` are in the order in which they were made. The patch's paths start at `root`.
    pub fn of(changes: Vec<Change>, root: &Path, store: &'a mut Store) -> Result<Self> {
        let mut old_entries = Vec::new();
        let mut new_entries = Vec::new();
        for (path, mut changes) in by_path(changes) {
            drop_unkept(&mut changes);
            let (Some(last), Ok(name)) = (changes.last(), path.strip_prefix(root)) else {
                continue;
            };
            let old = reverse(&changes, last.new, store)?.version;
            old_entries.extend(index_entry(name, old));
            new_entries.extend(index_entry(name, last.new));
        }

        Ok(Self {
            old_tree: write_tree(&old_entries, store)?,
            new_tree: write_tree(&new_entries, store)?,
            store,
        })
    }

    pub fn text(&self) -> Result<Vec<u8>> {
        self.compare(&["--patch"])
    }

    /// A line for each file, and one with the totals.
    pub fn stat(&self) -> Result<Vec<u8>> {
        self.compare(&["--stat"])
    }

    pub fn totals(&self) -> Result<Totals> {
        let mut totals = Totals::default();
        for entry in entries_of(&self.compare(&["--numstat", "-z", "--no-renames"])?) {
            let entry = String::from_utf8_lossy(entry);
            // A file that has no lines has a dash for both numbers.
            let mut numbers = entry.split('\t').map(|it| it.parse::<u64>().unwrap_or(0));
            totals.files += 1;
            totals.added_lines += numbers.next().unwrap_or(0);
            totals.removed_lines += numbers.next().unwrap_or(0);
        }
        Ok(totals)
    }

    fn compare(&self, options: &[&str]) -> Result<Vec<u8>> {
        let trees = [self.old_tree.as_str(), &self.new_tree];
        let args = [&["diff-tree", "-r", "--find-renames"], options, &trees].concat();
        let git = self.store.git().with_setting("core.quotePath", "false");
        Ok(git.bytes_blocking(&args)?)
    }
}

impl fmt::Display for Totals {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let files = text::count(self.files, "file");
        write!(
            f,
            "{files} changed, +{} −{}",
            self.added_lines, self.removed_lines
        )
    }
}

/// A line for `git update-index --index-info`, unless git would list no such version.
fn index_entry(name: &Path, version: Option<Version>) -> Option<OsString> {
    let (mode, blob) = match version? {
        Version::File { blob, mode } if mode & 0o100 == 0 => ("100644", blob),
        Version::File { blob, .. } => ("100755", blob),
        Version::Link { blob } => ("120000", blob),
        Version::Folder { .. } | Version::Unkept { .. } => return None,
    };
    let mut entry = OsString::from(format!("{mode} {blob}\t"));
    entry.push(name);
    Some(entry)
}

fn write_tree(entries: &[OsString], store: &Store) -> Result<String> {
    let folder = store.temporary_folder()?;
    let git = store.git().with_index(&folder.path().join("index"));
    git.filter(
        &["update-index", "-z", "--index-info"],
        &listing_of(entries),
    )?;
    let id = git.bytes_blocking(&["write-tree"])?;
    Ok(String::from_utf8_lossy(&id).trim_end().to_owned())
}
