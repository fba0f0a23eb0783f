//! Which files of a repository the user has vouched for, as they were at the time.
//!
//! The record is `trusted.json` in swarm's home: a fingerprint for each path. A file that has
//! changed since is no longer trusted.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use tracing::debug;

use crate::protocol::Refusal;
use crate::store::{self, Home};

/// The fingerprint of each trusted file, by its path.
type Fingerprints = BTreeMap<String, String>;

/// Whether the user has trusted `file` with the content that has this fingerprint.
pub fn is_trusted(home: &Home, file: &Path, fingerprint: &str) -> Result<bool, Refusal> {
    let trusted = read_record(home)?;
    let recorded = trusted.get(&file.display().to_string());
    Ok(recorded.is_some_and(|recorded| recorded == fingerprint))
}

/// Trusts `file` for as long as it has the content with this fingerprint.
pub fn grant(home: &Home, file: &Path, fingerprint: &str) -> Result<(), Refusal> {
    debug!(file = %file.display(), "trusting a file of the project");
    let mut trusted = read_record(home)?;
    trusted.insert(file.display().to_string(), fingerprint.to_owned());

    home.create().map_err(Refusal::failed)?;
    store::write_json(&record_path(home), &trusted).map_err(Refusal::failed)
}

fn read_record(home: &Home) -> Result<Fingerprints, Refusal> {
    match store::read_json(&record_path(home)) {
        Ok(Some(trusted)) => Ok(trusted),
        Ok(None) => Ok(Fingerprints::new()),
        Err(error) => Err(Refusal::failed(error)),
    }
}

fn record_path(home: &Home) -> PathBuf {
    home.path().join("trusted.json")
}
