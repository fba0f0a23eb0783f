//! The user's caches and stores, which commands find as they are and can add to.
//!
//! Programs keep these in folders of the home folder whose names begin with a dot, or in one that
//! a variable names. Each such folder has a *copy*: an overlay that shows the user's files and
//! keeps all changes in the team's folder. [`fallback`] is for where there is none.

mod fallback;

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use super::path::real;
use super::repository::is_top;
use super::{Access, Worktree};
use crate::os::overlay::Overlay;
use crate::protocol::{Name, Permission, TeamNamespaces};
use crate::store::fingerprint;
pub use fallback::environment;

/// Go alone keeps its downloads in a folder with no dot.
const GO_FOLDER: &str = "go";

/// A variable with one of these in its name is taken to name a cache or a store.
const SIGNS_OF_A_CACHE: [&str; 4] = ["CACHE", "_HOME", "STORE", "GOPATH"];

/// A folder of the user's as commands see it.
#[derive(Clone)]
pub struct HomeCopy {
    pub path: PathBuf,
    /// The overlay that keeps what the agents in the user's checkout write.
    shared: Overlay,
    /// An overlay on top of that for a worktree, whose installs must not decide another's check.
    /// Read-only agents have one too, so that they change nothing for the others.
    own: Option<Overlay>,
}

impl HomeCopy {
    fn new(path: PathBuf, access: &Access) -> Self {
        let last_part = Name::nearest(&path.file_name().unwrap_or_default().to_string_lossy(), "");
        let name = format!(
            "{last_part}-{}",
            fingerprint(path.as_os_str().as_encoded_bytes())
        );
        let overlay = |lower: PathBuf, uppers: PathBuf, mounts: PathBuf| Overlay {
            lower: vec![lower],
            upper: uppers.join(&name).join("upper"),
            folder: mounts.join(&name),
        };

        let overlays = real(&access.team.overlays());
        let shared = overlay(
            path.clone(),
            overlays.join("caches"),
            overlays.join("caches"),
        );
        let own = if access.policy.permission == Permission::Readonly {
            let folder = overlays.join("readers-caches");
            Some(overlay(shared.mount_point(), folder.clone(), folder))
        } else {
            Worktree::used_by(access).map(|worktree| {
                let mounts = worktree.overlay_folder().join("caches");
                overlay(shared.mount_point(), worktree.state("caches"), mounts)
            })
        };
        Self { path, shared, own }
    }

    /// The overlays that make up the copy, each before any that lies on it.
    pub fn overlays(&self) -> impl DoubleEndedIterator<Item = &Overlay> {
        [&self.shared].into_iter().chain(&self.own)
    }

    /// Where the copy is in the team's namespaces.
    pub fn source(&self) -> PathBuf {
        self.own.as_ref().unwrap_or(&self.shared).mount_point()
    }

    pub fn is_mounted_in(&self, namespaces: &TeamNamespaces) -> bool {
        self.overlays()
            .all(|overlay| overlay.is_mounted_in(namespaces))
    }
}

/// The copies that an agent's commands get. None is at or in a `hidden` path.
pub fn copies_for(access: &Access, hidden: &[PathBuf]) -> Vec<HomeCopy> {
    let namespaces = access.policy.namespaces.as_ref();
    if !access.is_secluded() || !namespaces.is_some_and(|namespaces| namespaces.has_overlays) {
        return Vec::new();
    }

    let home = std::env::home_dir().map(|home| real(&home));
    let mut candidates = named_by_variables();
    if let Some(home) = &home {
        candidates.extend(in_home(home));
    }
    let holds_home = |folder: &PathBuf| home.as_ref().is_some_and(|home| home.starts_with(folder));
    candidates.retain(|folder| !holds_home(folder) && folder != Path::new("/tmp"));

    let team_home = real(access.team.home());
    let mut spared = vec![access.workspace(), &access.paths.root, &team_home];
    spared.extend(hidden.iter().map(PathBuf::as_path));
    if access.policy.permission > Permission::Readonly {
        spared.extend(access.policy.allow_write.iter().map(PathBuf::as_path));
    }

    let mut folders: Vec<PathBuf> = Vec::new();
    for folder in around(candidates, &team_home) {
        // A folder comes right after the one that it lies in.
        let is_covered = folders.last().is_some_and(|last| folder.starts_with(last));
        if !is_covered && !spared.iter().any(|path| folder.starts_with(path)) {
            folders.push(folder);
        }
    }
    folders.extend(large_file_store(access));
    Vec::from_iter(folders.into_iter().map(|path| HomeCopy::new(path, access)))
}

/// Whether a folder holds only what a program can fetch or build again.
pub fn is_cache(folder: &Path) -> bool {
    let has = |file: &str| folder.join(file).exists();
    folder.ends_with("__pycache__")
        || folder.ends_with("node_modules")
        || has("CACHEDIR.TAG")
        || has("pyvenv.cfg")
}

fn in_home(home: &Path) -> impl Iterator<Item = PathBuf> {
    let is_for_programs = |name: &[u8]| name.starts_with(b".") || name == GO_FOLDER.as_bytes();
    let entries = entries_of(home).filter(move |entry| {
        is_for_programs(entry.file_name().unwrap_or_default().as_encoded_bytes())
    });
    // The home folder may be a repository, as for the user's dot files.
    let folders = entries.filter(|entry| entry.is_dir() && !entry.ends_with(".git"));
    folders.map(|folder| real(&folder))
}

fn named_by_variables() -> BTreeSet<PathBuf> {
    let mut folders = BTreeSet::new();
    for (name, value) in std::env::vars_os() {
        let name = name.to_string_lossy().to_uppercase();
        let folder = Path::new(&value);
        let names_a_cache = SIGNS_OF_A_CACHE.iter().any(|sign| name.contains(sign));
        if names_a_cache && folder.is_absolute() && folder.is_dir() {
            folders.insert(real(folder));
        }
    }
    folders
}

/// Replaces a folder that holds `team_home` with the folders in it. The right to write a folder is
/// also the right to connect to any socket below it.
fn around(mut folders: BTreeSet<PathBuf>, team_home: &Path) -> BTreeSet<PathBuf> {
    let holds_team_home = |folder: &&PathBuf| team_home.starts_with(folder);
    while let Some(holder) = folders.iter().find(holds_team_home).cloned() {
        folders.remove(&holder);
        if holder != team_home {
            let inner = entries_of(&holder).filter(|entry| entry.is_dir() && !entry.is_symlink());
            folders.extend(inner);
        }
    }
    folders
}

/// Git LFS writes to its store even for `git status`. In a worktree it has a store of its own.
fn large_file_store(access: &Access) -> Option<PathBuf> {
    if access.paths.worktree.is_some() {
        return None;
    }
    let top = access
        .workspace()
        .ancestors()
        .find(|folder| is_top(folder))?;
    let store = top.join(".git/lfs");
    let is_writable =
        |place: &PathBuf| store.starts_with(place) && place.starts_with(top.join(".git"));
    (store.is_dir() && !access.policy.allow_write.iter().any(is_writable)).then_some(store)
}

/// A folder that cannot be listed has nothing to copy.
fn entries_of(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.map(|entry| entry.path())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_copy_holds_the_teams() {
        let home = tempfile::tempdir().unwrap();
        let path = |relative: &str| home.path().join(relative);
        for folder in [
            ".local/bin",
            ".local/share/pnpm",
            ".local/share/swarm/teams",
        ] {
            fs::create_dir_all(path(folder)).unwrap();
        }

        let folders = around(
            BTreeSet::from([path(".local")]),
            &path(".local/share/swarm"),
        );

        let expected = [path(".local/bin"), path(".local/share/pnpm")];
        assert_eq!(folders, BTreeSet::from(expected));
    }
}
