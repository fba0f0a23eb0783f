//! Putting the user's checkout right after a process has been killed in it.

use std::path::Path;

use anyhow::{Context, Result};

use super::access::GUARDED;
use super::merge::settle_merge;
use crate::os::git::remove_locks_of_killed_gits;
use crate::os::placeholder;
use crate::store::TeamDir;

/// Removes the placeholders that no command needs any more and the locks of killed gits, and settles
/// a merge that was cut off.
pub async fn tidy_up(team: &TeamDir, workspace: &Path) -> Result<()> {
    for name in GUARDED {
        placeholder::remove_abandoned(&workspace.join(name));
    }
    settle_merge(team).await?;
    remove_locks_of_killed_gits(&team.running_gits())
        .await
        .context("cannot remove the lock of a git that was killed")
}
