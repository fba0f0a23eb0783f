//! What an agent has seen of files, and which it has changed.

use std::collections::{BTreeMap, BTreeSet};

use crate::protocol::{FileUse, Millis};
use crate::tools::Baseline;

/// The files in an agent's transcript, by their paths.
#[derive(Default)]
pub struct KnownFiles {
    /// The version of each file that the model has been shown or has written.
    pub(super) versions: BTreeMap<String, String>,
    /// What the calls of the latest reply have read. The model has not seen that yet, so it must
    /// not excuse a `Write` in the same reply.
    not_yet_shown: BTreeMap<String, String>,
    /// The files that the file tools have changed in the latest task.
    changed: BTreeSet<String>,
    task_began_at: Option<Millis>,
}

impl KnownFiles {
    pub fn baseline(&self, path: &str) -> Baseline {
        match (self.versions.get(path), self.task_began_at) {
            (Some(version), _) => Baseline::Version(version.clone()),
            (None, Some(began_at)) => Baseline::TaskStart(began_at),
            (None, None) => Baseline::Unknown,
        }
    }

    pub fn changed(&self) -> impl Iterator<Item = &String> {
        self.changed.iter()
    }

    pub(super) fn begin_task(&mut self, began_at: Option<Millis>) {
        self.task_began_at = began_at;
        self.changed.clear();
    }

    pub(super) fn note(&mut self, file: FileUse) {
        match file {
            FileUse::Read { path, version } => {
                self.not_yet_shown.insert(path, version);
            }
            FileUse::Changed { path, version } => {
                self.not_yet_shown.remove(&path);
                if let Some(version) = version {
                    self.versions.insert(path.clone(), version);
                }
                self.changed.insert(path);
            }
        }
    }

    /// Notes that the results of the latest reply are now part of the conversation.
    pub(super) fn close_turn(&mut self) {
        self.versions
            .extend(std::mem::take(&mut self.not_yet_shown));
    }
}
