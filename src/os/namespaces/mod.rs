//! Unprivileged namespaces, which give commands their own view of the files and their own network.
//!
//! A coordinator holds one user namespace and one mount namespace for its whole team, and the
//! team's [overlays](super::overlay) are mounted there. A worker holds one [`Network`] for all its
//! commands. Each passes an address to the keepers, which open and enter the namespaces.
//!
//! A process cannot create or change a namespace without moving in, so a [`helper`] does that.

mod helper;
mod network;

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use nix::sched::{CloneFlags, setns};

use super::overlay::Overlay;
use crate::protocol::TeamNamespaces;
pub use helper::run as run_helper;
use helper::{Helper, Job};
pub use network::Network;

/// A team's namespaces. They last as long as this value does, or any process in them.
pub struct Namespaces {
    user: File,
    mounts: File,
    root: File,
    has_overlays: bool,
}

impl Namespaces {
    /// Creates them, provided that everything which a command will need of them works.
    ///
    /// With `overlays`, it finds out whether overlays can be kept in that folder.
    pub async fn create(overlays: Option<&Path>) -> io::Result<Self> {
        let probe = overlays.map(|overlays| overlays.join("probe"));
        let (helper, address) = Helper::start(&Job::CreateTeam { probe }).await?;
        let namespaces = Self::open(&address);
        helper.dismiss().await?;
        namespaces
    }

    /// Opens the namespaces at an address that another process has given out.
    pub fn open(address: &TeamNamespaces) -> io::Result<Self> {
        Ok(Self {
            user: File::open(&address.user)?,
            mounts: File::open(&address.mounts)?,
            root: File::open(&address.root)?,
            has_overlays: address.has_overlays,
        })
    }

    /// Where another process can open them, for as long as this value lasts.
    pub fn address(&self) -> TeamNamespaces {
        TeamNamespaces {
            user: path_for_other_processes(&self.user),
            mounts: path_for_other_processes(&self.mounts),
            root: path_for_other_processes(&self.root),
            has_overlays: self.has_overlays,
        }
    }

    /// Makes the program of `command` run inside.
    #[allow(unsafe_code)]
    pub(super) fn receive(self: Arc<Self>, command: &mut tokio::process::Command) {
        // SAFETY: The closure makes two system calls, and neither allocates nor locks.
        unsafe { command.pre_exec(move || self.enter()) };
    }

    /// Moves this process in. It must have one thread.
    pub(super) fn enter(&self) -> io::Result<()> {
        setns(&self.user, CloneFlags::CLONE_NEWUSER)?;
        setns(&self.mounts, CloneFlags::CLONE_NEWNS)?;
        Ok(())
    }
}

/// Mounts stacks of overlays in a team's namespaces, each from the bottom up, and says how it went
/// with each stack.
pub async fn mount_overlays(
    namespaces: &TeamNamespaces,
    stacks: Vec<Vec<Overlay>>,
) -> io::Result<Vec<Result<(), String>>> {
    let namespaces = namespaces.clone();
    let (helper, outcomes) = Helper::start(&Job::Mount { namespaces, stacks }).await?;
    helper.dismiss().await?;
    Ok(outcomes)
}

/// The path by which a process outside a team's namespaces finds what is at `path` inside.
pub fn path_from_outside(namespaces: &TeamNamespaces, path: &Path) -> PathBuf {
    namespaces.root.join(path.strip_prefix("/").unwrap_or(path))
}

/// The reverse of [`path_from_outside`], for a path that it has given.
pub fn path_inside(namespaces: &TeamNamespaces, path: &Path) -> Option<PathBuf> {
    let relative = path.strip_prefix(&namespaces.root).ok()?;
    Some(Path::new("/").join(relative))
}

fn path_for_other_processes(file: &File) -> PathBuf {
    let pid = std::process::id();
    PathBuf::from(format!("/proc/{pid}/fd/{}", file.as_raw_fd()))
}
