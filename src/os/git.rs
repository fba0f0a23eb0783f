//! Running the `git` program on the runtime's own behalf.

use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::process::Stdio;

use super::{process, tree};
use crate::protocol::text;

/// Nothing that a repository or an agent has set up may run, ask or go on in the background.
const QUIET: [&str; 6] = [
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "commit.gpgSign=false",
    "gc.auto=0",
    "maintenance.auto=false",
    "submodule.recurse=false",
];

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct GitError(pub String);

/// Git, pointed at one repository or checkout.
#[derive(Clone)]
pub struct Git {
    options: Vec<OsString>,
    /// By which it is found, with its filters, if it outlives this process.
    mark: Option<OsString>,
}

impl Git {
    pub fn at(folder: &Path) -> Self {
        Self {
            options: vec!["-C".into(), folder.into()],
            mark: None,
        }
    }

    /// For a checkout that an agent could write: its `.git` file is not believed.
    pub fn pinned(checkout: &Path, git_dir: &Path, team_dir: &Path) -> Self {
        let words = [
            OsStr::new("-C"),
            checkout.as_ref(),
            "--git-dir".as_ref(),
            git_dir.as_ref(),
            "--work-tree=.".as_ref(),
        ];
        let mark = std::env::var_os(tree::MARK).unwrap_or_else(|| tree::mark(team_dir, None));
        Self {
            options: words.map(Into::into).into(),
            mark: Some(mark),
        }
    }

    /// The same, with a name to commit under where the user has set none.
    pub async fn with_identity(&self) -> Self {
        let mut git = self.clone();
        for (key, own) in [("user.name", "swarm"), ("user.email", "swarm@localhost")] {
            if !self.succeeds(&["config", key]).await {
                git.options
                    .extend(["-c".into(), format!("{key}={own}").into()]);
            }
        }
        git
    }

    fn command(&self, args: &[impl AsRef<OsStr>]) -> tokio::process::Command {
        let mut command = process::helper("git");
        command.envs(self.mark.iter().map(|mark| (tree::MARK, mark)));
        command
            .args(QUIET.iter().flat_map(|setting| ["-c", setting]))
            .args(&self.options)
            .args(args)
            .stdin(Stdio::null());
        // They are set where swarm is run from a hook.
        command
            .env_remove("GIT_DIR")
            .env_remove("GIT_WORK_TREE")
            .env_remove("GIT_INDEX_FILE");
        command
    }

    /// What it printed, without the last newline.
    pub async fn run(&self, args: &[impl AsRef<OsStr>]) -> Result<String, GitError> {
        Ok(String::from_utf8_lossy(&self.bytes(args).await?)
            .trim_end()
            .to_owned())
    }

    pub async fn bytes(&self, args: &[impl AsRef<OsStr>]) -> Result<Vec<u8>, GitError> {
        let ran = self
            .command(args)
            .output()
            .await
            .map_err(|error| GitError(format!("cannot run git: {error}")))?;
        if ran.status.success() {
            return Ok(ran.stdout);
        }
        let (out, err) = (
            String::from_utf8_lossy(&ran.stdout),
            String::from_utf8_lossy(&ran.stderr),
        );
        Err(GitError(format!(
            "git: {}",
            text::preview(&format!("{err} {out}"), 600)
        )))
    }

    pub async fn succeeds(&self, args: &[&str]) -> bool {
        self.run(args).await.is_ok()
    }

    pub async fn commit_of(&self, revision: &str) -> Option<String> {
        self.run(&[
            "rev-parse",
            "--verify",
            "--quiet",
            "--end-of-options",
            &format!("{revision}^{{commit}}"),
        ])
        .await
        .ok()
    }

    /// Stages every change, but no new file among `left_out` or in Python's cache, which often no rule ignores.
    pub async fn stage_all(&self, left_out: &[String]) -> Result<(), GitError> {
        let add = [
            "add",
            "--ignore-errors",
            "--all",
            "--",
            ".",
            ":(exclude,glob)**/__pycache__/**",
        ]
        .map(String::from);
        let literally = left_out
            .iter()
            .map(|path| format!(":(exclude,literal){path}"));
        let added = self
            .run(&Vec::from_iter(add.into_iter().chain(literally)))
            .await;
        added
            .and(self.run(&["add", "--ignore-errors", "--update"]).await)
            .map(drop)
    }

    pub async fn has_uncommitted_edits(&self) -> Result<bool, GitError> {
        let status = [
            "--no-optional-locks",
            "status",
            "--porcelain",
            "--untracked-files=no",
            "--ignore-submodules",
        ];
        Ok(!self.run(&status).await?.is_empty())
    }
}
