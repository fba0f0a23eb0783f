//! Fitting out a command with the view, the sandbox and the variables that its rights call for.

use std::cell::RefCell;
use std::collections::HashSet;
use std::io;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use tokio::sync::OnceCell;
use tracing::{debug, warn};

use super::Access;
use super::caches::{self, FolderCopy, home};
use crate::os::command::Program;
use crate::os::fs::create_own_folder;
use crate::os::namespaces::{Network, mount_overlays};
use crate::os::sandbox::Sandbox;
use crate::os::view::{Place, Seclusion, View, Zone};
use crate::protocol::{Loopback, TeamNamespaces};

/// What the sandboxes of one shell's commands have in common.
#[derive(Default)]
pub struct Confinement {
    /// All commands share this, so that one can reach a server that another started. It is created
    /// when first needed.
    network: OnceCell<Network>,
    /// The folders whose copies cannot be mounted, and are not tried again.
    uncopied: RefCell<HashSet<PathBuf>>,
}

impl Confinement {
    /// Uses this private network from here on, unless there is one already.
    pub fn adopt(&self, network: Network) {
        if self.network.set(network).is_err() {
            debug!("the shell keeps the private network that it has already");
        }
    }

    /// The address of the private network, if commands with these rights are on one.
    pub async fn loopback(&self, access: &Access) -> io::Result<Option<Loopback>> {
        if access.may_use_network() {
            return Ok(None);
        }
        let Some(namespaces) = &access.policy.namespaces else {
            return Ok(None);
        };
        let create = || Network::create(namespaces);
        let network = self.network.get_or_try_init(create).await?;
        network.address(namespaces).map(Some)
    }

    /// Puts `program` in the sandbox. `variable` reads the environment that it starts from.
    pub async fn confine(
        &self,
        program: &mut Program,
        access: &Access,
        variable: impl Fn(&str) -> Option<PathBuf>,
    ) -> io::Result<()> {
        let Some(namespaces) = &access.policy.namespaces else {
            confine_weakly(program, access, variable);
            return Ok(());
        };
        let possible_copies = access.find_copies();
        let copies = self.mount_needed(&possible_copies, namespaces).await?;
        let view = self.secluded_view(access, namespaces, &copies).await?;

        let copied = Vec::from_iter(copies.iter().map(|copy| copy.path.clone()));
        let mut writable = writable_paths(&view.places);
        writable.retain(|path| !copied.contains(path));
        writable.push(PathBuf::from("/tmp"));
        program.view = Some(view);
        program.sandbox = Some(Sandbox {
            writable,
            // The team's sockets may lie below these.
            writable_without_sockets: copied,
            has_network: true,
        });

        program
            .environment
            .push(("TMPDIR".to_owned(), "/tmp".to_owned()));
        program
            .environment
            .extend(caches::environment(access, &copies, variable));
        Ok(())
    }

    async fn secluded_view(
        &self,
        access: &Access,
        namespaces: &TeamNamespaces,
        copies: &[&FolderCopy],
    ) -> io::Result<View> {
        let mut other_places = Vec::new();
        let mut overlays = overlay_of_checkout(access);
        for copy in copies {
            if copy.is_of_home {
                let mut users_own = home::users_own_places(&copy.path)?;
                let decided = access.places();
                users_own.retain(|own| decided.iter().all(|place| place.path != own.path));
                other_places.extend(users_own);
            }
            other_places.push(Place {
                path: copy.path.clone(),
                zone: Zone::Writable,
                source: copy.source(),
            });
            overlays.extend(copy.overlays().rev().map(|overlay| overlay.mount_point()));
        }

        if access.protects_paths() {
            other_places.extend(access.protected_places().await.map_err(io::Error::other)?);
        }
        if access.denies_reading() {
            other_places.extend(access.denied_places().await.map_err(io::Error::other)?);
        }

        Ok(View {
            namespaces: namespaces.clone(),
            places: access.places_with(other_places),
            overlays,
            seclusion: Some(Seclusion {
                tmp: access.tmp(),
                loopback: self.loopback(access).await?,
                reserved: access.reserved(),
            }),
        })
    }

    /// Mounts the copy of the home folder, and then the copies of all that it does not cover.
    async fn mount_needed<'a>(
        &self,
        possible: &'a [FolderCopy],
        namespaces: &TeamNamespaces,
    ) -> io::Result<Vec<&'a FolderCopy>> {
        let (of_home, mut others): (Vec<_>, Vec<_>) =
            possible.iter().partition(|copy| copy.is_of_home);
        let mut mounted = self.mount(of_home, namespaces).await?;
        others.retain(|other| !mounted.iter().any(|home| home.covers(&other.path)));
        mounted.extend(self.mount(others, namespaces).await?);
        Ok(mounted)
    }

    /// Mounts those of the copies that are not mounted yet, and returns all that are.
    ///
    /// A folder with another file system mounted in it cannot be copied, and stays read-only.
    async fn mount<'a>(
        &self,
        wanted: Vec<&'a FolderCopy>,
        namespaces: &TeamNamespaces,
    ) -> io::Result<Vec<&'a FolderCopy>> {
        let is_possible = |copy: &&FolderCopy| !self.uncopied.borrow().contains(&copy.path);
        let copies = wanted.into_iter().filter(is_possible);
        let (mut mounted, missing): (Vec<_>, Vec<_>) =
            copies.partition(|copy| copy.is_mounted_in(namespaces));
        if missing.is_empty() {
            return Ok(mounted);
        }

        let stacks = missing
            .iter()
            .map(|copy| copy.overlays().cloned().collect());
        let outcomes = mount_overlays(namespaces, stacks.collect()).await?;
        for (copy, outcome) in missing.into_iter().zip(outcomes) {
            match outcome {
                Ok(()) => mounted.push(copy),
                Err(error) => {
                    warn!(folder = %copy.path.display(), error, "a folder stays read-only");
                    self.uncopied.borrow_mut().insert(copy.path.clone());
                }
            }
        }
        Ok(mounted)
    }
}

/// Confines a command as far as can be done without namespaces.
fn confine_weakly(
    program: &mut Program,
    access: &Access,
    variable: impl Fn(&str) -> Option<PathBuf>,
) {
    program.sandbox = Some(Sandbox {
        writable: writable_paths(&access.places()),
        writable_without_sockets: Vec::new(),
        has_network: access.may_use_network(),
    });
    let tmp = short_path_to_tmp(access).display().to_string();
    program.environment.push(("TMPDIR".to_owned(), tmp));
    program
        .environment
        .extend(caches::environment(access, &[], variable));
}

/// The view of a command with no sandbox, if it needs one in order to see the agent's worktree.
pub fn open_view(access: &Access) -> Option<View> {
    access.paths.stand_in()?;
    Some(View {
        namespaces: access.policy.namespaces.clone()?,
        places: access.places_of_stand_in(),
        overlays: overlay_of_checkout(access),
        seclusion: None,
    })
}

fn overlay_of_checkout(access: &Access) -> Vec<PathBuf> {
    match access.paths.stand_in() {
        Some(stand_in) if stand_in.is_overlay => vec![stand_in.source.clone()],
        _ => Vec::new(),
    }
}

fn writable_paths(places: &[Place]) -> Vec<PathBuf> {
    let writable = places.iter().filter(|place| place.zone == Zone::Writable);
    writable.map(|place| place.path.clone()).collect()
}

/// A path to the agent's temporary folder that leaves room for the name of a socket.
fn short_path_to_tmp(access: &Access) -> PathBuf {
    let tmp = access.tmp();
    let link = access.tmp_link();
    let linked =
        create_own_folder(link.parent().unwrap_or(&link)).and_then(|()| symlink(&tmp, &link));
    match linked {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => {
            warn!(%error, "TMPDIR may be too long for sockets");
            tmp
        }
        _ => link,
    }
}
