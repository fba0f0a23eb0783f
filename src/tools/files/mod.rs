//! What the file tools share: opening, finding, comparing and replacing files.
//!
//! The paths that these functions take are locations, which `Access` has judged.

pub mod encoding;
mod listing;
mod locked;
pub mod mismatch;
mod preview;
pub mod search;
mod version;

use std::fs::{self, File};
use std::io;
use std::path::Path;

use globset::{GlobBuilder, GlobMatcher};

use crate::os::fs::open_exactly;
use crate::protocol::text;
use crate::store::if_present;
pub use listing::Listing;
pub use locked::LockedFile;
pub use preview::preview;
pub use version::{Baseline, FilesSeen, MAX_HASHED_BYTES, version_of};

/// How much of one line an excerpt or a search shows.
const MAX_LINE_BYTES_SHOWN: usize = 500;

/// Opens a regular file for reading. Pipes and devices are refused, as they could block for ever.
/// Errors name the file by `given`, the path that the model wrote.
pub fn open(path: &Path, given: &str) -> Result<File, String> {
    let cannot_open = |error: io::Error| format!("Cannot open {given}: {error}");
    let Some(metadata) = if_present(fs::metadata(path)).map_err(cannot_open)? else {
        return Err(format!(
            "{given} does not exist. Use Glob to find the right path."
        ));
    };
    if metadata.is_dir() {
        return Err(format!("{given} is a folder. Use Glob to list its files."));
    }
    if !metadata.is_file() {
        return Err(format!("{given} is not a regular file."));
    }
    open_exactly(path).map_err(cannot_open)
}

/// Compiles a glob over relative paths. One without a `/` matches at any depth.
pub fn compile_glob(pattern: &str) -> Result<GlobMatcher, String> {
    let anchored = if pattern.contains('/') {
        pattern.trim_start_matches("./").to_owned()
    } else {
        format!("**/{pattern}")
    };
    match GlobBuilder::new(&anchored).literal_separator(true).build() {
        Ok(glob) => Ok(glob.compile_matcher()),
        Err(error) => Err(error.to_string()),
    }
}

/// A line for an excerpt or a search: without its end, and shortened if it is very long.
pub fn short_line(line: &[u8]) -> String {
    let line = String::from_utf8_lossy(line);
    let line = line.trim_end_matches(['\r', '\n']);
    text::keep_ends(line, MAX_LINE_BYTES_SHOWN, "a long line").into_owned()
}

/// Some lines of a file, numbered as `Read` numbers them. `lines` counts from 0.
pub fn excerpt(content: &[u8], lines: std::ops::Range<usize>) -> String {
    let content = encoding::without_bom(content);
    let numbered = content.split_inclusive(|&byte| byte == b'\n').enumerate();

    let mut shown = Vec::new();
    for (index, line) in numbered.take(lines.end).skip(lines.start) {
        shown.push(format!("{}\t{}", index + 1, short_line(line)));
    }
    shown.join("\n")
}

/// How many line ends some bytes have.
pub fn count_line_ends(bytes: &[u8]) -> usize {
    memchr::memchr_iter(b'\n', bytes).count()
}
