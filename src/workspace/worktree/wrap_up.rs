//! The end of a task and of a team: committing the work, and removing what holds none.

use std::fs;

use anyhow::{Context, Result, bail};
use tracing::{debug, warn};

use super::claim::ReadyCheckout;
use super::{Worktree, branch_ref, leftovers};
use crate::os::git::Git;
use crate::protocol::Changes;
use crate::store::if_present;

impl Worktree {
    /// Commits what is in the checkout, if there is a checkout and anything in it has changed.
    ///
    /// The caller sees to it that nobody else is using the checkout's index.
    pub async fn commit(&self, message: &str) -> Result<()> {
        let Some(checkout) = self.ready_checkout()? else {
            return Ok(());
        };
        let git = self.git_in(&checkout);

        // Nobody else is using the index, so a lock on it is that of a git that was killed.
        if_present(fs::remove_file(checkout.git_dir.join("index.lock")))?;
        let left_out = copies_to_leave_out(&git, &checkout).await;
        git.stage_all(&left_out).await?;

        // A merge must be concluded even if it changes no file.
        if !checkout.is_merging()? && git.test(&["diff", "--cached", "--quiet"]).await? {
            debug!(path = %self.path.display(), "the worktree has nothing to commit");
            return Ok(());
        }

        let commit = ["commit", "--quiet", "--no-verify", "--message", message];
        git.with_identity().await.run(&commit).await?;
        debug!(path = %self.path.display(), "committed the worktree's changes");
        Ok(())
    }

    /// Commits the agent's work, and says where it is.
    ///
    /// If there is none, it removes the checkout and the branch, and returns `None`.
    pub async fn wrap_up(&self, message: &str) -> Result<Option<Changes>> {
        let (Some(claim), Some(branch)) = (self.read_claim()?, &self.branch) else {
            return Ok(None);
        };

        self.squash_checkpoints(branch, message).await?;
        self.commit(message).await.with_context(|| {
            let path = self.path.display();
            format!("its changes are in {path}, but not committed")
        })?;

        if self.holds_work(&claim.base).await? {
            debug!(branch, "keeping a branch that holds work");
            return Ok(Some(self.changes_on(branch)?));
        }

        debug!(branch, "removing a worktree that holds no work");
        self.remove_checkout().await?;
        let delete_branch = ["update-ref", "-d", &branch_ref(branch)];
        self.repository.run(&delete_branch).await?;
        // The claim goes last, so that a kill leaves no branch that is not known to be ours.
        self.remove_claim()?;
        Ok(None)
    }

    /// Removes the checkout of a team that is going away, and the branch too if it is merged.
    ///
    /// Returns the name of the branch if that is kept. It refuses if work would be lost.
    pub async fn retire(&self) -> Result<Option<String>> {
        let Some(Changes { branch, .. }) = self.wrap_up("Keep unfinished work").await? else {
            return Ok(None);
        };

        if let Some(checkout) = self.ready_checkout()? {
            let nested = leftovers::nested_repositories(&self.git_in(&checkout)).await?;
            if let Some(file) = self.find_leftover(nested).await? {
                let file = file.display();
                bail!(
                    "{file} is in a repository within the worktree, so the branch {branch} does \
                     not hold it"
                );
            }
        }
        self.discard().await?;

        // Git declines to delete a branch that is not merged.
        let delete_if_merged = ["branch", "--delete", &branch];
        let is_deleted = self.repository.test(&delete_if_merged).await?;
        debug!(branch, is_deleted, "retired a worktree");
        if is_deleted {
            return Ok(None);
        }
        Ok(Some(branch))
    }

    /// Whether removing the checkout and the branch could lose anything that `base` lacks.
    ///
    /// This comes after the commit, so it does not look for edits to tracked files.
    async fn holds_work(&self, base: &str) -> Result<bool> {
        if self.tip().await?.is_some_and(|tip| tip != base) {
            return Ok(true);
        }
        let Some(checkout) = self.ready_checkout()? else {
            return Ok(false);
        };

        // With no sandbox, the agent may have committed on another branch.
        let git = self.git_in(&checkout);
        if git.resolve("HEAD").await?.is_some_and(|head| head != base) {
            return Ok(true);
        }

        let mut left_out = leftovers::nested_repositories(&git).await?;
        left_out.extend(leftovers::untracked_paths(&git).await?);
        match self.find_leftover(left_out).await {
            Ok(leftover) => Ok(leftover.is_some()),
            // What cannot be read may be work, so it stays. That is no reason to fail the task.
            Err(error) => {
                warn!(%error, "keeping a worktree that cannot be searched for work");
                Ok(true)
            }
        }
    }

    fn changes_on(&self, branch: &str) -> Result<Changes> {
        // An agent that worked on another machine has no folder here.
        let worktree = if self.has_folder()? {
            Some(self.path.clone())
        } else {
            None
        };
        Ok(Changes {
            branch: branch.to_owned(),
            worktree,
        })
    }
}

/// The copied paths that git must be told not to stage.
///
/// Git refuses to hear of a path that it ignores, even to leave it out.
async fn copies_to_leave_out(git: &Git, checkout: &ReadyCheckout) -> Vec<String> {
    let mut left_out = Vec::new();
    for path in &checkout.copied {
        let path = path.to_string_lossy().into_owned();
        match git.test(&["check-ignore", "--quiet", "--", &path]).await {
            Ok(true) => {}
            Ok(false) => left_out.push(path),
            // Git will not answer for a path in a submodule or behind a link. Leaving it out is
            // safe, and staging reports any trouble with the repository itself.
            Err(error) => {
                debug!(path, %error, "git does not say whether it ignores a copied path");
                left_out.push(path);
            }
        }
    }
    left_out
}
