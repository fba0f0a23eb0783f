//! What a git repository among the files can tell a snapshot: what it ignores, and what it holds.
//!
//! An agent may have made the repository. So no git command that could run a program, such as a
//! filter, is run with the repository's own settings.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use ignore::gitignore::{Gitignore, GitignoreBuilder, gitconfig_excludes_path};
use tracing::debug;

use super::store::{BlobId, Store};
use crate::os::git::{Git, entries_of, path_from};

/// Git changes these files on their way into a blob, in ways that may keep their length.
const UNFILTERED_FILES: &str = ":(attr:!filter !working-tree-encoding)";

pub struct Repository {
    top: PathBuf,
    index: PathBuf,
    objects: PathBuf,
    /// The user's own patterns and those of `info/exclude`.
    pub excludes: Gitignore,
    /// The files that git tracks although a pattern matches them, and the folders above those.
    forced: HashSet<PathBuf>,
}

impl Repository {
    pub fn at(top: &Path) -> Result<Self> {
        let git = Git::at(top);
        let find = |name| -> Result<PathBuf> {
            let line = git.bytes_blocking(&["rev-parse", "--git-path", name])?;
            Ok(top.join(path_from(line.strip_suffix(b"\n").unwrap_or(&line))))
        };

        let mut forced = HashSet::new();
        let list_forced = [
            "ls-files",
            "-z",
            "--cached",
            "--ignored",
            "--exclude-standard",
        ];
        for entry in entries_of(&git.bytes_blocking(&list_forced)?) {
            let file = path_from(entry);
            forced.extend(file.ancestors().map(|path| top.join(path)));
        }

        let exclude_files = gitconfig_excludes_path().into_iter();
        Ok(Self {
            top: top.to_owned(),
            index: find("index")?,
            objects: find("objects")?,
            excludes: read_patterns(top, exclude_files.chain([find("info/exclude")?])),
            forced,
        })
    }

    /// Whether git tracks something at or below a path that it would otherwise ignore.
    pub fn forces(&self, path: &Path) -> bool {
        self.forced.contains(path)
    }

    /// The files that are as the index has them, each with its blob. The store can read those from
    /// then on.
    ///
    /// A file whose line ends git converts is among them, and the caller knows it by its length.
    pub fn lend(&self, store: &mut Store) -> Result<Vec<(PathBuf, BlobId)>> {
        store.borrow_from(&self.objects);
        let git = store.git_in(&self.top).with_index(&self.index);
        let modified = git.bytes_blocking(&["ls-files", "-z", "--modified"])?;
        let modified: HashSet<&[u8]> = entries_of(&modified).collect();

        let list = ["ls-files", "-z", "--stage", "-v", "--", UNFILTERED_FILES];
        let listing = Git::at(&self.top).bytes_blocking(&list)?;
        let mut files = Vec::new();
        for (name, blob) in entries_of(&listing).filter_map(parse_ordinary_entry) {
            if !modified.contains(name) {
                files.push((self.top.join(path_from(name)), blob));
            }
        }
        Ok(files)
    }
}

/// The patterns of those of the files that exist. They are about the paths below `folder`.
pub fn read_patterns(folder: &Path, files: impl IntoIterator<Item = PathBuf>) -> Gitignore {
    let mut builder = GitignoreBuilder::new(folder);
    for file in files.into_iter().filter(|file| file.is_file()) {
        // Git passes over a pattern that it cannot read too.
        if let Some(error) = builder.add(file) {
            debug!(%error, "passing over a pattern");
        }
    }
    builder.build().unwrap_or_else(|error| {
        debug!(%error, "passing over a file of patterns");
        Gitignore::empty()
    })
}

/// Reads `H MODE ID 0\tNAME`. Any other entry is in conflict, or is one that git does not look at,
/// or has an id that is no SHA-1.
fn parse_ordinary_entry(entry: &[u8]) -> Option<(&[u8], BlobId)> {
    let tab = memchr::memchr(b'\t', entry)?;
    let fields: Vec<&str> = str::from_utf8(&entry[..tab]).ok()?.split(' ').collect();
    match fields[..] {
        ["H", _mode, id, "0"] => Some((&entry[tab + 1..], id.parse().ok()?)),
        _ => None,
    }
}
