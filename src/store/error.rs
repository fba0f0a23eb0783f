//! I/O errors that say which file they are about.

use std::io;
use std::path::{Path, PathBuf};

/// An I/O error that names the file and what was being done to it.
#[derive(Debug, thiserror::Error)]
#[error("cannot {action} {}: {cause}", path.display())]
pub struct FileError {
    action: &'static str,
    path: PathBuf,
    cause: io::Error,
}

impl FileError {
    /// What went wrong, for a message that names the file itself.
    pub fn cause(&self) -> &io::Error {
        &self.cause
    }
}

pub type Result<T> = std::result::Result<T, FileError>;

/// Turns an I/O error into a [`FileError`].
pub trait IoContext<T> {
    /// `action` is a verb that can follow "cannot", such as "read".
    fn io_context(self, action: &'static str, path: &Path) -> Result<T>;
}

impl<T, E: Into<io::Error>> IoContext<T> for std::result::Result<T, E> {
    fn io_context(self, action: &'static str, path: &Path) -> Result<T> {
        self.map_err(|cause| FileError {
            action,
            path: path.to_owned(),
            cause: cause.into(),
        })
    }
}
