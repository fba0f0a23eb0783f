//! Where a team's steps change files, and what people call those files.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::inventory::Inventory;
use super::survey::Survey;
use crate::os::git::{Git, entries_of, path_from, top_above};
use crate::os::quiet_folders;
use crate::protocol::{BranchMove, Name, Scope, Step};
use crate::store::TeamDir;
use crate::workspace::path::real;

/// The user's checkout and the team's worktrees, by their real paths.
pub struct Places {
    workspace: PathBuf,
    /// The top of the repository that the workspace is in, or else the workspace.
    top: PathBuf,
    worktrees: PathBuf,
    swarm_home: PathBuf,
}

impl Places {
    pub fn new(team: &TeamDir, workspace: &Path) -> Self {
        let workspace = real(workspace);
        Self {
            top: top_above(&workspace).unwrap_or(&workspace).to_owned(),
            workspace,
            worktrees: real(&team.worktrees()),
            swarm_home: real(team.home()),
        }
    }

    /// The top of a worktree, or with `None` that of the user's checkout.
    pub fn root(&self, worktree: Option<&Name>) -> PathBuf {
        match worktree {
            Some(owner) => self.worktrees.join(owner.as_str()),
            None => self.top.clone(),
        }
    }

    /// A file's path from the workspace or from the top of its worktree, or else its whole path.
    pub fn name_of(&self, path: &Path) -> String {
        let name = match path.strip_prefix(&self.worktrees) {
            Ok(in_worktrees) => in_worktrees.iter().skip(1).collect(),
            Err(_) => path
                .strip_prefix(&self.workspace)
                .unwrap_or(path)
                .to_owned(),
        };
        name.display().to_string()
    }

    pub fn is_in_worktree(&self, path: &Path) -> bool {
        path.starts_with(&self.worktrees)
    }

    pub(super) fn empty_inventory(&self, worktree: Option<&Name>) -> Inventory {
        let may_watch = worktree.is_none() || quiet_folders::works_under_overlays();
        Inventory::new(Survey::new(
            self.root(worktree),
            self.swarm_home.clone(),
            may_watch,
        ))
    }

    /// The paths at or below which a step may change something.
    pub(super) fn targets_of(&self, step: &Step) -> Result<Vec<PathBuf>> {
        match (&step.scope, step.worktree_owner()) {
            (Scope::File(path), _) => Ok(vec![path.clone()]),
            (Scope::Everything, None) => Ok(vec![self.workspace.clone()]),
            (Scope::Everything, worktree) => Ok(vec![self.root(worktree)]),
            (Scope::Merge(BranchMove { old, new, .. }), _) => {
                let compare = [
                    "diff-tree",
                    "-r",
                    "-z",
                    "--name-only",
                    "--ignore-submodules",
                ];
                let compare = [&compare[..], &[old, new]].concat();
                let listing = Git::at(&self.top).bytes_blocking(&compare)?;
                let files = entries_of(&listing).map(|name| self.top.join(path_from(name)));
                Ok(files.collect())
            }
        }
    }
}
