//! The allow rules that the user has added by answering "always", one to a line.
//!
//! The user takes one back by deleting its line.

use super::{Result, TeamDir, read_text, replace};
use crate::protocol::Rule;

const MAX_FILE_BYTES: u64 = 1 << 20;

/// The rules as they are written.
pub fn read(team: &TeamDir) -> Result<Vec<String>> {
    // A team has no file until its first rule.
    let text = read_text(&team.kept_rules(), MAX_FILE_BYTES)?.unwrap_or_default();
    let lines = text.lines().map(str::trim);
    let rules = lines.filter(|line| !line.is_empty() && !line.starts_with('#'));
    Ok(rules.map(str::to_owned).collect())
}

pub fn add(team: &TeamDir, rules: &[Rule]) -> Result<()> {
    let mut text = read_text(&team.kept_rules(), MAX_FILE_BYTES)?.unwrap_or_default();
    if !text.is_empty() && !text.ends_with('\n') {
        text.push('\n');
    }
    for rule in rules {
        text += &format!("{rule}\n");
    }
    replace(&team.kept_rules(), text.as_bytes())
}
