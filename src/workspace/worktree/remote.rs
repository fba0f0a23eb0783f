//! The branch of an agent whose checkout is on another machine.
//!
//! Commits travel between the machines as git bundles. The node's checkpoints gather under a ref
//! of their own, and become one commit on the branch when the task ends.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};
use tracing::debug;

use super::{Worktree, branch_ref};
use crate::os::git::Git;

/// What a node starts from.
#[derive(Debug, Serialize, Deserialize)]
pub struct Origin {
    /// The commit that the branch was at when the task began.
    pub start: String,
    /// The last checkpoint, or `start` if there is none.
    pub latest: String,
    /// Where the workspace is in the repository.
    pub prefix: PathBuf,
}

impl Worktree {
    /// Makes the branch unless it is there, with no checkout, and says where a node is to start.
    ///
    /// `base` names a commit or an agent. `warn` hears of what the user should know.
    pub async fn origin(&self, base: Option<&str>, warn: impl Fn(String)) -> Result<Origin> {
        let claim = self.claim(base, warn).await?;
        let start = self.ensure_branch(&claim.base).await?;
        let checkpoint = self.repository.read_ref(&self.checkpoint_ref()?).await?;

        Ok(Origin {
            latest: checkpoint.unwrap_or_else(|| start.clone()),
            start,
            prefix: self.workspace_prefix().await?,
        })
    }

    /// Takes in a bundle from the node as the latest checkpoint.
    pub async fn take_checkpoint(&self, file: &Path) -> Result<()> {
        let commit = unbundle(&self.repository, file).await?;
        let update = ["update-ref", &self.checkpoint_ref()?, &commit];
        self.repository.run(&update).await?;
        debug!(worktree = self.name, commit, "took a node's checkpoint");
        Ok(())
    }

    /// Turns the checkpoints, if there are any, into one commit on the branch.
    pub(super) async fn squash_checkpoints(&self, branch: &str, message: &str) -> Result<()> {
        let git = &self.repository;
        let checkpoint_ref = self.checkpoint_ref()?;
        let Some(latest) = git.read_ref(&checkpoint_ref).await? else {
            return Ok(());
        };
        let Some(tip) = self.tip().await? else {
            bail!("the branch {branch} is gone; the work is at {checkpoint_ref}");
        };

        let is_unchanged = git.test(&["diff", "--quiet", &tip, &latest]).await?;
        debug!(branch, is_unchanged, "squashing a node's checkpoints");
        if !is_unchanged {
            let tree = format!("{latest}^{{tree}}");
            let commit_tree = ["commit-tree", "-p", &tip, "-m", message, &tree];
            let commit = git.with_identity().await.run(&commit_tree).await?;
            // Given the old tip, git refuses if somebody has moved the branch meanwhile.
            let move_branch = ["update-ref", &branch_ref(branch), &commit, &tip];
            git.run(&move_branch).await?;
        }

        git.run(&["update-ref", "-d", &checkpoint_ref]).await?;
        Ok(())
    }

    fn checkpoint_ref(&self) -> Result<String> {
        let branch = self
            .branch()?
            .context("a scratch worktree has no checkpoints")?;
        Ok(format!("refs/checkpoints/{branch}"))
    }
}

/// Writes to `file` all that leads to `commit`, less what leads to the commits in `receiver_has`.
pub async fn bundle(git: &Git, commit: &str, receiver_has: &[String], file: &Path) -> Result<()> {
    // A bundle can be made only of a ref.
    let temporary_ref = format!("refs/bundles/swarm-{:016x}", fastrand::u64(..));

    let mut create = Vec::from(["bundle", "create", "--quiet"].map(String::from));
    create.push(file.display().to_string());
    create.push(temporary_ref.clone());
    for revision in receiver_has {
        // The receiver may have commits that this repository lacks.
        if let Some(shared) = git.resolve(revision).await? {
            create.push(format!("^{shared}"));
        }
    }

    git.run(&["update-ref", &temporary_ref, commit]).await?;
    let created = git.run(&create).await;
    git.run(&["update-ref", "-d", &temporary_ref]).await?;
    created?;
    Ok(())
}

/// Takes in a file that [`bundle`] wrote, and returns the commit that it brought.
pub async fn unbundle(git: &Git, file: &Path) -> Result<String> {
    let file = file.display().to_string();
    // Git prints `COMMIT REF` for each ref in the bundle.
    let refs = git.run(&["bundle", "unbundle", &file]).await?;
    let commit = refs.split_whitespace().next();
    let commit = commit.with_context(|| format!("the bundle {file} holds no commit"))?;
    Ok(commit.to_owned())
}
