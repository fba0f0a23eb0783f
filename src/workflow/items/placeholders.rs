//! A prompt whose placeholders stand for the cells of a row: `{city}` for one, `{}` for them all.

use serde_json::Value;

use crate::protocol::text;

/// A prompt that has been split at its placeholders, so that braces in a cell stay as they are.
pub struct RowPrompt<'a> {
    parts: Vec<Part<'a>>,
}

enum Part<'a> {
    Text(&'a str),
    /// The cell in the column with this index.
    Cell(usize),
    /// The whole row, as a JSON object.
    Row,
}

impl<'a> RowPrompt<'a> {
    /// Finds the placeholders in `prompt`. A prompt that has none gets the whole row after it.
    pub fn parse(prompt: &'a str, columns: &[String]) -> Result<Self, String> {
        let mut parts = Vec::new();
        for piece in prompt.split_inclusive('}') {
            if let Some(unclosed) = piece.strip_suffix('}')
                && let Some((before, name)) = unclosed.rsplit_once('{')
                && let Some(placeholder) = placeholder(name.trim(), columns)?
            {
                parts.push(Part::Text(before));
                parts.push(placeholder);
            } else {
                parts.push(Part::Text(piece));
            }
        }

        if parts.iter().all(|part| matches!(part, Part::Text(_))) {
            parts.push(Part::Text("\n\n"));
            parts.push(Part::Row);
        }
        Ok(Self { parts })
    }

    /// Returns the prompt for one row, which must have a cell for each column that has a name.
    pub fn fill(&self, cells: &[String], row: &Value) -> String {
        let mut prompt = String::new();
        for part in &self.parts {
            match part {
                Part::Text(text) => prompt += text,
                Part::Cell(column) => prompt += &cells[*column],
                Part::Row => prompt += &row.to_string(),
            }
        }
        prompt
    }
}

/// Returns what `{name}` stands for. Braces around anything that could not be a column's name, such
/// as JSON, are text, and give `None`.
fn placeholder(name: &str, columns: &[String]) -> Result<Option<Part<'static>>, String> {
    if name.is_empty() {
        return Ok(Some(Part::Row));
    }

    match columns_named(name, columns)[..] {
        [column] => Ok(Some(Part::Cell(column))),
        [] if looks_like_a_name(name) => Err(format!(
            "there is no column {{{name}}}; the first row names: {}",
            text::list(columns)
        )),
        [] => Ok(None),
        _ => Err(format!("two columns are named {name}; rename one")),
    }
}

/// Returns the columns with exactly this name or, if there are none, with this name in any case.
fn columns_named(name: &str, columns: &[String]) -> Vec<usize> {
    let exact = indices_where(columns, |column| column == name);
    if !exact.is_empty() {
        return exact;
    }
    let lowercase = name.to_lowercase();
    indices_where(columns, |column| column.to_lowercase() == lowercase)
}

fn indices_where(columns: &[String], matches: impl Fn(&str) -> bool) -> Vec<usize> {
    (0..columns.len())
        .filter(|&index| matches(&columns[index]))
        .collect()
}

fn looks_like_a_name(text: &str) -> bool {
    text.chars()
        .all(|c| c.is_alphanumeric() || " _-".contains(c))
}
