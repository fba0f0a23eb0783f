//! Fitting out a command with the view, the sandbox and the variables that its rights call for.

use std::cell::RefCell;
use std::collections::HashSet;
use std::io;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use tokio::sync::OnceCell;
use tracing::{debug, warn};

use super::Access;
use super::caches::{self, HomeCopy};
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
        let namespaces = access.policy.namespaces.as_ref();
        let Some(namespaces) = namespaces.filter(|_| !access.may_use_network()) else {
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
        let wanted_copies = access.find_home_copies();
        let mut copies = Vec::new();
        let tmp;
        let mut writable;
        if let Some(namespaces) = &access.policy.namespaces {
            copies = self.mount_copies(&wanted_copies, namespaces).await?;
            let view = self.secluded_view(access, namespaces, &copies).await?;
            tmp = PathBuf::from("/tmp");
            writable = writable_paths(&view.places);
            writable.push(tmp.clone());
            program.view = Some(view);
        } else {
            tmp = short_path_to_tmp(access);
            writable = writable_paths(&access.places());
        }

        program.sandbox = Some(Sandbox {
            writable,
            has_network: access.may_use_network() || program.view.is_some(),
        });
        let copied: Vec<&Path> = copies.iter().map(|copy| copy.path.as_path()).collect();
        let environment = &mut program.environment;
        environment.push(("TMPDIR".to_owned(), tmp.display().to_string()));
        environment.extend(caches::environment(access, &copied, variable));
        Ok(())
    }

    async fn secluded_view(
        &self,
        access: &Access,
        namespaces: &TeamNamespaces,
        copies: &[&HomeCopy],
    ) -> io::Result<View> {
        let mut other_places = Vec::new();
        let mut overlays = overlay_of_checkout(access);
        for copy in copies {
            other_places.push(Place {
                path: copy.path.clone(),
                zone: Zone::Writable,
                source: copy.source(),
            });
            overlays.extend(copy.overlays().rev().map(|overlay| overlay.mount_point()));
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

    /// Mounts those of the agent's copies that are not mounted yet, and returns all that are.
    ///
    /// A folder that has no copy stays read-only.
    async fn mount_copies<'a>(
        &self,
        wanted: &'a [HomeCopy],
        namespaces: &TeamNamespaces,
    ) -> io::Result<Vec<&'a HomeCopy>> {
        let is_possible = |copy: &&HomeCopy| !self.uncopied.borrow().contains(&copy.path);
        let copies = wanted.iter().filter(is_possible);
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
