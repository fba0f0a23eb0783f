//! Running the `git` program on the runtime's own behalf.
//!
//! A git that fails has not said "no". [`Git::test`], [`Git::resolve`] and [`Git::read_ref`] keep
//! the two apart, so that a broken repository never reads as "no branch" or "no changes".

mod batch;
mod listing;
mod packed_refs;
mod revisions;
mod top;

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Output, Stdio};
use std::sync::Arc;

use tokio::process::Command;
use tracing::debug;

use super::namespaces::Namespaces;
use super::{fs, process, tree};
use crate::protocol::text;
pub use batch::Batch;
pub use listing::{entries_of, listing_of, path_from};
pub use packed_refs::remove_locks_of_killed_gits;
pub use top::{is_top, top_above};

/// With these settings, nothing that a repository or an agent has set up can run, ask a question
/// or go on in the background.
const SAFE_SETTINGS: [&str; 5] = [
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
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

/// How much of git's own words an error repeats.
const MAX_ERROR_CHARS: usize = 600;

/// Git could not be run, or it failed. The text is for the user, and has git's own words.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct GitError(pub String);

impl GitError {
    fn not_run(error: std::io::Error) -> Self {
        let mut message = format!("cannot run git: {error}");
        if error.kind() == std::io::ErrorKind::NotFound {
            message += "; install git, or add its folder to PATH";
        }
        Self(message)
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
/// It holds no process. Each call runs git once or a few times, outside the sandbox.
#[derive(Clone)]
pub struct Git {
    /// The arguments that go before the subcommand.
    options: Vec<OsString>,
    variables: Vec<(&'static str, OsString)>,
    may_sign: bool,
    /// A locked file that each git process keeps open.
    lock: Option<Arc<File>>,
    /// The namespaces that git runs in, if not in those of this process.
    namespaces: Option<Arc<Namespaces>>,
    /// The folder for the notes that [`packed_refs`] describes.
    notes: Option<PathBuf>,
}

impl Git {
    /// Git as the user would run it in `folder`.
    pub fn at(folder: &Path) -> Self {
        Self {
            options: vec!["-C".into(), folder.into()],
            variables: Vec::new(),
            may_sign: false,
            lock: None,
            namespaces: None,
            notes: None,
        }
    }

    /// Git for a checkout that an agent could write, whose `.git` file is therefore not believed.
    pub fn pinned(checkout: &Path, git_dir: &Path, team_dir: &Path) -> Self {
        let mut git = Self::at(checkout);
        git.options.extend(["--git-dir".into(), git_dir.into()]);
        git.options.push("--work-tree=.".into());

        // By this mark, git and its filters are found if they outlive this process.
        let mark = std::env::var_os(tree::MARK).unwrap_or_else(|| tree::mark(team_dir, None));
        git.variables.push((tree::MARK, mark));
        // The index is copied to the agent's repository, so it must be one file.
        git.with_setting("core.splitIndex", "false")
    }

    /// Git in a folder of a team's namespaces.
    pub fn inside(namespaces: Namespaces, folder: &Path) -> Self {
        Self {
            namespaces: Some(Arc::new(namespaces)),
            ..Self::at(folder)
        }
    }

    /// A copy that goes by this setting, whatever the user's settings say.
    pub fn with_setting(&self, key: &str, value: &str) -> Self {
        let mut git = self.clone();
        git.options.push("-c".into());
        git.options.push(format!("{key}={value}").into());
        git
    }

    /// A copy that does not ask a remote for what a partial clone lacks.
    pub fn without_lazy_fetch(&self) -> Self {
        let mut git = self.clone();
        git.variables.push(("GIT_NO_LAZY_FETCH", "1".into()));
        git
    }

    /// A copy that uses another file as its index.
    pub fn with_index(&self, index: &Path) -> Self {
        let mut git = self.clone();
        git.variables.push(("GIT_INDEX_FILE", index.into()));
        git
    }

    /// A copy that goes by no settings but the repository's own.
    pub fn without_users_settings(&self) -> Self {
        let mut git = self.clone();
        git.variables
            .push(("GIT_CONFIG_GLOBAL", "/dev/null".into()));
        git.variables.push(("GIT_CONFIG_NOSYSTEM", "1".into()));
        git
    }

    /// A copy that also reads from these folders of objects.
    pub fn with_alternates(&self, folders: &[PathBuf]) -> Self {
        // Colons separate the folders, so each is quoted.
        let mut list = Vec::new();
        for folder in folders {
            list.push(b'"');
            for byte in folder.as_os_str().as_bytes() {
                list.extend(format!("\\{byte:03o}").bytes());
            }
            list.extend(b"\":");
        }
        let mut git = self.clone();
        let list = OsStr::from_bytes(&list).to_owned();
        git.variables
            .push(("GIT_ALTERNATE_OBJECT_DIRECTORIES", list));
        git
    }

    /// A copy that signs its commits, if the user's git does.
    pub fn signing(&self) -> Self {
        Self {
            may_sign: true,
            ..self.clone()
        }
    }

    /// A copy whose processes keep `lock` locked for as long as they live, even if this one dies.
    pub fn holding(&self, lock: Arc<File>) -> Self {
        Self {
            lock: Some(lock),
            ..self.clone()
        }
    }

    /// A copy that leaves no lock on the packed refs for good if it is killed in [`Git::run`].
    pub fn with_notes_in(&self, folder: PathBuf) -> Self {
        Self {
            notes: Some(folder),
            ..self.clone()
        }
    }

    /// A copy that has a name to commit under, even where the user has set none.
    pub async fn with_identity(&self) -> Self {
        let mut git = self.clone();
        for (key, default) in DEFAULT_IDENTITY {
            match self.test(&["config", key]).await {
                Ok(true) => {}
                Ok(false) => git = git.with_setting(key, default),
                // The commit that follows meets the same trouble, and reports it.
                Err(error) => debug!(key, %error, "cannot read git's settings"),
            }
        }
        git
    }

    /// Runs git, and returns what it printed, without the white space at the end.
    pub async fn run(&self, args: &[impl AsRef<OsStr>]) -> Result<String, GitError> {
        let stdout = match &self.notes {
            Some(notes) if packed_refs::may_lock(args) => {
                // The future is boxed, so that not every caller carries its state.
                Box::pin(self.bytes_with_note(args, notes)).await?
            }
            _ => self.bytes(args).await?,
        };
        Ok(trimmed_text(&stdout))
    }

    /// Runs git, and returns exactly what it printed.
    pub async fn bytes(&self, args: &[impl AsRef<OsStr>]) -> Result<Vec<u8>, GitError> {
        stdout_of(output_of(&mut self.command(args)).await?)
    }

    /// Runs git with `-z` among its arguments, and returns the paths that it lists.
    pub async fn paths(&self, args: &[impl AsRef<OsStr>]) -> Result<Vec<PathBuf>, GitError> {
        let listing = self.bytes(args).await?;
        Ok(entries_of(&listing).map(path_from).collect())
    }

    /// The one path that git prints.
    pub async fn path(&self, args: &[impl AsRef<OsStr>]) -> Result<PathBuf, GitError> {
        let line = self.bytes(args).await?;
        Ok(path_from(line.strip_suffix(b"\n").unwrap_or(&line)))
    }

    /// Runs git with `-z` and `--stdin` or the like among its arguments, and feeds it `entries`.
    pub async fn feed(
        &self,
        args: &[impl AsRef<OsStr>],
        entries: impl IntoIterator<Item = impl AsRef<OsStr>>,
    ) -> Result<(), GitError> {
        let input = fs::file_in_memory(&listing_of(entries)).map_err(GitError::not_run)?;
        stdout_of(output_of(self.command(args).stdin(input)).await?)?;
        Ok(())
    }

    /// As [`Git::bytes`], for a thread that may block.
    pub fn bytes_blocking(&self, args: &[impl AsRef<OsStr>]) -> Result<Vec<u8>, GitError> {
        let output = self.command(args).into_std().output();
        stdout_of(output.map_err(GitError::not_run)?)
    }

    /// As [`Git::bytes_blocking`], with something for git to read.
    pub fn filter(&self, args: &[impl AsRef<OsStr>], input: &[u8]) -> Result<Vec<u8>, GitError> {
        let input = fs::file_in_memory(input).map_err(GitError::not_run)?;
        let output = self.command(args).into_std().stdin(input).output();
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

    fn command(&self, args: &[impl AsRef<OsStr>]) -> Command {
        self.complete(process::helper("git"), args)
    }

    fn complete(&self, mut command: Command, args: &[impl AsRef<OsStr>]) -> Command {
        for setting in SAFE_SETTINGS {
            command.args(["-c", setting]);
        }
        if !self.may_sign {
            command.args(["-c", "commit.gpgSign=false"]);
        }
        command.args(&self.options).args(args).stdin(Stdio::null());

        for variable in HOOK_VARIABLES {
            command.env_remove(variable);
        }
        command.envs(self.variables.iter().cloned());
        if let Some(lock) = &self.lock {
            process::pass_on(&mut command, Arc::clone(lock));
        }
        if let Some(namespaces) = &self.namespaces {
            Arc::clone(namespaces).receive(&mut command);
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

fn trimmed_text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).trim_end().to_owned()
}
