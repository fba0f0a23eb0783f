//! File operations that the standard library lacks, or that differ between systems.

use std::ffi::{OsStr, OsString};
use std::fs::{self, DirBuilder, File};
use std::io::{self, Seek, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use bytes::Bytes;
use memmap2::Mmap;
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::libc;
use rustix::fs::{
    CWD, Dir, MemfdFlags, Mode, OFlags, ResolveFlags, XattrFlags, fgetxattr, flistxattr, fsetxattr,
    memfd_create, open, openat2,
};
use rustix::io::Errno;
use tempfile::TempDir;
use tracing::{debug, trace};

use super::user_id;

/// The flag with which a file is not opened if it is a symbolic link.
pub const NO_FOLLOW: i32 = libc::O_NOFOLLOW;

/// The kernel's limit on the list of a file's extended attributes, and on the value of each.
const MAX_ATTRIBUTE_BYTES: usize = 64 << 10;

/// How many components `/proc/PID/fd/NUMBER` has.
const HELD_FOLDER_COMPONENTS: usize = 5;

/// Whether a real path lies where the kernel shows a process, such as its environment and memory.
pub fn is_process_entry(path: &Path) -> bool {
    let Ok(entry) = path.strip_prefix("/proc") else {
        return false;
    };
    let first_byte = entry.as_os_str().as_encoded_bytes().first();
    first_byte.is_some_and(u8::is_ascii_digit)
}

/// Gives `None` for a file that does not exist. Every other error stays an error.
pub fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error),
    }
}

/// A path that leads to this very folder, wherever it is moved, for as long as it is open.
pub fn path_through(folder: &File) -> PathBuf {
    PathBuf::from(format!("/proc/self/fd/{}", folder.as_raw_fd()))
}

/// A file that holds `content` and needs no room on any disk, ready to be read.
pub(super) fn file_in_memory(content: &[u8]) -> io::Result<File> {
    let mut file = File::from(memfd_create("swarm", MemfdFlags::CLOEXEC)?);
    file.write_all(content)?;
    file.rewind()?;
    Ok(file)
}

/// A copy of `content` that takes room on the disk of `folder`, and memory only while it is read.
#[allow(unsafe_code)]
pub fn bytes_on_disk(content: &[u8], folder: &Path) -> io::Result<Bytes> {
    let mut file = tempfile::tempfile_in(folder)?;
    file.write_all(content)?;
    // SAFETY: The file has no name and is closed here, so nothing can change or shorten it.
    let mapped = unsafe { Mmap::map(&file) }?;
    Ok(Bytes::from_owner(mapped))
}

/// A temporary folder that needs no room on any disk, where the system has such a place.
pub fn folder_in_memory() -> io::Result<TempDir> {
    tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir())
}

/// Stops reads of `file` from updating its access time, which saves a write to its inode.
///
/// The file must have been opened to append. The call sets all of its status flags at once, and
/// takes that one for granted to save asking for them.
pub fn skip_access_times(file: &File) {
    let flags = OFlag::O_APPEND | OFlag::O_NOATIME;
    // Only the file's owner may ask for this. Anyone else goes without the saving.
    if let Err(error) = fcntl(file, FcntlArg::F_SETFL(flags)) {
        trace!(%error, "the file keeps its access times");
    }
}

/// Asks the kernel to begin writing `file` to the disk, and does not wait.
///
/// This is only a hint. Whoever needs the file on the disk must still sync it, and hears of any
/// failure then.
#[allow(unsafe_code)]
pub fn start_writing_back(file: &File) {
    // SAFETY: The call touches no memory, and the descriptor is open.
    unsafe { libc::sync_file_range(file.as_raw_fd(), 0, 0, libc::SYNC_FILE_RANGE_WRITE) };
}

/// Gives one file the extended attributes of another, among which are its access control lists.
pub fn copy_extended_attributes(from: &File, to: &File) -> io::Result<()> {
    let mut names = vec![0; MAX_ATTRIBUTE_BYTES];
    match flistxattr(from, &mut names[..]) {
        Ok(length) => names.truncate(length),
        Err(Errno::NOTSUP) => return Ok(()),
        Err(error) => return Err(error.into()),
    }

    for name in names
        .split(|&byte| byte == 0)
        .filter(|name| !name.is_empty())
    {
        let mut value = vec![0; MAX_ATTRIBUTE_BYTES];
        let length = fgetxattr(from, name, &mut value[..])?;
        match fsetxattr(to, name, &value[..length], XattrFlags::empty()) {
            Ok(()) => {}
            // The system sets these itself, and may let nobody else do so.
            Err(error) if name.starts_with(b"security.") => {
                debug!(%error, "a security label is not copied");
            }
            Err(error) => return Err(error.into()),
        }
    }
    Ok(())
}

/// Opens a real path to read, unless a command has put a link in its way since it was judged.
pub fn open_exactly(real_path: &Path) -> io::Result<File> {
    match open_without_links(real_path, OFlags::RDONLY) {
        Ok(descriptor) => Ok(File::from(descriptor)),
        Err(Errno::LOOP) => Err(io::Error::other("it was moved while it was being opened")),
        Err(error) => Err(error.into()),
    }
}

/// Whether one look shows that `path` exists and that no part of it is a symbolic link.
///
/// False proves nothing: the caller must then look at the parts one by one.
pub fn exists_without_links(path: &Path) -> bool {
    open_without_links(path, OFlags::PATH).is_ok()
}

/// The names in a folder that begin with a dot.
///
/// Every worker calls this. `read_dir` would take a buffer of 32 KB, and leave its heap that much
/// larger.
pub fn dot_files_in(folder: &Path) -> io::Result<Vec<OsString>> {
    let folder = open(folder, OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?;
    let mut names = Vec::new();
    for entry in Dir::new(folder)? {
        let entry = entry?;
        let name = entry.file_name().to_bytes();
        if name.starts_with(b".") {
            names.push(OsStr::from_bytes(name).to_owned());
        }
    }
    Ok(names)
}

fn open_without_links(path: &Path, flags: OFlags) -> Result<OwnedFd, Errno> {
    let flags = flags | OFlags::CLOEXEC;
    let Some((held_folder, rest)) = split_at_held_folder(path) else {
        return openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS);
    };
    let folder = open(held_folder, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
    openat2(
        folder,
        rest,
        flags,
        Mode::empty(),
        ResolveFlags::NO_SYMLINKS,
    )
}

/// Splits a path that leads through a folder which a process holds open, as those into a team's
/// namespaces do. Its start, `/proc/PID/fd/NUMBER`, is a link that no command can change.
fn split_at_held_folder(path: &Path) -> Option<(&Path, &Path)> {
    if !is_process_entry(path) {
        return None;
    }
    let is_held_folder = |above: &&Path| above.components().count() == HELD_FOLDER_COMPONENTS;
    let held_folder = path.ancestors().find(is_held_folder)?;
    Some((held_folder, path.strip_prefix(held_folder).ok()?))
}

/// Makes a folder that only this user can enter, and fails if another user has made it first, as
/// they can under `/tmp`.
pub fn create_own_folder(folder: &Path) -> io::Result<()> {
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(folder)?;

    if fs::symlink_metadata(folder)?.uid() != user_id() {
        let message = format!(
            "{} belongs to another user; have its owner or root remove it",
            folder.display()
        );
        return Err(io::Error::other(message));
    }
    Ok(())
}

/// Whether two looks were at the same file, under whatever names.
pub fn is_same_file(one: &std::fs::Metadata, other: &std::fs::Metadata) -> bool {
    (one.dev(), one.ino()) == (other.dev(), other.ino())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_numbered_entries_of_proc_are_processes() {
        assert!(is_process_entry(Path::new("/proc/12/environ")));
        assert!(!is_process_entry(Path::new("/proc/cpuinfo")));
        assert!(!is_process_entry(Path::new("/proc")));
        assert!(!is_process_entry(Path::new("/process/12")));
    }

    #[test]
    fn a_path_through_a_folder_follows_it_when_it_moves() {
        let root = tempfile::tempdir().unwrap();
        let before = root.path().join("before");
        fs::create_dir(&before).unwrap();
        let folder = File::open(&before).unwrap();

        fs::rename(&before, root.path().join("after")).unwrap();
        fs::write(path_through(&folder).join("file"), "").unwrap();

        assert!(root.path().join("after/file").exists());
    }

    #[test]
    fn bytes_on_disk_leave_no_file_and_outlast_their_folder() {
        let folder = tempfile::tempdir().unwrap();

        let bytes = bytes_on_disk(b"kept", folder.path()).unwrap();
        fs::remove_dir(&folder).unwrap();

        assert_eq!(bytes, "kept");
    }

    #[test]
    fn a_file_that_skips_access_times_still_appends() {
        let log = tempfile::NamedTempFile::new().unwrap();
        fs::write(&log, "first ").unwrap();
        let mut file = File::options().append(true).open(&log).unwrap();

        skip_access_times(&file);
        file.write_all(b"second").unwrap();

        assert_eq!(fs::read_to_string(&log).unwrap(), "first second");
    }

    #[test]
    fn a_path_with_a_link_is_not_opened() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        let file = root.join("file");
        let link = root.join("link");
        fs::write(&file, "").unwrap();
        std::os::unix::fs::symlink(&file, &link).unwrap();

        assert!(exists_without_links(&file));
        assert!(!exists_without_links(&link));
        open_exactly(&file).unwrap();
        let error = open_exactly(&link).unwrap_err();
        assert_eq!(error.to_string(), "it was moved while it was being opened");
    }
}
