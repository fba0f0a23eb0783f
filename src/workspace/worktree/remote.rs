//! The branch of an agent whose checkout is on another machine. Its checkpoints gather under a ref of
//! their own, and become one commit when its task ends.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::{Claim, Worktree};
use crate::os::git::Git;
use crate::store;

/// What a node starts from.
#[derive(Debug, Serialize, Deserialize)]
pub struct Origin {
    /// The branch as it was when the task began.
    pub start: String,
    /// That, or the last checkpoint.
    pub latest: String,
    /// Where the workspace is in the repository.
    pub prefix: PathBuf,
}

impl Worktree {
    pub async fn origin(&self, base: Option<&str>, warn: impl Fn(String)) -> Result<Origin> {
        let base = match self.claim()? {
            Some(claim) => claim.base,
            None => self.stake_claim(base, warn).await?,
        };
        store::write_json(
            &self.claim_file(),
            &Claim {
                base: base.clone(),
                ready: None,
            },
        )?;
        let start = self.branch_from(&base).await?;
        let latest = self
            .repository
            .commit_of(&self.checkpoints())
            .await
            .unwrap_or_else(|| start.clone());
        Ok(Origin {
            start,
            latest,
            prefix: self
                .repository
                .run(&["rev-parse", "--show-prefix"])
                .await?
                .into(),
        })
    }

    pub async fn take_checkpoint(&self, file: &Path) -> Result<()> {
        let commit = unbundle(&self.repository, file).await?;
        Ok(self
            .repository
            .run(&["update-ref", &self.checkpoints(), &commit])
            .await
            .map(drop)?)
    }

    pub(super) async fn squash_checkpoints(&self, message: &str) -> Result<()> {
        let (git, checkpoints) = (&self.repository, self.checkpoints());
        let (Some(latest), Some(branch)) = (git.commit_of(&checkpoints).await, &self.branch) else {
            return Ok(());
        };
        let tip = self.tip().await.with_context(|| {
            format!("the branch {branch} is gone; the work is at {checkpoints}")
        })?;
        if !git.succeeds(&["diff", "--quiet", &tip, &latest]).await {
            let commit = git
                .with_identity()
                .await
                .run(&[
                    "commit-tree",
                    "-p",
                    &tip,
                    "-m",
                    message,
                    &format!("{latest}^{{tree}}"),
                ])
                .await?;
            git.run(&["update-ref", &format!("refs/heads/{branch}"), &commit, &tip])
                .await?;
        }
        Ok(git
            .run(&["update-ref", "-d", &checkpoints])
            .await
            .map(drop)?)
    }

    fn checkpoints(&self) -> String {
        format!(
            "refs/checkpoints/{}",
            self.branch.as_deref().unwrap_or_default()
        )
    }
}

/// Writes what leads to `commit`, without what the other side has already.
pub async fn bundle(git: &Git, commit: &str, has: &[String], file: &Path) -> Result<()> {
    // A bundle can be made only of a ref.
    let name = format!("refs/bundles/swarm-{:016x}", fastrand::u64(..));
    let mut words = vec![
        "bundle".into(),
        "create".into(),
        "--quiet".into(),
        file.display().to_string(),
        name.clone(),
    ];
    for known in has {
        words.extend(git.commit_of(known).await.map(|known| format!("^{known}")));
    }
    git.run(&["update-ref", &name, commit]).await?;
    let made = git.run(&words).await;
    git.run(&["update-ref", "-d", &name]).await?;
    Ok(made.map(drop)?)
}

/// Returns the commit that it brought.
pub async fn unbundle(git: &Git, file: &Path) -> Result<String> {
    let heads = git
        .run(&["bundle", "unbundle", &file.display().to_string()])
        .await?;
    Ok(heads.split(' ').next().unwrap_or_default().to_owned())
}
