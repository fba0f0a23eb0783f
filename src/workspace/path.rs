//! Paths with their symbolic links followed.
//!
//! A *real* path is absolute, and has no `.`, `..` or symbolic link in it. Permissions are judged
//! on real paths. Unlike `canonicalize`, these functions also serve for a file that does not exist
//! yet, and they take a leading `~` for the home folder.

use std::path::{Component, Path, PathBuf};
use std::{fs, io};

use crate::os;

/// How many links one path may lead through, as in the kernel. It ends a cycle of links.
const MAX_LINKS: u32 = 40;

type ReadLink<'a> = &'a dyn Fn(&Path) -> io::Result<PathBuf>;

/// The real path of `path` as seen from `folder`, which must be a real path itself.
pub fn resolve(folder: &Path, path: impl AsRef<Path>) -> PathBuf {
    resolve_with(folder, path.as_ref(), &|path| fs::read_link(path))
}

/// As [`resolve`], among files whose links `read_link` reads.
pub fn resolve_with(folder: &Path, path: &Path, read_link: ReadLink) -> PathBuf {
    let path = expand_home(path);
    // The parts of `folder` are known to be no links, and need no look.
    let rest = path.strip_prefix(folder).unwrap_or(&path);
    PathWalk::along(folder, rest, MAX_LINKS, read_link)
}

/// The absolute path of `path` as seen from `folder`, with its links left as they are.
pub fn as_written(folder: &Path, path: &str) -> PathBuf {
    let path = expand_home(Path::new(path));
    join_following_links(folder, &path, 0)
}

/// The real path of `path` as seen from the root.
pub fn real(path: &Path) -> PathBuf {
    // One look is enough for a path with no links, as most are.
    let has_no_links = path.is_absolute() && os::fs::exists_without_links(path);
    let max_links = if has_no_links { 0 } else { MAX_LINKS };
    join_following_links(Path::new("/"), &expand_home(path), max_links)
}

fn expand_home(path: &Path) -> PathBuf {
    if let Ok(rest) = path.strip_prefix("~")
        && let Some(home) = std::env::home_dir()
    {
        return home.join(rest);
    }
    path.to_owned()
}

fn join_following_links(folder: &Path, path: &Path, max_links: u32) -> PathBuf {
    PathWalk::along(folder, path, max_links, &|path| fs::read_link(path))
}

/// A walk along a path, one part at a time.
struct PathWalk<'a> {
    reached: PathBuf,
    /// Once this is zero, a link is taken as any other name is.
    links_left: u32,
    read_link: ReadLink<'a>,
}

impl<'a> PathWalk<'a> {
    fn along(folder: &Path, path: &Path, max_links: u32, read_link: ReadLink<'a>) -> PathBuf {
        let mut walk = Self {
            reached: folder.to_owned(),
            links_left: max_links,
            read_link,
        };
        walk.follow(path);
        walk.reached
    }

    fn follow(&mut self, path: &Path) {
        for part in path.components() {
            match part {
                Component::CurDir => {}
                Component::ParentDir => {
                    self.reached.pop();
                }
                _ => self.enter(part),
            }
        }
    }

    fn enter(&mut self, part: Component<'_>) {
        // A part that cannot be read as a link is a plain file, or is missing, or is out of
        // reach. In the last case, opening the path fails as well.
        if self.links_left > 0
            && let Ok(target) = (self.read_link)(&self.reached.join(part))
        {
            self.links_left -= 1;
            self.follow(&target);
        } else {
            self.reached.push(part);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn links_are_followed_even_to_a_file_that_does_not_exist() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        symlink("deep/inside", root.join("link")).unwrap();

        assert_eq!(resolve(&root, "link/../new"), root.join("deep/new"));
        assert_eq!(real(&root.join("link/new")), root.join("deep/inside/new"));
        assert_eq!(as_written(&root, "./link/new"), root.join("link/new"));
    }

    #[test]
    fn a_cycle_of_links_ends() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        symlink("cycle", root.join("cycle")).unwrap();

        assert_eq!(resolve(&root, "cycle"), root.join("cycle"));
    }
}
