//! Showing a worktree at the path of the user's checkout.
//!
//! Editable installs, `PATH` entries and build caches all name that path, and so lead to the
//! agent's work. What shows there is an overlay, whose upper layer is the worktree itself.

use std::path::{Path, PathBuf};

use anyhow::Result;
use tracing::warn;

use super::{Worktree, remove_folder};
use crate::os::namespaces::mount_overlays;
use crate::os::overlay::Overlay;
use crate::protocol::TeamNamespaces;
use crate::store;
use crate::workspace::Access;
use crate::workspace::access::StandIn;
use crate::workspace::path::real;

/// Whether a worktree can stand in for the checkout at `users_top`, for an agent with these rights.
pub fn is_possible(access: &Access, users_top: &Path) -> bool {
    // Commands cannot do without these folders, which the worktree would cover.
    let mut needed = vec![real(access.team.home())];
    needed.extend(std::env::home_dir().map(|home| real(&home)));
    access.is_secluded() && !needed.iter().any(|folder| folder.starts_with(users_top))
}

impl Worktree {
    /// Mounts the worktree's overlay unless it is mounted. If there is to be none, or if it cannot
    /// be mounted, the worktree stands in by itself.
    pub(super) async fn stand_in(
        &self,
        namespaces: &TeamNamespaces,
        users_top: &Path,
        may_overlay: bool,
    ) -> Result<StandIn> {
        let mask = self.mask()?;
        let overlay = Overlay {
            lower: vec![mask.folder.clone(), users_top.to_owned()],
            upper: self.path.clone(),
            folder: self.overlay_folder(),
        };

        let is_wanted = may_overlay && !self.borrowed()?.is_empty();
        if is_wanted && !overlay.is_mounted_in(namespaces) {
            store::create_private(&overlay.folder)?;
            mask.cover(users_top)?;
            let outcomes = mount_overlays(namespaces, vec![vec![overlay.clone()]]).await?;
            if let Some(Err(error)) = outcomes.first() {
                warn!(error, "a worktree's overlay cannot be mounted");
            }
        }

        let is_overlay = overlay.is_mounted_in(namespaces);
        let source = if is_overlay {
            overlay.mount_point()
        } else {
            overlay.upper
        };
        Ok(StandIn { source, is_overlay })
    }

    /// Unmounts the worktree's overlays in every namespace, by removing their mount points.
    pub(super) async fn unmount(&self) -> Result<()> {
        remove_folder(self.overlay_folder()).await
    }

    /// The folder for what the worktree's overlays need only while they are mounted.
    pub(in crate::workspace) fn overlay_folder(&self) -> PathBuf {
        real(&self.team.overlays())
            .join("worktrees")
            .join(&self.name)
    }
}
