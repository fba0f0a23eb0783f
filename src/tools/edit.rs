use std::io::Read;

use memchr::memmem;
use serde::Deserialize;
use serde_json::Value;

use super::{Outcome, Place, files, input};
use crate::protocol::text;

const MAX_BYTES: usize = 64 << 20;

#[derive(Deserialize)]
pub struct Input {
    file_path: String,
    old_string: String,
    new_string: String,
    #[serde(default)]
    replace_all: bool,
}

pub fn spec() -> (String, Value) {
    let fields = [
        ("file_path", "string", ""),
        (
            "old_string",
            "string",
            "The exact text, without Read's line numbers",
        ),
        ("new_string", "string", ""),
        ("replace_all?", "boolean", ""),
    ];
    (
        "Replace text in a file. old_string must occur exactly once, unless replace_all is true."
            .into(),
        input::schema(&fields),
    )
}

pub fn run(input: Input, place: &Place) -> Outcome {
    let (given, mut content) = (&input.file_path, Vec::new());
    let path = place.access.writable(given)?;
    let failed = |error| format!("Cannot edit {given}: {error}");
    let held = files::hold_folder_of(&path);
    files::open(&path, given)?
        .take(MAX_BYTES as u64 + 1)
        .read_to_end(&mut content)
        .map_err(failed)?;
    let (edited, count) = replaced(&content, &input)?;
    let (_folder, path) = held.map_err(failed)?;
    files::replace(&path, &edited).map_err(failed)?;
    Ok(format!(
        "Made {} in {given}.",
        text::count(count as u64, "replacement")
    ))
}

/// Works on bytes, so that what is not replaced stays as it was in any encoding.
fn replaced(content: &[u8], input: &Input) -> Outcome<(Vec<u8>, usize)> {
    let Input {
        file_path,
        old_string,
        new_string,
        replace_all,
    } = input;
    if old_string.is_empty() {
        return Err("old_string is empty. Use Write to create a file.".into());
    }
    // Read shows no carriage returns, so a model sends none.
    let is_crlf = memchr::memchr(b'\n', content).is_some_and(|at| content[..at].ends_with(b"\r"))
        && (!old_string.contains('\n')
            || memmem::find(content, old_string.as_bytes()).is_none()
            || old_string.starts_with('\n'));
    let as_in_file = |text: &String| {
        if is_crlf {
            text.replace("\r\n", "\n").replace('\n', "\r\n")
        } else {
            text.clone()
        }
    };
    let (old, new) = (as_in_file(old_string), as_in_file(new_string));
    let count = memmem::find_iter(content, &old).count();
    if content.len().max(count.saturating_mul(new.len())) > MAX_BYTES {
        return Err(format!(
            "Edit handles files of up to {} MiB. Use Bash for {file_path}.",
            MAX_BYTES >> 20
        ));
    }
    if count == 0 {
        return Err(format!(
            "old_string does not occur in {file_path}. Read the file and copy the text exactly."
        ));
    }
    if count > 1 && !replace_all {
        return Err(format!(
            "old_string occurs {count} times in {file_path}. Add the lines around it, or set replace_all."
        ));
    }
    let (mut edited, mut done) = (Vec::with_capacity(content.len()), 0);
    for at in memmem::find_iter(content, &old) {
        edited.extend([&content[done..at], new.as_bytes()].concat());
        done = at + old.len();
    }
    edited.extend(&content[done..]);
    Ok((edited, count))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn edit(content: &[u8], old: &str, new: &str, replace_all: bool) -> Outcome<Vec<u8>> {
        let input = Input {
            file_path: "f".into(),
            old_string: old.into(),
            new_string: new.into(),
            replace_all,
        };
        replaced(content, &input).map(|(edited, _)| edited)
    }

    #[test]
    fn line_endings_and_other_bytes_are_kept() {
        assert_eq!(
            edit(b"a\r\nb\r\n\xe9", "a\nb", "a\nc\nd", false).unwrap(),
            b"a\r\nc\r\nd\r\n\xe9"
        );
        assert_eq!(
            edit(b"a\r\nb\r\n", "b", "b\nc", false).unwrap(),
            b"a\r\nb\r\nc\r\n"
        );
    }

    #[test]
    fn an_ambiguous_edit_needs_replace_all() {
        assert!(
            edit(b"a a", "a", "b", false)
                .unwrap_err()
                .contains("2 times")
        );
        assert_eq!(edit(b"a a", "a", "b", true).unwrap(), b"b b");
    }
}
