//! The copy of the home folder.
//!
//! Programs must be able to make new folders there, whose names cannot be known. But the user's own
//! files and folders are not copied, since a model would believe that it had changed them. Those
//! that exist are mounted read-only. A new one cannot be refused by its name, so a
//! [`HomeWatch`](super::HomeWatch) looks for it afterwards.

use std::ffi::OsStr;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use crate::os::view::{Place, Zone};
use crate::workspace::path::real;

/// Go alone keeps its downloads in a folder with no dot.
const GO_FOLDER: &str = "go";

/// The part of that in which the user may have projects.
const GO_PROJECTS: &str = "go/src";

/// Each entry of the user's own is a mount for every command.
const MAX_ENTRIES: usize = 1000;

/// Whether an entry of the home folder belongs to programs, and is not the user's own.
pub(super) fn is_for_programs(name: &OsStr) -> bool {
    // The home folder may be a repository, as for the user's dot files.
    name == GO_FOLDER || name.as_encoded_bytes().starts_with(b".") && name != ".git"
}

/// Whether the copy of the home folder has a path, which is relative to that.
pub(super) fn is_copied(path: &Path) -> bool {
    path.iter().next().is_some_and(is_for_programs) && !path.starts_with(GO_PROJECTS)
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
    let mut places = vec![Place::at(real(&home.join(GO_PROJECTS)), Zone::ReadOnly)];
    for entry in fs::read_dir(home)? {
        let entry = entry?;
        // What a link leads to has its own place.
        if !is_for_programs(&entry.file_name()) && !entry.path().is_symlink() {
            places.push(Place::at(entry.path(), Zone::ReadOnly));
        }
    }
    Ok(places)
}
