//! Keeping the cache of the state close behind the journal, so that commands start quickly.
//!
//! A helper process makes the cache from the files, so the machine never waits for it. The work
//! takes a second copy of the state, and a thread would not give all that memory back.

use std::collections::BTreeSet;
use std::io;
use std::process::{ExitStatus, Stdio};
use std::time::Instant;

use anyhow::{Context, Result};
use tokio::task::JoinHandle;
use tracing::warn;

use crate::coordinator::replay::{ENTRIES_WORTH_A_CACHE, Replay};
use crate::coordinator::state_cache;
use crate::os::process;
use crate::protocol::Exit;
use crate::store::TeamDir;

/// A renewal is followed by a rest of so many times its length, which bounds its share of a core.
const REST_FACTOR: u32 = 20;

pub struct CacheKeeper {
    team: TeamDir,
    /// The last entry that the cache covers, or soon will.
    cached_seq: u64,
    /// The latest renewal, with the rest that follows it.
    renewal: Option<JoinHandle<()>>,
}

impl CacheKeeper {
    pub fn new(team: &TeamDir) -> Self {
        Self {
            team: team.clone(),
            cached_seq: cached_seq(team),
            renewal: None,
        }
    }

    /// Begins a renewal, if one is due for a journal that ends with the entry `seq`.
    pub fn keep_up(&mut self, seq: u64) {
        let is_free = self.renewal.as_ref().is_none_or(JoinHandle::is_finished);
        if is_free && seq >= self.cached_seq + ENTRIES_WORTH_A_CACHE {
            self.cached_seq = seq;
            self.renewal = Some(tokio::spawn(renew_and_rest(self.team.clone())));
        }
    }

    /// Leaves a cache that is close to the end of a journal that will grow no more.
    pub async fn finish(self, seq: u64) {
        if let Some(renewal) = self.renewal {
            renewal.abort();
            // The wait is only for the helper to be killed, so its outcome says nothing.
            drop(renewal.await);
        }
        if seq >= cached_seq(&self.team) + ENTRIES_WORTH_A_CACHE
            && let Err(error) = Replay::renew_cache(&self.team)
        {
            warn!(%error, "the cache of the state cannot be renewed");
        }
    }
}

/// Runs as the helper, whose command line is `swarm cache TEAM FOLDER`.
pub fn run_cache_helper() -> Result<()> {
    process::set_name(c"swarm-cache");
    process::die_with_parent()?;
    process::lower_priority();

    let mut args = std::env::args_os().skip(2);
    let (name, folder) = Option::zip(args.next(), args.next())
        .context("this helper is started by a coordinator; use `swarm start`")?;
    let team = TeamDir::new(name.to_string_lossy().parse()?, folder.into());
    Ok(Replay::renew_cache(&team)?)
}

/// The last entry that the cache covers. One that cannot be used covers nothing.
fn cached_seq(team: &TeamDir) -> u64 {
    state_cache::last_seq(team).unwrap_or(0)
}

async fn renew_and_rest(team: TeamDir) {
    let began = Instant::now();
    match renew_in_helper(&team).await.map(process::exit_of) {
        Ok(Exit::Code(0)) => {}
        Ok(exit) => warn!("the helper that renews the cache of the state {exit}"),
        Err(error) => warn!(%error, "the cache of the state is renewed later"),
    }
    tokio::time::sleep(began.elapsed() * REST_FACTOR).await;
}

async fn renew_in_helper(team: &TeamDir) -> io::Result<ExitStatus> {
    let mut helper = tokio::process::Command::from(process::own_program(&BTreeSet::new()));
    helper
        .args(["cache", team.name().as_str()])
        .arg(team.root())
        .env_clear()
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .kill_on_drop(true);
    helper.status().await
}
