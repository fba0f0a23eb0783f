//! Paths with their symbolic links followed.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::path::{Component, Path, PathBuf};

const MAX_LINKS: u32 = 40;

/// The real place of a path, whether or not it exists yet. `folder` must be a real place itself.
pub fn resolve(folder: &Path, path: impl AsRef<Path>) -> PathBuf {
    let path = expand_home(path.as_ref());
    follow(folder.to_owned(), path.strip_prefix(folder).unwrap_or(&path), &mut { MAX_LINKS })
}

/// The same, with the links left as they are.
pub fn as_written(folder: &Path, path: &str) -> PathBuf {
    follow(folder.to_owned(), &expand_home(path.as_ref()), &mut 0)
}

fn expand_home(path: &Path) -> PathBuf {
    let in_home = path.strip_prefix("~").ok().and_then(|rest| Some(std::env::home_dir()?.join(rest)));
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

/// Opens a real path, unless a command has put a link in its way since it was judged. Also returns
/// a path that leads to the open file whatever happens next.
pub fn open_exactly(real: &Path) -> io::Result<(File, PathBuf)> {
    let file = File::open(real)?;
    let handle = PathBuf::from(format!("/proc/self/fd/{}", file.as_raw_fd()));
    // Another agent may have replaced the file itself just now, which adds a word to its name.
    if fs::read_link(&handle)?
        .as_os_str()
        .as_encoded_bytes()
        .strip_prefix(real.as_os_str().as_encoded_bytes())
        .is_some_and(|rest| matches!(rest, b"" | b" (deleted)"))
    {
        return Ok((file, handle));
    }
    Err(io::Error::other("it was moved while it was being opened"))
}
