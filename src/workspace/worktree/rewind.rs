//! Putting a worktree and its branch back, for an undo or a redo.

use anyhow::Result;
use tracing::debug;

use super::claim::Claim;
use super::{Worktree, branch_ref};
use crate::os::git::Git;
use crate::protocol::WorktreePosition;
use crate::workspace::repository::{Status, new_files};

impl Worktree {
    /// Where the branch stands, with the commits that its agent has made so far. The scratch
    /// checkout has no position, and nor has a worktree that is gone.
    pub async fn position(&self) -> Result<Option<WorktreePosition>> {
        let (Some(claim), Some(branch)) = (self.read_claim()?, self.branch()?) else {
            return Ok(None);
        };
        let mut tip = None;
        if let Some(checkout) = &claim.ready
            && self.read_loan()?.is_some()
        {
            let agent_git = self.agent_git(checkout);
            let git = Git::pinned(&self.path, agent_git.folder(), self.team.root());
            // The repository is the agent's own, which it is free to break.
            match git.read_ref(&branch_ref(&branch)).await {
                Ok(agents_tip) => tip = agents_tip,
                Err(error) => debug!(%error, "the agent's own commits are not known"),
            }
        }
        if tip.is_none() {
            tip = self.tip().await?;
        }

        let owner = self.name.parse().map_err(anyhow::Error::msg)?;
        Ok(tip.map(|tip| WorktreePosition {
            owner,
            branch,
            base: claim.base,
            tip,
        }))
    }

    /// Whether somebody has edited the checkout since its last task was committed.
    pub async fn has_edits_by_hand(&self) -> Result<bool> {
        let Some(checkout) = self.ready_checkout()? else {
            return Ok(false);
        };
        if self.read_loan()?.is_some() {
            return Ok(false);
        }
        let git = self.git_in(&checkout);
        let mut new_files = new_files(&git).await?;
        let left_out = self.left_out(&checkout).await?;
        new_files.retain(|file| !file.ancestors().any(|it| left_out.paths.contains(it)));
        Ok(!new_files.is_empty() || !Status::of(&git).await?.edited.is_empty())
    }

    /// Brings the agent's own commits to the branch, and leaves its other work uncommitted.
    pub async fn end_loan(&self) -> Result<()> {
        match self.ready_checkout()? {
            Some(checkout) => self.take_back(&checkout).await,
            None => Ok(()),
        }
    }

    /// Moves the branch, and leaves the files as they are. A worktree that is gone is made again.
    pub async fn move_to(&self, position: &WorktreePosition) -> Result<()> {
        let WorktreePosition {
            branch, base, tip, ..
        } = position;
        if let Some(checkout) = self.ready_checkout()? {
            self.move_base(base.clone())?;
            let git = self.git_in(&checkout).with_identity().await;
            git.run(&["update-ref", &branch_ref(branch), tip]).await?;
            git.run(&["reset", "--quiet"]).await?;
            return Ok(());
        }

        self.write_claim(&Claim {
            base: base.clone(),
            branch: Some(branch.clone()),
            ready: None,
        })?;
        self.ensure_branch(tip).await?;
        let checkout = self.create(None, |_| {}).await?;
        self.adopt(checkout).await
    }

    /// Removes the checkout and the branch, whatever they hold.
    pub async fn remove_with_branch(&self) -> Result<()> {
        let (Some(_), Some(branch)) = (self.read_claim()?, self.branch()?) else {
            return Ok(());
        };
        self.remove_checkout().await?;
        self.remove_stale_lock_on_branch().await?;
        let delete_branch = ["update-ref", "-d", &branch_ref(&branch)];
        self.repository.run(&delete_branch).await?;
        // The claim goes last, so that a kill leaves no branch that is not known to be ours.
        Ok(self.remove_claim()?)
    }
}
