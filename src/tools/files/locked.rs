//! Replacing a file's content, and nothing else about the file.

use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use tracing::debug;

use crate::os::fs::{NO_FOLLOW, copy_extended_attributes, open_exactly, path_through};
use crate::store::if_present;
use crate::workspace::draft;

/// The mode of a new file before the umask takes its part, as any program would create it.
const NEW_FILE_MODE: u32 = 0o666;

const MAX_FILE_MIB: u64 = 64;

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

/// What a file holds at one moment.
pub struct Snapshot {
    pub content: Vec<u8>,
    pub metadata: Metadata,
}

impl LockedFile {
    /// The largest file that can be changed.
    pub const MAX_BYTES: usize = (MAX_FILE_MIB as usize) << 20;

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

    /// Reads the file, if there is one.
    pub fn read(&self) -> io::Result<Option<Snapshot>> {
        let Some(file) = self.open_existing()? else {
            return Ok(None);
        };
        let metadata = file.metadata()?;
        if metadata.len() > Self::MAX_BYTES as u64 {
            return Err(Self::too_large());
        }

        let mut content = Vec::new();
        (&file).read_to_end(&mut content)?;
        Ok(Some(Snapshot { content, metadata }))
    }

    /// The error for content of more than [`Self::MAX_BYTES`].
    pub fn too_large() -> io::Error {
        io::Error::other(format!(
            "the file tools change files of up to {MAX_FILE_MIB} MiB. Use Bash"
        ))
    }

    /// Gives the file new content for the tool call `call`, and returns its metadata after that.
    ///
    /// This is one step, so that a kill leaves the old content or the new. Only a file with several
    /// names is written in place, since a new file would have just one of them.
    pub fn replace(&self, content: &[u8], call: &str) -> io::Result<Metadata> {
        let old = self.open_existing()?;
        if let Some(old) = &old
            && old.metadata()?.nlink() > 1
        {
            return overwrite(old, content);
        }

        let mut draft = tempfile::Builder::new()
            .prefix(&draft::name(call))
            .rand_bytes(0)
            .permissions(Permissions::from_mode(NEW_FILE_MODE))
            .tempfile_in(self.path.parent().unwrap_or(&self.path))?;
        draft.as_file_mut().write_all(content)?;
        if let Some(old) = &old {
            copy_attributes(old, draft.as_file())?;
        }
        draft.persist(&self.path)?.metadata()
    }

    /// Opens the file to read and to write. That fails for one that is read-only, which a rename
    /// would replace all the same.
    fn open_existing(&self) -> io::Result<Option<File>> {
        let Some(metadata) = if_present(fs::symlink_metadata(&self.path))? else {
            return Ok(None);
        };
        if !metadata.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }

        let mut options = File::options();
        options.read(true).write(true).custom_flags(NO_FOLLOW);
        options.open(&self.path).map(Some)
    }
}

fn overwrite(mut file: &File, content: &[u8]) -> io::Result<Metadata> {
    file.write_all(content)?;
    file.set_len(content.len() as u64)?;
    file.metadata()
}

fn copy_attributes(old: &File, new: &File) -> io::Result<()> {
    let metadata = old.metadata()?;
    // Only root may give a file away. For anyone else it is already theirs, or becomes so.
    if let Err(error) = fchown(new, Some(metadata.uid()), Some(metadata.gid())) {
        debug!(%error, "a replaced file changes its owner");
    }
    copy_extended_attributes(old, new)?;
    new.set_permissions(metadata.permissions())
}
