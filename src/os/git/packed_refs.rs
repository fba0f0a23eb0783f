//! Removing the lock on a repository's packed refs that one of our gits has left when it was killed.
//!
//! Git takes that lock to delete any ref, as each reset and commit does. While it is there, the user
//! cannot delete a branch either.
//!
//! The lock does not say whose it is. So each git that may take it has a *note* while it runs: a
//! file with the lock's path, which is itself locked for as long as that git lives.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use tempfile::{NamedTempFile, TempPath};
use tracing::{debug, warn};

use super::{Git, GitError, output_of, stdout_of};
use crate::os::fs::if_present;
use crate::os::process;

const LOCKING_COMMANDS: [&str; 5] = ["branch", "checkout", "commit", "reset", "update-ref"];

/// A git that lives holds the lock for a moment. Git itself waits only a second for it.
const STALE_AFTER: Duration = Duration::from_secs(3);

/// Whether git may take the lock when it is run with these arguments.
pub(super) fn may_lock(args: &[impl AsRef<OsStr>]) -> bool {
    let command = args.first().and_then(|word| word.as_ref().to_str());
    command.is_some_and(|command| LOCKING_COMMANDS.contains(&command))
}

impl Git {
    /// Runs git with a note in the folder `notes`, after the lock of any earlier git is removed.
    pub(super) async fn bytes_with_note(
        &self,
        args: &[impl AsRef<OsStr>],
        notes: &Path,
    ) -> Result<Vec<u8>, GitError> {
        let find_lock = [
            "rev-parse",
            "--path-format=absolute",
            "--git-path",
            "packed-refs.lock",
        ];
        let lock = self.path(&find_lock).await?;
        if let Err(error) = remove_locks_of_killed_gits(notes).await {
            warn!(%error, "a lock that a killed git has left may still be there");
        }

        // A full disk has no room for a note, and must not keep a branch from being deleted.
        let (file, mut note) = match write_note(notes, &lock) {
            Ok(written) => written,
            Err(error) => {
                warn!(%error, "git runs without a note");
                return self.bytes(args).await;
            }
        };
        let mut command = self.command(args);
        process::pass_on(&mut command, Arc::new(file));

        // The note stays unless git is known to have ended by itself.
        note.disable_cleanup(true);
        let output = output_of(&mut command).await?;
        note.disable_cleanup(output.status.code().is_none());
        stdout_of(output)
    }
}

/// Goes through the folder `notes`, and removes what the gits that have died have left.
pub async fn remove_locks_of_killed_gits(notes: &Path) -> io::Result<()> {
    let Some(entries) = if_present(fs::read_dir(notes))? else {
        return Ok(());
    };
    for entry in entries {
        let note = entry?.path();
        if let Some((lock, began)) = read_note_of_dead_git(&note)? {
            remove_if_stale(&lock, began).await?;
            if_present(fs::remove_file(&note))?;
        }
    }
    Ok(())
}

fn write_note(notes: &Path, lock: &Path) -> io::Result<(File, TempPath)> {
    if let Err(error) = fs::create_dir(notes)
        && error.kind() != ErrorKind::AlreadyExists
    {
        return Err(error);
    }
    let (mut file, path) = NamedTempFile::new_in(notes)?.into_parts();
    file.lock()?;
    file.write_all(lock.as_os_str().as_bytes())?;
    Ok((file, path))
}

/// The lock that a note names, and when its git began. It is `None` while that git lives.
fn read_note_of_dead_git(note: &Path) -> io::Result<Option<(PathBuf, SystemTime)>> {
    let Some(mut file) = if_present(File::open(note))? else {
        return Ok(None);
    };
    match file.try_lock_shared() {
        Ok(()) => {}
        Err(TryLockError::WouldBlock) => return Ok(None),
        Err(TryLockError::Error(error)) => return Err(error),
    }

    let mut lock = Vec::new();
    file.read_to_end(&mut lock)?;
    // An empty note is one that its writer is about to lock.
    if lock.is_empty() {
        return Ok(None);
    }
    let began = file.metadata()?.modified()?;
    Ok(Some((OsString::from_vec(lock).into(), began)))
}

/// Removes a lock that was made after a git `began`, unless somebody is seen to be at work with it.
async fn remove_if_stale(lock: &Path, began: SystemTime) -> io::Result<()> {
    // Whoever has the lock writes the new list of refs to this file.
    let draft = lock.with_extension("new");
    let changed_at = |path: &Path| if_present(path.metadata().and_then(|it| it.modified()));

    let (Some(locked_at), drafted_at) = (changed_at(lock)?, changed_at(&draft)?) else {
        return Ok(());
    };
    if locked_at < began {
        return Ok(());
    }
    tokio::time::sleep(STALE_AFTER).await;
    if changed_at(lock)? != Some(locked_at) || changed_at(&draft)? != drafted_at {
        return Ok(());
    }

    debug!(lock = %lock.display(), "removing the lock of a git that was killed");
    if_present(fs::remove_file(&draft))?;
    if_present(fs::remove_file(lock))?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use tempfile::TempDir;

    use super::*;

    /// A repository with the branches `first` and `second`.
    struct Scene {
        folder: TempDir,
        git: Git,
    }

    impl Scene {
        async fn new() -> Self {
            let folder = tempfile::tempdir().unwrap();
            let plain = Git::at(folder.path());
            plain.run(&["init"]).await.unwrap();
            let git = plain.with_notes_in(folder.path().join("notes"));
            let commit = ["commit", "--allow-empty", "--message", "Begin"];
            git.with_identity().await.run(&commit).await.unwrap();
            for branch in ["first", "second"] {
                git.run(&["branch", branch]).await.unwrap();
            }
            Self { folder, git }
        }

        fn path(&self, name: &str) -> PathBuf {
            self.folder.path().join(name)
        }

        /// Has git killed by a hook, which it runs while it holds all its locks.
        async fn kill_a_git(&self) {
            let hook = self.path("reference-transaction");
            let script = "#!/bin/sh\nif [ \"$1\" = prepared ]; then kill -9 $PPID; fi\n";
            // A shell writes it, since a file that this process has had open may be busy.
            let write = ["-c", "printf %s \"$1\" > \"$0\"", hook.to_str().unwrap()];
            let mut shell = std::process::Command::new("sh");
            assert!(shell.args(write).arg(script).status().unwrap().success());
            fs::set_permissions(&hook, fs::Permissions::from_mode(0o700)).unwrap();

            let hooks = self.folder.path().to_str().unwrap();
            let doomed = self.git.with_setting("core.hooksPath", hooks);
            delete(&doomed, "first").await.unwrap_err();
            assert!(self.path(LOCK).exists());

            // The hook, and any process that another test is starting, may still have the note open.
            for note in fs::read_dir(self.path("notes")).unwrap() {
                File::open(note.unwrap().path()).unwrap().lock().unwrap();
            }
        }
    }

    const LOCK: &str = ".git/packed-refs.lock";

    async fn delete(git: &Git, branch: &str) -> Result<String, GitError> {
        git.run(&["update-ref", "-d", &format!("refs/heads/{branch}")])
            .await
    }

    #[tokio::test]
    async fn the_lock_of_a_killed_git_is_removed_for_the_next() {
        let scene = Scene::new().await;
        scene.kill_a_git().await;

        delete(&scene.git, "second").await.unwrap();

        assert!(!scene.path(LOCK).exists());
        assert_eq!(fs::read_dir(scene.path("notes")).unwrap().count(), 0);
    }

    #[tokio::test]
    async fn a_lock_stays_if_no_git_was_killed() {
        let scene = Scene::new().await;
        File::create(scene.path(LOCK)).unwrap();

        for _ in 0..2 {
            delete(&scene.git, "second").await.unwrap_err();
        }

        assert!(scene.path(LOCK).exists());
    }

    #[tokio::test]
    async fn a_lock_that_is_older_than_the_killed_git_stays() {
        let scene = Scene::new().await;
        scene.kill_a_git().await;
        let lock = File::open(scene.path(LOCK)).unwrap();
        lock.set_modified(SystemTime::UNIX_EPOCH).unwrap();

        let notes = scene.path("notes");
        remove_locks_of_killed_gits(&notes).await.unwrap();

        assert!(scene.path(LOCK).exists());
        assert_eq!(fs::read_dir(notes).unwrap().count(), 0);
    }
}
