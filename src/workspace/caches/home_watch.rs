//! Noticing that a command has set out to write among the user's own files in the home folder.
//!
//! The write succeeds in the copy, and the model must not believe that the user has the file.

use std::ffi::OsString;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use super::home::is_for_programs;
use crate::store::if_present;
use crate::workspace::Access;

/// The copy of the home folder as it was before a command.
pub struct HomeWatch {
    /// The folder that takes the command's changes.
    changes: PathBuf,
    before: Vec<OsString>,
}

impl HomeWatch {
    /// Begins to watch, if commands with these rights get a copy of the home folder.
    pub fn begin(access: &Access) -> io::Result<Option<Self>> {
        let copies = access.copies();
        let Some(copy) = copies.iter().find(|copy| copy.is_of_home) else {
            return Ok(None);
        };
        Ok(Some(Self {
            changes: copy.changes().to_owned(),
            before: users_own_in(copy.changes())?,
        }))
    }

    /// Moves what `script` has made there to a new folder in `tmp`, and returns the new paths.
    /// Nothing is deleted, since the script may have moved its only copy there.
    ///
    /// Other commands write to the same copy, and a program may keep a store under any name. So an
    /// entry counts only if the script names it.
    pub fn end(self, script: &str, tmp: &Path) -> io::Result<Vec<PathBuf>> {
        let mut names = users_own_in(&self.changes)?;
        names.retain(|name| {
            !self.before.contains(name) && is_named_by(script, &name.to_string_lossy())
        });
        if names.is_empty() {
            return Ok(Vec::new());
        }

        let folder = tempfile::Builder::new()
            .prefix("home-")
            .tempdir_in(tmp)?
            .keep();
        let mut moved = Vec::new();
        for name in names {
            let path = folder.join(&name);
            if if_present(fs::rename(self.changes.join(name), &path))?.is_some() {
                moved.push(path);
            }
        }
        Ok(moved)
    }
}

/// Whether a script has `name` as a word, or as a part of a path.
fn is_named_by(script: &str, name: &str) -> bool {
    let is_in_word = |c: char| c.is_alphanumeric() || matches!(c, '_' | '-' | '.');
    script.match_indices(name).any(|(at, _)| {
        !script[..at].ends_with(is_in_word) && !script[at + name.len()..].starts_with(is_in_word)
    })
}

fn users_own_in(changes: &Path) -> io::Result<Vec<OsString>> {
    let mut names = Vec::new();
    for entry in if_present(fs::read_dir(changes))?.into_iter().flatten() {
        names.push(entry?.file_name());
    }
    names.retain(|name| !is_for_programs(name));
    Ok(names)
}
