//! Keeping the store within its bound, by dropping the contents of the oldest changes.

use std::collections::HashSet;

use anyhow::Result;
use tracing::debug;

use super::store::{BlobId, Store};
use super::version::{Change, Version};

/// A list of changes that an entry of the journal refers to.
pub struct Listed {
    pub seq: u64,
    pub list: String,
    /// The id of the rewind's record that the list is part of, if it is.
    pub record: Option<String>,
}

/// Does nothing while the store has at most `max_bytes`. Otherwise it keeps what is `in_use`, and
/// the newest lists as far as they fit in half of that, so that it is not due again soon.
///
/// Returns the `seq` of the newest list that is dropped, if one is.
pub fn trim(
    store: &mut Store,
    max_bytes: u64,
    in_use: impl Iterator<Item = BlobId>,
    listed: impl FnOnce() -> Result<Vec<Listed>>,
) -> Result<Option<u64>> {
    let bytes = bytes_of(store.blobs()?, store)?;
    if bytes <= max_bytes {
        return Ok(None);
    }
    debug!(bytes, max_bytes, "dropping the oldest snapshots");

    let mut kept: HashSet<BlobId> = in_use.collect();
    let mut kept_bytes = 0;
    let mut dropped_until = None;
    for listed in listed()?.into_iter().rev() {
        if store.bytes_on_disk(listed.list.parse()?)?.is_none() {
            dropped_until = Some(listed.seq);
            break;
        }
        let mut blobs = blobs_of(&listed, store)?;
        blobs.retain(|blob| !kept.contains(blob));
        kept_bytes += bytes_of(blobs.iter().copied(), store)?;
        if kept_bytes > max_bytes / 2 {
            dropped_until = Some(listed.seq);
            break;
        }
        kept.extend(blobs);
    }
    store.remove_all_but(&kept)?;
    Ok(dropped_until)
}

fn blobs_of(listed: &Listed, store: &mut Store) -> Result<HashSet<BlobId>> {
    let changes: Vec<Change> = store.get_json(&listed.list)?;
    let versions = changes.iter().flat_map(Change::versions);
    let mut blobs: HashSet<BlobId> = versions.filter_map(Version::blob).collect();
    for id in listed.record.iter().chain([&listed.list]) {
        blobs.insert(id.parse()?);
    }
    Ok(blobs)
}

fn bytes_of(blobs: impl IntoIterator<Item = BlobId>, store: &Store) -> Result<u64> {
    let mut bytes = 0;
    for blob in blobs {
        bytes += store.bytes_on_disk(blob)?.unwrap_or(0);
    }
    Ok(bytes)
}
