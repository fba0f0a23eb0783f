//! What the file tools share: opening, replacing and finding files.
//!
//! The paths that these functions take are real ones, which `Access` has judged.

use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobMatcher};
use ignore::{DirEntry, WalkBuilder};
use tracing::debug;

use crate::os::fs::{open_exactly, path_through};
use crate::store::if_present;
use crate::workspace::Access;

/// The mode of a new file before the umask takes its part, as any program would create it.
const NEW_FILE_MODE: u32 = 0o666;

/// A path as a model should write it: relative to the working folder if it lies below that.
pub fn display_path(folder: &Path, path: &Path) -> String {
    match path.strip_prefix(folder) {
        Ok(relative) if relative != Path::new("") => relative.display().to_string(),
        _ => path.display().to_string(),
    }
}

/// Opens a regular file for reading. Pipes and devices are refused, as they could block for ever.
/// Errors name the file by `given`, the path that the model wrote.
pub fn open(path: &Path, given: &str) -> Result<File, String> {
    let cannot_open = |error: io::Error| format!("Cannot open {given}: {error}");
    let Some(metadata) = if_present(fs::metadata(path)).map_err(cannot_open)? else {
        return Err(format!(
            "{given} does not exist. Use Glob to find the right path."
        ));
    };
    if metadata.is_dir() {
        return Err(format!("{given} is a folder. Use Glob to list its files."));
    }
    if !metadata.is_file() {
        return Err(format!("{given} is not a regular file."));
    }
    open_exactly(path).map_err(cannot_open)
}

/// The right to replace one file, which need not exist yet.
///
/// It keeps other agents' file tools out of the file's folder until it is dropped, so that two
/// edits of one file cannot undo each other.
pub struct LockedFile {
    /// The open folder, which holds the lock.
    _folder: File,
    /// A path to the file that leads through that very folder, even if it has been moved since.
    path: PathBuf,
}

impl LockedFile {
    /// Waits for the lock on the folder of a file.
    pub fn lock(path: &Path) -> io::Result<Self> {
        let folder = open_exactly(path.parent().unwrap_or(path))?;
        if let Err(error) = folder.lock() {
            debug!(path = %path.display(), %error, "the file system has no locks; going without");
        }
        Ok(Self {
            path: path_through(&folder).join(path.file_name().unwrap_or_default()),
            _folder: folder,
        })
    }

    /// Replaces the file in one step, so that a kill leaves the old content or the new.
    pub fn replace(&self, content: &[u8]) -> io::Result<()> {
        let old = if_present(fs::symlink_metadata(&self.path))?;
        if let Some(old) = &old {
            if !old.is_file() {
                return Err(io::Error::other("it is not a regular file"));
            }
            // A rename would go through even where the file itself is read-only.
            File::options().write(true).open(&self.path)?;
        }

        let mut draft = tempfile::Builder::new()
            .prefix(".swarm-")
            .permissions(Permissions::from_mode(NEW_FILE_MODE))
            .tempfile_in(self.path.parent().unwrap_or(&self.path))?;
        draft.as_file_mut().write_all(content)?;
        if let Some(old) = &old {
            copy_owner_and_mode(old, draft.as_file())?;
        }
        draft.persist(&self.path)?;
        Ok(())
    }
}

fn copy_owner_and_mode(old: &Metadata, new: &File) -> io::Result<()> {
    // Only root may give a file away. For anyone else it is already theirs, or becomes so.
    if let Err(error) = fchown(new, Some(old.uid()), Some(old.gid())) {
        debug!(%error, "a replaced file changes its owner");
    }
    new.set_permissions(old.permissions())
}

/// Compiles a glob over relative paths. One without a `/` matches at any depth.
pub fn compile_glob(pattern: &str) -> Result<GlobMatcher, String> {
    let anchored = if pattern.contains('/') {
        pattern.trim_start_matches("./").to_owned()
    } else {
        format!("**/{pattern}")
    };
    match GlobBuilder::new(&anchored).literal_separator(true).build() {
        Ok(glob) => Ok(glob.compile_matcher()),
        Err(error) => Err(error.to_string()),
    }
}

/// The files under `root` that may be read, in order, without those that git ignores.
pub fn walk<'a>(
    root: &Path,
    access: &'a Access,
) -> Result<impl Iterator<Item = PathBuf> + use<'a>, String> {
    if let Err(error) = fs::metadata(root) {
        return Err(format!("Cannot search {}: {error}", root.display()));
    }
    let entries = WalkBuilder::new(root)
        .hidden(false)
        .require_git(false)
        .sort_by_file_name(Ord::cmp)
        .filter_entry(|entry| entry.file_name() != ".git")
        .build();
    Ok(entries.filter_map(|entry| readable_file(entry, access)))
}

/// The path of an entry, if it is a file that the agent may read.
fn readable_file(entry: Result<DirEntry, ignore::Error>, access: &Access) -> Option<PathBuf> {
    let entry = match entry {
        Ok(entry) => entry,
        Err(error) => {
            // One folder that cannot be listed must not fail the search of all the others.
            debug!(%error, "a search skips what it cannot list");
            return None;
        }
    };

    // Only a link needs to be resolved; any other entry's path is real already.
    let may_be_read = if entry.path_is_symlink() {
        access.readable(&entry.path().to_string_lossy()).is_ok()
    } else {
        access.refusal_to_read(entry.path()).is_none()
    };
    if !may_be_read || !entry.path().is_file() {
        return None;
    }
    Some(entry.into_path())
}
