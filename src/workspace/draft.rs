//! The file to which a tool writes a file's new content, before it takes that file's place.
//!
//! A kill can leave a draft behind. It is named after its tool call, so whoever ends that call's
//! step can remove it.

use std::path::{Path, PathBuf};

use crate::store::fingerprint;

const PREFIX: &str = ".swarm-draft-";

/// The name of the draft of the tool call with this key.
pub fn name(call: &str) -> String {
    format!("{PREFIX}{}", fingerprint(call.as_bytes()))
}

/// Where a tool call has its draft of `file`.
pub fn beside(file: &Path, call: &str) -> PathBuf {
    file.with_file_name(name(call))
}

pub fn is_at(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default();
    name.as_encoded_bytes().starts_with(PREFIX.as_bytes())
}
