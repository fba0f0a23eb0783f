//! The repository that git uses for an agent in a worktree.
//!
//! It has refs, a stash, an index and settings of its own, so the agent can do what it likes there
//! and change nothing of the user's. It starts with a copy of the user's refs, and reads the user's
//! objects and settings where they are.
//!
//! The agent can write all of it. So the runtime takes only objects and refs from it, and
//! [makes it safe](AgentGit::make_safe) before it runs any other command there.

mod files;

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::Result;
use ignore::WalkBuilder;
use sha2::{Digest, Sha256};

use super::claim::ReadyCheckout;
use super::{Worktree, branch_ref};
use crate::os::git::Git;
use crate::os::view::{Place, Zone};
use crate::store::{self, IoContext, if_present};
use crate::workspace::repository::{copy_index, is_ancestor};
pub use files::write_git_file;

/// What the repository keeps from one loan to the next, such as a stash. All else is written anew.
const KEPT: [&str; 6] = ["objects", "refs", "packed-refs", "logs", "lfs", "modules"];

/// The files of the worktree's entry in the user's repository that the agent's git needs too.
const FROM_WORKTREE: [&str; 3] = ["info/sparse-checkout", "MERGE_HEAD", "MERGE_MSG"];

/// The same, of the user's repository as a whole.
const FROM_REPOSITORY: [&str; 2] = ["info/attributes", "shallow"];

pub(super) struct AgentGit<'a> {
    worktree: &'a Worktree,
    checkout: &'a ReadyCheckout,
    folder: PathBuf,
}

impl Worktree {
    pub(super) fn agent_git<'a>(&'a self, checkout: &'a ReadyCheckout) -> AgentGit<'a> {
        AgentGit {
            worktree: self,
            checkout,
            folder: self.state("git"),
        }
    }
}

impl AgentGit<'_> {
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Makes the repository, or brings it up to date, with `commit` checked out on `branch`.
    ///
    /// `git` is the runtime's own in the worktree. The paths that are `left_out` are ignored.
    pub async fn prepare(
        &self,
        git: &Git,
        branch: Option<&str>,
        commit: &str,
        left_out: &[PathBuf],
    ) -> Result<()> {
        self.link_users_git_dir()?;
        self.clear()?;
        self.make_safe(git).await?;

        let list_refs = ["for-each-ref", "--format=%(objectname) %(refname)"];
        let kinds = ["refs/heads", "refs/tags", "refs/remotes"];
        let users_refs = git.bytes(&[&list_refs[..], &kinds].concat()).await?;
        files::write_packed_refs(&self.folder, &self.users_refs()?, &users_refs)?;
        store::replace(&self.users_refs_file(), &users_refs)?;
        files::write_head(&self.folder, branch.map(branch_ref).as_deref(), commit)?;

        let common_git_dir = self.checkout.common_git_dir();
        files::write_exclusions(&self.folder, common_git_dir, left_out)?;
        files::copy_present(&FROM_REPOSITORY, common_git_dir, &self.folder)?;
        files::copy_present(&FROM_WORKTREE, &self.checkout.git_dir, &self.folder)?;
        copy_index(
            &self.checkout.git_dir.join("index"),
            &self.folder.join("index"),
        )?;
        Ok(write_git_file(&self.git_file(), &self.folder)?)
    }

    /// Has git pass over the tracked files that the sandbox hides, which it would take for changed.
    pub async fn overlook(&self, is_hidden: impl Fn(&Path) -> bool) -> Result<()> {
        let git = self.git();
        let mut hidden = git.paths(&["ls-files", "-z"]).await?;
        hidden.retain(|path| is_hidden(path));
        let mark = ["update-index", "--skip-worktree", "-z", "--stdin"];
        Ok(git.feed(&mark, hidden).await?)
    }

    /// A path to the user's `.git` that holds both inside the sandbox and outside.
    ///
    /// The real path does not, since a worktree that stands in for the user's checkout covers it.
    /// So this is a link outside, and in the sandbox a mount takes the place of the link.
    pub fn users_git_dir(&self) -> PathBuf {
        self.worktree.state("links/user.git")
    }

    /// Makes the link at [`Self::users_git_dir`], and the mount point that takes its place.
    pub fn link_users_git_dir(&self) -> Result<()> {
        let link = self.users_git_dir();
        store::create_private(&self.worktree.state("mount-points/user.git"))?;
        store::create_private(&self.worktree.state("links"))?;
        store::remove_file(&link)?;
        Ok(symlink(self.checkout.common_git_dir(), &link).io_context("create", &link)?)
    }

    /// What git needs in the sandbox. `stands_at` is the path at which the worktree stands in.
    pub fn places(&self, stands_at: Option<&PathBuf>) -> Vec<Place> {
        let common_git_dir = self.checkout.common_git_dir().to_owned();
        let mut places = vec![Place::at(self.folder.clone(), Zone::Writable)];
        let Some(root) = stands_at else {
            places.push(Place::at(common_git_dir, Zone::ReadOnly));
            return places;
        };

        let state = |name| self.worktree.state(name);
        for (path, source) in [
            (root.join(".git"), self.git_file()),
            (state("links"), state("mount-points")),
            (self.users_git_dir(), common_git_dir),
        ] {
            let zone = Zone::ReadOnly;
            places.push(Place { path, zone, source });
        }
        places
    }

    /// Undoes all by which the agent could make git run a program or write elsewhere, and restores
    /// what git cannot do without. No process of the agent's may be left.
    pub async fn make_safe(&self, git: &Git) -> Result<()> {
        store::create_private(&self.folder)?;
        self.remove_special_files()?;
        for file in ["commondir", "config.worktree"] {
            store::remove_file(&self.folder.join(file))?;
        }
        files::write_skeleton(&self.folder, &self.users_git_dir())?;

        let own_entry = self
            .checkout
            .git_dir
            .strip_prefix(self.checkout.common_git_dir())?;
        files::write_settings(&self.folder, &self.users_git_dir(), own_entry, git).await
    }

    /// The commit with which the agent's work ends, which the user's repository then has.
    ///
    /// That is where its `HEAD` is, unless this would lose commits, as halfway through a rebase.
    pub async fn last_commit(&self, git: &Git, branch: &str) -> Result<Option<String>> {
        let head = self.fetch(git, "HEAD").await?;
        let tip = self.fetch(git, &branch_ref(branch)).await?;
        match (head, tip) {
            (Some(head), Some(tip)) if head != tip && !is_ancestor(git, &tip, &head).await? => {
                Ok(Some(tip))
            }
            (head, tip) => Ok(head.or(tip)),
        }
    }

    /// Brings the commit of one of the agent's refs to the repository of `git`, and returns it.
    pub async fn fetch(&self, git: &Git, name: &str) -> Result<Option<String>> {
        let Some(commit) = self.git().read_ref(name).await? else {
            return Ok(None);
        };
        fetch_commit(git, &self.folder, &commit).await?;
        Ok(Some(commit))
    }

    /// The agent's stashes and branches that lead to commits which no ref of the user's does. The
    /// repository of `git` then has them. The loan must have ended.
    pub async fn stray_commits(&self, git: &Git) -> Result<BTreeSet<String>> {
        if !self.has_objects()? {
            return Ok(BTreeSet::new());
        }
        let own = self.git();
        let users_refs = self.users_refs()?;
        let mut tips = own.run(&["stash", "list", "--format=%H"]).await?;
        tips.push('\n');
        tips += &own.run(&["rev-parse", "--branches"]).await?;

        let mut strays = BTreeSet::new();
        for commit in BTreeSet::from_iter(tips.split_whitespace()) {
            if memchr::memmem::find(&users_refs, commit.as_bytes()).is_some() {
                continue;
            }
            fetch_commit(git, &self.folder, commit).await?;
            let find_unreached = ["rev-list", "--max-count=1", commit, "--not", "--all"];
            if !git.run(&find_unreached).await?.is_empty() {
                strays.insert(commit.to_owned());
            }
        }
        Ok(strays)
    }

    /// Whether a merge has begun in the repository and is not committed yet.
    pub fn is_merging(&self) -> bool {
        self.folder.join("MERGE_HEAD").exists()
    }

    /// Copies to the user's repository the files that Git LFS has stored for the agent's commits.
    pub fn hand_over_large_files(&self) -> Result<()> {
        let own_store = self.folder.join("lfs/objects");
        let users_store = self.checkout.common_git_dir().join("lfs/objects");
        for file in files_below(&own_store)? {
            let destination = users_store.join(file.strip_prefix(&own_store)?);
            if destination.try_exists()? {
                continue;
            }
            // A file is named after its hash, and the agent could have named it wrongly.
            let content = fs::read(&file).io_context("read", &file)?;
            let hash: String = Sha256::digest(&content)
                .iter()
                .map(|byte| format!("{byte:02x}"))
                .collect();
            if file.ends_with(hash) {
                fs::create_dir_all(destination.parent().unwrap_or(&users_store))?;
                store::replace(&destination, &content)?;
            }
        }
        Ok(())
    }

    fn git(&self) -> Git {
        Git::pinned(&self.worktree.path, &self.folder, self.worktree.team.root())
    }

    /// The file that takes the place of the worktree's `.git` in the sandbox.
    fn git_file(&self) -> PathBuf {
        self.worktree.state("git-file")
    }

    fn has_objects(&self) -> Result<bool> {
        let files = files_below(&self.folder.join("objects"))?;
        Ok(files.iter().any(|file| !file.ends_with("info/alternates")))
    }

    /// The refs that were last copied from the user's repository, as lines of an id and a name.
    fn users_refs(&self) -> store::Result<Vec<u8>> {
        let file = self.users_refs_file();
        let refs = if_present(fs::read(&file)).io_context("read", &file)?;
        Ok(refs.unwrap_or_default())
    }

    fn users_refs_file(&self) -> PathBuf {
        self.worktree.state("users-refs")
    }

    fn clear(&self) -> Result<()> {
        store::create_private(&self.folder)?;
        for entry in fs::read_dir(&self.folder)? {
            let entry = entry?;
            if KEPT
                .iter()
                .any(|name| entry.file_name() == OsStr::new(name))
            {
                continue;
            }
            if entry.file_type()?.is_dir() {
                store::remove_tree(&entry.path())?;
            } else {
                store::remove_file(&entry.path())?;
            }
        }
        Ok(())
    }

    /// Removes the links, pipes and stale locks in the repository.
    fn remove_special_files(&self) -> Result<()> {
        for entry in WalkBuilder::new(&self.folder)
            .standard_filters(false)
            .build()
        {
            let entry = entry?;
            let Some(kind) = entry.file_type().filter(|kind| !kind.is_dir()) else {
                continue;
            };
            if !kind.is_file() || entry.path().extension() == Some(OsStr::new("lock")) {
                store::remove_file(entry.path())?;
            }
        }
        Ok(())
    }
}

/// Brings a commit from a repository that an agent can write to that of `git`, unless it is there.
///
/// Git's side of a fetch is made for repositories that cannot be trusted.
pub async fn fetch_commit(git: &Git, from: &Path, commit: &str) -> Result<()> {
    // Unlike a look at the commit alone, this finds what a fetch that was killed has left out.
    let is_complete = ["rev-list", "--quiet", "--objects", commit, "--not", "--all"];
    if git.run(&is_complete).await.is_ok() {
        return Ok(());
    }

    let options = [
        "--quiet",
        "--no-tags",
        "--no-write-fetch-head",
        "--no-recurse-submodules",
    ];
    let mut fetch = vec![OsStr::new("fetch")];
    fetch.extend(options.map(OsStr::new));
    fetch.extend([from.as_os_str(), OsStr::new(commit)]);
    git.with_setting("protocol.file.allow", "always")
        .with_setting("protocol.version", "2")
        .run(&fetch)
        .await?;
    Ok(())
}

/// The regular files at any depth in a folder, which may be missing.
fn files_below(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    if !folder.try_exists()? {
        return Ok(files);
    }
    for entry in WalkBuilder::new(folder).standard_filters(false).build() {
        let entry = entry?;
        if entry.file_type().is_some_and(|kind| kind.is_file()) {
            files.push(entry.into_path());
        }
    }
    Ok(files)
}
