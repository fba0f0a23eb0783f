//! Pointing package managers, which cannot write in the home folder, at places where they can.

use std::path::{Path, PathBuf};

use super::Access;
use crate::protocol::Permission;

const CACHES: [(&str, &str); 6] = [
    ("XDG_CACHE_HOME", "xdg"),
    ("npm_config_cache", "npm"),
    ("pnpm_config_store_dir", "pnpm"),
    ("YARN_CACHE_FOLDER", "yarn"),
    ("PIP_CACHE_DIR", "pip"),
    ("GOCACHE", "go-build"),
];
/// Where a build finds its dependencies. With no network and nothing fetched for the team, the
/// user's own copy serves better, read-only though it is.
const STORES: [(&str, &str, &str); 3] = [
    ("CARGO_HOME", "cargo", "registry"),
    ("GOMODCACHE", "go-mod", "cache"),
    ("GRADLE_USER_HOME", "gradle", "caches"),
];

pub fn environment(access: &Access) -> Vec<(String, String)> {
    let (tmp, shared) = (access.tmp(), access.team.cache());
    let can_write = access.policy.permission > Permission::Readonly;
    let can_fetch = can_write && access.may_use_network();
    let mut places = vec![("TMPDIR", tmp.clone())];
    places.extend(
        CACHES.map(|(name, folder)| (name, if can_write { &shared } else { &tmp }.join(folder))),
    );
    let stores = STORES
        .iter()
        .filter(|(_, folder, sign)| can_fetch || shared.join(folder).join(sign).exists());
    places.extend(stores.map(|(name, folder, _)| (*name, shared.join(folder))));
    if can_fetch {
        lend_cargo_settings(&shared.join("cargo"));
    }
    let offline = (!access.may_use_network()).then(|| ("CARGO_NET_OFFLINE".into(), "true".into()));
    places
        .into_iter()
        .map(|(name, path)| (name.into(), path.display().to_string()))
        .chain(offline)
        .collect()
}

/// They may name a registry's mirror.
fn lend_cargo_settings(cargo_home: &Path) {
    let users = std::env::var_os("CARGO_HOME")
        .map(PathBuf::from)
        .or_else(|| Some(std::env::home_dir()?.join(".cargo")));
    if let Some(settings) = users
        .map(|home| home.join("config.toml"))
        .filter(|settings| settings.exists())
    {
        // Both fail once they have been done.
        let _ = std::fs::create_dir(cargo_home);
        let _ = std::os::unix::fs::symlink(settings, cargo_home.join("config.toml"));
    }
}
