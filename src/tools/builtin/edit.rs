//! `Edit`: replaces text in a file.
//!
//! It works on bytes, so that what is not replaced stays as it was in any encoding.

use std::io::{self, Read};

use memchr::memmem;
use serde::Deserialize;

use crate::protocol::text;
use crate::tools::files::{self, LockedFile};
use crate::tools::{
    Approval, CallContext, Caller, Effect, Field, Files, Input, PatternKind, Replay, Subject, Tool,
    ToolFuture,
};
use crate::workspace::{Access, PathUse};

const MAX_FILE_MIB: usize = 64;
const MAX_FILE_BYTES: usize = MAX_FILE_MIB << 20;

pub struct Edit;

#[derive(Deserialize)]
struct Args {
    file_path: String,
    old_string: String,
    new_string: String,
    #[serde(default)]
    replace_all: bool,
}

/// A file's content after an edit.
#[derive(Debug)]
struct Edited {
    content: Vec<u8>,
    replacements: usize,
}

impl Tool for Edit {
    fn name(&self) -> &str {
        "Edit"
    }

    fn aliases(&self) -> &[&str] {
        &["MultiEdit"]
    }

    fn is_offered_to(&self, caller: &Caller) -> bool {
        caller.does_work()
    }

    fn description(&self, _caller: &Caller) -> String {
        "Replace text in a file. old_string must occur exactly once, unless replace_all is true."
            .into()
    }

    fn fields(&self) -> Vec<Field> {
        vec![
            Field::string("file_path"),
            Field::string("old_string").describe("The exact text, without Read's line numbers"),
            Field::string("new_string"),
            Field::boolean("replace_all").optional(),
        ]
    }

    fn pattern_kind(&self) -> Option<PatternKind> {
        Some(PatternKind::Path(PathUse::Write))
    }

    fn effect(&self, input: &Input) -> Effect {
        let path = input.path("file_path");
        Effect {
            replay: Replay::Never,
            approval: Approval::OfInput,
            reads: Files::One(path.clone()),
            writes: Files::One(path.clone()),
            subjects: vec![Subject::Path(path)],
        }
    }

    fn run<'a>(&'a self, input: &'a Input, context: &'a CallContext) -> ToolFuture<'a> {
        Box::pin(async move {
            let args = input.parse()?;
            context
                .run_blocking(move |access, _| edit(&args, access))
                .await
        })
    }
}

fn edit(args: &Args, access: &Access) -> Result<String, String> {
    let given = &args.file_path;
    let cannot_edit = |error: io::Error| format!("Cannot edit {given}: {error}");
    let path = access.writable(given)?;

    // The lock must be held while the file is read. A failure to get it is reported later, since
    // `open` has better words for the usual cause, which is a wrong path.
    let locked = LockedFile::lock(&path);
    let mut content = Vec::new();
    files::open(&path, given)?
        .take(MAX_FILE_BYTES as u64 + 1)
        .read_to_end(&mut content)
        .map_err(cannot_edit)?;

    let edited = apply(args, &content)?;
    let locked = locked.map_err(cannot_edit)?;
    locked.replace(&edited.content).map_err(cannot_edit)?;

    let replacements = text::count(edited.replacements as u64, "replacement");
    Ok(format!("Made {replacements} in {given}."))
}

fn apply(args: &Args, content: &[u8]) -> Result<Edited, String> {
    let given = &args.file_path;
    if args.old_string.is_empty() {
        return Err("old_string is empty. Use Write to create a file.".into());
    }

    let mut old = args.old_string.clone();
    let mut new = args.new_string.clone();
    if needs_crlf(content, &old) {
        old = with_crlf(&old);
        new = with_crlf(&new);
    }

    let replacements = memmem::find_iter(content, &old).count();
    let inserted_bytes = replacements.saturating_mul(new.len());
    if content.len() > MAX_FILE_BYTES || inserted_bytes > MAX_FILE_BYTES {
        return Err(format!(
            "Edit handles files of up to {MAX_FILE_MIB} MiB. Use Bash for {given}."
        ));
    }
    if replacements == 0 {
        return Err(format!(
            "old_string does not occur in {given}. Read the file and copy the text exactly."
        ));
    }
    if replacements > 1 && !args.replace_all {
        return Err(format!(
            "old_string occurs {replacements} times in {given}. \
             Add the lines around it, or set replace_all."
        ));
    }

    Ok(Edited {
        content: replace_bytes(content, old.as_bytes(), new.as_bytes()),
        replacements,
    })
}

/// Whether the model's line ends must become CRLF. `Read` shows no carriage returns, so a model
/// sends none.
fn needs_crlf(content: &[u8], old: &str) -> bool {
    let Some(first_line_end) = memchr::memchr(b'\n', content) else {
        return false;
    };
    if !content[..first_line_end].ends_with(b"\r") {
        return false;
    }

    // Lines that are found just as they were written lie in a part of the file with bare line
    // feeds. A line feed at their very start proves nothing, as it also matches the end of a CRLF.
    let spans_lines = old.contains('\n') && !old.starts_with('\n');
    let is_found_as_written = spans_lines && memmem::find(content, old.as_bytes()).is_some();
    !is_found_as_written
}

fn with_crlf(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\n', "\r\n")
}

fn replace_bytes(content: &[u8], old: &[u8], new: &[u8]) -> Vec<u8> {
    let mut edited = Vec::with_capacity(content.len());
    let mut copied_up_to = 0;
    for start in memmem::find_iter(content, old) {
        edited.extend_from_slice(&content[copied_up_to..start]);
        edited.extend_from_slice(new);
        copied_up_to = start + old.len();
    }
    edited.extend_from_slice(&content[copied_up_to..]);
    edited
}

#[cfg(test)]
mod tests {
    use super::*;

    fn replacing(old: &str, new: &str) -> Args {
        Args {
            file_path: "f".into(),
            old_string: old.into(),
            new_string: new.into(),
            replace_all: false,
        }
    }

    #[test]
    fn line_endings_and_other_bytes_are_kept() {
        let edited = apply(&replacing("a\nb", "a\nc\nd"), b"a\r\nb\r\n\xe9").unwrap();
        assert_eq!(edited.content, b"a\r\nc\r\nd\r\n\xe9");

        let edited = apply(&replacing("b", "b\nc"), b"a\r\nb\r\n").unwrap();
        assert_eq!(edited.content, b"a\r\nb\r\nc\r\n");
    }

    #[test]
    fn an_ambiguous_edit_needs_replace_all() {
        let mut args = replacing("a", "b");
        assert!(apply(&args, b"a a").unwrap_err().contains("2 times"));

        args.replace_all = true;
        assert_eq!(apply(&args, b"a a").unwrap().content, b"b b");
    }
}
