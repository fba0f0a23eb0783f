//! A change to a file as people are shown it.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use similar::TextDiff;

const CONTEXT_LINES: usize = 3;
/// After this long, a comparison settles for a diff that is longer than it need be.
const DIFF_TIMEOUT: Duration = Duration::from_millis(200);

/// What one call changes in one file. No model is sent this.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FileEdit {
    #[serde(with = "super::any_path")]
    pub path: PathBuf,
    pub is_new_file: bool,
    pub hunks: Vec<Hunk>,
    /// Whether there is more than the hunks show.
    #[serde(default, skip_serializing_if = "super::is_default")]
    pub is_partial: bool,
}

/// Some lines of a file before and after a change, with the unchanged lines around them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hunk {
    /// The numbers of the first lines, counted from 1.
    pub old_line: usize,
    pub new_line: usize,
    pub old: String,
    pub new: String,
}

impl FileEdit {
    /// `old` is `None` for a file that did not exist.
    pub fn between(path: PathBuf, old: Option<&str>, new: &str) -> Self {
        let diff = TextDiff::configure()
            .timeout(DIFF_TIMEOUT)
            .diff_lines(old.unwrap_or_default(), new);

        let mut hunks = Vec::new();
        for group in diff.grouped_ops(CONTEXT_LINES) {
            let mut hunk = Hunk {
                old_line: group[0].old_range().start + 1,
                new_line: group[0].new_range().start + 1,
                old: String::new(),
                new: String::new(),
            };
            for operation in &group {
                hunk.old
                    .extend(diff.old_slices()[operation.old_range()].iter().copied());
                hunk.new
                    .extend(diff.new_slices()[operation.new_range()].iter().copied());
            }
            hunks.push(hunk);
        }
        Self {
            path,
            is_new_file: old.is_none(),
            hunks,
            is_partial: false,
        }
    }

    /// Keeps only the start of the change, in about `max_bytes`.
    pub fn shortened(mut self, max_bytes: usize) -> Self {
        let mut room = max_bytes;
        for (index, hunk) in self.hunks.iter_mut().enumerate() {
            let bytes = hunk.old.len() + hunk.new.len();
            if bytes > room {
                hunk.old.truncate(hunk.old.floor_char_boundary(room / 2));
                hunk.new.truncate(hunk.new.floor_char_boundary(room / 2));
                self.hunks.truncate(index + 1);
                self.is_partial = true;
                break;
            }
            room -= bytes;
        }
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn distant_changes_are_hunks_of_their_own() {
        let old = String::from_iter((1..=30).map(|number| format!("line {number}\n")));
        let new = old.replace("line 2\n", "").replace("line 25", "changed");

        let edit = FileEdit::between("a".into(), Some(&old), &new);

        let starts = Vec::from_iter(edit.hunks.iter().map(|it| (it.old_line, it.new_line)));
        assert_eq!(starts, [(1, 1), (22, 21)]);
        assert_eq!(edit.hunks[0].new, "line 1\nline 3\nline 4\nline 5\n");
        assert!(!edit.clone().shortened(1000).is_partial);
        assert!(edit.shortened(70).is_partial);
    }
}
