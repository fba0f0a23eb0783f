//! Finding the paths that have changed since the last look, by their stamps alone.
//!
//! A look costs one system call for each entry, and a folder is listed again only if it has
//! changed. In a large checkout the folders are watched too, and the files of a quiet one are
//! passed over.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result};
use ignore::gitignore::Gitignore;
use tracing::debug;

use super::ignoring::Rules;
use super::repository::{Repository, read_patterns};
use crate::os::folder::{self, Kind, OpenFolder, Stamp};
use crate::os::quiet_folders::{QuietFolders, Watch};
use crate::os::{git, placeholder};
use crate::workspace::draft;

/// A look at more files and folders than this is given up.
const MAX_ENTRIES: usize = 250_000;

/// Folders are watched once a look has had this many entries.
const ENTRIES_WORTH_WATCHING: usize = 2_000;

const PATTERNS_FILE: &str = ".gitignore";

/// There is more than a snapshot takes. The text completes "it has more than …".
#[derive(Debug, thiserror::Error)]
#[error("it has more than {0}")]
pub struct TooLarge(pub String);

/// A path that may have changed.
pub struct Sighting {
    pub path: PathBuf,
    /// This is `None` if the path is gone.
    pub stamp: Option<Stamp>,
    pub is_ignored: bool,
    /// The inode that the path had at the last look, unless it was ignored.
    pub former_inode: Option<u64>,
}

/// The stamps of all that has been looked at below one folder.
pub struct Survey {
    root: PathBuf,
    /// A folder that is passed over, if it lies below the root.
    left_out: PathBuf,
    top: Folder,
    may_watch: bool,
    watched: Option<QuietFolders>,
    /// Every repository that has been met.
    pub repositories: Vec<Rc<Repository>>,
}

#[derive(Default)]
struct Folder {
    /// The folder's stamp when it was listed, if that was settled.
    listed: Option<Stamp>,
    entries: BTreeMap<OsString, Entry>,
    watch: Option<Watch>,
    /// The folder's `.gitignore`, after its stamp if that was settled.
    patterns: Option<(Option<Stamp>, Rc<Gitignore>)>,
    /// The repository whose top this is.
    repository: Option<Rc<Repository>>,
}

#[derive(Default)]
struct Entry {
    /// The stamp at the last look, if that was settled.
    stamp: Option<Stamp>,
    coverage: Coverage,
    folder: Option<Box<Folder>>,
}

/// Whether the snapshots keep track of an entry.
#[derive(Clone, Copy, Default, PartialEq)]
enum Coverage {
    #[default]
    Unseen,
    Ignored,
    /// It stays so while it exists, so that a new pattern does not hide what happens to it.
    Covered {
        inode: u64,
    },
}

/// One look, as it goes through the folders.
struct Walk<'a> {
    left_out: &'a Path,
    repositories: &'a mut Vec<Rc<Repository>>,
    watched: Option<&'a mut QuietFolders>,
    now: i64,
    entries_seen: usize,
    sightings: Vec<Sighting>,
}

/// A folder that a walk is in.
struct Visit<'a> {
    path: &'a Path,
    open: &'a OpenFolder,
    rules: Rules,
    /// Whether no file in it has changed since the last look at all of them.
    is_quiet: bool,
}

impl Survey {
    pub fn new(root: PathBuf, left_out: PathBuf, may_watch: bool) -> Self {
        Self {
            root,
            left_out,
            top: Folder::default(),
            may_watch,
            watched: None,
            repositories: Vec::new(),
        }
    }

    /// Looks at a path, at all below it, and at the folders on the way to it. A folder is sighted
    /// before what is in it. After an error, the survey is of no further use.
    pub fn look(&mut self, target: &Path) -> Result<Vec<Sighting>> {
        let Ok(way) = target.strip_prefix(&self.root) else {
            return Ok(Vec::new());
        };
        let way: Vec<&OsStr> = way.iter().collect();
        let cannot_open = || format!("cannot open {}", self.root.display());
        let open = OpenFolder::at(&self.root).with_context(cannot_open)?;
        let stamp = open.stamp(".".as_ref()).with_context(cannot_open)?;

        if let Some(watched) = &mut self.watched {
            watched.catch_up();
        }
        let mut walk = Walk {
            left_out: &self.left_out,
            repositories: &mut self.repositories,
            watched: self.watched.as_mut(),
            now: folder::now(),
            entries_seen: 0,
            sightings: Vec::new(),
        };
        let visit = Visit {
            path: &self.root,
            open: &open,
            rules: Rules::default(),
            is_quiet: false,
        };
        walk.look_into(&mut self.top, stamp, visit, &way)?;

        let Walk {
            sightings,
            entries_seen,
            ..
        } = walk;
        if self.may_watch && self.watched.is_none() && entries_seen >= ENTRIES_WORTH_WATCHING {
            self.watched = QuietFolders::start();
        }
        Ok(sightings)
    }
}

impl Walk<'_> {
    /// Looks at the first entry of `way`, or with no way left at every entry.
    fn look_into(
        &mut self,
        folder: &mut Folder,
        stamp: Option<Stamp>,
        mut visit: Visit,
        way: &[&OsStr],
    ) -> Result<(), TooLarge> {
        let has_changed = folder.listed != stamp;
        if has_changed {
            self.find_repository(folder, visit.path);
        }
        if let Some(watched) = &mut self.watched
            && way.is_empty()
        {
            visit.is_quiet = !has_changed && folder.watch.is_some_and(|it| watched.is_quiet(it));
            if !visit.is_quiet {
                folder.watch = watched.watch(visit.path);
            }
        }
        if !visit.is_quiet {
            self.read_patterns(folder, &visit);
        }
        let patterns = folder.patterns.as_ref().map(|(_, patterns)| patterns);
        visit.rules.enter(folder.repository.as_ref(), patterns);

        if let Some((name, rest)) = way.split_first() {
            let entry = folder.entries.entry(name.into()).or_default();
            if !self.look_at(name, entry, &visit, rest)? {
                folder.entries.remove(*name);
            }
            return Ok(());
        }

        if has_changed {
            match add_names(folder, visit.path) {
                Ok(()) => folder.listed = self.if_settled(stamp),
                Err(error) => pass_over(visit.path, &error),
            }
        }
        let mut gone = Vec::new();
        for (name, entry) in &mut folder.entries {
            if !self.look_at(name, entry, &visit, &[])? {
                gone.push(name.clone());
            }
        }
        for name in gone {
            folder.entries.remove(&name);
        }
        Ok(())
    }

    /// Sights one entry if it has changed, and goes on below it. Returns false if it is gone.
    fn look_at(
        &mut self,
        name: &OsStr,
        entry: &mut Entry,
        visit: &Visit,
        way: &[&OsStr],
    ) -> Result<bool, TooLarge> {
        self.entries_seen += 1;
        if self.entries_seen > MAX_ENTRIES {
            return Err(TooLarge(format!("{MAX_ENTRIES} files")));
        }
        let is_known_file =
            entry.stamp.is_some() && entry.coverage.inode().is_some() && entry.folder.is_none();
        if is_known_file && visit.is_quiet {
            return Ok(true);
        }
        let stamp = match visit.open.stamp(name) {
            Ok(stamp) => stamp,
            Err(error) => {
                pass_over(visit.path, &error);
                return Ok(true);
            }
        };
        // This is by far the most common case, so it does not even make the path.
        let is_unchanged = stamp.is_some() && stamp == entry.stamp;
        if is_known_file && is_unchanged {
            return Ok(true);
        }

        let path = visit.path.join(name);
        let stamp = stamp.filter(|stamp| is_unchanged || !self.is_left_out(&path, stamp));
        if stamp.is_none_or(|stamp| stamp.kind != Kind::Folder)
            && let Some(folder) = entry.folder.take()
        {
            self.sight_all_gone(&folder, &path);
        }
        let Some(stamp) = stamp else {
            self.sight_gone(path, entry);
            return Ok(false);
        };

        let former_inode = entry.coverage.inode();
        let was_ignored = entry.coverage == Coverage::Ignored;
        let is_ignored = former_inode.is_none() && visit.rules.ignores(&path, stamp.kind);
        entry.stamp = self.if_settled(Some(stamp));
        entry.coverage = if is_ignored {
            Coverage::Ignored
        } else {
            Coverage::Covered { inode: stamp.inode }
        };
        if !is_unchanged || was_ignored != is_ignored {
            self.sightings.push(Sighting {
                path: path.clone(),
                stamp: Some(stamp),
                is_ignored,
                former_inode,
            });
        }

        if stamp.kind == Kind::Folder && !is_ignored {
            // All that is in it must be sighted along with it, or would later be taken for new.
            let way = if was_ignored { &[] } else { way };
            let folder = entry.folder.get_or_insert_default();
            self.descend(name, &path, folder, stamp, visit, way)?;
        }
        Ok(true)
    }

    /// Looks into the subfolder `name` of the visited folder, which is at `path`.
    fn descend(
        &mut self,
        name: &OsStr,
        path: &Path,
        folder: &mut Folder,
        stamp: Stamp,
        visit: &Visit,
        way: &[&OsStr],
    ) -> Result<(), TooLarge> {
        let open = match visit.open.subfolder(name) {
            Ok(open) => open,
            Err(error) => {
                pass_over(path, &error);
                return Ok(());
            }
        };
        let inner = Visit {
            path,
            open: &open,
            rules: visit.rules.below(path),
            is_quiet: false,
        };
        self.look_into(folder, Some(stamp), inner, way)
    }

    fn is_left_out(&self, path: &Path, stamp: &Stamp) -> bool {
        path == self.left_out
            || path.ends_with(".git")
            || draft::is_at(path)
            || stamp.kind == Kind::Folder && placeholder::is_at(path)
    }

    fn find_repository(&mut self, folder: &mut Folder, path: &Path) {
        if folder.repository.is_some() || !git::is_top(path) {
            return;
        }
        match Repository::at(path) {
            Ok(repository) => {
                let repository = folder.repository.insert(Rc::new(repository));
                self.repositories.push(Rc::clone(repository));
            }
            // Its files are then copied, like those of any other folder.
            Err(error) => debug!(path = %path.display(), %error, "a repository cannot be read"),
        }
    }

    fn read_patterns(&self, folder: &mut Folder, visit: &Visit) {
        let stamp = match visit.open.stamp(PATTERNS_FILE.as_ref()) {
            Ok(stamp) => stamp,
            Err(error) => return pass_over(visit.path, &error),
        };
        if stamp.is_none_or(|stamp| stamp.kind != Kind::File) {
            folder.patterns = None;
            return;
        }
        let known = folder.patterns.as_ref();
        if known.is_none_or(|(stamp_when_read, _)| *stamp_when_read != stamp) {
            let patterns = read_patterns(visit.path, [visit.path.join(PATTERNS_FILE)]);
            folder.patterns = Some((self.if_settled(stamp), Rc::new(patterns)));
        }
    }

    fn if_settled(&self, stamp: Option<Stamp>) -> Option<Stamp> {
        stamp.filter(|stamp| stamp.is_settled(self.now))
    }

    fn sight_all_gone(&mut self, folder: &Folder, path: &Path) {
        for (name, entry) in &folder.entries {
            let path = path.join(name);
            if let Some(inner) = &entry.folder {
                self.sight_all_gone(inner, &path);
            }
            self.sight_gone(path, entry);
        }
    }

    fn sight_gone(&mut self, path: PathBuf, entry: &Entry) {
        self.sightings.push(Sighting {
            path,
            stamp: None,
            is_ignored: false,
            former_inode: entry.coverage.inode(),
        });
    }
}

impl Coverage {
    fn inode(self) -> Option<u64> {
        match self {
            Self::Covered { inode } => Some(inode),
            Self::Unseen | Self::Ignored => None,
        }
    }
}

fn add_names(folder: &mut Folder, path: &Path) -> io::Result<()> {
    for entry in path.read_dir()? {
        folder.entries.entry(entry?.file_name()).or_default();
    }
    Ok(())
}

/// What cannot be looked at counts as unchanged, and never as gone.
fn pass_over(folder: &Path, error: &io::Error) {
    debug!(folder = %folder.display(), %error, "passing over what cannot be looked at");
}
