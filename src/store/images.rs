//! The images that models have been shown.
//!
//! A transcript holds only a reference. The copy here stays as it was when it was read, whatever
//! becomes of the original.

use std::fs::File;
use std::io::{self, Read};
use std::path::PathBuf;

use super::{Result, TeamDir, create_private, fingerprint, replace};
use crate::protocol::Image;

/// Stores an image, and returns its path.
pub fn save(team: &TeamDir, content: &[u8]) -> Result<PathBuf> {
    create_private(&team.images())?;
    let path = team.images().join(fingerprint(content));
    if !path.exists() {
        replace(&path, content)?;
    }
    Ok(path)
}

/// Reads an image back. A file that is not named by its own fingerprint is refused, so that a
/// reference cannot be aimed at any other.
pub fn load(image: &Image) -> io::Result<Vec<u8>> {
    if !image.path.metadata()?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    let mut content = Vec::new();
    let mut bounded = File::open(&image.path)?.take(Image::MAX_BYTES as u64);
    bounded.read_to_end(&mut content)?;

    if !image.path.ends_with(fingerprint(&content)) {
        return Err(io::Error::other("its stored copy is damaged"));
    }
    Ok(content)
}
