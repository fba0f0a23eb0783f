//! Reading a map's items and its schema, and finding their mistakes before the team is touched.

use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;

use crate::cli::{BYTE_ORDER_MARK, plans};
use crate::coordinator::parse_schema;
use crate::protocol::Refusal;
use crate::ui;
use crate::workflow::{self, Item, MAX_ITEMS};

const MAX_INPUT_BYTES: u64 = 256 << 20;
const MAX_SCHEMA_BYTES: u64 = 1 << 20;

/// Makes an item of each row of a CSV file.
pub fn items_from_csv(prompt: &str, path: &Path) -> Result<Vec<Item>, Refusal> {
    let csv = plans::read_file(path, MAX_INPUT_BYTES)?;
    workflow::from_csv(prompt, &csv, &path.display().to_string())
}

/// Makes an item of each argument, and in place of `-`, of each line of standard input.
pub fn items_from_words(prompt: &str, arguments: Vec<String>) -> Result<Vec<Item>, Refusal> {
    if !prompt.contains("{}")
        && let Some(name) = first_name_in_braces(prompt)
    {
        ui::warn(format!(
            "{{{name}}} stays as it is; {{}} stands for the item, and names need --csv"
        ));
    }

    let mut words = Vec::new();
    for argument in arguments {
        if argument == "-" {
            words.extend(lines_of_stdin()?);
        } else {
            words.push(argument);
        }
    }
    workflow::from_words(prompt, words)
}

fn first_name_in_braces(prompt: &str) -> Option<&str> {
    for after_brace in prompt.split('{').skip(1) {
        if let Some((name, _rest)) = after_brace.split_once('}')
            && name.chars().all(char::is_alphanumeric)
        {
            return Some(name);
        }
    }
    None
}

/// Returns the lines that are not blank.
fn lines_of_stdin() -> Result<Vec<String>, Refusal> {
    let text = io::read_to_string(io::stdin().take(MAX_INPUT_BYTES + 1))
        .map_err(|error| Refusal::Mistake(format!("standard input must be UTF-8 text: {error}")))?;
    if text.len() as u64 > MAX_INPUT_BYTES {
        let mebibytes = MAX_INPUT_BYTES >> 20;
        return Err(Refusal::Mistake(format!(
            "standard input may be at most {mebibytes} MiB; split the job"
        )));
    }

    let lines = text.trim_start_matches(BYTE_ORDER_MARK).split(['\r', '\n']);
    let words = lines.filter(|line| !line.trim().is_empty());
    // One item more than the limit is enough for the map to be refused.
    Ok(words.take(MAX_ITEMS + 1).map(str::to_owned).collect())
}

/// Returns the text of a file that holds a usable JSON Schema.
pub fn read_schema(path: &Path) -> Result<Arc<str>, Refusal> {
    let text = plans::read_file(path, MAX_SCHEMA_BYTES)?;
    // The coordinator checks the text too, but could not name the file in a mistake.
    parse_schema(&text, path.display())?;
    Ok(text.into())
}
