//! Showing changes in colour.

use similar::{ChangeTag, TextDiff};

use super::{ACCENT, BAD, FAINT, GOOD, Line, PLAIN, STRONG, line, span};
use crate::protocol::{FileEdit, Hunk};

/// The lines of an edit, each after its number and its sign.
pub fn of_edit(edit: &FileEdit) -> Vec<Line> {
    let mut lines = Vec::new();
    for hunk in &edit.hunks {
        if !lines.is_empty() {
            lines.push(line("    ⋮", FAINT));
        }
        lines.extend(of_hunk(hunk));
    }
    lines
}

fn of_hunk(hunk: &Hunk) -> Vec<Line> {
    let diff = TextDiff::from_lines(&hunk.old, &hunk.new);
    let lines = diff.iter_all_changes().map(|change| {
        let number = match change.new_index() {
            Some(index) => hunk.new_line + index,
            None => hunk.old_line + change.old_index().unwrap_or(0),
        };
        let style = match change.tag() {
            ChangeTag::Delete => BAD,
            ChangeTag::Insert => GOOD,
            ChangeTag::Equal => FAINT,
        };
        let text = format!("{} {}", change.tag(), change.value().trim_end_matches('\n'));
        Line::from(vec![
            span(format!("{number:>5} "), FAINT),
            span(text, style),
        ])
    });
    lines.collect()
}

/// One line of a patch as git writes it.
pub fn of_patch_line(text: &str) -> Line {
    let is_heading = ["diff ", "--- ", "+++ "]
        .iter()
        .any(|start| text.starts_with(start));
    let style = match text.chars().next() {
        _ if is_heading => STRONG,
        Some('@') => ACCENT,
        Some('+') => GOOD,
        Some('-') => BAD,
        _ => PLAIN,
    };
    line(text, style)
}
