//! Paths with their symbolic links followed.

use std::fs::{self, File};
use std::io;
use std::os::fd::OwnedFd;
use std::path::{Component, Path, PathBuf};

use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2};
use rustix::io::Errno;

const MAX_LINKS: u32 = 40;

/// The real place of a path, whether or not it exists yet. `folder` must be a real place itself.
pub fn resolve(folder: &Path, path: impl AsRef<Path>) -> PathBuf {
    let path = expand_home(path.as_ref());
    follow(
        folder.to_owned(),
        path.strip_prefix(folder).unwrap_or(&path),
        &mut { MAX_LINKS },
    )
}

/// The same, with the links left as they are.
pub fn as_written(folder: &Path, path: &str) -> PathBuf {
    follow(folder.to_owned(), &expand_home(path.as_ref()), &mut 0)
}

fn expand_home(path: &Path) -> PathBuf {
    let in_home = path
        .strip_prefix("~")
        .ok()
        .and_then(|rest| Some(std::env::home_dir()?.join(rest)));
    in_home.unwrap_or_else(|| path.to_owned())
}

fn follow(mut real: PathBuf, path: &Path, links_left: &mut u32) -> PathBuf {
    for part in path.components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir => drop(real.pop()),
            _ => match (*links_left > 0).then(|| fs::read_link(real.join(part))) {
                Some(Ok(target)) => {
                    *links_left -= 1;
                    real = follow(real, &target, links_left);
                }
                _ => real.push(part),
            },
        }
    }
    real
}

/// Opens a real path, unless a command has put a link in its way since it was judged.
pub fn open_exactly(real: &Path) -> io::Result<File> {
    open_without_links(real, OFlags::RDONLY)
        .map(File::from)
        .map_err(|errno| match errno {
            Errno::LOOP => io::Error::other("it was moved while it was being opened"),
            other => other.into(),
        })
}

/// The same from the root. One look is enough for a path with no links, as most are.
pub fn real(path: &Path) -> PathBuf {
    let is_real = path.is_absolute() && open_without_links(path, OFlags::PATH).is_ok();
    follow(
        "/".into(),
        &expand_home(path),
        &mut if is_real { 0 } else { MAX_LINKS },
    )
}

fn open_without_links(path: &Path, flags: OFlags) -> Result<OwnedFd, Errno> {
    openat2(
        CWD,
        path,
        flags | OFlags::CLOEXEC,
        Mode::empty(),
        ResolveFlags::NO_SYMLINKS,
    )
}
