//! An agent's own checkout, on its own branch.
//!
//! A worktree's life has these stages, each in a module of its own:
//!
//! 1. [`claim`] records that the branch is the team's, and where it starts.
//! 2. [`checkout`] makes the branch and the folder.
//! 3. [`setup`] copies in files and runs the setup command.
//! 4. [`wrap_up`] commits the agent's work, or removes a worktree that holds none. [`leftovers`]
//!    finds for it the work that no commit holds.
//!
//! For an agent on another machine, [`remote`] takes the place of the second and the third.
//!
//! Every step can be killed and taken again. Work is deleted only on a definite answer that there
//! is none, and never after git or the disk has failed.

mod checkout;
mod claim;
mod leftovers;
mod remote;
mod setup;
#[cfg(test)]
mod tests;
mod wrap_up;

use std::fs::{File, TryLockError};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use tracing::warn;

use super::resolve;
use crate::os::git::{Git, GitError};
use crate::protocol::Name;
use crate::store::{self, IoContext, TeamDir};

use claim::ReadyCheckout;
pub use remote::{Origin, bundle, unbundle};

/// The pause between two tries for a lock is random, so that waiters do not keep step.
const LOCK_RETRY_MILLIS: Range<u64> = 2..20;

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
    /// A scratch checkout, which is thrown away, has no branch.
    branch: Option<String>,
}

/// An agent's branch and the commit that it started from. Its work lies between the two.
#[derive(Debug)]
pub struct BranchSpan {
    pub base: String,
    pub branch: String,
}

impl Worktree {
    /// The worktree that belongs to the agent `owner`.
    pub fn of(team: &TeamDir, workspace: &Path, owner: &Name) -> Self {
        let mut worktree = Self::scratch(team, workspace, owner.as_str());
        worktree.branch = Some(format!("swarm/{}/{owner}", team.name()));
        worktree
    }

    /// The agent's worktree whose root is `root`, or `None` if that is some other folder.
    pub(super) fn at(team: &TeamDir, workspace: &Path, root: &Path) -> Option<Self> {
        let owner: Name = root.file_name()?.to_str()?.parse().ok()?;
        let worktree = Self::of(team, workspace, &owner);
        if root == workspace || root != worktree.path {
            return None;
        }
        Some(worktree)
    }

    /// A checkout with no branch, which is to be [discarded](Self::discard) after use.
    pub(super) fn scratch(team: &TeamDir, workspace: &Path, name: &str) -> Self {
        Self {
            team: team.clone(),
            workspace: workspace.to_owned(),
            repository: Git::at(workspace),
            path: resolve(Path::new("/"), team.worktrees()).join(name),
            branch: None,
        }
    }

    /// The worktree's branch, if it has one. An agent that has ended without changes has none.
    pub async fn span(&self) -> Result<Option<BranchSpan>> {
        let (Some(claim), Some(branch)) = (self.read_claim()?, &self.branch) else {
            return Ok(None);
        };
        if self.tip().await?.is_none() {
            return Ok(None);
        }
        Ok(Some(BranchSpan {
            base: claim.base,
            branch: branch.clone(),
        }))
    }

    /// Git in the checkout. It is an error if the checkout was never finished, or was removed.
    pub fn checkout(&self) -> Result<Git> {
        let ready = self.read_claim()?.and_then(|claim| claim.ready);
        let ready = ready.context("the worktree is gone")?;
        Ok(self.git_in(&ready))
    }

    fn git_in(&self, ready: &ReadyCheckout) -> Git {
        Git::pinned(&self.path, &ready.git_dir, self.team.root())
    }

    /// The commit that the branch is at, or `None` if there is no branch.
    async fn tip(&self) -> Result<Option<String>, GitError> {
        match &self.branch {
            Some(branch) => self.repository.read_ref(&branch_ref(branch)).await,
            None => Ok(None),
        }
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

/// The full name of a branch, which no tag can shadow.
fn branch_ref(branch: &str) -> String {
    format!("refs/heads/{branch}")
}

/// Locks a folder against other processes that do the same, until the result is dropped.
///
/// It polls, so that it waits without a thread, of which a worker has few.
pub(super) async fn lock_folder(folder: &Path) -> Result<File> {
    let file = File::open(folder)?;
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::WouldBlock) => {
                let pause = Duration::from_millis(fastrand::u64(LOCK_RETRY_MILLIS));
                tokio::time::sleep(pause).await;
            }
            // Some file systems have no locks, and would otherwise have no worktrees either.
            Err(TryLockError::Error(error)) => {
                warn!(folder = %folder.display(), %error, "going on without a lock");
                return Ok(file);
            }
        }
    }
}

/// The commit that `git` has checked out. An error names `folder`, and says how to mend it.
pub(super) async fn head_of(git: &Git, folder: &Path) -> Result<String> {
    let folder = folder.display();
    if let Err(error) = git.run(&["rev-parse", "--git-dir"]).await {
        bail!(
            "a worktree needs a git repository, and {folder} is in none; run `git init` and \
             commit ({error})"
        );
    }
    let Some(head) = git.resolve("HEAD").await? else {
        bail!("the git repository in {folder} has no commit yet; make one first");
    };
    Ok(head)
}
