use std::fmt::Write;
use std::io::{self, BufRead, BufReader, Read};

use serde::Deserialize;
use serde_json::Value;

use super::{Outcome, Place, files, input};

const DEFAULT_LINES: u64 = 2000;

#[derive(Deserialize)]
pub struct Input {
    file_path: String,
    offset: Option<u64>,
    limit: Option<u64>,
}

impl Input {
    /// Reading it costs less than the thread that would do it.
    pub fn is_small(&self, place: &Place) -> bool {
        place
            .access
            .folder()
            .join(&self.file_path)
            .metadata()
            .is_ok_and(|about| about.is_file() && (1..256 << 10).contains(&about.len()))
    }
}

pub fn spec() -> (String, Value) {
    let fields = [
        ("file_path", "string", ""),
        ("offset?", "integer", "First line, from 1"),
        ("limit?", "integer", "How many lines"),
    ];
    (
        "Read a text file. Each line is shown after its number and a tab.".into(),
        input::schema(&fields),
    )
}

pub fn run(input: Input, place: &Place) -> Outcome {
    let path = &input.file_path;
    let mut file = BufReader::new(files::open(&place.access.readable(path)?, path)?);
    let failed = |error: io::Error| format!("Cannot read {path}: {error}");
    if file.fill_buf().map_err(failed)?.contains(&0) {
        return Err(format!(
            "{path} is a binary file (or UTF-16), not text. Use Bash with a program that can read it."
        ));
    }
    let first = input.offset.unwrap_or(1).max(1);
    for line in 1..first {
        if file.skip_until(b'\n').map_err(failed)? == 0 {
            return Err(format!("{path} has only {} lines.", line - 1));
        }
    }
    let shown = numbered(
        file,
        first,
        input
            .limit
            .filter(|limit| *limit > 0)
            .unwrap_or(DEFAULT_LINES),
        place.room,
    )
    .map_err(failed)?;
    Ok(if shown.is_empty() {
        format!("({path} has nothing from line {first} on)")
    } else {
        shown
    })
}

fn numbered(mut file: impl BufRead, first: u64, limit: u64, room: usize) -> io::Result<String> {
    let (mut shown, mut line) = (String::new(), Vec::new());
    for number in first.. {
        line.clear();
        if file
            .by_ref()
            .take(room as u64)
            .read_until(b'\n', &mut line)?
            == 0
        {
            break;
        }
        if number - first == limit || (number > first && shown.len() + line.len() > room) {
            let _ = write!(shown, "[There is more: Read again with offset {number}.]");
            break;
        }
        let left_out = if line.ends_with(b"\n") {
            0
        } else {
            file.skip_until(b'\n')?
        };
        let _ = writeln!(
            shown,
            "{number}\t{}",
            String::from_utf8_lossy(&line).trim_end_matches(['\r', '\n'])
        );
        if left_out > 1 {
            let _ = writeln!(
                shown,
                "[Line {number} goes on for {left_out} more bytes; use Bash to see them.]"
            );
        }
    }
    Ok(shown)
}
