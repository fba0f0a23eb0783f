//! How the files of a checkout differ from its last commit.

use std::path::PathBuf;

use crate::os::git::{Git, GitError, entries_of, path_from};

/// Each path is relative to the top of the checkout. A folder stands for all that is in it.
#[derive(Debug, Default, PartialEq)]
pub struct Status {
    /// The tracked files with changes, staged or not.
    pub edited: Vec<PathBuf>,
    pub untracked: Vec<PathBuf>,
    /// What a rule of git ignores. A folder is here only if a rule names the folder itself.
    pub ignored: Vec<PathBuf>,
}

impl Status {
    /// Asks git, which writes nothing for this and does not look into submodules.
    pub async fn of(git: &Git) -> Result<Self, GitError> {
        let args = [
            "--no-optional-locks",
            "status",
            "--porcelain",
            "-z",
            "--no-renames",
            "--ignore-submodules",
            "--untracked-files=normal",
            "--ignored=matching",
        ];
        Ok(Self::parse(&git.bytes(&args).await?))
    }

    fn parse(listing: &[u8]) -> Self {
        let mut status = Self::default();
        for entry in entries_of(listing) {
            let Some((code, path)) = entry.split_first_chunk::<3>() else {
                continue;
            };
            let paths = match code {
                b"!! " => &mut status.ignored,
                b"?? " => &mut status.untracked,
                _ => &mut status.edited,
            };
            paths.push(path_from(path.strip_suffix(b"/").unwrap_or(path)));
        }
        status
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_path_goes_by_its_code() {
        let status = Status::parse(b" M a b\0A  c\0?? new/\0!! deps/\0!! .env\0");

        let expected = Status {
            edited: vec!["a b".into(), "c".into()],
            untracked: vec!["new".into()],
            ignored: vec!["deps".into(), ".env".into()],
        };
        assert_eq!(status, expected);
    }
}
