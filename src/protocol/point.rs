//! The points that a team can go back to, and what the journal says of the changes between them.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{Entry, Name};

/// Points are numbered from 1. The number of one that was undone is not used again.
pub type PointNumber = u64;

/// The moment just before a prompt of the user's, or before a step that may change files.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Point {
    pub number: PointNumber,
    /// Who takes the step, or who is given the prompt.
    pub agent: Name,
    /// The prompt or the call, in one line for people.
    pub what: String,
    /// The number of the journal's last entry before that moment.
    pub after_seq: u64,
    /// This is `None` for a prompt.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub step: Option<Step>,
}

/// Something that may change files, such as an edit, a command or a merge.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Step {
    /// Tells the step from the others of the process that takes it.
    pub serial: u64,
    /// The key of the tool call that the step belongs to, or the id of its command's task.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub call: Option<String>,
    pub scope: Scope,
    /// This is `None` in the user's checkout.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub worktree: Option<WorktreePosition>,
}

/// The files that a step may change.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Scope {
    /// Any file of the workspace or the worktree.
    Everything,
    /// The file at this real path.
    File(#[serde(with = "super::any_path")] PathBuf),
    /// The files in which two commits differ, as the user's checkout moves from one to the other.
    Merge(BranchMove),
}

/// The move of the user's checkout from one commit to another.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BranchMove {
    /// The full name of the branch, or `HEAD` where none is checked out.
    pub branch: String,
    pub old: String,
    pub new: String,
}

/// Where a worktree's branch stands.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WorktreePosition {
    pub owner: Name,
    pub branch: String,
    /// The commit that the branch starts from.
    pub base: String,
    pub tip: String,
}

/// Changes that were found while steps ran.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FileChanges {
    /// The points of the steps that may have made them. There are several where commands overlap.
    pub points: Vec<PointNumber>,
    /// They were made by the time of the journal's entry with this number, and found after it.
    pub by_seq: u64,
    /// The owner of the worktree that they are in. This is `None` for the user's checkout.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub worktree: Option<Name>,
    /// The id under which the snapshots have the whole list.
    pub list: String,
    pub files: ChangedFiles,
    /// Those of all the changed files that look like tests.
    #[serde(default, skip_serializing_if = "ChangedFiles::is_empty")]
    pub tests: ChangedFiles,
}

/// The names of the first few files that have changed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ChangedFiles {
    pub names: Vec<String>,
    #[serde(default, skip_serializing_if = "super::is_default")]
    pub has_more: bool,
}

/// What the journal says of an undo or a redo.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rewind {
    pub kind: RewindKind,
    /// The number of the journal's last entry that is not taken back.
    pub to_seq: u64,
    /// The point that the undo goes back to. For a redo, it is that of the undo.
    pub point: PointNumber,
    /// The id under which the snapshots have the list of the changes that it has made.
    pub list: String,
    /// The id under which they have all else that it has done, by which it can be redone.
    pub record: String,
    /// Copies of the entries that are taken back although what they say of the files stays true.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub outlasting: Vec<Entry>,
    /// How many lines each transcript has that the rewind has added to.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub positions: BTreeMap<Name, u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RewindKind {
    Undo,
    /// The user's checkout goes back, and the team forgets nothing.
    FilesOnly,
    Redo,
}

impl Step {
    /// The owner of the worktree that the step is in. This is `None` in the user's checkout.
    pub fn worktree_owner(&self) -> Option<&Name> {
        self.worktree.as_ref().map(|position| &position.owner)
    }
}

impl ChangedFiles {
    const MAX_NAMES: usize = 50;

    pub fn is_empty(&self) -> bool {
        self.names.is_empty()
    }

    /// Adds a name, unless it is there.
    pub fn add(&mut self, name: &str) {
        if self.names.iter().any(|known| known == name) {
            return;
        }
        if self.names.len() < Self::MAX_NAMES {
            self.names.push(name.to_owned());
        } else {
            self.has_more = true;
        }
    }

    pub fn add_all(&mut self, other: &Self) {
        for name in &other.names {
            self.add(name);
        }
        self.has_more |= other.has_more;
    }

    /// The names, with `separator` between them.
    pub fn join(&self, separator: &str) -> String {
        let mut joined = self.names.join(separator);
        if self.has_more {
            joined += separator;
            joined += "(and more)";
        }
        joined
    }
}
