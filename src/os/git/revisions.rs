//! Looking up commits and refs, so that a damaged one is never taken for one that is absent.

use super::{Git, GitError, answer_of, output_of, trimmed_text};

/// How many hexadecimal digits an object's id has, with SHA-1 and with SHA-256.
const FULL_ID_LENGTHS: [usize; 2] = [40, 64];

impl Git {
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
}

fn is_full_id(revision: &str) -> bool {
    FULL_ID_LENGTHS.contains(&revision.len())
        && revision.bytes().all(|byte| byte.is_ascii_hexdigit())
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
