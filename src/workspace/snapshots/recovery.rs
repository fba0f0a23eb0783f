//! Finding what steps have changed whose coordinator was killed before it could look.
//!
//! Each inventory is also written to a log, and the time is noted while steps run. The next
//! coordinator compares the log with the files, and leaves out what has changed since that time.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use tracing::warn;

use super::inventory::Versions;
use super::places::Places;
use super::running::{Look, RunningStep, RunningSteps, attribute};
use super::store::Store;
use super::version::{Change, Version};
use crate::os::folder::stamp_at;
use crate::protocol::{Name, PointNumber, Step};
use crate::store::{self, Log, Reader, TeamDir};

/// How long after the last noted time a command may still have been at work.
const DYING_TIME: Duration = Duration::from_millis(300);

/// The log of one inventory.
pub struct SavedVersions {
    path: PathBuf,
    log: Log,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum SavedLine {
    Path(
        #[serde(with = "crate::protocol::any_path")] PathBuf,
        Option<Version>,
    ),
    /// The step of this point began at this time, and all that it may change is in earlier lines.
    Begun(PointNumber, i64),
}

/// An inventory as a coordinator that is gone has left it.
#[derive(Default)]
struct Saved {
    versions: Versions,
    began_at: HashMap<PointNumber, i64>,
}

impl SavedVersions {
    /// Starts an empty log, in place of that of an earlier run.
    pub fn start(team: &TeamDir, worktree: Option<&Name>) -> Result<Self> {
        let path = log_path(team, worktree);
        store::remove_file(&path)?;
        Ok(Self {
            log: Log::open(&path)?,
            path,
        })
    }

    /// Adds to the next flush what a look has found, and the steps that begin after it.
    pub fn stage(&mut self, changes: &[Change], beginning: &RunningSteps) -> Result<()> {
        for change in changes {
            self.log
                .stage(&SavedLine::Path(change.path.clone(), change.new))?;
        }
        for (point, step) in beginning {
            self.log.stage(&SavedLine::Begun(*point, step.began_at))?;
        }
        Ok(())
    }

    /// A log that lacks a line would blame the team for a change of the user's, so it is removed.
    pub fn flush(&mut self) {
        if let Err(error) = self.log.flush() {
            warn!(%error, "a crash would now leave the changes of running steps unknown");
            self.remove();
        }
    }

    pub fn remove(&self) {
        if let Err(error) = store::remove_file(&self.path) {
            warn!(%error, "an inventory's log is left behind");
        }
    }
}

pub fn note_time(team: &TeamDir) {
    let file = File::options()
        .create(true)
        .append(true)
        .open(time_path(team));
    if let Err(error) = file.and_then(|file| file.set_modified(SystemTime::now())) {
        warn!(%error, "the time cannot be noted");
    }
}

/// The changes that steps which were cut off have made in one checkout, grouped by their points.
pub fn changes(
    team: &TeamDir,
    places: &Places,
    worktree: Option<&Name>,
    steps: &[(PointNumber, &Step)],
    store: &mut Store,
) -> Result<BTreeMap<Vec<PointNumber>, Vec<Change>>> {
    let saved = read_saved(team, worktree)?;
    let mut running = RunningSteps::new();
    for (point, step) in steps {
        // Any other step was still waiting for its first look.
        if let Some(began_at) = saved.began_at.get(point) {
            let mut step = RunningStep::new(step, places)?;
            step.began_at = *began_at;
            running.insert(*point, step);
        }
    }
    if running.is_empty() {
        return Ok(BTreeMap::new());
    }

    let look = Look::new(running.values(), &running);
    let mut inventory = places.empty_inventory(worktree);
    let changes = inventory.compare_with(saved.versions, &look, store)?;

    let noted = time_path(team).metadata().and_then(|it| it.modified());
    let crash = noted.context("the time of the crash is not known")? + DYING_TIME;
    let crash = crash.duration_since(SystemTime::UNIX_EPOCH)?.as_nanos() as i64;
    let mut of_the_team = Vec::new();
    for change in changes {
        // Nothing tells when a path was removed. To bring one back loses nothing of the user's.
        if stamp_at(&change.path)?.is_none_or(|stamp| stamp.changed_at <= crash) {
            of_the_team.push(change);
        }
    }
    Ok(attribute(of_the_team, &running))
}

fn read_saved(team: &TeamDir, worktree: Option<&Name>) -> Result<Saved> {
    let mut saved = Saved::default();
    let damage = Reader::new(log_path(team, worktree)).read(|line| match line {
        SavedLine::Path(path, Some(version)) => {
            saved.versions.insert(path, version);
        }
        SavedLine::Path(path, None) => {
            saved.versions.remove(&path);
        }
        SavedLine::Begun(point, time) => {
            saved.began_at.insert(point, time);
        }
    })?;
    match damage.into_iter().next() {
        Some(damage) => Err(damage.into()),
        None => Ok(saved),
    }
}

fn log_path(team: &TeamDir, worktree: Option<&Name>) -> PathBuf {
    match worktree {
        Some(owner) => team.undo().join(format!("inventory-{owner}.jsonl")),
        None => team.undo().join("inventory.jsonl"),
    }
}

fn time_path(team: &TeamDir) -> PathBuf {
    team.undo().join("heartbeat")
}
