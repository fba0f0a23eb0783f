//! Finding the stored results of a map whose agents read a file that has changed since.
//!
//! A transcript has the version of each file that `Read` has shown. What commands read is not
//! known.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;
use std::time::SystemTime;

use anyhow::Result;
use tokio::task::coop::consume_budget;
use tracing::debug;

use super::contents::FileContents;
use crate::coordinator::{State, Task};
use crate::protocol::{Block, FileUse, Name, Record, Status, TaskId};
use crate::store::{TeamDir, TranscriptReader, if_present};
use crate::tools::{Files, Input, READ};
use crate::workflow::Item;

/// What one item's agent has done with files.
#[derive(Default)]
struct FileUses {
    /// The version in which it first read each file, unless it had written the file before.
    read: BTreeMap<String, String>,
    /// The files that it has tried to read in vain, by the ids of those calls.
    missed: BTreeMap<String, String>,
    changed: BTreeSet<String>,
    /// When its transcript was last written, which is after its last change.
    ended_at: Option<SystemTime>,
}

/// Returns the index and the task of each item whose stored result is out of date.
pub async fn find_outdated(
    items: &[(String, Item)],
    state: &State,
    team: &TeamDir,
    files: &FileContents<'_>,
) -> Result<Vec<(usize, TaskId)>> {
    let mut stored = Vec::new();
    let mut own_edits: HashMap<String, SystemTime> = HashMap::new();
    for (index, (key, _)) in items.iter().enumerate() {
        let Some(task) = state.by_call.get(key).map(|id| &state.tasks[id]) else {
            continue;
        };
        consume_budget().await;
        let uses = FileUses::of(task, state, team)?;
        let ended_at = uses.ended_at.unwrap_or(SystemTime::UNIX_EPOCH);
        for path in &uses.changed {
            let latest = own_edits.entry(path.clone()).or_insert(ended_at);
            *latest = ended_at.max(*latest);
        }
        if task.status() == Status::Completed {
            stored.push((index, task.spec.id, ended_at, uses));
        }
    }

    let mut current_versions = HashMap::new();
    let mut outdated = Vec::new();
    for (index, task, ended_at, uses) in stored {
        let mut changed = Vec::from_iter(uses.missed.into_values());
        changed.retain(|path| !files.is_unchanged_since(path, ended_at));
        for (path, version) in uses.read {
            if !current_versions.contains_key(&path) {
                current_versions.insert(path.clone(), files.version_as_read(&path).await);
            }
            if current_versions[&path].as_ref() != Some(&version) {
                changed.push(path);
            }
        }

        let is_as_the_map_left_it = |path: &String| {
            own_edits
                .get(path)
                .is_some_and(|at| files.is_unchanged_since(path, *at))
        };
        if let Some(path) = changed.iter().find(|path| !is_as_the_map_left_it(path)) {
            debug!(%task, path, "a stored result is out of date");
            outdated.push((index, task));
        }
    }
    Ok(outdated)
}

impl FileUses {
    fn of(task: &Task, state: &State, team: &TeamDir) -> Result<Self> {
        let agent = &state.agents[&task.spec.agent].spec;
        let mut uses = Self::default();
        if let Some(takeover) = &agent.takeover {
            uses.add_transcript(&takeover.from, takeover.task, team)?;
        }
        uses.add_transcript(&agent.name, task.spec.id, team)?;

        // The notification also names what commands have changed.
        if let Some(ended) = task.notification() {
            uses.changed.extend(ended.files.names.iter().cloned());
        }
        // An agent's temporary files and the output of its calls are among the team's files.
        uses.read
            .retain(|path, _| !Path::new(path).starts_with(team.root()));
        Ok(uses)
    }

    fn add_transcript(&mut self, agent: &Name, task: TaskId, team: &TeamDir) -> Result<()> {
        let mut is_within_task = false;
        TranscriptReader::new(team, agent).read(|record| match record {
            Record::Task { id, .. } => is_within_task = id == task,
            record if is_within_task => self.add_record(record),
            _ => {}
        })?;

        if let Some(metadata) = if_present(team.transcript(agent).metadata())? {
            self.ended_at = self.ended_at.max(Some(metadata.modified()?));
        }
        Ok(())
    }

    /// A call of `Read` counts as missed until its result shows that it has succeeded.
    fn add_record(&mut self, record: Record) {
        match record {
            Record::Assistant(reply) => {
                for call in Block::calls_of(&reply.blocks).filter(|it| READ.answers_to(&it.name)) {
                    if let Files::One(path) = READ.effect(&Input::new(READ, &call.input)).reads {
                        self.missed.insert(call.id.clone(), path);
                    }
                }
            }
            Record::ToolResult {
                id,
                is_error: false,
                file,
                ..
            } => {
                self.missed.remove(&id);
                if let Some(file) = file {
                    self.add(file);
                }
            }
            _ => {}
        }
    }

    fn add(&mut self, file: FileUse) {
        match file {
            FileUse::Read { path, .. } if self.changed.contains(&path) => {}
            FileUse::Read { path, version } => {
                self.read.entry(path).or_insert(version);
            }
            FileUse::Changed { path, .. } => {
                self.changed.insert(path);
            }
        }
    }
}
