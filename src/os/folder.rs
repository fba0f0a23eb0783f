//! Looking quickly at the entries of a folder, without following a link.

use std::ffi::OsStr;
use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;

use rustix::fs::{Access, AtFlags, CWD, FileType, Mode, OFlags};

const NANOS_PER_SECOND: i64 = 1_000_000_000;

/// An open folder. To look at an entry through it is quicker than to go by the entry's whole path.
pub struct OpenFolder(OwnedFd);

/// What the system knows of an entry without reading it. Any change to the entry changes this.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stamp {
    pub kind: Kind,
    /// The permission bits.
    pub mode: u32,
    pub size: u64,
    /// When it last changed, in nanoseconds since the Unix epoch. No program can set this time.
    pub changed_at: i64,
    modified_at: i64,
    pub inode: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    File,
    Link,
    Folder,
}

impl OpenFolder {
    pub fn at(path: &Path) -> io::Result<Self> {
        let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
        Ok(Self(rustix::fs::openat(CWD, path, flags, Mode::empty())?))
    }

    pub fn subfolder(&self, name: &OsStr) -> io::Result<Self> {
        let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC | OFlags::NOFOLLOW;
        let folder = rustix::fs::openat(&self.0, name, flags, Mode::empty())?;
        Ok(Self(folder))
    }

    /// This is `None` if there is no such entry, or if it has no content, as a socket has none.
    // The types of these fields differ between processors.
    #[allow(clippy::unnecessary_cast)]
    pub fn stamp(&self, name: &OsStr) -> io::Result<Option<Stamp>> {
        let stat = match rustix::fs::statat(&self.0, name, AtFlags::SYMLINK_NOFOLLOW) {
            Ok(stat) => stat,
            Err(rustix::io::Errno::NOENT) => return Ok(None),
            Err(error) => return Err(error.into()),
        };
        let kind = match FileType::from_raw_mode(stat.st_mode) {
            FileType::RegularFile => Kind::File,
            FileType::Symlink => Kind::Link,
            FileType::Directory => Kind::Folder,
            _ => return Ok(None),
        };
        Ok(Some(Stamp {
            kind,
            mode: stat.st_mode & 0o7777,
            size: stat.st_size as u64,
            changed_at: nanos(stat.st_ctime as i64, stat.st_ctime_nsec as i64),
            modified_at: nanos(stat.st_mtime as i64, stat.st_mtime_nsec as i64),
            inode: stat.st_ino as u64,
        }))
    }
}

impl Stamp {
    /// Whether a change after `now` would give another stamp. A file system's clock moves in ticks,
    /// and two changes within one tick get the same time.
    pub fn is_settled(&self, now: i64) -> bool {
        let has_whole_seconds = self.changed_at % NANOS_PER_SECOND == 0;
        let tick = if has_whole_seconds {
            2 * NANOS_PER_SECOND
        } else {
            NANOS_PER_SECOND / 50
        };
        self.changed_at.abs_diff(now) > tick as u64
    }
}

/// The stamp of what is at a real path. A path that leads through a link or a file has nothing.
pub fn stamp_at(path: &Path) -> io::Result<Option<Stamp>> {
    let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else {
        return Ok(None);
    };
    let mut folder = OpenFolder::at(Path::new("/"))?;
    for part in parent.iter().skip(1) {
        if folder.stamp(part)?.is_none_or(|it| it.kind != Kind::Folder) {
            return Ok(None);
        }
        folder = folder.subfolder(part)?;
    }
    folder.stamp(name)
}

/// Whether this process may add to a folder, and remove from it.
pub fn is_writable(folder: &Path) -> bool {
    rustix::fs::access(folder, Access::WRITE_OK | Access::EXEC_OK).is_ok()
}

/// The time now, as a [`Stamp`] has it.
pub fn now() -> i64 {
    (super::wall_clock() as i64).saturating_mul(NANOS_PER_SECOND / 1000)
}

fn nanos(seconds: i64, nanos: i64) -> i64 {
    seconds
        .saturating_mul(NANOS_PER_SECOND)
        .saturating_add(nanos)
}
