//! A team's files: where they are, and how they are read and appended to.

mod journal;
mod jsonl;
mod mailbox;
mod paths;
mod syncer;
mod team_file;
mod transcript;

use std::io::{self, BufRead, Write};
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

pub use journal::JournalReader;
pub use jsonl::{Damage, Log, Reader};
pub use mailbox::{Mailbox, NewMail};
pub use paths::{Home, TeamDir, create_private};
pub use syncer::Syncer;
pub use team_file::TeamFile;
pub use transcript::TranscriptReader;

/// An I/O error that names the file and what was being done to it.
#[derive(Debug, thiserror::Error)]
#[error("cannot {action} {}: {cause}", path.display())]
pub struct FileError {
    action: &'static str,
    path: PathBuf,
    cause: io::Error,
}

pub type Result<T> = std::result::Result<T, FileError>;

pub trait IoContext<T> {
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

/// `None` in place of the error for a file that does not exist.
pub fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

/// Replaces a file so that a reader, or a crash, finds either the old content or the new.
pub fn replace(path: &Path, content: &[u8]) -> Result<()> {
    let mut draft =
        tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path)).io_context("write", path)?;
    draft
        .as_file_mut()
        .write_all(content)
        .io_context("write", path)?;
    draft.persist(path).map(drop).io_context("write", path)
}

/// Also where a command has left folders that cannot be written, as Go's module cache is.
pub fn remove_tree(root: &Path) -> io::Result<()> {
    std::fs::remove_dir_all(root).or_else(|_| {
        let folders = ignore::WalkBuilder::new(root)
            .standard_filters(false)
            .build()
            .flatten();
        for folder in folders.filter(|entry| entry.file_type().is_some_and(|kind| kind.is_dir())) {
            std::fs::set_permissions(
                folder.path(),
                std::os::unix::fs::PermissionsExt::from_mode(0o700),
            )?;
        }
        std::fs::remove_dir_all(root)
    })
}

pub fn write_json(path: &Path, value: &impl serde::Serialize) -> Result<()> {
    replace(
        path,
        (serde_json::to_string_pretty(value).io_context("write", path)? + "\n").as_bytes(),
    )
}

pub fn read_json<T: serde::de::DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let text = if_present(std::fs::read_to_string(path)).io_context("read", path)?;
    text.map(|text| {
        serde_json::from_str(text.trim_start_matches('\u{feff}')).io_context("read", path)
    })
    .transpose()
}

/// A text file that a person wrote, without its BOM and carriage returns; or `None` if there is none.
pub fn read_text(path: &Path, max_bytes: u64) -> Result<Option<String>> {
    let Some(about) = if_present(std::fs::metadata(path)).io_context("read", path)? else {
        return Ok(None);
    };
    if !about.is_file() || about.len() > max_bytes {
        let limit = format!("it must be a plain file of at most {} MiB", max_bytes >> 20);
        return Err(io::Error::other(limit)).io_context("read", path);
    }
    std::fs::read_to_string(path)
        .map(|text| {
            Some(
                text.trim_start_matches('\u{feff}')
                    .replace("\r\n", "\n")
                    .replace('\r', "\n"),
            )
        })
        .map_err(|error| match error.kind() {
            io::ErrorKind::InvalidData => {
                io::Error::other("it is not UTF-8 text; save it as UTF-8")
            }
            _ => error,
        })
        .io_context("read", path)
}

/// A short name for some bytes that stays the same from one release to the next.
pub fn fingerprint(bytes: &[u8]) -> String {
    short_hex(Sha256::new_with_prefix(bytes))
}

/// Of a file, or of all in a folder that git does not ignore; `None` for anything else. A word that
/// only happens to name a huge folder must not cost a walk through it, so that takes a relative path.
pub fn fingerprint_of_files(path: &Path) -> Option<String> {
    let mut files = Vec::from_iter(path.is_file().then(|| path.to_owned()));
    if path.is_relative() && path.is_dir() {
        let entries = ignore::WalkBuilder::new(path)
            .sort_by_file_name(Ord::cmp)
            .build()
            .flatten();
        files.extend(
            entries
                .map(ignore::DirEntry::into_path)
                .filter(|path| path.is_file()),
        );
    }
    let mut hash = files.first().map(|_| Sha256::new())?;
    for path in files {
        hash.update(path.as_os_str().as_encoded_bytes());
        let Ok(mut file) = std::fs::File::open(path).map(io::BufReader::new) else {
            continue;
        };
        while let read @ [_, ..] = file.fill_buf().ok()? {
            let length = read.len();
            hash.update(read);
            file.consume(length);
        }
    }
    Some(short_hex(hash))
}

fn short_hex(hash: Sha256) -> String {
    hash.finalize()[..12]
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect()
}
