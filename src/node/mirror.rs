//! A node's copy of a team's repository, which spares sending the same commits for each task.

use std::path::{Path, PathBuf};

use anyhow::Result;
use tracing::debug;

use crate::os::git::Git;
use crate::workspace;

const MIRROR_NAME: &str = "repository.git";
/// How many of its newest commits a mirror names when it asks for one that it lacks.
const MAX_KNOWN_COMMITS: usize = 20;

/// A bare repository with all that a node has been sent of one team's repository.
///
/// It outlasts tasks, and their checkouts borrow its objects. Nothing is ever removed from it.
pub struct Mirror {
    git_dir: PathBuf,
}

impl Mirror {
    /// Opens the mirror in a team's folder, where an empty one is made if there is none.
    pub async fn open(team_folder: &Path) -> Result<Self> {
        let git_dir = team_folder.join(MIRROR_NAME);
        if !git_dir.join("HEAD").try_exists()? {
            debug!(path = %git_dir.display(), "making a mirror");
            let init = ["init", "--quiet", "--bare", MIRROR_NAME];
            Git::at(team_folder).run(&init).await?;
        }
        Ok(Self { git_dir })
    }

    pub async fn has_commit(&self, commit: &str) -> Result<bool> {
        Ok(self.git().resolve(commit).await?.is_some())
    }

    /// Lists the newest commits that were received, which the team can leave out of a bundle.
    pub async fn newest_commits(&self) -> Result<Vec<String>> {
        let args = [
            "for-each-ref",
            &format!("--count={MAX_KNOWN_COMMITS}"),
            "--sort=-committerdate",
            "--format=%(objectname)",
        ];
        let listing = self.git().run(&args).await?;
        Ok(listing.lines().map(str::to_owned).collect())
    }

    /// Adds the commits of a git bundle.
    pub async fn import(&self, bundle: &Path) -> Result<()> {
        let git = self.git();
        let commit = workspace::unbundle(&git, bundle).await?;

        // The ref is how `newest_commits` finds the commit again.
        let name = format!("refs/received/{commit}");
        git.run(&["update-ref", &name, &commit]).await?;
        debug!(commit, "added a bundle to the mirror");
        Ok(())
    }

    /// Lets the repository in `git_dir` use all of the mirror's objects without copying them.
    pub fn lend_objects_to(&self, git_dir: &Path) -> Result<()> {
        let objects = self.git_dir.join("objects");
        let alternates = git_dir.join("objects/info/alternates");
        std::fs::write(alternates, objects.as_os_str().as_encoded_bytes())?;
        Ok(())
    }

    fn git(&self) -> Git {
        Git::at(&self.git_dir)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_broken_mirror_is_not_one_that_lacks_the_commit() {
        let folder = tempfile::tempdir().unwrap();
        let mirror = Mirror::open(folder.path()).await.unwrap();
        let commit = "1".repeat(40);
        assert!(!mirror.has_commit(&commit).await.unwrap());

        std::fs::write(mirror.git_dir.join("config"), "[broken").unwrap();

        mirror.has_commit(&commit).await.unwrap_err();
    }
}
