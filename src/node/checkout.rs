//! A remote task's files. The agent sees an ordinary clone; checkpoints are committed through a second git
//! folder, so that its own `git diff` goes on showing what it has changed.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use crate::os::git::Git;
use crate::workspace::{self, Origin};

/// What a node has been sent of one team's repository.
pub struct Mirror(PathBuf);

impl Mirror {
    pub async fn open(folder: &Path) -> Result<Self> {
        let mirror = Self(folder.join("repository.git"));
        if !mirror.0.join("HEAD").exists() {
            Git::at(folder)
                .run(&["init", "--quiet", "--bare", "repository.git"])
                .await?;
        }
        Ok(mirror)
    }

    /// `None` if it has the commit; else the latest that it has.
    pub async fn lacking(&self, commit: &str) -> Result<Option<Vec<String>>> {
        let git = Git::at(&self.0);
        if git.commit_of(commit).await.is_some() {
            return Ok(None);
        }
        let latest = git
            .run(&[
                "for-each-ref",
                "--count=20",
                "--sort=-committerdate",
                "--format=%(objectname)",
            ])
            .await?;
        Ok(Some(latest.lines().map(str::to_owned).collect()))
    }

    pub async fn take(&self, bundle: &Path) -> Result<()> {
        let git = Git::at(&self.0);
        let commit = workspace::unbundle(&git, bundle).await?;
        Ok(git
            .run(&["update-ref", &format!("refs/received/{commit}"), &commit])
            .await
            .map(drop)?)
    }
}

pub struct Checkout {
    pub workspace: PathBuf,
    ledger: Git,
    latest: String,
}

impl Checkout {
    pub async fn create(
        folder: &Path,
        mirror: &Mirror,
        Origin {
            start,
            latest,
            prefix,
        }: &Origin,
    ) -> Result<Self> {
        let is_commit = |id: &String| id.bytes().all(|byte| byte.is_ascii_hexdigit());
        let root = folder.join("checkout");
        let workspace = workspace::resolve(&root, prefix);
        ensure!(
            is_commit(start) && is_commit(latest) && workspace.starts_with(&root),
            "the team named no commit or folder to work on"
        );
        for (name, kind, git_dir) in [
            ("checkout", "--quiet", "checkout/.git"),
            ("ledger.git", "--bare", "ledger.git"),
        ] {
            Git::at(folder).run(&["init", kind, name]).await?;
            std::fs::write(
                folder.join(git_dir).join("objects/info/alternates"),
                mirror.0.join("objects").as_os_str().as_encoded_bytes(),
            )?;
        }
        let ledger = Git::pinned(&root, &folder.join("ledger.git"), folder);
        ledger.run(&["read-tree", "--reset", "-u", latest]).await?;
        Git::at(&root).run(&["reset", "--quiet", start]).await?;
        std::fs::create_dir_all(&workspace)?;
        ensure!(
            workspace.canonicalize()? == workspace,
            "the workspace is a link in that commit"
        );
        Ok(Self {
            workspace,
            ledger: ledger.with_identity().await,
            latest: latest.clone(),
        })
    }

    /// Writes a bundle of what has changed since the last one, and says whether anything has.
    pub async fn checkpoint(&mut self, file: &Path, warn: impl Fn(String)) -> Result<bool> {
        let git = &self.ledger;
        self.open_nested_repositories().await?;
        if let Err(error) = git.stage_all(&[]).await {
            warn(format!(
                "some files cannot be sent back from the node: {error}"
            ));
        }
        if git
            .succeeds(&["diff", "--cached", "--quiet", &self.latest])
            .await
        {
            return Ok(false);
        }
        let commit = git
            .run(&[
                "commit-tree",
                "-p",
                &self.latest,
                "-m",
                "Checkpoint",
                &git.run(&["write-tree"]).await?,
            ])
            .await?;
        workspace::bundle(git, &commit, std::slice::from_ref(&self.latest), file).await?;
        self.latest = commit;
        Ok(true)
    }

    /// Git would record a repository within the checkout as a mere commit id, and its files would end with
    /// this node. It does look into a folder of which the index has an entry, and then drops that entry.
    async fn open_nested_repositories(&self) -> Result<()> {
        loop {
            let others = self
                .ledger
                .run(&["ls-files", "--others", "--exclude-standard", "-z"])
                .await?;
            let nested: Vec<&str> = others
                .split('\0')
                .filter(|path| path.ends_with('/'))
                .collect();
            if nested.is_empty() {
                return Ok(());
            }
            let empty = self.ledger.run(&["hash-object", "-w", "/dev/null"]).await?;
            for folder in nested {
                let entry = format!("100644,{empty},{folder}.swarm-entry");
                self.ledger
                    .run(&["update-index", "--add", "--replace", "--cacheinfo", &entry])
                    .await?;
            }
            // A name that is not UTF-8 would be listed for ever.
            if others.contains(char::REPLACEMENT_CHARACTER) {
                return Ok(());
            }
        }
    }
}
