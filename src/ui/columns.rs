//! Fitting text into the columns of a terminal, where a character may be 0, 1 or 2 columns wide.

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::protocol::text;

/// No character is wider than this, so a row of this width always has room for one.
const WIDEST_CHARACTER: usize = 2;

/// The text with blanks after it, so that it fills at least `columns`.
pub fn pad(text: &str, columns: usize) -> String {
    let blanks = " ".repeat(columns.saturating_sub(text.width()));
    format!("{text}{blanks}")
}

/// As much of a line as fits in `columns`, with an ellipsis if that is not all of it.
pub fn clip(line: &str, columns: usize) -> String {
    if line.width() <= columns {
        return line.to_owned();
    }
    let start = start_that_fits(line, columns.saturating_sub(1));
    format!("{start}…")
}

/// The text in rows that fit in `columns` and are safe for a terminal. There is at least one row.
pub fn wrap(text: &str, columns: usize) -> Vec<String> {
    let columns = columns.max(WIDEST_CHARACTER);
    let text = text::printable(text).replace('\t', "    ");

    let mut rows = Vec::new();
    for line in text.split('\n') {
        let mut rest = line;
        loop {
            let row = first_row(rest, columns);
            rows.push(row.to_owned());
            rest = &rest[row.len()..];
            if rest.is_empty() {
                break;
            }
        }
    }
    rows
}

/// The first row of a line. It ends after a blank, unless that would leave half of it empty.
fn first_row(line: &str, columns: usize) -> &str {
    let row = start_that_fits(line, columns);
    if row.len() == line.len() {
        return row;
    }
    match row.rfind(' ') {
        Some(blank) if blank > row.len() / 2 => &row[..=blank],
        _ => row,
    }
}

fn start_that_fits(line: &str, columns: usize) -> &str {
    let mut used = 0;
    for (offset, character) in line.char_indices() {
        used += character.width().unwrap_or(0);
        if used > columns {
            return &line[..offset];
        }
    }
    line
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_breaks_at_a_late_blank_or_else_anywhere() {
        assert_eq!(wrap("three two one", 8), ["three ", "two one"]);
        assert_eq!(wrap("a verylongword", 8), ["a verylo", "ngword"]);
    }

    #[test]
    fn empty_lines_stay_and_wide_characters_always_fit() {
        assert_eq!(wrap("找词\n\n", 0), ["找", "词", "", ""]);
    }
}
