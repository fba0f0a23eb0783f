//! A copy of a folder: overlays that show the user's files, and keep all changes in the team's
//! folder.

use std::path::{Path, PathBuf};

use super::home;
use crate::os::overlay::Overlay;
use crate::protocol::{Name, Permission, TeamNamespaces};
use crate::store::fingerprint;
use crate::workspace::path::real;
use crate::workspace::{Access, Worktree};

/// A folder of the user's as commands see it.
#[derive(Clone)]
pub struct FolderCopy {
    pub path: PathBuf,
    /// Of the home folder, only what belongs to programs is copied.
    pub is_of_home: bool,
    /// The overlay that keeps what the agents in the user's checkout write.
    shared: Overlay,
    /// An overlay on top of that for a worktree, whose installs must not decide another's check.
    /// Read-only agents have one too, so that they change nothing for the others.
    own: Option<Overlay>,
}

impl FolderCopy {
    pub(super) fn new(path: PathBuf, access: &Access) -> Self {
        let last_part = Name::nearest(&path.file_name().unwrap_or_default().to_string_lossy(), "");
        let name = format!(
            "{last_part}-{}",
            fingerprint(path.as_os_str().as_encoded_bytes())
        );
        let overlay = |lower: PathBuf, uppers: PathBuf, mounts: PathBuf| Overlay {
            lower: vec![lower],
            upper: uppers.join(&name).join("upper"),
            folder: mounts.join(&name),
        };

        let overlays = real(&access.team.overlays());
        let shared = overlay(
            path.clone(),
            overlays.join("caches"),
            overlays.join("caches"),
        );
        let own = if access.policy.permission == Permission::Readonly {
            let folder = overlays.join("readers-caches");
            Some(overlay(shared.mount_point(), folder.clone(), folder))
        } else {
            Worktree::used_by(access).map(|worktree| {
                let mounts = worktree.overlay_folder().join("caches");
                overlay(shared.mount_point(), worktree.state("caches"), mounts)
            })
        };
        Self {
            path,
            is_of_home: false,
            shared,
            own,
        }
    }

    pub(super) fn of_home(home: PathBuf, access: &Access) -> Self {
        Self {
            is_of_home: true,
            ..Self::new(home, access)
        }
    }

    /// Whether commands find a path in this copy.
    pub fn covers(&self, path: &Path) -> bool {
        match path.strip_prefix(&self.path) {
            Ok(relative) if self.is_of_home => home::is_copied(relative),
            Ok(_) => true,
            Err(_) => false,
        }
    }

    /// The folder that takes the changes which the agent's commands make.
    pub fn changes(&self) -> &Path {
        &self.top_overlay().upper
    }

    /// The overlays that make up the copy, each before any that lies on it.
    pub fn overlays(&self) -> impl DoubleEndedIterator<Item = &Overlay> {
        [&self.shared].into_iter().chain(&self.own)
    }

    /// Where the copy is in the team's namespaces.
    pub fn source(&self) -> PathBuf {
        self.top_overlay().mount_point()
    }

    fn top_overlay(&self) -> &Overlay {
        self.own.as_ref().unwrap_or(&self.shared)
    }

    pub fn is_mounted_in(&self, namespaces: &TeamNamespaces) -> bool {
        self.overlays()
            .all(|overlay| overlay.is_mounted_in(namespaces))
    }
}
