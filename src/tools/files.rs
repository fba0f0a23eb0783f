//! What the file tools share.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobMatcher};

use super::Outcome;
use crate::workspace::{Access, open_exactly};

/// A path as a model should write it.
pub fn shown(workspace: &Path, path: &Path) -> String {
    path.strip_prefix(workspace)
        .ok()
        .filter(|inner| *inner != Path::new(""))
        .unwrap_or(path)
        .display()
        .to_string()
}

/// Refuses folders, and pipes and devices, which could block for ever.
pub fn open(path: &Path, as_given: &str) -> Outcome<File> {
    match fs::metadata(path) {
        Ok(about) if about.is_dir() => Err(format!(
            "{as_given} is a folder. Use Glob to list its files."
        )),
        Ok(about) if !about.is_file() => Err(format!("{as_given} is not a regular file.")),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Err(format!(
            "{as_given} does not exist. Use Glob to find the right path."
        )),
        _ => open_exactly(path).map_err(|error| format!("Cannot open {as_given}: {error}")),
    }
}

/// Keeps other agents' file tools out of a folder until it is dropped, so that two edits of one
/// file cannot undo each other. Also returns a path to the file that leads through that very folder.
pub fn hold_folder_of(path: &Path) -> io::Result<(File, PathBuf)> {
    let folder = open_exactly(path.parent().unwrap_or(path))?;
    let handle = PathBuf::from(format!("/proc/self/fd/{}", folder.as_raw_fd()));
    // A file system without locks goes without.
    let _ = folder.lock();
    Ok((folder, handle.join(path.file_name().unwrap_or_default())))
}

/// Replaces a file in one step, so that a kill leaves the old content or the new.
pub fn replace(path: &Path, content: &[u8]) -> io::Result<()> {
    let old = crate::store::if_present(fs::symlink_metadata(path))?;
    if old.as_ref().is_some_and(|old| !old.is_file()) {
        return Err(io::Error::other("it is not a regular file"));
    }
    if old.is_some() {
        // A rename would go through even where the file itself is read-only.
        File::options().write(true).open(path)?;
    }
    let mut builder = tempfile::Builder::new();
    let folder = path.parent().unwrap_or(path);
    let mut draft = builder
        .prefix(".swarm-")
        .permissions(fs::Permissions::from_mode(0o666))
        .tempfile_in(folder)?;
    draft.as_file_mut().write_all(content)?;
    if let Some(old) = old {
        // Only root may give a file away; for anyone else it is already theirs, or becomes so.
        let _ = std::os::unix::fs::fchown(draft.as_file(), Some(old.uid()), Some(old.gid()));
        draft.as_file().set_permissions(old.permissions())?;
    }
    draft.persist(path).map(drop).map_err(|failed| failed.error)
}

/// A pattern without a `/` matches at any depth.
pub fn matcher(pattern: &str) -> Outcome<GlobMatcher> {
    let anchored = if pattern.contains('/') {
        pattern.trim_start_matches("./").to_owned()
    } else {
        format!("**/{pattern}")
    };
    let glob = GlobBuilder::new(&anchored)
        .literal_separator(true)
        .build()
        .map_err(|error| error.to_string())?;
    Ok(glob.compile_matcher())
}

/// The files under `root` that may be read, in order, without those that git ignores.
pub fn walk<'a>(
    root: &Path,
    access: &'a Access,
) -> Outcome<impl Iterator<Item = PathBuf> + use<'a>> {
    fs::metadata(root).map_err(|error| format!("Cannot search {}: {error}", root.display()))?;
    let mut walker = ignore::WalkBuilder::new(root);
    walker
        .hidden(false)
        .require_git(false)
        .sort_by_file_name(Ord::cmp)
        .filter_entry(|entry| entry.file_name() != ".git");
    let may_be_read = |entry: &ignore::DirEntry| match entry.path_is_symlink() {
        true => access.readable(&entry.path().to_string_lossy()).is_ok(),
        false => access.refusal_to_read(entry.path()).is_none(),
    };
    Ok(walker
        .build()
        .flatten()
        .filter(may_be_read)
        .map(ignore::DirEntry::into_path)
        .filter(|path| path.is_file()))
}
