//! A remote task's files, and the checkpoints in which they go back to the team.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use tracing::debug;

use super::mirror::Mirror;
use crate::os::git::Git;
use crate::workspace::{self, LeftOut, Origin, stage_all};

const CHECKOUT_NAME: &str = "checkout";
const CHECKPOINTS_NAME: &str = "checkpoints.git";

/// The files that a remote agent works on.
///
/// The agent sees an ordinary clone. Checkpoints are committed through a second git folder beside
/// it, so that the agent's own `git diff` goes on showing all that it has changed.
pub struct Checkout {
    root: PathBuf,
    /// The agent's working directory, which is the checkout's root or a folder below it.
    pub workspace: PathBuf,
    /// Git for the same files, with the index and the commits of the second git folder.
    checkpoints: Git,
    /// The last commit that the team has, which is the parent of the next checkpoint.
    latest: String,
}

impl Checkout {
    /// Checks out a task's files in its folder. `mirror` must have the commits of `origin`.
    pub async fn create(task_folder: &Path, mirror: &Mirror, origin: &Origin) -> Result<Self> {
        let root = task_folder.join(CHECKOUT_NAME);
        let workspace = workspace::resolve(&root, &origin.prefix);
        // These come over the network, and must be neither options for git nor a way out of `root`.
        ensure!(
            is_hex(&origin.start) && is_hex(&origin.latest) && workspace.starts_with(&root),
            "the team named no commit or folder to work on"
        );

        let git = Git::at(task_folder);
        git.run(&["init", "--quiet", CHECKOUT_NAME]).await?;
        git.run(&["init", "--bare", CHECKPOINTS_NAME]).await?;
        let checkpoints_dir = task_folder.join(CHECKPOINTS_NAME);
        mirror.lend_objects_to(&root.join(".git"))?;
        mirror.lend_objects_to(&checkpoints_dir)?;

        // The files are those of the last checkpoint, while the agent's HEAD is where the task
        // began. What it did on another node thus shows as its uncommitted changes.
        let checkpoints = Git::pinned(&root, &checkpoints_dir, task_folder);
        let write_files = ["read-tree", "--reset", "-u", &origin.latest];
        checkpoints.run(&write_files).await?;
        let set_head = ["reset", "--quiet", &origin.start];
        Git::at(&root).run(&set_head).await?;

        std::fs::create_dir_all(&workspace)?;
        ensure!(
            workspace.canonicalize()? == workspace,
            "the workspace is a link in that commit"
        );

        debug!(origin.start, origin.latest, "made a task's checkout");
        Ok(Self {
            root,
            workspace,
            checkpoints: checkpoints.with_identity().await,
            latest: origin.latest.clone(),
        })
    }

    /// Commits what has changed since the last checkpoint, and writes that to `bundle`. Returns
    /// whether anything has changed; if not, no bundle is written.
    ///
    /// A file that cannot be read does not hold back the others: `warn` is told of it.
    pub async fn checkpoint(&mut self, bundle: &Path, warn: impl Fn(String)) -> Result<bool> {
        let git = &self.checkpoints;

        if let Err(error) = stage_all(git, &self.root, &LeftOut::default()).await {
            warn(format!(
                "some files cannot be sent back from the node: {error:#}"
            ));
        }

        let is_unchanged = ["diff", "--cached", "--quiet", &self.latest];
        if git.test(&is_unchanged).await? {
            debug!("no file has changed since the last checkpoint");
            return Ok(false);
        }

        let tree = git.run(&["write-tree"]).await?;
        let commit_tree = ["commit-tree", "-p", &self.latest, "-m", "Checkpoint", &tree];
        let commit = git.run(&commit_tree).await?;
        let team_has = std::slice::from_ref(&self.latest);
        workspace::bundle(git, &commit, team_has, bundle).await?;

        debug!(commit, "made a checkpoint");
        self.latest = commit;
        Ok(true)
    }
}

fn is_hex(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Makes a checkout in `folder` of a commit that has no files.
    async fn empty_checkout(folder: &Path) -> Checkout {
        let git = Git::at(folder).with_identity().await;
        let commit = ["commit", "--allow-empty", "--message", "Begin"];
        git.run(&["init"]).await.unwrap();
        git.run(&commit).await.unwrap();
        let head = git.run(&["rev-parse", "HEAD"]).await.unwrap();

        let bundle = folder.join("bundle");
        workspace::bundle(&git, &head, &[], &bundle).await.unwrap();
        let mirror = Mirror::open(folder).await.unwrap();
        mirror.import(&bundle).await.unwrap();

        let origin = Origin {
            start: head.clone(),
            latest: head,
            prefix: PathBuf::new(),
        };
        Checkout::create(folder, &mirror, &origin).await.unwrap()
    }

    #[tokio::test]
    async fn a_checkpoint_tells_a_change_from_none_and_from_a_failure() {
        let folder = tempfile::tempdir().unwrap();
        let folder = folder.path().canonicalize().unwrap();
        let bundle = folder.join("bundle");
        let warn = |warning: String| panic!("{warning}");
        let mut checkout = empty_checkout(&folder).await;

        std::fs::write(checkout.workspace.join("file"), "text").unwrap();
        assert!(checkout.checkpoint(&bundle, warn).await.unwrap());
        assert!(!checkout.checkpoint(&bundle, warn).await.unwrap());

        checkout.latest = "1".repeat(40);
        let error = checkout.checkpoint(&bundle, warn).await.unwrap_err();
        assert!(error.to_string().contains("bad object"), "{error}");
    }
}
