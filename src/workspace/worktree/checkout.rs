//! Making and removing a worktree's branch and folder.

use std::fs;

use anyhow::Result;
use tracing::debug;

use super::claim::{Claim, ReadyCheckout};
use super::{Worktree, branch_ref, remove_folder, with_retries};
use crate::os::git::Git;
use crate::protocol::{AgentProfile, WorktreeSetup};
use crate::store;
use crate::workspace::repository::git_dir_of;
use crate::workspace::{Access, CheckoutPaths, Shell};

/// A checkout that has its files from git, and that no agent has worked in.
pub struct NewCheckout {
    claim: Claim,
    checkout: ReadyCheckout,
    /// Git in the checkout.
    pub git: Git,
}

impl NewCheckout {
    /// Merges `revision` into the checkout without committing, and leaves any conflicts in it.
    pub async fn begin_merge(&self, revision: &str) -> Result<()> {
        // The user's settings could otherwise make a merge that lacks the work.
        let options = ["--no-ff", "--no-squash", "--strategy=ort", "--no-commit"];
        let merge = [&["merge"], &options[..], &[revision]].concat();
        let Err(error) = self.git.with_identity().await.run(&merge).await else {
            return Ok(());
        };

        // Conflicts make git fail, but settling them is the point. After any other failure, no
        // merge is under way.
        if !self.checkout.is_merging()? {
            return Err(error.into());
        }
        debug!(revision, "the merge has left conflicts in the worktree");
        Ok(())
    }
}

impl Worktree {
    /// Lends the checkout to an agent with these rights. It is first made and set up, unless it is
    /// there.
    ///
    /// `shell` runs the setup command. `warn` hears of what the user should know.
    pub async fn ensure(
        &self,
        profile: &AgentProfile,
        worktree_setup: &WorktreeSetup,
        shell: &Shell,
        access: &Access,
        warn: impl Fn(String),
    ) -> Result<CheckoutPaths> {
        with_retries(|| async {
            if let Some(ready) = self.ready_checkout()? {
                debug!(path = %self.path.display(), "the worktree is there already");
                self.end_rest()?;
                return self.lend(&ready, access).await;
            }

            let new = self.create(profile.options.base.as_deref(), &warn).await?;
            if let Some(branch) = &profile.merging {
                new.begin_merge(&branch_ref(branch)).await?;
            }
            self.furnish(new, worktree_setup, shell, access).await
        })
        .await
    }

    /// Makes a fresh checkout, in place of whatever an attempt that was killed has left.
    pub(in crate::workspace) async fn create(
        &self,
        requested_base: Option<&str>,
        warn: impl Fn(String),
    ) -> Result<NewCheckout> {
        let claim = self.claim(requested_base, warn).await?;
        self.ensure_branch(&claim.base).await?;
        self.remove_folders().await?;
        self.register(&claim.base).await?;

        // No agent has been here yet, so the checkout's `.git` file can still be believed.
        let checkout = ReadyCheckout {
            git_dir: git_dir_of(&Git::at(&self.path)).await?,
            prefix: self.workspace_prefix().await?,
            copied: Vec::new(),
        };
        let git = self.git_in(&checkout);
        git.run(&["reset", "--hard", "--quiet"]).await?;
        // The commit may have no file in the workspace, and then git has made no folder for it.
        fs::create_dir_all(self.path.join(&checkout.prefix))?;
        Ok(NewCheckout {
            claim,
            checkout,
            git,
        })
    }

    /// Gives a new checkout all that git has not brought, and lends it.
    pub(in crate::workspace) async fn furnish(
        &self,
        new: NewCheckout,
        settings: &WorktreeSetup,
        shell: &Shell,
        access: &Access,
    ) -> Result<CheckoutPaths> {
        let NewCheckout {
            mut claim,
            mut checkout,
            ..
        } = new;
        self.fill_submodules(&checkout).await?;
        checkout.copied = self.copy_in(&settings.copy, &checkout.prefix).await?;
        let paths = self.lend(&checkout, access).await?;
        self.run_setup_command(settings, &paths, shell, access)
            .await?;

        claim.ready = Some(checkout);
        self.write_claim(&claim)?;
        debug!(path = %self.path.display(), "the worktree is ready");
        Ok(paths)
    }

    /// Makes a new checkout count as ready without its set-up, so that the user may edit it.
    pub(super) async fn adopt(&self, new: NewCheckout) -> Result<()> {
        self.fill_submodules(&new.checkout).await?;
        let ready = Some(new.checkout);
        Ok(self.write_claim(&Claim { ready, ..new.claim })?)
    }

    /// Makes the branch at `base` unless it is there, and returns the commit that it is at.
    pub(super) async fn ensure_branch(&self, base: &str) -> Result<String> {
        self.remove_stale_lock_on_branch().await?;
        if let Some(tip) = self.tip().await? {
            return Ok(tip);
        }
        if let Some(branch) = self.branch()? {
            let create = ["branch", "--no-track", &branch, base];
            self.repository.run(&create).await?;
        }
        Ok(base.to_owned())
    }

    /// Only the runtime moves the branch, one step at a time. So a lock on it is that of a git
    /// that was killed.
    pub(super) async fn remove_stale_lock_on_branch(&self) -> Result<()> {
        let Some(branch) = self.branch()? else {
            return Ok(());
        };
        let lock = format!("{}.lock", branch_ref(&branch));
        let lock = self
            .repository
            .path(&["rev-parse", "--git-path", &lock])
            .await?;
        let lock = self.workspace.join(lock);
        if lock.is_file() {
            store::remove_file(&lock)?;
        }
        Ok(())
    }

    /// Removes the checkout and its claim, whatever they hold. The branch stays.
    pub(in crate::workspace) async fn discard(&self) -> Result<()> {
        self.remove_checkout().await?;
        self.remove_claim()?;
        Ok(())
    }

    /// Removes the folder and git's entry for it, either of which may be gone already.
    pub(super) async fn remove_checkout(&self) -> Result<()> {
        // What a kill leaves of the folder must not be taken for the agent's work.
        if let Some(claim) = self.read_claim()? {
            self.write_claim(&Claim {
                ready: None,
                ..claim
            })?;
        }
        self.remove_folders().await?;
        self.unregister().await
    }

    async fn remove_folders(&self) -> Result<()> {
        self.unmount().await?;
        remove_folder(self.path.clone()).await?;
        remove_folder(self.state_folder()).await
    }
}
