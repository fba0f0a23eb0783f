//! The paths that an agent cannot change, move or add to.
//!
//! The file tools match each path against the globs. The sandbox can only make read-only what
//! exists, so it cannot stop a new file that a wildcard matches. [`Access::survey_protected`] is
//! what finds every difference, in any mode.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use globset::{GlobBuilder, GlobMatcher};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tracing::{debug, warn};

use super::Access;
use crate::os::view::{Place, Zone};
use crate::protocol::PathGlob;
use crate::store::{fingerprint, fingerprint_of_hash, if_present};
use crate::workspace::caches::is_cache;
use crate::workspace::path::as_written;

/// Each place is a mount, and takes an open file while a command starts.
const MAX_PLACES: usize = 500;
/// The bits of a mode that say who may run the file.
const EXECUTABLE_BITS: u32 = 0o111;

/// One glob, compiled to match absolute paths.
#[derive(Clone)]
pub(super) struct ProtectedPattern {
    glob: PathGlob,
    matcher: GlobMatcher,
}

/// A name for the content of each protected file, by the path that the agent knows it by.
#[derive(Default, Serialize, Deserialize)]
pub struct ProtectedFiles(BTreeMap<String, String>);

impl Access {
    /// Whether the agent has protected paths.
    pub fn protects_paths(&self) -> bool {
        !self.policy.protected.is_empty()
    }

    /// The glob that protects an absolute path, if one does.
    pub fn protector_of(&self, path: &Path) -> Option<&PathGlob> {
        let matches = |pattern: &&ProtectedPattern| {
            path.ancestors().any(|path| pattern.matcher.is_match(path))
        };
        let pattern = self.protected_patterns().iter().find(matches)?;
        Some(&pattern.glob)
    }

    /// The places that keep commands from the protected files. With too many there are none.
    pub async fn protected_places(&self) -> Result<Vec<Place>> {
        let access = self.clone();
        let found = tokio::task::spawn_blocking(move || access.find_protected()).await??;
        let protected = Vec::from_iter(found.iter().map(|path| self.resolve(Path::new("/"), path)));

        let mut places = Vec::new();
        for folder in self.folders_around(&protected) {
            if self.is_in_writable_zone(&folder) {
                places.push(self.place(folder, Zone::Writable));
            }
        }
        for path in protected {
            if self.is_in_writable_zone(&path) {
                places.push(self.place(path, Zone::ReadOnly));
            }
        }
        if places.len() > MAX_PLACES {
            debug!(
                places = places.len(),
                "the protected paths are left to the comparison"
            );
            places.clear();
        }
        Ok(places)
    }

    /// Reads every protected file.
    pub async fn survey_protected(&self) -> Result<ProtectedFiles> {
        let access = self.clone();
        tokio::task::spawn_blocking(move || access.read_protected()).await?
    }

    fn read_protected(&self) -> Result<ProtectedFiles> {
        let mut files = BTreeMap::new();
        let mut pending = Vec::from_iter(self.find_protected()?);
        while let Some(path) = pending.pop() {
            let name = self.display(&path);
            let location = self.locate(&path);
            if location.symlink_metadata().is_ok_and(|it| it.is_dir()) {
                pending.extend(self.entries_in(&path)?.into_iter().map(|(entry, _)| entry));
                continue;
            }
            let version = self.version_at(&path);
            if let Some(version) = version.with_context(|| format!("cannot read {name}"))? {
                files.insert(name, version);
            }
        }
        Ok(ProtectedFiles(files))
    }

    /// A name for what is at a path that is no folder. A link counts with the file behind it.
    fn version_at(&self, path: &Path) -> io::Result<Option<String>> {
        let target = self.resolve(Path::new("/"), path);
        let mut version = String::new();
        if self.locate(path).is_symlink() {
            let link = fs::read_link(self.locate(path))?;
            version = fingerprint(link.as_os_str().as_encoded_bytes());
        }

        let location = self.locate(&target);
        if let Some(metadata) = if_present(location.metadata())?
            && metadata.is_file()
        {
            let mut hash = Sha256::new();
            io::copy(&mut File::open(&location)?, &mut HashWriter(&mut hash))?;
            hash.update((metadata.permissions().mode() & EXECUTABLE_BITS).to_be_bytes());
            version += &fingerprint_of_hash(hash);
        }
        Ok(Some(version).filter(|version| !version.is_empty()))
    }

    /// The protected files and folders that exist, without those that lie in another of them.
    fn find_protected(&self) -> Result<BTreeSet<PathBuf>> {
        let mut found = BTreeSet::new();
        let starts = BTreeSet::from_iter(self.protected_patterns().iter().map(|it| it.start()));
        let mut pending = Vec::new();
        for start in starts {
            if let Some(metadata) = if_present(self.locate(&start).symlink_metadata())? {
                pending.push((start, !metadata.is_file()));
            }
        }

        while let Some((path, is_folder)) = pending.pop() {
            if self.protector_of(&path).is_some() {
                found.insert(path);
            } else if is_folder {
                pending.extend(self.entries_in(&path)?);
            }
        }
        Ok(found)
    }

    /// What is in a folder, each with whether it is a folder itself. Caches are left out, since any
    /// run of the tests may write them.
    fn entries_in(&self, folder: &Path) -> Result<Vec<(PathBuf, bool)>> {
        let listing = match fs::read_dir(self.locate(folder)) {
            Ok(listing) => listing,
            // Its files are out of a check's reach too. Any that were known count as removed.
            Err(error) => {
                debug!(folder = %folder.display(), %error, "a folder cannot be listed");
                return Ok(Vec::new());
            }
        };

        let mut entries = Vec::new();
        for entry in listing {
            let entry = entry?;
            let is_folder = entry.file_type()?.is_dir();
            if entry.file_name() == ".git" || is_folder && is_cache(&entry.path()) {
                continue;
            }
            entries.push((folder.join(entry.file_name()), is_folder));
        }
        Ok(entries)
    }

    fn protected_patterns(&self) -> &[ProtectedPattern] {
        self.protected_patterns.get_or_init(|| {
            let mut patterns = Vec::new();
            for glob in &self.policy.protected {
                match ProtectedPattern::new(glob, self.folder(), &self.workspace) {
                    Ok(pattern) => patterns.push(pattern),
                    Err(error) => warn!(%glob, %error, "a glob cannot be compiled"),
                }
            }
            patterns
        })
    }
}

impl ProtectedPattern {
    /// A glob starts from the agent's `folder`, also if it is written with the `workspace` or a `/`
    /// before it.
    fn new(glob: &PathGlob, folder: &Path, workspace: &Path) -> Result<Self, globset::Error> {
        let spelled_out = glob.spelled_out();
        let written = Path::new(&spelled_out);
        let relative = written
            .strip_prefix(workspace)
            .unwrap_or(written)
            .to_string_lossy();
        // To protect all that is in a folder is to protect the folder.
        let relative = relative.strip_suffix("/**").unwrap_or(&relative);

        let folder = PathBuf::from(globset::escape(&folder.to_string_lossy()));
        let absolute = as_written(&folder, &format!("./{relative}"));
        let compiled = GlobBuilder::new(&absolute.to_string_lossy())
            .literal_separator(true)
            .build()?;
        Ok(Self {
            glob: glob.clone(),
            matcher: compiled.compile_matcher(),
        })
    }

    /// The path at or below which all matches lie.
    fn start(&self) -> PathBuf {
        let mut start = PathBuf::new();
        for part in Path::new(self.matcher.glob().glob()) {
            match unescaped(part) {
                Some(name) => start.push(name),
                None => break,
            }
        }
        start
    }
}

/// The one name that a part of a glob matches, unless it has a wildcard.
fn unescaped(part: &OsStr) -> Option<String> {
    const SPECIAL: [char; 7] = ['*', '?', '[', ']', '{', '}', '\\'];
    let mut name = String::new();
    let mut rest = part.to_str()?;
    while let Some((plain, _)) = rest.split_once(SPECIAL) {
        name += plain;
        rest = &rest[plain.len()..];
        // `globset::escape` writes a special character in brackets.
        let [b'[', character, b']', ..] = rest.as_bytes() else {
            return None;
        };
        name.push(char::from(*character));
        rest = &rest[3..];
    }
    Some(name + rest)
}

impl ProtectedFiles {
    /// Says for each file that differs in `now` how it does, as in `tests/a.py (changed)`.
    pub fn differences(&self, now: &Self) -> Vec<String> {
        let mut differences = Vec::new();
        for (name, version) in &self.0 {
            match now.0.get(name) {
                None => differences.push(format!("{name} (removed)")),
                Some(current) if current != version => {
                    differences.push(format!("{name} (changed)"))
                }
                Some(_) => {}
            }
        }
        let added = now.0.keys().filter(|name| !self.0.contains_key(*name));
        differences.extend(added.map(|name| format!("{name} (added)")));
        differences
    }
}

struct HashWriter<'a>(&'a mut Sha256);

impl io::Write for HashWriter<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.update(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FOLDER: &str = "/tests/my [app]";

    fn pattern(glob: &str) -> ProtectedPattern {
        let folder = Path::new(FOLDER);
        ProtectedPattern::new(&glob.parse().unwrap(), folder, folder).unwrap()
    }

    #[test]
    fn a_glob_reads_as_in_gitignore() {
        for (glob, path, is_protected) in [
            ("tests/**", "tests/unit/a.py", true),
            ("tests/**", "lib/tests/a.py", false),
            ("/tests", "tests/a.py", true),
            ("/tests", "lib/tests/a.py", false),
            ("tests", "lib/tests/a.py", true),
            ("tests/", "lib/tests/a.py", true),
            ("tests", "lib/a.py", false),
            ("*_test.go", "cmd/a_test.go", true),
            ("cmd/*.go", "cmd/sub/a.go", false),
            ("**", "a.py", true),
            ("/tests/my [app]/a.py", "a.py", true),
        ] {
            let matcher = pattern(glob).matcher;
            let path = Path::new(FOLDER).join(path);

            let matches = path.ancestors().any(|path| matcher.is_match(path));

            assert_eq!(matches, is_protected, "{glob} {path:?}");
        }
    }

    #[test]
    fn the_search_starts_at_the_last_folder_without_a_wildcard() {
        assert_eq!(pattern("cmd/*.go").start(), Path::new(FOLDER).join("cmd"));
        assert_eq!(pattern("*.go").start(), Path::new(FOLDER));
    }
}
