//! Keeping a command from creating a path.
//!
//! Only what exists can be mounted read-only. So an empty folder stands at the path for as long as
//! any command needs it. Each of their keepers holds a shared lock on the folder, and the last one
//! removes it.

use std::fs::{self, DirBuilder, File, Metadata};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

/// This bit tells a placeholder from a folder of the user's, and has no effect on either.
const STICKY_BIT: u32 = 0o1000;

/// One keeper's claim on a placeholder.
pub struct Placeholder {
    path: PathBuf,
    folder: File,
}

impl Placeholder {
    /// Puts a placeholder at `path`, or shares the one that is there.
    ///
    /// It returns `None` if something else is there, or if nothing can be created there anyway.
    pub(super) fn hold(path: &Path) -> io::Result<Option<Self>> {
        // Another keeper may remove the folder between any two of these steps.
        loop {
            match DirBuilder::new().mode(STICKY_BIT | 0o755).create(path) {
                Err(error) if is_beyond_commands(&error) => return Ok(None),
                Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(error),
                _ => {}
            }
            match Self::share(path) {
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                shared => return shared,
            }
        }
    }

    fn share(path: &Path) -> io::Result<Option<Self>> {
        if !is_marked(&fs::symlink_metadata(path)?) {
            return Ok(None);
        }
        let folder = File::open(path)?;
        folder.lock_shared()?;
        if folder.metadata()?.ino() != fs::symlink_metadata(path)?.ino() {
            return Err(ErrorKind::NotFound.into());
        }
        let path = path.to_owned();
        Ok(Some(Self { path, folder }))
    }

    /// Removes the placeholder, unless another keeper holds it.
    pub(super) fn release(self) {
        if self.folder.try_lock().is_ok() {
            // This fails if the user has put files in the folder, which is then theirs.
            let _ = fs::remove_dir(&self.path);
        }
    }
}

/// Removes a placeholder that a keeper has left at `path` because it was killed.
pub fn remove_abandoned(path: &Path) {
    // One that stays does no harm, and the next keeper takes it over.
    if let Ok(Some(placeholder)) = Placeholder::share(path) {
        placeholder.release();
    }
}

/// Whether what is at `path` is a placeholder, and so stands for nothing.
pub fn is_at(path: &Path) -> bool {
    let is_empty = || fs::read_dir(path).is_ok_and(|mut entries| entries.next().is_none());
    fs::symlink_metadata(path).is_ok_and(|metadata| is_marked(&metadata)) && is_empty()
}

fn is_marked(metadata: &Metadata) -> bool {
    metadata.is_dir() && metadata.mode() & STICKY_BIT != 0
}

fn is_beyond_commands(error: &io::Error) -> bool {
    use ErrorKind::{NotADirectory, NotFound, PermissionDenied, ReadOnlyFilesystem};
    matches!(
        error.kind(),
        NotADirectory | NotFound | PermissionDenied | ReadOnlyFilesystem
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_holder_removes_a_placeholder() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("guarded");
        let first = Placeholder::hold(&path).unwrap().unwrap();
        let second = Placeholder::hold(&path).unwrap().unwrap();

        first.release();
        assert!(is_at(&path));
        second.release();
        assert!(!path.exists());
    }

    #[test]
    fn what_the_user_has_made_is_no_placeholder() {
        let folder = tempfile::tempdir().unwrap();
        let own = folder.path().join("own");
        fs::create_dir(&own).unwrap();
        assert!(Placeholder::hold(&own).unwrap().is_none());

        let filled = folder.path().join("filled");
        let placeholder = Placeholder::hold(&filled).unwrap().unwrap();
        fs::write(filled.join("config.toml"), "").unwrap();
        placeholder.release();
        assert!(filled.join("config.toml").exists());
        assert!(!is_at(&filled));
    }
}
