//! Finding the paths that only look new. An undo must not delete one, since it may be the only
//! copy.

use std::collections::{HashMap, HashSet};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use super::running::Look;
use super::version::{Change, Unkept, Version};

/// How far the clock by which files are stamped may lag.
const CLOCK_LAG: Duration = Duration::from_millis(10);

/// Gives each such change an old version that is not kept. `former_inodes` are those of the covered
/// paths that have changed, any of which may have been renamed.
pub fn mark_what_only_looks_new(changes: &mut [Change], look: &Look, former_inodes: &HashSet<u64>) {
    // These folders are no longer ignored.
    let mut uncovered = HashMap::new();
    for change in changes.iter() {
        if let Some(old) = change.old
            && old.why_unkept() == Some(Unkept::Ignored)
            && change.new.is_some_and(|new| new.is_folder())
        {
            uncovered.insert(change.path.clone(), old);
        }
    }
    if uncovered.is_empty() && look.commands_began_at.is_none() {
        return;
    }

    for change in changes.iter_mut().filter(|change| change.old.is_none()) {
        let mut above = change.path.ancestors();
        change.old = above.find_map(|folder| uncovered.get(folder)).copied();

        // Only a command can move a file, and the first look at any other path finds it new.
        if let Some(began_at) = look.commands_began_at
            && change.old.is_none()
            && is_moved_in(&change.path, began_at, former_inodes)
        {
            change.old = Some(Version::Unkept {
                why: Unkept::MovedIn,
                changed_at: 0,
            });
        }
    }
}

/// Whether a path is older than the time `since`, and was not covered under another name. Some file
/// systems do not say how old it is.
fn is_moved_in(path: &Path, since: i64, former_inodes: &HashSet<u64>) -> bool {
    let since = UNIX_EPOCH + Duration::from_nanos(since.unsigned_abs());
    path.symlink_metadata().is_ok_and(|metadata| {
        let is_older = metadata
            .created()
            .is_ok_and(|born| born + CLOCK_LAG < since);
        is_older && !former_inodes.contains(&metadata.ino())
    })
}
