//! The items of a map, and the prompt for each.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::protocol::{Refusal, text};

pub const MAX_ITEMS: usize = 100_000;
const SEPARATORS: [u8; 4] = *b",;\t|";
/// Put after the last row: if it does not come back as a row of its own, a quote was left open.
const END: &str = "\u{1}";

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Item {
    /// The word as given, or a row as an object.
    pub value: Value,
    pub prompt: String,
}

impl Item {
    pub fn label(&self) -> String {
        let cells = |row: &Map<String, Value>| text::list(row.values().filter_map(Value::as_str));
        self.value
            .as_object()
            .map_or_else(|| self.value.as_str().unwrap_or_default().to_owned(), cells)
    }
}

/// A prompt with no `{}` gets the item after it.
pub fn from_words(prompt: &str, words: Vec<String>) -> Result<Vec<Item>, Refusal> {
    let fill = |word: &str| {
        if prompt.contains("{}") {
            prompt.replace("{}", word)
        } else {
            format!("{prompt}\n\n{word}")
        }
    };
    within_limits(words.into_iter().map(|word| {
        Ok(Item {
            prompt: fill(&word),
            value: word.into(),
        })
    }))
}

pub fn from_csv(prompt: &str, csv: &str, source: &str) -> Result<Vec<Item>, Refusal> {
    let mistake = |line: u64, why: String| Refusal::Mistake(format!("{source}:{line}: {why}"));
    let (rows, separator) = rows_of(csv, prompt).map_err(|(line, why)| mistake(line, why))?;
    let mut rows = rows.into_iter();
    let (line, columns) = rows
        .next()
        .ok_or_else(|| mistake(1, "it is empty; its first row must name the columns".into()))?;
    let columns: Vec<String> = columns.iter().map(|name| name.trim().to_owned()).collect();
    let parts = parts_of(prompt, &columns).map_err(|why| mistake(line, why))?;
    within_limits(rows.map(|(line, cells)| {
        let used = |cells: &[String]| cells.iter().rposition(|cell| !cell.trim().is_empty()).map_or(0, |last| last + 1);
        if cells.len() < used(&columns) || used(&cells) > columns.len() {
            let (found, named) = (text::count(cells.len() as u64, "cell"), columns.len());
            return Err(mistake(
                line,
                format!("this row has {found}, and the first has {named}; quote cells that hold {separator:?}"),
            ));
        }
        let named = columns.iter().zip(&cells).filter(|(name, _)| !name.is_empty());
        let value = Value::Object(named.map(|(name, cell)| (name.clone(), cell.trim().into())).collect());
        let filled = parts.iter().map(|part| match part {
            Part::Text(text) => text.clone(),
            Part::Cell(column) => cells[*column].trim().to_owned(),
            Part::Row => value.to_string(),
        });
        Ok(Item { prompt: filled.collect(), value })
    }))
}

fn within_limits(items: impl Iterator<Item = Result<Item, Refusal>>) -> Result<Vec<Item>, Refusal> {
    let mut bytes = 0;
    let checked = items.enumerate().map(|(index, item)| {
        let item = item?;
        bytes += item.prompt.len();
        if index == MAX_ITEMS || bytes > 256 << 20 {
            return Err(Refusal::Mistake(format!(
                "a map takes at most {MAX_ITEMS} items, and 256 MiB of prompts; split the job"
            )));
        }
        crate::protocol::check_text("prompt", &item.prompt)
            .map(|()| item)
            .map_err(|why| Refusal::Mistake(format!("item {}: {why}", index + 1)))
    });
    checked.collect()
}

type Rows = Vec<(u64, Vec<String>)>;

/// The rows that are not blank, with their lines. The separator is the one that Excel's `sep=` line
/// names; else the one that gives the prompt its columns; else the commonest in the first row.
fn rows_of(csv: &str, prompt: &str) -> Result<(Rows, char), (u64, String)> {
    let declared = csv
        .strip_prefix("sep=")
        .and_then(|rest| rest.bytes().next())
        .filter(|byte| SEPARATORS.contains(byte));
    let text = format!(
        "{}\n{END}",
        if declared.is_some() { &csv[5..] } else { csv }
    );
    let read = |separator: u8| {
        let reader = csv::ReaderBuilder::new()
            .delimiter(separator)
            .has_headers(false)
            .flexible(true)
            .from_reader(text.as_bytes());
        let rows = reader
            .into_records()
            .flatten()
            .filter(|row| row.iter().any(|cell| !cell.trim().is_empty()));
        rows.map(|row| {
            (
                row.position().map_or(0, csv::Position::byte) as usize,
                row.iter().map(str::to_owned).collect::<Vec<_>>(),
            )
        })
    };
    let merit = |separator: &u8| {
        let columns: Vec<String> = read(*separator)
            .next()
            .into_iter()
            .flat_map(|(_, row)| row)
            .map(|name| name.trim().into())
            .collect();
        (parts_of(prompt, &columns).is_ok(), columns.len())
    };
    let separator = declared
        .or_else(|| SEPARATORS.into_iter().rev().max_by_key(merit))
        .unwrap_or(b',');
    let (mut line, mut counted) = (1, 0);
    let with_line = |(start, row): (usize, _)| {
        let start =
            start + text[start..].len() - text[start..].trim_start_matches(['\r', '\n']).len();
        (line, counted) = (
            line + text[counted..start].matches('\n').count() as u64,
            start,
        );
        (line, row)
    };
    let mut rows: Rows = read(separator).map(with_line).collect();
    match rows.pop() {
        Some((line, last)) if last != [END] => {
            Err((line, "a quote in this row is never closed".into()))
        }
        _ => Ok((rows, separator.into())),
    }
}

enum Part {
    Text(String),
    Cell(usize),
    Row,
}

/// Braces around anything that could not be a column's name, such as JSON, are text.
fn parts_of(prompt: &str, columns: &[String]) -> Result<Vec<Part>, String> {
    let (mut parts, mut rest) = (Vec::new(), prompt);
    while let Some(close) = rest.find('}') {
        let open = rest[..close].rfind('{');
        let name = open.map_or("}", |open| rest[open + 1..close].trim());
        let named = |same: fn(&str, &str) -> bool| {
            Vec::from_iter((0..columns.len()).filter(|at| same(&columns[*at], name)))
        };
        let found = Some(named(|a, b| a == b)).filter(|found| !found.is_empty());
        let part =
            match found.unwrap_or_else(|| named(|a, b| a.to_lowercase() == b.to_lowercase()))[..] {
                _ if name.is_empty() => Some(Part::Row),
                [column] => Some(Part::Cell(column)),
                [] if !name
                    .chars()
                    .all(|c| c.is_alphanumeric() || " _-".contains(c)) =>
                {
                    None
                }
                [] => {
                    return Err(format!(
                        "there is no column {{{name}}}; the first row names: {}",
                        text::list(columns)
                    ));
                }
                _ => return Err(format!("two columns are named {name}; rename one")),
            };
        parts.push(Part::Text(
            rest[..part.as_ref().and(open).unwrap_or(close + 1)].to_owned(),
        ));
        parts.extend(part);
        rest = &rest[close + 1..];
    }
    parts.push(Part::Text(rest.to_owned()));
    if parts.iter().all(|part| matches!(part, Part::Text(_))) {
        parts.extend([Part::Text("\n\n".into()), Part::Row]);
    }
    Ok(parts)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn prompts(prompt: &str, csv: &str) -> Result<Vec<String>, String> {
        let items = from_csv(prompt, csv, "rows.csv").map_err(|mistake| mistake.to_string())?;
        Ok(items.into_iter().map(|item| item.prompt).collect())
    }

    #[test]
    fn rows_as_spreadsheets_save_them() {
        let saved = [
            "city,note\nLima,\"dry, {city}\"\n",
            "\n City ;NOTE;\n;;\nLima;dry, {city};\n\n",
            "city\tnote\nLima\tdry, {city}",
            "sep=;\ncity;note\nLima;dry, {city}\n",
        ];
        for csv in saved {
            assert_eq!(
                prompts("{city}: {note} {\"a\": 1}", csv).unwrap(),
                ["Lima: dry, {city} {\"a\": 1}"],
                "{csv:?}"
            );
        }
    }

    #[test]
    fn what_would_be_misread_is_refused_with_its_line() {
        let refused = [
            (
                "{town}",
                "city\nLima\n",
                "rows.csv:1: there is no column {town}",
            ),
            ("{a}", "a,b\n\n1,2,3\n", "rows.csv:3: this row has 3 cells"),
            ("{a}", "a,b\n1\n", "rows.csv:2: this row has 1 cell"),
            ("{a}", "a,b\n1,\"2\n3,4\n", "rows.csv:2: a quote"),
            ("{a}", "a,a\n1,2\n", "rows.csv:1: two columns"),
            ("{a}", "", "rows.csv:1: it is empty"),
        ];
        for (prompt, csv, message) in refused {
            assert!(
                prompts(prompt, csv).unwrap_err().starts_with(message),
                "{:?}",
                prompts(prompt, csv)
            );
        }
    }
}
