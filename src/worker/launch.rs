//! Starting a worker, as a coordinator or a node does.

use std::collections::BTreeSet;
use std::fs::File;
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::process::Stdio;

use anyhow::{Context, Result};
use tokio::net::UnixStream;
use tokio::process::Child;

use crate::os::{process, socket, tree};
use crate::protocol::AgentSpec;
use crate::store::{self, Mailbox, TeamDir};

/// Makes an agent's files and its socket, and connects to that.
pub fn prepare(team: &TeamDir, spec: &AgentSpec) -> Result<(std::os::unix::net::UnixListener, UnixStream)> {
    let (meta, path) = (team.meta(&spec.name), team.socket(&spec.name));
    if !matches!(store::read_json::<AgentSpec>(&meta), Ok(Some(_))) {
        store::write_json(&meta, spec)?;
    }
    Mailbox::new(team, &spec.name).create()?;
    let listener = socket::listen(&path).with_context(|| format!("cannot listen at {}", path.display()))?;
    let link = std::os::unix::net::UnixStream::connect(&path)?;
    link.set_nonblocking(true)?;
    Ok((listener, UnixStream::from_std(link)?))
}

/// The worker dies with the thread that calls this.
pub fn launch(team: &TeamDir, spec: &AgentSpec, secrets: &BTreeSet<String>, log: &File) -> Result<(Child, UnixStream)> {
    let (listener, link) = prepare(team, spec)?;

    let mut command = process::own_program(secrets);
    command
        .arg("worker")
        .arg("--")
        .arg(spec.name.at(team.name()))
        .env(tree::MARK, tree::mark(team.root(), Some(&spec.name)));
    // In a group of its own, so that Ctrl-C reaches only the coordinator.
    command.stdin(OwnedFd::from(listener)).stdout(Stdio::null()).stderr(log.try_clone()?).process_group(0);
    Ok((tokio::process::Command::from(command).spawn()?, link))
}
