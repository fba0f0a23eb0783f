//! Short names for content.
//!
//! They are stored in keys and in ids, so they must stay the same from one release to the next.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};
use tracing::warn;

/// How much of the hash a fingerprint keeps.
const FINGERPRINT_BYTES: usize = 12;

/// The fingerprint of some bytes, in hexadecimal.
pub fn fingerprint(bytes: &[u8]) -> String {
    short_hex(Sha256::new_with_prefix(bytes))
}

/// The fingerprint of a file, or of all the files in a folder that git does not ignore.
///
/// `None` means that `path` names no files. A file that cannot be read counts by its name, so the
/// fingerprint changes once it can be read.
pub fn fingerprint_of_files(path: &Path) -> Option<String> {
    let files = files_at(path);
    if files.is_empty() {
        return None;
    }

    let mut hash = Sha256::new();
    for file in files {
        hash.update(file.as_os_str().as_encoded_bytes());
        if let Err(error) = add_content(&mut hash, &file) {
            warn!(file = %file.display(), %error, "a fingerprint lacks a file's content");
        }
    }
    Some(short_hex(hash))
}

fn files_at(path: &Path) -> Vec<PathBuf> {
    if path.is_file() {
        return vec![path.to_owned()];
    }
    // A word that only happens to name a huge folder, such as `/`, must not cost a walk through it.
    if path.is_absolute() || !path.is_dir() {
        return Vec::new();
    }

    let walk = ignore::WalkBuilder::new(path)
        .sort_by_file_name(Ord::cmp)
        .build();
    let mut files = Vec::new();
    for entry in walk {
        match entry {
            Ok(entry) if entry.path().is_file() => files.push(entry.into_path()),
            Ok(_) => {}
            Err(error) => warn!(%error, "a fingerprint lacks a part of a folder"),
        }
    }
    files
}

fn add_content(hash: &mut Sha256, path: &Path) -> io::Result<()> {
    let mut file = BufReader::new(File::open(path)?);
    loop {
        let block = file.fill_buf()?;
        if block.is_empty() {
            return Ok(());
        }
        hash.update(block);
        let length = block.len();
        file.consume(length);
    }
}

fn short_hex(hash: Sha256) -> String {
    let digest = hash.finalize();
    let kept = &digest[..FINGERPRINT_BYTES];
    kept.iter().map(|byte| format!("{byte:02x}")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fingerprint_is_the_start_of_the_sha_256() {
        assert_eq!(fingerprint(b"abc"), "ba7816bf8f01cfea414140de");
    }

    #[test]
    fn a_file_counts_by_its_path_and_its_content() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "content").unwrap();

        let expected = fingerprint(format!("{}content", file.path().display()).as_bytes());
        assert_eq!(fingerprint_of_files(file.path()), Some(expected));
        assert_eq!(fingerprint_of_files(Path::new("/")), None);
    }
}
