//! The short-lived process that does one job inside namespaces for a process that stays outside.
//!
//! It reads a [`Job`] from its input and writes its answer. It then stays until its input closes,
//! so that its parent has time to open what it has created.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use nix::sched::{CloneFlags, setns, unshare};
use nix::unistd::{getegid, geteuid};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::process::Child;

use super::{Namespaces, Network};
use crate::os::overlay::{self, Overlay};
use crate::os::socket::{Lines, write_line};
use crate::os::{process, view};
use crate::protocol::TeamNamespaces;

#[derive(Serialize, Deserialize)]
pub enum Job {
    /// The answer is a [`TeamNamespaces`]. An overlay is tried in the folder `probe`.
    CreateTeam { probe: Option<PathBuf> },
    /// The answer is a [`Loopback`](crate::protocol::Loopback).
    CreateNetwork(TeamNamespaces),
    /// The answer has a result for each stack of overlays.
    Mount {
        namespaces: TeamNamespaces,
        stacks: Vec<Vec<Overlay>>,
    },
}

/// A helper that has answered, as its parent sees it.
pub struct Helper(Child);

impl Helper {
    /// Starts a helper, and waits for its answer.
    pub async fn start<T: DeserializeOwned>(job: &Job) -> io::Result<(Self, T)> {
        let mut command = process::own_program(&BTreeSet::new());
        command
            .arg("unshare")
            .env_clear()
            // Ctrl-C must not end it, which would be taken for the system's refusal.
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null());
        let mut child = tokio::process::Command::from(command).spawn()?;
        let (Some(input), Some(output)) = (&mut child.stdin, &mut child.stdout) else {
            return Err(io::Error::other("the helper has no pipes"));
        };

        write_line(input, job).await?;
        match Lines::new(output).next::<Result<T, String>>().await? {
            Some(Ok(answer)) => Ok((Self(child), answer)),
            Some(Err(reason)) => Err(io::Error::other(reason)),
            None => {
                let exit = process::exit_of(child.wait().await?);
                Err(io::Error::other(format!("the helper {exit}")))
            }
        }
    }

    /// Lets the helper end. Waiting closes its input.
    pub async fn dismiss(mut self) -> io::Result<()> {
        self.0.wait().await?;
        Ok(())
    }
}

/// The whole life of a helper.
pub fn run() -> io::Result<()> {
    let mut line = String::new();
    io::stdin().read_line(&mut line)?;

    let done = match serde_json::from_str(&line)? {
        Job::CreateTeam { probe } => answer_with_team(probe.as_deref()),
        Job::CreateNetwork(namespaces) => answer_with_network(&namespaces),
        Job::Mount { namespaces, stacks } => answer_with_mounts(&namespaces, &stacks),
    };
    done.or_else(|error| answer(Err::<(), _>(error.to_string())))
}

fn answer_with_team(probe: Option<&Path>) -> io::Result<()> {
    // The ids must be read first, since they have no mapping in the new namespace.
    let user = geteuid();
    let group = getegid();
    unshare(CloneFlags::CLONE_NEWUSER | CloneFlags::CLONE_NEWNS)?;
    fs::write("/proc/self/setgroups", "deny")?;
    fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
    fs::write("/proc/self/gid_map", format!("{group} {group} 1"))?;

    let namespaces = Namespaces {
        user: File::open("/proc/self/ns/user")?,
        mounts: File::open("/proc/self/ns/mnt")?,
        root: File::open("/")?,
        has_overlays: probe.is_some_and(|folder| try_overlay(folder).is_ok()),
    };

    // A system may allow the namespaces and still refuse what a keeper does in them.
    setns(&namespaces.mounts, CloneFlags::CLONE_NEWNS)?;
    Network::enter_new()?;
    view::probe()?;
    answer(Ok(namespaces.address()))
}

/// Mounts an overlay, and makes the changes that some file systems cannot take below one.
fn try_overlay(folder: &Path) -> io::Result<()> {
    let lower = folder.join("lower");
    let overlay = Overlay {
        lower: vec![lower.clone()],
        upper: folder.join("upper"),
        folder: folder.to_owned(),
    };
    overlay.create_folders()?;
    fs::create_dir_all(lower.join("folder"))?;
    overlay.mount()?;
    overlay::refresh(&overlay.mount_point())?;

    let folder = overlay.mount_point().join("folder");
    // An earlier probe may have been killed between these two steps.
    if folder.try_exists()? {
        fs::remove_dir(&folder)?;
    }
    fs::create_dir(&folder)
}

fn answer_with_network(namespaces: &TeamNamespaces) -> io::Result<()> {
    Namespaces::open(namespaces)?.enter()?;
    let network = Network::enter_new()?;
    answer(Ok(network.address(namespaces)?))
}

fn answer_with_mounts(namespaces: &TeamNamespaces, stacks: &[Vec<Overlay>]) -> io::Result<()> {
    Namespaces::open(namespaces)?.enter()?;
    let mut outcomes = Vec::new();
    for stack in stacks {
        let mounted = stack.iter().try_for_each(Overlay::mount);
        outcomes.push(mounted.map_err(|error| error.to_string()));
    }
    answer(Ok(outcomes))
}

/// Returns once the parent has closed the helper's input.
fn answer(outcome: Result<impl Serialize, String>) -> io::Result<()> {
    let mut line = serde_json::to_vec(&outcome)?;
    line.push(b'\n');
    io::stdout().write_all(&line)?;
    let _bytes_read = io::stdin().read(&mut [0])?;
    Ok(())
}
