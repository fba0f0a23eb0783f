//! A team as other programs reach it: an agent for editors, and an MCP server.

pub mod acp;
pub mod mcp;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use anyhow::Result;

use crate::client::{Choices, Hosted, Inherit, LockedTeam, Team};
use crate::config::Server;
use crate::os::process;
use crate::protocol::Name;

/// Starts teams that are down, and stops those again when the bridge ends.
pub struct TeamHost {
    team: Option<Name>,
    choices: Choices,
    hosted: Mutex<Vec<Hosted>>,
}

impl TeamHost {
    pub fn new(team: Option<Name>, choices: Choices) -> Self {
        Self {
            team,
            choices,
            hosted: Mutex::default(),
        }
    }

    /// The workspace's team, running. `servers` count only if it has to be started.
    fn team_in(&self, workspace: PathBuf, servers: BTreeMap<String, Server>) -> Result<Team> {
        let (team, mut hosted) = (
            Team::choose(self.team.clone(), || Ok(workspace.clone()))?,
            lock(&self.hosted),
        );
        if team.running()?.is_none() {
            let mut session =
                LockedTeam::open(team.clone(), workspace, &self.choices, Inherit::AsNeeded)?;
            session.servers.extend(servers);
            hosted.push(Hosted::start(session)?);
        } else if hosted.is_empty() {
            team.settings_if_like(&workspace, &self.choices.options)?;
        }
        Ok(team)
    }

    /// Runs a bridge until its peer leaves or a signal comes.
    fn serve(&self, bridge: impl Future<Output = Result<()>>) -> Result<()> {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        let served = runtime.block_on(async {
            let signal = process::stop_signal()?;
            tokio::select! {
                served = bridge => served,
                _ = signal => Ok(()),
            }
        });
        lock(&self.hosted).clear();
        // A thread may still be reading the input, or waiting for a task.
        runtime.shutdown_background();
        served
    }
}

fn lock<T>(shared: &Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}
