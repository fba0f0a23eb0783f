//! Running the `git` program on the runtime's own behalf.
//!
//! A git that fails has not said "no". [`Git::test`], [`Git::resolve`] and [`Git::read_ref`] keep
//! the two apart, so that a broken repository never reads as "no branch" or "no changes".

use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::process::{Output, Stdio};

use tokio::process::Command;
use tracing::debug;

use super::{process, tree};
use crate::protocol::text;

/// With these settings, nothing that a repository or an agent has set up can run, ask a question
/// or go on in the background.
const SAFE_SETTINGS: [&str; 6] = [
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "commit.gpgSign=false",
    "gc.auto=0",
    "maintenance.auto=false",
    "submodule.recurse=false",
];

/// These are set where swarm is run from a git hook, and would point git at the hook's repository.
const HOOK_VARIABLES: [&str; 3] = ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"];

/// The settings that name a commit's author, each with its value for a user who has set none.
const DEFAULT_IDENTITY: [(&str, &str); 2] =
    [("user.name", "swarm"), ("user.email", "swarm@localhost")];

/// The exit status with which git answers a question with "no".
const STATUS_NO: i32 = 1;

/// How many hexadecimal digits an object's id has, with SHA-1 and with SHA-256.
const FULL_ID_LENGTHS: [usize; 2] = [40, 64];

/// How much of git's own words an error repeats.
const MAX_ERROR_CHARS: usize = 600;

/// Git could not be run, or it failed. The text is for the user, and has git's own words.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct GitError(pub String);

impl GitError {
    fn not_run(error: std::io::Error) -> Self {
        Self(format!("cannot run git: {error}"))
    }

    fn from_output(output: &Output) -> Self {
        let stderr = String::from_utf8_lossy(&output.stderr);
        let stdout = String::from_utf8_lossy(&output.stdout);
        let mut message = text::preview(&format!("{stderr} {stdout}"), MAX_ERROR_CHARS);
        if message.is_empty() {
            message = process::exit_of(output.status).to_string();
        }
        Self(format!("git: {message}"))
    }
}

/// Git, pointed at one repository or checkout.
///
/// It holds no process and no lock. Each call runs git once or a few times, outside the sandbox
/// and with no input.
#[derive(Clone)]
pub struct Git {
    /// The arguments that go before the subcommand.
    options: Vec<OsString>,
    /// The value of [`tree::MARK`] by which git and its filters are found if they outlive this
    /// process.
    mark: Option<OsString>,
}

impl Git {
    /// Git as the user would run it in `folder`.
    pub fn at(folder: &Path) -> Self {
        Self {
            options: vec!["-C".into(), folder.into()],
            mark: None,
        }
    }

    /// Git for a checkout that an agent could write, whose `.git` file is therefore not believed.
    pub fn pinned(checkout: &Path, git_dir: &Path, team_dir: &Path) -> Self {
        let options = vec![
            "-C".into(),
            checkout.into(),
            "--git-dir".into(),
            git_dir.into(),
            "--work-tree=.".into(),
        ];
        let mark = std::env::var_os(tree::MARK).unwrap_or_else(|| tree::mark(team_dir, None));
        Self {
            options,
            mark: Some(mark),
        }
    }

    /// A copy that has a name to commit under, even where the user has set none.
    pub async fn with_identity(&self) -> Self {
        let mut git = self.clone();
        for (key, default) in DEFAULT_IDENTITY {
            match self.test(&["config", key]).await {
                Ok(true) => {}
                Ok(false) => {
                    git.options.push("-c".into());
                    git.options.push(format!("{key}={default}").into());
                }
                // The commit that follows meets the same trouble, and reports it.
                Err(error) => debug!(key, %error, "cannot read git's settings"),
            }
        }
        git
    }

    /// Runs git, and returns what it printed, without the white space at the end.
    pub async fn run(&self, args: &[impl AsRef<OsStr>]) -> Result<String, GitError> {
        let stdout = self.bytes(args).await?;
        Ok(trimmed_text(&stdout))
    }

    /// Runs git, and returns exactly what it printed.
    pub async fn bytes(&self, args: &[impl AsRef<OsStr>]) -> Result<Vec<u8>, GitError> {
        stdout_of(output_of(&mut self.command(args)).await?)
    }

    /// As [`Git::bytes`], for a thread that may block.
    pub fn bytes_blocking(&self, args: &[impl AsRef<OsStr>]) -> Result<Vec<u8>, GitError> {
        let output = self.command(args).into_std().output();
        stdout_of(output.map_err(GitError::not_run)?)
    }

    /// Asks a question that git answers with its exit status: 0 is true, and 1 is false.
    ///
    /// Any other end is an error.
    pub async fn test(&self, args: &[impl AsRef<OsStr>]) -> Result<bool, GitError> {
        let output = output_of(&mut self.command(args)).await?;
        answer_of(&output)
    }

    /// As [`Git::test`], for a thread that may block.
    pub fn test_blocking(&self, args: &[impl AsRef<OsStr>]) -> Result<bool, GitError> {
        let output = self.command(args).into_std().output();
        answer_of(&output.map_err(GitError::not_run)?)
    }

    /// The id of the commit that `revision` names, or `None` if it names no commit.
    ///
    /// A ref that is damaged, or whose commit is missing, is an error.
    pub async fn resolve(&self, revision: &str) -> Result<Option<String>, GitError> {
        let commit = self.object_id(&format!("{revision}^{{commit}}")).await?;
        // A full id may well name a commit that only another repository has.
        if commit.is_some() || is_full_id(revision) {
            return Ok(commit);
        }

        // Git gives the same answer for a ref whose commit is lost as for no ref.
        if let Some(id) = self.object_id(revision).await?
            && !self.test(&["cat-file", "-e", &id]).await?
        {
            let message = format!("git: {revision} points to {id}, which is missing");
            return Err(GitError(message));
        }
        Ok(None)
    }

    /// The id that a ref holds, or `None` if there is no such ref. A damaged ref is an error.
    ///
    /// It is quicker than [`Git::resolve`], since it does not look at the commit.
    pub async fn read_ref(&self, full_name: &str) -> Result<Option<String>, GitError> {
        self.object_id(full_name).await
    }

    /// Stages every change, except new files that are among `left_out` or in Python's cache, which
    /// often no rule ignores.
    ///
    /// If some files cannot be staged, the others still are.
    pub async fn stage_all(&self, left_out: &[String]) -> Result<(), GitError> {
        let mut args = Vec::from(["add", "--ignore-errors", "--all", "--", "."].map(String::from));
        args.push(":(exclude,glob)**/__pycache__/**".to_owned());
        for path in left_out {
            args.push(format!(":(exclude,literal){path}"));
        }
        let added = self.run(&args).await;

        // The exclusions also held for files that are tracked, whose changes are wanted.
        let updated = self.run(&["add", "--ignore-errors", "--update"]).await;

        added?;
        updated?;
        Ok(())
    }

    /// Whether a tracked file differs from the last commit.
    pub async fn has_uncommitted_edits(&self) -> Result<bool, GitError> {
        let args = [
            "--no-optional-locks",
            "status",
            "--porcelain",
            "--untracked-files=no",
            "--ignore-submodules",
        ];
        let edits = self.run(&args).await?;
        Ok(!edits.is_empty())
    }

    /// The id that `name` stands for, whether or not the repository has that object.
    async fn object_id(&self, name: &str) -> Result<Option<String>, GitError> {
        let args = ["rev-parse", "--verify", "--quiet", "--end-of-options", name];
        // Only a warning tells a damaged ref from an absent one, so it must not be translated.
        let output = output_of(self.command(&args).env("LC_ALL", "C")).await?;

        if answer_of(&output)? {
            return Ok(Some(trimmed_text(&output.stdout)));
        }
        if String::from_utf8_lossy(&output.stderr).contains("ignoring broken ref") {
            return Err(GitError::from_output(&output));
        }
        Ok(None)
    }

    fn command(&self, args: &[impl AsRef<OsStr>]) -> Command {
        let mut command = process::helper("git");
        for setting in SAFE_SETTINGS {
            command.args(["-c", setting]);
        }
        command.args(&self.options).args(args).stdin(Stdio::null());

        if let Some(mark) = &self.mark {
            command.env(tree::MARK, mark);
        }
        for variable in HOOK_VARIABLES {
            command.env_remove(variable);
        }
        command
    }
}

async fn output_of(command: &mut Command) -> Result<Output, GitError> {
    command.output().await.map_err(GitError::not_run)
}

fn stdout_of(output: Output) -> Result<Vec<u8>, GitError> {
    if !output.status.success() {
        return Err(GitError::from_output(&output));
    }
    Ok(output.stdout)
}

/// Reads git's exit status as a yes or a no.
fn answer_of(output: &Output) -> Result<bool, GitError> {
    match output.status.code() {
        Some(0) => Ok(true),
        Some(STATUS_NO) => Ok(false),
        _ => Err(GitError::from_output(output)),
    }
}

fn is_full_id(revision: &str) -> bool {
    FULL_ID_LENGTHS.contains(&revision.len())
        && revision.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn trimmed_text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).trim_end().to_owned()
}

#[cfg(test)]
mod tests {
    use std::fs;

    use tempfile::TempDir;

    use super::*;

    const UNKNOWN_ID: &str = "1111111111111111111111111111111111111111";

    async fn repository_with_a_commit() -> TempDir {
        let folder = tempfile::tempdir().unwrap();
        let git = Git::at(folder.path());
        git.run(&["init"]).await.unwrap();
        let commit = ["commit", "--allow-empty", "--message", "Begin"];
        git.with_identity().await.run(&commit).await.unwrap();
        folder
    }

    #[tokio::test]
    async fn a_revision_names_a_commit_or_none() {
        let folder = repository_with_a_commit().await;
        let git = Git::at(folder.path());
        let head = git.run(&["rev-parse", "HEAD"]).await.unwrap();

        assert_eq!(git.resolve("HEAD").await.unwrap(), Some(head));
        for revision in ["absent", "HEAD~3", "HEAD^{tree}", "--all", UNKNOWN_ID] {
            assert_eq!(git.resolve(revision).await.unwrap(), None, "{revision}");
        }
    }

    #[tokio::test]
    async fn a_damaged_branch_is_not_an_absent_one() {
        let folder = repository_with_a_commit().await;
        let git = Git::at(folder.path());
        let branches = folder.path().join(".git/refs/heads");
        fs::write(branches.join("torn"), "").unwrap();
        fs::write(branches.join("lost"), UNKNOWN_ID).unwrap();

        git.resolve("torn").await.unwrap_err();
        git.resolve("lost").await.unwrap_err();
        git.read_ref("refs/heads/torn").await.unwrap_err();
        assert_eq!(git.read_ref("refs/heads/absent").await.unwrap(), None);
    }

    #[tokio::test]
    async fn a_failure_is_neither_yes_nor_no() {
        let folder = repository_with_a_commit().await;
        let git = Git::at(folder.path());
        assert!(git.test(&["diff", "--quiet"]).await.unwrap());
        assert!(!git.test(&["config", "no.such"]).await.unwrap());

        fs::write(folder.path().join(".git/config"), "[broken").unwrap();

        let error = git.test(&["diff", "--quiet"]).await.unwrap_err();
        assert!(error.to_string().contains(".git/config"), "{error}");
        git.resolve("HEAD").await.unwrap_err();
    }
}
