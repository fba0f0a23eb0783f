//! `Edit`: replaces text in a file.
//!
//! It works on bytes, so that what is not replaced stays as it was in any encoding. It needs no
//! guard against lost updates, since the text to replace must be in the file as it is now.

use std::io;
use std::ops::Range;
use std::path::Path;

use memchr::memmem;
use serde::Deserialize;

use crate::protocol::{FileEdit, FileUse, text};
use crate::tools::files::encoding::{self, Damage, LineEnds};
use crate::tools::files::{self, Baseline, LockedFile, count_line_ends, mismatch};
use crate::tools::{
    Approval, CallContext, Caller, Effect, Field, Files, Input, Output, PatternKind, Replay,
    Subject, Tool, ToolFuture,
};
use crate::workspace::{Access, PathUse};

/// How many of the changed places are shown, and how much of each.
const MAX_PLACES_SHOWN: usize = 5;
const MAX_LINES_SHOWN: usize = 40;
const CONTEXT_LINES: usize = 2;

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
    /// Where each replacement is in that content.
    places: Vec<Range<usize>>,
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

    fn description(&self, caller: &Caller) -> String {
        let short = "Replace text in a file. \
            old_string must occur exactly once, unless replace_all is true.";
        caller.wording(include_str!("edit.md"), short).into()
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

    fn preview(&self, input: &Input, access: &Access) -> Option<FileEdit> {
        let args: Args = input.parse().ok()?;
        files::preview(&args.file_path, access, |old| {
            let edited = apply(&args, old?.as_bytes()).ok()?;
            String::from_utf8(edited.content).ok()
        })
    }

    fn run<'a>(&'a self, input: &'a Input, context: &'a CallContext) -> ToolFuture<'a> {
        Box::pin(async move {
            let args: Args = input.parse()?;
            let access = context.caller.access;
            let path = access.writable(&args.file_path)?;
            if !path.exists() && access.readable(&args.file_path)?.exists() {
                return Err(format!(
                    "{} is in the machine's /tmp, which you cannot change. \
                     Write makes a file of that name in your own.",
                    args.file_path
                ));
            }
            let shown_path = access.display(&path);
            let baseline = context.files_seen.baseline(&shown_path);
            let call = context.key.clone();
            context
                .run_blocking(move |_, limits| {
                    let shorten = |report: String| {
                        text::keep_ends(&report, limits.max_bytes, "Read shows them").into_owned()
                    };
                    let (report, version) =
                        edit(&args, &path, &baseline, &call).map_err(shorten)?;
                    let change = FileUse::Changed {
                        path: shown_path,
                        version,
                    };
                    Ok(Output::about_file(shorten(report), change))
                })
                .await
        })
    }
}

/// Returns what the model is told, and the file's new version if the model knows all of it.
fn edit(
    args: &Args,
    path: &Path,
    baseline: &Baseline,
    call: &str,
) -> Result<(String, Option<String>), String> {
    let given = &args.file_path;
    let cannot_edit = |error: io::Error| format!("Cannot edit {given}: {error}");

    // This has the best words for the usual mistake, which is a wrong path.
    files::open(path, given)?;
    let file = LockedFile::lock(path).map_err(cannot_edit)?;
    let Some(old) = file.read().map_err(cannot_edit)? else {
        return Err(format!("{given} has just been removed."));
    };

    let edited = apply(args, &old.content)?;
    let metadata = file.replace(&edited.content, call).map_err(cannot_edit)?;

    let replacements = text::count(edited.places.len() as u64, "replacement");
    let report = format!("Made {replacements} in {given}.\n{}", edited.excerpts());
    if !baseline.is_current(&old) {
        return Ok((report, None));
    }
    Ok((report, Some(files::version_of(&edited.content, &metadata))))
}

fn apply(args: &Args, content: &[u8]) -> Result<Edited, String> {
    let given = &args.file_path;
    let refuse = |damage: Damage| format!("{given} was not changed: {damage}.");
    if args.old_string.is_empty() {
        return Err("old_string is empty. Use Write to create a file.".into());
    }
    if content.contains(&0) {
        return Err(refuse(Damage::Binary));
    }

    let matches = find_matches(content, &args.old_string);
    if matches.is_empty() {
        let explanation = mismatch::explain(content, &args.old_string);
        return Err(format!(
            "old_string does not occur in {given}. {explanation}"
        ));
    }
    if matches.len() > 1 && !args.replace_all {
        let line_of = |found: &Range<usize>| count_line_ends(&content[..found.start]) + 1;
        let lines = text::list(matches.iter().take(MAX_PLACES_SHOWN).map(line_of));
        return Err(format!(
            "old_string occurs {} times in {given}, first in lines {lines}. \
             Add the lines around it, or set replace_all.",
            matches.len()
        ));
    }
    if matches.len().saturating_mul(args.new_string.len()) > LockedFile::MAX_BYTES {
        return Err(format!("Cannot edit {given}: {}", LockedFile::too_large()));
    }
    if !args.new_string.is_ascii() && !encoding::is_utf8(content) {
        return Err(refuse(Damage::NotUtf8));
    }
    replace(args, content, matches).map_err(refuse)
}

/// Finds text as `Read` shows it, where every line ends in a bare line feed. Text that has a
/// carriage return of its own is found only as it is written.
fn find_matches(content: &[u8], wanted: &str) -> Vec<Range<usize>> {
    let mut shown = Vec::with_capacity(content.len());
    // The offset in `shown` of each line feed that has lost its carriage return.
    let mut shortened_ends = Vec::new();
    let mut copied_up_to = 0;
    if !wanted.contains('\r') {
        for carriage_return in memmem::find_iter(content, b"\r\n") {
            shown.extend(&content[copied_up_to..carriage_return]);
            shortened_ends.push(shown.len());
            copied_up_to = carriage_return + 1;
        }
    }
    shown.extend(&content[copied_up_to..]);

    let in_content = |offset| offset + shortened_ends.partition_point(|&end| end < offset);
    memmem::find_iter(&shown, wanted)
        .map(|start| in_content(start)..in_content(start + wanted.len()))
        .collect()
}

fn replace(args: &Args, content: &[u8], matches: Vec<Range<usize>>) -> Result<Edited, Damage> {
    // A model that writes out carriage returns has the line ends in its own hands.
    let is_literal = args.old_string.contains('\r') || !args.new_string.contains('\n');

    let mut edited = Vec::with_capacity(content.len());
    let mut places = Vec::new();
    let mut line_ends = LineEnds::new(content);
    let mut copied_up_to = 0;
    for found in matches {
        edited.extend(&content[copied_up_to..found.start]);
        copied_up_to = found.end;

        let start = edited.len();
        if is_literal {
            edited.extend(args.new_string.as_bytes());
        } else {
            let line_end = line_ends.at(found.start);
            let old = &content[found];
            edited.extend(encoding::rewrite_lines(old, &args.new_string, line_end)?);
        }
        places.push(start..edited.len());
    }
    edited.extend(&content[copied_up_to..]);

    Ok(Edited {
        content: edited,
        places,
    })
}

impl Edited {
    /// The changed lines as they are now, with a few around them.
    fn excerpts(&self) -> String {
        let mut excerpts = Vec::new();
        let mut shown_up_to = 0;
        for place in self.places.iter().take(MAX_PLACES_SHOWN) {
            let first = count_line_ends(&self.content[..place.start]);
            let changed = count_line_ends(&self.content[place.clone()]) + 1;

            let start = first.saturating_sub(CONTEXT_LINES).max(shown_up_to);
            shown_up_to = first + changed.min(MAX_LINES_SHOWN) + CONTEXT_LINES;
            excerpts.push(files::excerpt(&self.content, start..shown_up_to));
        }
        excerpts.retain(|excerpt| !excerpt.is_empty());
        excerpts.join("\n")
    }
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
    fn mixed_line_ends_are_matched_and_kept() {
        let edited = apply(&replacing("a\nb\nc", "A\nB\nC"), b"a\nb\r\nc\r\n").unwrap();
        assert_eq!(edited.content, b"A\nB\r\nC\r\n");

        let edited = apply(&replacing("\nb", ""), b"a\r\nb\r\n").unwrap();
        assert_eq!(edited.content, b"a\r\n");
    }

    #[test]
    fn utf8_is_not_put_into_a_file_of_another_encoding() {
        let refusal = apply(&replacing("a", "à"), b"a \xe9").unwrap_err();
        assert!(refusal.contains("it is not UTF-8"), "{refusal}");
    }

    #[test]
    fn the_changed_lines_are_shown_with_their_neighbours() {
        let edited = apply(&replacing("d", "D"), b"a\nb\nc\nd\ne\nf\ng\n").unwrap();
        assert_eq!(edited.excerpts(), "2\tb\n3\tc\n4\tD\n5\te\n6\tf");
    }

    #[test]
    fn an_ambiguous_edit_needs_replace_all() {
        let mut args = replacing("a", "b");
        assert!(apply(&args, b"a a").unwrap_err().contains("2 times"));

        args.replace_all = true;
        assert_eq!(apply(&args, b"a a").unwrap().content, b"b b");
    }
}
