//! Showing a worktree at the path of the user's checkout.
//!
//! Editable installs, `PATH` entries and build caches all name that path, and so lead to the
//! agent's work. What shows there is an overlay, whose upper layer is the worktree itself.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result};
use tracing::{debug, warn};

use super::{Worktree, remove_folder};
use crate::os::fs::open_exactly;
use crate::os::namespaces::mount_overlays;
use crate::os::overlay::Overlay;
use crate::protocol::TeamNamespaces;
use crate::store;
use crate::workspace::Access;
use crate::workspace::access::StandIn;
use crate::workspace::path::real;
use crate::workspace::repository::Status;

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

    /// Unmounts the overlay in every namespace, by removing its mount point.
    pub(super) async fn unmount(&self) -> Result<()> {
        remove_folder(self.overlay_folder()).await
    }

    pub(super) fn overlay_folder(&self) -> PathBuf {
        real(&self.team.overlays())
            .join("worktrees")
            .join(&self.name)
    }

    /// Hides what the user has created since the last time from the worktree of an agent.
    pub fn renew_mask(access: &Access) -> Result<()> {
        if let Some(worktree) = Self::overlaid_for(access) {
            worktree.mask()?.cover(&access.paths.root)?;
        }
        Ok(())
    }

    /// Makes each file in which an agent's worktree differs from the user's checkout look just
    /// edited.
    ///
    /// Build tools go by times. If the user has built since the agent's last edit, they would take
    /// the user's build, which shows in the worktree, for one of the agent's code.
    pub async fn outdate_users_builds(access: &Access) -> Result<()> {
        let Some(worktree) = Self::overlaid_for(access) else {
            return Ok(());
        };
        let users_head = worktree.repository.resolve("HEAD").await?;
        let users_head = users_head.context("the user's checkout has no commit")?;
        let options = ["--name-only", "-z", "--no-renames", "--ignore-submodules"];
        let diff = [
            &["--no-optional-locks", "diff"],
            &options[..],
            &[&users_head, "--"],
        ]
        .concat();
        let mut differing = worktree.checkout()?.paths(&diff).await?;
        differing.extend(Status::of(&worktree.repository).await?.edited);

        debug!(
            files = differing.len(),
            "making the worktree's own files newer than any build"
        );
        let now = SystemTime::now();
        for path in differing {
            let file = worktree.path.join(path);
            if fs::symlink_metadata(&file).is_ok_and(|metadata| metadata.is_file()) {
                let touched = open_exactly(&file).and_then(|file: File| file.set_modified(now));
                touched.with_context(|| format!("cannot touch {}", file.display()))?;
            }
        }
        Ok(())
    }

    fn overlaid_for(access: &Access) -> Option<Self> {
        let is_overlay = access.paths.stand_in()?.is_overlay;
        Self::used_by(access).filter(|_| is_overlay)
    }
}
