//! An agent's own checkout, on its own branch. Every step can be killed and taken again.

use std::ffi::OsStr;
use std::fs::File;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use serde::{Deserialize, Serialize};

use super::{Access, CheckoutPaths, Shell, resolve};
use crate::os::git::Git;
use crate::os::process;
use crate::protocol::{
    AgentProfile, AgentSpec, Changes, Name, Permission, Policy, WorktreeSetup, text,
};
use crate::store::{self, TeamDir, if_present};

mod remote;

pub use remote::{Origin, bundle, unbundle};

pub struct Worktree {
    team: TeamDir,
    workspace: PathBuf,
    repository: Git,
    path: PathBuf,
    /// `None` for a checkout that is thrown away.
    branch: Option<String>,
}

/// Written before the branch is made, so that it is known to be ours.
#[derive(Serialize, Deserialize)]
struct Claim {
    base: String,
    /// Set once an agent may have worked there.
    ready: Option<Ready>,
}

#[derive(Serialize, Deserialize)]
struct Ready {
    git_dir: PathBuf,
    /// Where the workspace is in the repository.
    prefix: PathBuf,
    /// Brought in by `[worktree] copy`, and never committed.
    copied: Vec<PathBuf>,
}

impl Worktree {
    pub fn of(team: &TeamDir, workspace: &Path, owner: &Name) -> Self {
        let branch = Some(format!("swarm/{}/{owner}", team.name()));
        Self {
            branch,
            ..Self::scratch(team, workspace, owner.as_str())
        }
    }

    pub(super) fn scratch(team: &TeamDir, workspace: &Path, name: &str) -> Self {
        let path = resolve(Path::new("/"), team.worktrees()).join(name);
        Self {
            team: team.clone(),
            workspace: workspace.to_owned(),
            repository: Git::at(workspace),
            path,
            branch: None,
        }
    }

    /// The commit that it started from and its branch, if it has changes.
    pub async fn span(&self) -> Result<Option<(String, String)>> {
        let (Some(claim), Some(branch)) = (self.claim()?, &self.branch) else {
            return Ok(None);
        };
        Ok(self.tip().await.map(|_| (claim.base, branch.clone())))
    }

    /// Makes the checkout, unless it is there. `warn` hears of what the user should know.
    pub async fn ensure(
        &self,
        profile: &AgentProfile,
        worktree_setup: &WorktreeSetup,
        (shell, access): (&Shell, &Access),
        warn: impl Fn(String),
    ) -> Result<CheckoutPaths> {
        let base = match self.claim()? {
            Some(Claim {
                ready: Some(ready), ..
            }) if self.path.exists() => return Ok(self.paths(&ready)),
            Some(claim) => claim.base,
            None => {
                self.stake_claim(profile.options.base.as_deref(), warn)
                    .await?
            }
        };
        store::write_json(
            &self.claim_file(),
            &Claim {
                base: base.clone(),
                ready: None,
            },
        )?;
        let mut ready = self.check_out(&base).await?;
        let paths = self.paths(&ready);
        std::fs::create_dir_all(&paths.folder)?;
        if let Some(branch) = &profile.merging {
            // It fails by design: the conflicts are the agent's task.
            self.git(&ready)
                .with_identity()
                .await
                .succeeds(&["merge", "--no-ff", "--no-commit", branch])
                .await;
        }
        let copied = self.furnish(&paths, worktree_setup, shell, access).await?;
        ready.copied = copied.iter().map(|path| ready.prefix.join(path)).collect();
        store::write_json(
            &self.claim_file(),
            &Claim {
                base,
                ready: Some(ready),
            },
        )?;
        Ok(paths)
    }

    /// Returns what was copied.
    pub(super) async fn furnish<'a>(
        &self,
        paths: &CheckoutPaths,
        worktree_setup: &'a WorktreeSetup,
        shell: &Shell,
        access: &Access,
    ) -> Result<Vec<&'a PathBuf>> {
        let mut copied = Vec::new();
        for path in &worktree_setup.copy {
            copied.extend(self.copy(path, &paths.folder).await?.then_some(path));
        }
        if let Some(setup) = &worktree_setup.setup {
            let permission = access.policy.permission.max(Permission::Workspace);
            let access = access.moved(
                paths.clone(),
                Policy {
                    permission,
                    allow_network: true,
                    ..access.policy.clone()
                },
            );
            let failed = |failure: super::Failure| {
                anyhow!(
                    "the setup command `{setup}` {}:\n{}",
                    failure.how,
                    failure.output
                )
            };
            shell.check(setup, &access).await.map_err(failed)?;
        }
        Ok(copied)
    }

    /// Returns the commit to start from.
    async fn stake_claim(&self, base: Option<&str>, warn: impl Fn(String)) -> Result<String> {
        let head = head_of(&self.repository, &self.workspace).await?;
        if let Some(branch) = self.branch.as_ref()
            && self.tip().await.is_some()
        {
            bail!(
                "the branch {branch} exists already, and is left as it is. Choose another name for the agent, or rename the branch with `git branch -m`"
            );
        }
        let base = self.commit_meant_by(base).await?.unwrap_or(head);
        if self.branch.is_some() && self.repository.has_uncommitted_edits().await? {
            warn(format!(
                "{} has uncommitted edits, which agents in worktrees do not see",
                self.workspace.display()
            ));
        }
        store::create_private(&self.team.worktrees())?;
        Ok(base)
    }

    /// An agent that changed nothing has no branch, and stands for what it started from. `None` is `HEAD`.
    async fn commit_meant_by(&self, base: Option<&str>) -> Result<Option<String>> {
        let (mut base, mut passed) = (base.map(str::to_owned), Vec::new());
        while let Some(word) = base {
            let name = word
                .parse::<Name>()
                .ok()
                .filter(|name| !passed.contains(name));
            let Some(agent) = name
                .map(|name| store::read_json::<AgentSpec>(&self.team.meta(&name)))
                .transpose()?
                .flatten()
            else {
                let unknown =
                    || format!("the base {word:?} is neither a commit nor an agent of this team");
                return self
                    .repository
                    .commit_of(&word)
                    .await
                    .with_context(unknown)
                    .map(Some);
            };
            if let Some((_, branch)) = Self::of(&self.team, &self.workspace, &agent.name)
                .span()
                .await?
            {
                return Ok(self.repository.commit_of(&branch).await);
            }
            base = agent.profile.options.base.or(agent
                .checkout
                .filter(|owner| *owner != agent.name)
                .map(|owner| owner.to_string()));
            passed.push(agent.name);
        }
        Ok(None)
    }

    /// Makes the branch unless it is there, and returns its commit.
    async fn branch_from(&self, base: &str) -> Result<String> {
        let tip = self.tip().await;
        if let (Some(branch), None) = (&self.branch, &tip) {
            self.repository
                .run(&["branch", "--no-track", branch, base])
                .await?;
        }
        Ok(tip.unwrap_or_else(|| base.to_owned()))
    }

    async fn check_out(&self, base: &str) -> Result<Ready> {
        self.remove_checkout().await?;
        self.branch_from(base).await?;
        let how = if self.branch.is_some() {
            "--quiet"
        } else {
            "--detach"
        };
        let add = ["worktree", "add", "--no-checkout", how].map(OsStr::new);
        let lock = self.lock().await?;
        let target = self.branch.as_deref().unwrap_or(base);
        self.repository
            .run(&[&add[..], &[self.path.as_ref(), target.as_ref()]].concat())
            .await?;
        drop(lock);
        let git_dir = Git::at(&self.path)
            .run(&["rev-parse", "--absolute-git-dir"])
            .await?
            .into();
        let prefix = self
            .repository
            .run(&["rev-parse", "--show-prefix"])
            .await?
            .into();
        let ready = Ready {
            git_dir,
            prefix,
            copied: Vec::new(),
        };
        self.git(&ready)
            .run(&["reset", "--hard", "--quiet"])
            .await?;
        Ok(ready)
    }

    /// False if there is nothing to copy, or git has brought it already.
    async fn copy(&self, path: &Path, folder: &Path) -> Result<bool> {
        let (from, to) = (self.workspace.join(path), folder.join(path));
        if !path
            .components()
            .all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
            || !resolve(folder, path).starts_with(folder)
            || !resolve(&self.workspace, path.parent().unwrap_or(path)).starts_with(&self.workspace)
        {
            bail!(
                "[worktree] copy: {} leads outside the workspace",
                path.display()
            );
        }
        if from.symlink_metadata().is_err() || to.symlink_metadata().is_ok() {
            return Ok(false);
        }
        std::fs::create_dir_all(to.parent().unwrap_or(folder))?;
        let copied = process::helper("cp")
            .args(["-a", "--"])
            .args([&from, &to])
            .output()
            .await?;
        if !copied.status.success() {
            bail!(
                "[worktree] copy: {}",
                text::preview(&String::from_utf8_lossy(&copied.stderr), 300)
            );
        }
        Ok(true)
    }

    /// Commits what is there. The caller sees to it that nobody else is using the checkout's index.
    pub async fn commit(&self, message: &str) -> Result<()> {
        let Some(ready) = self
            .claim()?
            .and_then(|claim| claim.ready)
            .filter(|_| self.path.exists())
        else {
            return Ok(());
        };
        let git = self.git(&ready);
        if_present(std::fs::remove_file(ready.git_dir.join("index.lock")))?;
        let mut left_out = Vec::new();
        for path in ready.copied.iter().map(|path| path.to_string_lossy()) {
            // Git refuses to hear of a path that it ignores, even to leave it out.
            if !git
                .succeeds(&["check-ignore", "--quiet", "--", &path])
                .await
            {
                left_out.push(path.into_owned());
            }
        }
        git.stage_all(&left_out).await?;
        if ready.git_dir.join("MERGE_HEAD").exists()
            || !git.succeeds(&["diff", "--cached", "--quiet"]).await
        {
            git.with_identity()
                .await
                .run(&["commit", "--quiet", "--no-verify", "--message", message])
                .await?;
        }
        Ok(())
    }

    /// Commits what is there, and removes a worktree and a branch that hold nothing.
    pub async fn wrap_up(&self, message: &str) -> Result<Option<Changes>> {
        let (Some(claim), Some(branch)) = (self.claim()?, self.branch.clone()) else {
            return Ok(None);
        };
        self.squash_checkpoints(message).await?;
        self.commit(message).await.with_context(|| {
            format!(
                "its changes are in {}, but not committed",
                self.path.display()
            )
        })?;
        let tip = self.tip().await;
        // With no sandbox, the agent may have committed on another branch.
        let head = match &claim.ready {
            Some(ready) => self.git(ready).commit_of("HEAD").await,
            None => None,
        };
        if tip.iter().chain(&head).any(|commit| *commit != claim.base)
            || self.leftover(&claim, true).await?.is_some()
        {
            return Ok(Some(Changes {
                branch,
                worktree: self.path.exists().then(|| self.path.clone()),
            }));
        }
        self.remove_checkout().await?;
        self.repository
            .run(&["update-ref", "-d", &format!("refs/heads/{branch}")])
            .await?;
        std::fs::remove_file(self.claim_file())?;
        Ok(None)
    }

    /// A file that was written after the set-up and that no commit holds: one in a nested repository or a
    /// submodule's folder, or with `ignored_too` one that git ignores or that was copied in. Caches are not work.
    async fn leftover(&self, claim: &Claim, ignored_too: bool) -> Result<Option<PathBuf>> {
        let Some(git) = claim
            .ready
            .as_ref()
            .filter(|_| self.path.exists())
            .map(|ready| self.git(ready))
        else {
            return Ok(None);
        };
        let (staged, others) = (
            git.run(&["ls-files", "--stage", "-z"]).await?,
            git.run(&["ls-files", "--others", "--directory", "-z"])
                .await?,
        );
        let nested = staged
            .split('\0')
            .filter_map(|entry| Some(entry.strip_prefix("160000 ")?.split_once('\t')?.1));
        let roots: Vec<_> = nested
            .chain(others.split_terminator('\0').filter(|_| ignored_too))
            .map(|path| self.path.join(path))
            .collect();
        let ready_at = self.claim_file().metadata()?.modified()?;
        let is_cache = |path: &Path| {
            path.ends_with("__pycache__")
                || path.ends_with("node_modules")
                || path.join("CACHEDIR.TAG").exists()
        };
        let search = move || {
            let walk = |root| {
                ignore::WalkBuilder::new(root)
                    .standard_filters(false)
                    .filter_entry(move |entry| !is_cache(entry.path()))
                    .build()
            };
            let is_new = |entry: &ignore::DirEntry| {
                entry.metadata().is_ok_and(|about| {
                    !about.is_dir() && about.modified().is_ok_and(|at| at > ready_at)
                })
            };
            roots
                .iter()
                .filter(|root| !is_cache(root))
                .flat_map(walk)
                .flatten()
                .find(is_new)
                .map(ignore::DirEntry::into_path)
        };
        Ok(tokio::task::spawn_blocking(search).await?)
    }

    /// For a team that is going away. Returns the branch, if it has work that is not merged.
    pub async fn retire(&self) -> Result<Option<String>> {
        let Some(Changes { branch, .. }) = self.wrap_up("Keep unfinished work").await? else {
            return Ok(None);
        };
        if let Some(claim) = self.claim()?
            && let Some(path) = self.leftover(&claim, false).await?
        {
            bail!(
                "{} is in a repository within the worktree, so the branch {branch} does not hold it",
                path.display()
            );
        }
        self.discard().await?;
        Ok((!self
            .repository
            .succeeds(&["branch", "--delete", &branch])
            .await)
            .then_some(branch))
    }

    pub(super) async fn discard(&self) -> Result<()> {
        self.remove_checkout().await?;
        Ok(if_present(std::fs::remove_file(self.claim_file())).map(drop)?)
    }

    async fn remove_checkout(&self) -> Result<()> {
        let path = self.path.clone();
        tokio::task::spawn_blocking(move || if_present(store::remove_tree(&path))).await??;
        let _lock = self.lock().await?;
        // It fails where git knows of none.
        let _ = self
            .repository
            .run(
                &[
                    &["worktree", "remove", "--force", "--force"].map(OsStr::new)[..],
                    &[self.path.as_ref()],
                ]
                .concat(),
            )
            .await;
        Ok(())
    }

    /// Git fails on meeting a worktree that another git is halfway through adding.
    async fn lock(&self) -> Result<File> {
        store::create_private(&self.team.worktrees())?;
        lock(self.team.worktrees()).await
    }

    async fn tip(&self) -> Option<String> {
        self.repository
            .commit_of(&format!("refs/heads/{}", self.branch.as_ref()?))
            .await
    }

    pub fn checkout(&self) -> Result<Git> {
        Ok(self.git(
            &self
                .claim()?
                .and_then(|claim| claim.ready)
                .context("the worktree is gone")?,
        ))
    }

    fn git(&self, ready: &Ready) -> Git {
        Git::pinned(&self.path, &ready.git_dir, self.team.root())
    }

    fn paths(&self, ready: &Ready) -> CheckoutPaths {
        let git_dir = ready.git_dir.ancestors().nth(2).map(Path::to_owned);
        CheckoutPaths {
            root: self.path.clone(),
            folder: self.path.join(&ready.prefix).components().collect(),
            git_dir,
        }
    }

    fn claim(&self) -> store::Result<Option<Claim>> {
        store::read_json(&self.claim_file())
    }

    fn claim_file(&self) -> PathBuf {
        self.path.with_added_extension("json")
    }
}

/// It waits without a thread, of which a worker has few.
pub(super) async fn lock(folder: PathBuf) -> Result<File> {
    let file = File::open(folder)?;
    while matches!(file.try_lock(), Err(std::fs::TryLockError::WouldBlock)) {
        tokio::time::sleep(std::time::Duration::from_millis(fastrand::u64(2..20))).await;
    }
    Ok(file)
}

pub(super) async fn head_of(git: &Git, folder: &Path) -> Result<String> {
    let folder = folder.display();
    if let Err(error) = git.run(&["rev-parse", "--git-dir"]).await {
        bail!(
            "a worktree needs a git repository, and {folder} is in none; run `git init` and commit ({error})"
        );
    }
    git.commit_of("HEAD").await.with_context(|| {
        format!("the git repository in {folder} has no commit yet; make one first")
    })
}
