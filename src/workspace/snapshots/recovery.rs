//! Finding what steps have changed whose coordinator was killed before it could look.
//!
//! Each inventory is also written to a log, and the time is noted while steps run. The next
//! coordinator compares the log with the files, and leaves out what has changed since that time.

use std::collections::HashSet;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use tracing::warn;

use super::inventory::{Occasion, Versions, mark_formerly_ignored};
use super::places::Places;
use super::recorder::Look;
use super::store::Store;
use super::version::{Change, Version};
use crate::os::folder::stamp_at;
use crate::protocol::{Name, PointNumber};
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
    /// The step of this point may begin, since all that it may change is in the lines before.
    Begun(PointNumber),
}

/// An inventory as a coordinator that is gone has left it.
pub struct Saved {
    versions: Versions,
    pub begun: HashSet<PointNumber>,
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
    pub fn stage(&mut self, changes: &[Change], beginning: &[PointNumber]) -> Result<()> {
        for change in changes {
            self.log
                .stage(&SavedLine::Path(change.path.clone(), change.new))?;
        }
        for point in beginning {
            self.log.stage(&SavedLine::Begun(*point))?;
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

/// How the targets of a look differ from the saved inventory, by changes from before the crash.
pub fn changes(
    saved: Saved,
    team: &TeamDir,
    places: &Places,
    look: &Look,
    store: &mut Store,
) -> Result<Vec<Change>> {
    let mut before = saved.versions;
    let targets: Vec<&Path> = look.targets.iter().map(PathBuf::as_path).collect();
    let mut inventory = places.empty_inventory(look.place.as_ref());
    let occasion = if look.is_wide {
        Occasion::FirstSnapshot
    } else {
        Occasion::Update
    };
    let mut changes = inventory.look(&targets, occasion, store)?;
    for change in &mut changes {
        change.old = before.remove(&change.path);
    }
    changes.retain(|change| change.old != change.new);
    for (path, old) in before {
        // A path that is still there is out of this look's reach, or is ignored by now.
        if stamp_at(&path)?.is_none() && targets.iter().any(|it| path.starts_with(it)) {
            changes.push(Change {
                path,
                old: Some(old),
                new: None,
            });
        }
    }
    mark_formerly_ignored(&mut changes);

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
    Ok(of_the_team)
}

pub fn read_saved(team: &TeamDir, worktree: Option<&Name>) -> Result<Saved> {
    let mut versions = Versions::new();
    let mut begun = HashSet::new();
    let damage = Reader::new(log_path(team, worktree)).read(|line| match line {
        SavedLine::Path(path, Some(version)) => {
            versions.insert(path, version);
        }
        SavedLine::Path(path, None) => {
            versions.remove(&path);
        }
        SavedLine::Begun(point) => {
            begun.insert(point);
        }
    })?;
    match damage.into_iter().next() {
        Some(damage) => Err(damage.into()),
        None => Ok(Saved { versions, begun }),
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
