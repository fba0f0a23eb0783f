//! Putting the user's checkout right after a process has been killed in it.

use std::path::Path;

use anyhow::Result;

use super::access::GUARDED;
use super::merge::settle_merge;
use crate::os::placeholder;
use crate::store::TeamDir;

/// Removes the placeholders that no command needs any more, and settles a merge that was cut off.
pub async fn tidy_up(team: &TeamDir, workspace: &Path) -> Result<()> {
    for name in GUARDED {
        placeholder::remove_abandoned(&workspace.join(name));
    }
    settle_merge(team).await
}
