//! Which files of a repository the user has vouched for, as they were at the time.

use std::collections::BTreeMap;
use std::path::Path;

use crate::protocol::Refusal;
use crate::store::{self, Home};

/// Whether the file is trusted with this content. `grant` makes it so.
pub fn check(home: &Home, file: &Path, fingerprint: &str, grant: bool) -> Result<bool, Refusal> {
    let list = home.path().join("trusted.json");
    let mut trusted: BTreeMap<String, String> = store::read_json(&list)
        .map_err(Refusal::failed)?
        .unwrap_or_default();
    let known = trusted
        .insert(file.display().to_string(), fingerprint.to_owned())
        .is_some_and(|was| was == fingerprint);
    if grant && !known {
        home.create()
            .and_then(|()| store::write_json(&list, &trusted))
            .map_err(Refusal::failed)?;
    }
    Ok(known || grant)
}
