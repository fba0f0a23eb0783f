//! Giving a new checkout what git does not bring, as the `[worktree]` settings say.

use std::path::{Component, Path, PathBuf};
use std::{fs, io};

use anyhow::{Context, Result, bail};
use tracing::debug;

use super::Worktree;
use crate::os::process;
use crate::protocol::{Permission, WorktreeSetup, text};
use crate::store::{self, IoContext};
use crate::workspace::{Access, CheckoutPaths, Failure, Shell, resolve};

/// How much of the words of `cp` an error repeats.
const MAX_ERROR_CHARS: usize = 300;

impl Worktree {
    /// Copies in the `paths` that the settings name, relative to the workspace at `prefix`.
    ///
    /// Returns those that were copied, relative to the checkout's root.
    pub(super) async fn copy_in(&self, paths: &[PathBuf], prefix: &Path) -> Result<Vec<PathBuf>> {
        let folder = resolve(&self.path, prefix);
        let mut copied = Vec::new();
        for path in paths {
            if self.copy_one(path, &folder).await? {
                let is_name = |part: &Component| matches!(part, Component::Normal(_));
                copied.push(prefix.join(path).components().filter(is_name).collect());
            }
        }
        Ok(copied)
    }

    /// Runs the setup command of the settings, if they have one.
    pub(super) async fn run_setup_command(
        &self,
        settings: &WorktreeSetup,
        paths: &CheckoutPaths,
        shell: &Shell,
        access: &Access,
    ) -> Result<()> {
        let Some(command) = &settings.setup else {
            return Ok(());
        };
        debug!(path = %self.path.display(), "running the setup command");
        let access = access_for_setup(access, paths);
        if let Err(Failure { how, output }) = shell.check(command, &access).await {
            bail!("the setup command `{command}` {how}:\n{output}");
        }
        Ok(())
    }

    /// Copies `path` from the workspace to the same place in `folder`.
    ///
    /// Returns false if there is nothing to copy, or if git has brought it already.
    async fn copy_one(&self, path: &Path, folder: &Path) -> Result<bool> {
        if !self.stays_inside(path, folder) {
            let path = path.display();
            bail!("[worktree] copy: {path} leads outside the workspace");
        }

        let source = self.workspace.join(path);
        let destination = folder.join(path);
        if !has_entry(&source)? || has_entry(&destination)? {
            debug!(path = %path.display(), "there is nothing to copy into the worktree");
            return Ok(false);
        }

        fs::create_dir_all(destination.parent().unwrap_or(folder))?;
        let copied = copy_tree(&source, &destination).await;
        copied.context("[worktree] copy")?;
        Ok(true)
    }

    /// Whether copying `path` would read only in the workspace, and write only in `folder`.
    fn stays_inside(&self, path: &Path, folder: &Path) -> bool {
        let only_descends = path
            .components()
            .all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
        // The source itself may be a link to anywhere, since it is copied as a link.
        let source_folder = resolve(&self.workspace, path.parent().unwrap_or(path));
        let destination = resolve(folder, path);

        only_descends
            && source_folder.starts_with(&self.workspace)
            && destination.starts_with(folder)
    }
}

/// The rights of the setup command. It is the user's own, so it may write the checkout and use the
/// network, even where the agent may not.
fn access_for_setup(access: &Access, paths: &CheckoutPaths) -> Access {
    let mut policy = access.policy.clone();
    policy.permission = policy.permission.max(Permission::Workspace);
    policy.allow_network = true;
    access.moved(paths.clone(), policy)
}

/// Whether anything is at `path`, be it only a link that leads nowhere.
pub(super) fn has_entry(path: &Path) -> store::Result<bool> {
    let Err(error) = path.symlink_metadata() else {
        return Ok(true);
    };
    match error.kind() {
        io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => Ok(false),
        _ => Err(error).io_context("find", path),
    }
}

/// Copies a file or a folder, and keeps its links, permissions and times.
pub(super) async fn copy_tree(source: &Path, destination: &Path) -> Result<()> {
    let output = process::helper("cp")
        .args(["-a", "--reflink=auto", "--"])
        .args([source, destination])
        .output()
        .await?;

    if !output.status.success() {
        let stderr = String::from_utf8_lossy(&output.stderr);
        let reason = text::preview(&stderr, MAX_ERROR_CHARS);
        bail!(reason);
    }
    Ok(())
}
