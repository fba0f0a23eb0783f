//! The paths that an agent cannot change, move or add to.
//!
//! The file tools match each path against the globs. The sandbox can only make read-only what
//! exists, so it cannot stop a new file that a wildcard matches. `workspace::protection` finds
//! whatever has got past both.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use anyhow::Result;
use globset::{GlobBuilder, GlobMatcher};
use tracing::{debug, warn};

use super::{Access, is_writable_among};
use crate::os::view::{Place, Zone};
use crate::protocol::PathGlob;
use crate::workspace::path::as_written;
use crate::workspace::protection::find_protected;

/// Each place is a mount, and takes an open file while a command starts.
const MAX_PLACES: usize = 500;

/// One glob, compiled to match absolute paths.
#[derive(Clone)]
pub(super) struct ProtectedPattern {
    glob: PathGlob,
    matcher: GlobMatcher,
}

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

    /// The paths at or below which all protected files lie.
    pub(in crate::workspace) fn protected_regions(&self) -> BTreeSet<PathBuf> {
        self.protected_patterns()
            .iter()
            .map(ProtectedPattern::start)
            .collect()
    }

    /// The real paths that the sandbox can make read-only for these protected ones. If that would
    /// take too many mounts, there are none.
    pub(in crate::workspace) fn mountable(&self, protected: &BTreeSet<PathBuf>) -> Vec<PathBuf> {
        if !self.is_secluded() {
            return Vec::new();
        }
        let real = protected
            .iter()
            .map(|path| self.resolve(Path::new("/"), path));
        let paths = Vec::from_iter(real);
        if paths.len() + self.folders_around(&paths).len() > MAX_PLACES {
            debug!(
                paths = paths.len(),
                "the protected paths are left to the comparison"
            );
            return Vec::new();
        }
        paths
    }

    /// The places that keep commands from the protected files.
    pub(in crate::workspace) async fn protected_places(&self) -> Result<Vec<Place>> {
        let protected = match &self.read_only_protected {
            Some(recorded) => recorded.to_vec(),
            None => self.mountable(&find_protected(self).await?),
        };

        let folders = self.folders_around(&protected).into_iter();
        let mut zones = Vec::from_iter(folders.map(|folder| (folder, Zone::Writable)));
        zones.extend(protected.into_iter().map(|path| (path, Zone::ReadOnly)));

        let others = self.places();
        zones.retain(|(path, _)| is_writable_among(path, &others));
        Ok(zones
            .into_iter()
            .map(|(path, zone)| self.place(path, zone))
            .collect())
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
