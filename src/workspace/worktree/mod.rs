//! An agent's own checkout, on its own branch.
//!
//! A worktree's life has these stages, each in a module of its own:
//!
//! 1. [`claim`] records that the branch is the team's, and where it starts.
//! 2. [`checkout`] makes the branch and the folder, which [`registry`] tells git of. [`submodules`]
//!    fills in those.
//! 3. [`loan`] lends the checkout to an agent for a task. The agent gets a repository of its own
//!    from [`agent_git`], and what git [`ignored`] in the user's checkout. [`stand_in`] shows all
//!    that at the path of the user's checkout, through a [`mask`]. Where it cannot, [`redirect`]
//!    leads programs to the worktree's own path.
//! 4. [`setup`] copies in files and runs the setup command, the first time only.
//! 5. [`upkeep`] comes before each tool call and each check. [`diff`] shows a reviewer the work.
//! 6. [`take_back`] ends the loan. [`wrap_up`] then commits the agent's work, or removes a worktree
//!    that holds none. [`loose_ends`] and [`leftovers`] find for it the work that no commit holds.
//!
//! For an agent on another machine, [`remote`] takes the place of the second to the fifth. An
//! undo goes back through [`rewind`].
//!
//! Every step can be killed and taken again. Work is deleted only on a definite answer that there
//! is none, and never after git or the disk has failed.

mod agent_git;
mod checkout;
mod claim;
mod diff;
mod ignored;
mod leftovers;
mod loan;
mod loose_ends;
mod mask;
mod redirect;
mod registry;
mod remote;
mod rewind;
mod setup;
mod stand_in;
mod submodules;
mod take_back;
#[cfg(test)]
mod tests;
mod upkeep;
mod wrap_up;

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tracing::debug;

use super::{Access, resolve};
use crate::os::git::{Git, GitError};
use crate::os::thread::offload;
use crate::protocol::Name;
use crate::store::{self, IoContext, TeamDir, if_present};

pub use checkout::NewCheckout;
use claim::ReadyCheckout;
pub use mask::hide_from_worktrees;
pub use redirect::redirected_variables;
pub use remote::{Origin, bundle, unbundle};

/// The name of the worktree in which merges are made. No agent can have this name.
const SCRATCH_NAME: &str = ".merge";

/// How often a step is tried in which git fails.
const MAX_ATTEMPTS: u32 = 3;

/// The place of one agent's checkout and branch, whether or not they exist.
///
/// All of its state is on disk, so any process can make this value and go on where another left
/// off. A worker calls [`ensure`](Self::ensure) before a task, the coordinator calls
/// [`wrap_up`](Self::wrap_up) after it, and [`retire`](Self::retire) comes when the team is
/// removed.
pub struct Worktree {
    team: TeamDir,
    /// The user's working folder, which may lie below the root of the repository.
    workspace: PathBuf,
    /// Git in the user's checkout.
    repository: Git,
    /// The real path of the root of this checkout.
    path: PathBuf,
    /// The name of its folder, which is that of its owner.
    name: String,
}

/// An agent's branch and the commit that it started from. Its work lies between the two.
#[derive(Debug)]
pub struct BranchSpan {
    pub base: String,
    pub branch: String,
    /// The commit that the branch is at.
    pub tip: String,
}

impl Worktree {
    /// The worktree that belongs to the agent `owner`.
    pub fn of(team: &TeamDir, workspace: &Path, owner: &Name) -> Self {
        Self::named(team, workspace, owner.as_str())
    }

    /// The worktree in which an agent with these rights works, if it works in one.
    pub fn used_by(access: &Access) -> Option<Self> {
        let name = &access.paths.worktree.as_ref()?.name;
        Some(Self::named(&access.team, access.workspace(), name))
    }

    /// A checkout with no branch, which is to be [discarded](Self::discard) after use.
    pub(super) fn scratch(team: &TeamDir, workspace: &Path) -> Self {
        Self::named(team, workspace, SCRATCH_NAME)
    }

    fn named(team: &TeamDir, workspace: &Path, name: &str) -> Self {
        Self {
            team: team.clone(),
            workspace: workspace.to_owned(),
            repository: Git::at(workspace).with_notes_in(team.running_gits()),
            path: resolve(Path::new("/"), team.worktrees()).join(name),
            name: name.to_owned(),
        }
    }

    /// The real path of the root of the checkout.
    pub fn folder(&self) -> &Path {
        &self.path
    }

    /// The worktree's branch, if it has one. An agent that has ended without changes has none.
    pub async fn span(&self) -> Result<Option<BranchSpan>> {
        let (Some(claim), Some(branch)) = (self.read_claim()?, self.branch()?) else {
            return Ok(None);
        };
        let Some(tip) = self.tip().await? else {
            return Ok(None);
        };
        let base = claim.base;
        Ok(Some(BranchSpan { base, branch, tip }))
    }

    /// Git in the checkout. It is an error if the checkout was never finished, or was removed.
    pub fn checkout(&self) -> Result<Git> {
        let ready = self.read_claim()?.and_then(|claim| claim.ready);
        let ready = ready.context(claim::GONE)?;
        Ok(self.git_in(&ready))
    }

    fn git_in(&self, ready: &ReadyCheckout) -> Git {
        Git::pinned(&self.path, &ready.git_dir, self.team.root())
            .with_notes_in(self.team.running_gits())
    }

    /// The name of the branch. The scratch checkout has none.
    fn branch(&self) -> store::Result<Option<String>> {
        let claimed = self.read_claim()?.and_then(|claim| claim.branch);
        Ok(claimed.or_else(|| self.usual_branch()))
    }

    /// The name that the branch has unless an older one has that.
    fn usual_branch(&self) -> Option<String> {
        if self.name == SCRATCH_NAME {
            return None;
        }
        Some(format!("swarm/{}/{}", self.team.name(), self.name))
    }

    /// The commit that the branch is at, or `None` if there is no branch.
    async fn tip(&self) -> Result<Option<String>> {
        match self.branch()? {
            Some(branch) => Ok(self.repository.read_ref(&branch_ref(&branch)).await?),
            None => Ok(None),
        }
    }

    /// The real path of a file or folder that the worktree has besides its checkout.
    pub(super) fn state(&self, name: &str) -> PathBuf {
        self.state_folder().join(name)
    }

    fn state_folder(&self) -> PathBuf {
        resolve(Path::new("/"), self.team.worktree_state(&self.name))
    }

    /// Where the workspace is in the repository.
    async fn workspace_prefix(&self) -> Result<PathBuf, GitError> {
        let prefix = self.repository.run(&["rev-parse", "--show-prefix"]).await?;
        Ok(PathBuf::from(prefix))
    }

    fn has_folder(&self) -> store::Result<bool> {
        self.path.try_exists().io_context("find", &self.path)
    }
}

/// Takes a step, and again if git has failed in it, since git may merely have been killed.
async fn with_retries<T, F: Future<Output = Result<T>>>(step: impl Fn() -> F) -> Result<T> {
    for _ in 1..MAX_ATTEMPTS {
        match step().await {
            Err(error) if error.is::<GitError>() => debug!(%error, "trying a step again"),
            outcome => return outcome,
        }
    }
    step().await
}

/// Removes a folder if it is there, on another thread, since it may be large.
async fn remove_folder(folder: PathBuf) -> Result<()> {
    let remove = move || if_present(store::remove_tree(&folder)).io_context("remove", &folder);
    offload(remove).await??;
    Ok(())
}

/// The content of a file that holds a list. A missing file stands for an empty list.
fn read_or_empty(file: &Path) -> store::Result<Vec<u8>> {
    let content = if_present(fs::read(file)).io_context("read", file)?;
    Ok(content.unwrap_or_default())
}

/// Whether `path` is one of `places`, or lies below one.
fn lies_in_any(path: &Path, places: &BTreeSet<PathBuf>) -> bool {
    path.ancestors().any(|above| places.contains(above))
}

/// The full name of a branch, which no tag can shadow.
pub(super) fn branch_ref(branch: &str) -> String {
    format!("refs/heads/{branch}")
}
