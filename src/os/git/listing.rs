//! The lists that git prints and reads with `-z`, in which each entry ends with a zero byte.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

/// The entries in what git prints with `-z`.
pub fn entries_of(listing: &[u8]) -> impl Iterator<Item = &[u8]> {
    listing
        .split(|&byte| byte == 0)
        .filter(|entry| !entry.is_empty())
}

/// The entries as git reads them with `-z`.
pub fn listing_of(entries: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Vec<u8> {
    let mut listing = Vec::new();
    for entry in entries {
        listing.extend(entry.as_ref().as_bytes());
        listing.push(0);
    }
    listing
}

/// A path as git prints it with `-z`, which need not be UTF-8.
pub fn path_from(bytes: &[u8]) -> PathBuf {
    PathBuf::from(OsStr::from_bytes(bytes))
}
