//! The copy of the home folder.
//!
//! Programs must be able to make new folders there, whose names cannot be known. But the user's own
//! files and folders are not copied, since a model would believe that it had changed them. Those
//! that exist are mounted read-only. A new one cannot be refused by its name, so it is discarded
//! when the command ends, and the command fails.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use super::FolderCopy;
use crate::os::view::{Place, Zone};
use crate::store::{self, if_present};
use crate::workspace::path::real;

/// Go alone keeps its downloads in a folder with no dot.
const GO_FOLDER: &str = "go";

/// Each entry of the user's own is a mount for every command.
const MAX_ENTRIES: usize = 1000;

/// Whether an entry of the home folder belongs to programs, and is not the user's own.
pub(super) fn is_for_programs(name: &OsStr) -> bool {
    // The home folder may be a repository, as for the user's dot files.
    name == GO_FOLDER || name.as_encoded_bytes().starts_with(b".") && name != ".git"
}

pub(super) fn can_be_copied(home: &Path) -> bool {
    fs::read_dir(home).is_ok_and(|entries| entries.count() <= MAX_ENTRIES)
}

/// The real paths of the folders that programs have in the home folder.
pub(super) fn folders_of_programs(home: &Path) -> impl Iterator<Item = PathBuf> {
    // A folder that cannot be listed has nothing to copy.
    let entries = fs::read_dir(home).into_iter().flatten().flatten();
    let of_programs = entries.filter(|entry| is_for_programs(&entry.file_name()));
    of_programs
        .map(|entry| real(&entry.path()))
        .filter(|path| path.is_dir())
}

/// The places that show the user's own entries of the home folder as they really are.
pub fn users_own_places(home: &Path) -> io::Result<Vec<Place>> {
    let mut places = Vec::new();
    for entry in fs::read_dir(home)? {
        let entry = entry?;
        // What a link leads to has its own place.
        if !is_for_programs(&entry.file_name()) && !entry.path().is_symlink() {
            places.push(Place::at(entry.path(), Zone::ReadOnly));
        }
    }
    Ok(places)
}

/// Removes from the copy of the home folder the new entries that would be the user's own, and
/// returns their names.
pub fn discard_users_own(copy: &FolderCopy) -> io::Result<Vec<OsString>> {
    let mut discarded = Vec::new();
    for entry in if_present(fs::read_dir(copy.changes()))?
        .into_iter()
        .flatten()
    {
        let entry = entry?;
        if is_for_programs(&entry.file_name()) {
            continue;
        }
        let path = entry.path();
        if entry.file_type()?.is_dir() {
            if_present(store::remove_tree(&path))?;
        } else {
            if_present(fs::remove_file(&path))?;
        }
        discarded.push(entry.file_name());
    }
    Ok(discarded)
}
