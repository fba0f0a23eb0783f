//! Pointing package managers, which cannot write in the home folder, at places where they can.

use std::io;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use tracing::warn;

use super::Access;
use crate::protocol::Permission;

/// The variables that name a cache which can start empty, each with the name of its folder.
const CACHES: [(&str, &str); 6] = [
    ("XDG_CACHE_HOME", "xdg"),
    ("npm_config_cache", "npm"),
    ("pnpm_config_store_dir", "pnpm"),
    ("YARN_CACHE_FOLDER", "yarn"),
    ("PIP_CACHE_DIR", "pip"),
    ("GOCACHE", "go-build"),
];

/// A place where a build finds its dependencies.
struct DependencyStore {
    variable: &'static str,
    /// Its folder in the team's cache.
    folder: &'static str,
    /// The folder within that one which exists once something has been fetched.
    downloads: &'static str,
}

const CARGO_STORE: DependencyStore = DependencyStore {
    variable: "CARGO_HOME",
    folder: "cargo",
    downloads: "registry",
};

const STORES: [DependencyStore; 3] = [
    CARGO_STORE,
    DependencyStore {
        variable: "GOMODCACHE",
        folder: "go-mod",
        downloads: "cache",
    },
    DependencyStore {
        variable: "GRADLE_USER_HOME",
        folder: "gradle",
        downloads: "caches",
    },
];

/// The variables that a command in the sandbox gets on top of the user's own.
pub fn environment(access: &Access) -> Vec<(String, String)> {
    let tmp = access.tmp();
    let team_cache = access.team.cache();
    let mut variables = vec![path_variable("TMPDIR", &tmp)];

    let cache_root = if can_write(access) { &team_cache } else { &tmp };
    for (name, folder) in CACHES {
        variables.push(path_variable(name, &cache_root.join(folder)));
    }

    for store in STORES {
        let folder = team_cache.join(store.folder);
        // With no network and nothing fetched for the team, the user's own store serves better,
        // read-only though it is.
        if can_fetch(access) || folder.join(store.downloads).exists() {
            variables.push(path_variable(store.variable, &folder));
        }
    }

    if !access.may_use_network() {
        variables.push(("CARGO_NET_OFFLINE".to_owned(), "true".to_owned()));
    }
    variables
}

/// Lets a command that can fetch crates see the user's Cargo settings, which may name a mirror.
///
/// `cargo_home` is the value of the user's own `CARGO_HOME`, if that is set.
pub fn share_cargo_settings(access: &Access, cargo_home: Option<PathBuf>) {
    if !can_fetch(access) {
        return;
    }
    let Some(users_home) = cargo_home.or_else(default_cargo_home) else {
        return;
    };
    let settings = users_home.join("config.toml");
    if !settings.exists() {
        return;
    }

    let teams_home = access.team.cache().join(CARGO_STORE.folder);
    // The command can still run without them, and may have nothing to do with Cargo.
    if let Err(error) = link_cargo_settings(&settings, &teams_home) {
        warn!(%error, "cannot share the user's Cargo settings with the sandbox");
    }
}

fn default_cargo_home() -> Option<PathBuf> {
    std::env::home_dir().map(|home| home.join(".cargo"))
}

fn link_cargo_settings(settings: &Path, cargo_home: &Path) -> io::Result<()> {
    unless_it_exists(std::fs::create_dir(cargo_home))?;
    unless_it_exists(symlink(settings, cargo_home.join("config.toml")))
}

/// Takes it for success that an earlier command has created the file already.
fn unless_it_exists(created: io::Result<()>) -> io::Result<()> {
    match created {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
        other => other,
    }
}

fn can_write(access: &Access) -> bool {
    access.policy.permission > Permission::Readonly
}

fn can_fetch(access: &Access) -> bool {
    can_write(access) && access.may_use_network()
}

fn path_variable(name: &str, path: &Path) -> (String, String) {
    (name.to_owned(), path.display().to_string())
}
