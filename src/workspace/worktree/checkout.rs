//! Making and removing a worktree's branch and folder.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::Result;
use tracing::debug;

use super::claim::{Claim, ReadyCheckout};
use super::{Worktree, lock_folder};
use crate::os::git::{Git, GitError};
use crate::protocol::{AgentProfile, WorktreeSetup};
use crate::store::{self, IoContext, if_present};
use crate::workspace::{Access, CheckoutPaths, Shell};

impl Worktree {
    /// Makes the checkout and sets it up, unless it is there.
    ///
    /// `shell` runs the setup command, within limits that derive from `access`. `warn` hears of
    /// what the user should know.
    pub async fn ensure(
        &self,
        profile: &AgentProfile,
        worktree_setup: &WorktreeSetup,
        shell: &Shell,
        access: &Access,
        warn: impl Fn(String),
    ) -> Result<CheckoutPaths> {
        if let Some(ready) = self.ready_checkout()? {
            debug!(path = %self.path.display(), "the worktree is there already");
            return Ok(self.paths(&ready));
        }

        let base = self.claim(profile.options.base.as_deref(), warn).await?;
        let mut checkout = self.check_out(&base).await?;
        let paths = self.paths(&checkout);
        // The commit may have no file in the workspace, and then git has made no folder for it.
        fs::create_dir_all(&paths.folder)?;

        if let Some(branch) = &profile.merging {
            self.begin_merge(&checkout, branch).await?;
        }
        for path in self.set_up(&paths, worktree_setup, shell, access).await? {
            checkout.copied.push(checkout.prefix.join(path));
        }

        let ready = Some(checkout);
        self.write_claim(&Claim { base, ready })?;
        debug!(path = %self.path.display(), "the worktree is ready");
        Ok(paths)
    }

    /// Makes the branch at `base` unless it is there, and returns the commit that it is at.
    pub(super) async fn ensure_branch(&self, base: &str) -> Result<String, GitError> {
        if let Some(tip) = self.tip().await? {
            return Ok(tip);
        }
        if let Some(branch) = &self.branch {
            let create = ["branch", "--no-track", branch, base];
            self.repository.run(&create).await?;
        }
        Ok(base.to_owned())
    }

    /// Makes a fresh checkout, in place of whatever an attempt that was killed has left.
    async fn check_out(&self, base: &str) -> Result<ReadyCheckout> {
        self.ensure_branch(base).await?;
        self.remove_folder().await?;
        self.register(base).await?;

        // No agent has been here yet, so the checkout's `.git` file can still be believed.
        let find_git_dir = ["rev-parse", "--absolute-git-dir"];
        let git_dir = Git::at(&self.path).run(&find_git_dir).await?;
        let checkout = ReadyCheckout {
            git_dir: PathBuf::from(git_dir),
            prefix: self.workspace_prefix().await?,
            copied: Vec::new(),
        };

        let write_files = ["reset", "--hard", "--quiet"];
        self.git_in(&checkout).run(&write_files).await?;
        Ok(checkout)
    }

    /// Adds the worktree to git's list. It writes no files yet, so that the lock is soon free.
    async fn register(&self, base: &str) -> Result<()> {
        let path = self.path.as_os_str();
        let mut add = Vec::from(["worktree", "add", "--no-checkout"].map(OsStr::new));
        match &self.branch {
            Some(branch) => add.extend([OsStr::new("--quiet"), path, OsStr::new(branch)]),
            None => add.extend([OsStr::new("--detach"), path, OsStr::new(base)]),
        }

        let _lock = self.lock_worktree_list().await?;
        // This usually fails, as there is no earlier entry. If one does stay, adding fails too.
        if self.unregister().await.is_ok() {
            debug!(path = %self.path.display(), "removed an earlier entry for the worktree");
        }
        self.repository.run(&add).await?;
        Ok(())
    }

    /// Merges `branch` into the checkout without committing, and leaves any conflicts in it.
    async fn begin_merge(&self, checkout: &ReadyCheckout, branch: &str) -> Result<()> {
        let git = self.git_in(checkout).with_identity().await;
        let Err(error) = git.run(&["merge", "--no-ff", "--no-commit", branch]).await else {
            return Ok(());
        };

        // Conflicts make git fail, but settling them is the point. After any other failure, no
        // merge is under way.
        if !checkout.is_merging()? {
            return Err(error.into());
        }
        debug!(branch, "the merge has left conflicts in the worktree");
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
        self.remove_folder().await?;

        let _lock = self.lock_worktree_list().await?;
        if let Err(error) = self.unregister().await
            && self.is_registered().await?
        {
            return Err(error.into());
        }
        Ok(())
    }

    async fn remove_folder(&self) -> Result<()> {
        let path = self.path.clone();
        let removed = tokio::task::spawn_blocking(move || store::remove_tree(&path)).await?;
        if_present(removed).io_context("remove", &self.path)?;
        Ok(())
    }

    /// Takes the worktree off git's list. It fails if the worktree is not on it.
    async fn unregister(&self) -> Result<(), GitError> {
        // The second `--force` is for an entry that is locked, as a killed `add` leaves it.
        let mut remove = Vec::from(["worktree", "remove", "--force", "--force"].map(OsStr::new));
        remove.push(self.path.as_os_str());
        self.repository.run(&remove).await?;
        Ok(())
    }

    async fn is_registered(&self) -> Result<bool, GitError> {
        let list = ["worktree", "list", "--porcelain"];
        let entries = self.repository.run(&list).await?;
        let own_entry = format!("worktree {}", self.path.display());
        Ok(entries.lines().any(|line| line == own_entry))
    }

    /// Git fails on meeting a worktree that another git is halfway through adding.
    async fn lock_worktree_list(&self) -> Result<File> {
        let folder = self.team.worktrees();
        store::create_private(&folder)?;
        lock_folder(&folder).await
    }

    fn paths(&self, checkout: &ReadyCheckout) -> CheckoutPaths {
        // The checkout's own folder is `.git/worktrees/NAME`, and git needs all of `.git`.
        let common_git_dir = checkout.git_dir.parent().and_then(Path::parent);
        // Collecting the components drops the `/` with which git ends a prefix.
        let folder = self.path.join(&checkout.prefix).components().collect();
        CheckoutPaths {
            root: self.path.clone(),
            folder,
            git_dir: common_git_dir.map(Path::to_owned),
        }
    }
}
