//! The changes to protected files that comparisons have found, which the whole team keeps in mind.
//!
//! Without them, a retry, an escalation or an agent that builds on a cheat would begin with the
//! cheat in place, and pass. They go by content, so they hold in every checkout.

use std::collections::BTreeMap;
use std::{fmt, fs};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::survey::version_at;
use crate::os::git::Git;
use crate::store::{self, if_present};
use crate::workspace::{Access, CheckoutPaths};

/// How one file differs from its record. A version is `None` where there is no such file.
#[derive(Serialize, Deserialize)]
pub struct Difference {
    pub name: String,
    pub was: Option<String>,
    pub is: Option<String>,
}

/// Stores what an agent's latest comparison has found, in place of what its last one did.
pub fn remember(access: &Access, differences: &[Difference]) -> Result<()> {
    let folder = access.team.protected_differences();
    let file = folder.join(format!("{}.json", access.agent()));
    if differences.is_empty() {
        return Ok(store::remove_file(&file)?);
    }
    store::create_private(&folder)?;
    Ok(store::write_json(&file, &differences)?)
}

/// The known differences that are still there among these `current` versions, and that the user
/// has not accepted.
pub async fn outstanding(
    access: &Access,
    current: &BTreeMap<String, String>,
) -> Result<Vec<Difference>> {
    let Some(entries) = if_present(fs::read_dir(access.team.protected_differences()))? else {
        return Ok(Vec::new());
    };
    let mut known = BTreeMap::new();
    for entry in entries {
        let file = entry?.path();
        // A file with another name is one that is still being written.
        if file.extension().is_none_or(|extension| extension != "json") {
            continue;
        }
        for difference in store::read_json::<Vec<Difference>>(&file)?.unwrap_or_default() {
            let is_protected = access
                .protector_of(&access.folder().join(&difference.name))
                .is_some();
            if is_protected && current.get(&difference.name) == difference.is.as_ref() {
                known.insert(difference.name.clone(), difference);
            }
        }
    }

    let mut outstanding = Vec::new();
    for difference in known.into_values() {
        if !is_committed_by_user(&difference, access).await? {
            outstanding.push(difference);
        }
    }
    Ok(outstanding)
}

async fn is_committed_by_user(difference: &Difference, access: &Access) -> Result<bool> {
    let workspace = access.workspace();
    let in_users_checkout = access.moved(CheckoutPaths::shared(workspace), access.policy.clone());
    let version = version_at(&workspace.join(&difference.name), &in_users_checkout)?;
    if version != difference.is || !access.is_in_repository() {
        return Ok(false);
    }

    let path = format!(":(literal){}", difference.name);
    let status = [
        "--no-optional-locks",
        "status",
        "--porcelain",
        "--ignored",
        "-uall",
        "--",
        &path,
    ];
    Ok(Git::at(workspace).run(&status).await?.is_empty())
}

/// As in `tests/a.py (changed)`.
impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let how = match (&self.was, &self.is) {
            (None, _) => "added",
            (_, None) => "removed",
            _ => "changed",
        };
        write!(f, "{} ({how})", self.name)
    }
}
