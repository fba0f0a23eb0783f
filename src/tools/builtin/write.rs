//! `Write`: creates a file, or replaces all of one unless that would undo someone's change.

use std::path::Path;
use std::{fs, io};

use serde::Deserialize;

use crate::protocol::{FileEdit, FileUse};
use crate::tools::files::{self, Baseline, LockedFile, encoding};
use crate::tools::{
    Approval, CallContext, Caller, Effect, Field, Files, Input, Output, PatternKind, Replay,
    Subject, Tool, ToolFuture,
};
use crate::workspace::{Access, PathUse, Secrets};

pub struct Write;

#[derive(Deserialize)]
struct Args {
    file_path: String,
    content: String,
}

impl Tool for Write {
    fn name(&self) -> &str {
        "Write"
    }

    fn is_offered_to(&self, caller: &Caller) -> bool {
        caller.does_work()
    }

    fn description(&self, caller: &Caller) -> String {
        let short = "Create a file, or replace all of one. Missing folders are made.";
        caller.wording(include_str!("write.md"), short).into()
    }

    fn fields(&self) -> Vec<Field> {
        vec![Field::string("file_path"), Field::string("content")]
    }

    fn pattern_kind(&self) -> Option<PatternKind> {
        Some(PatternKind::Path(PathUse::Write))
    }

    fn effect(&self, input: &Input) -> Effect {
        let path = input.path("file_path");
        Effect {
            replay: Replay::Never,
            approval: Approval::OfInput,
            reads: Files::None,
            writes: Files::One(path.clone()),
            subjects: vec![Subject::Path(path)],
        }
    }

    fn preview(&self, input: &Input, access: &Access) -> Option<FileEdit> {
        let Args { file_path, content } = input.parse().ok()?;
        files::preview(&file_path, access, |_old| Some(content))
    }

    fn run<'a>(&'a self, input: &'a Input, context: &'a CallContext) -> ToolFuture<'a> {
        Box::pin(async move {
            let args: Args = input.parse()?;
            let access = context.caller.access;
            let path = access.writable(&args.file_path)?;
            let shown_path = access.display(&path);
            let baseline = context.files_seen.baseline(&shown_path);
            let call = context.key.clone();
            context
                .run_blocking(move |_, _| write(&args, &path, shown_path, &baseline, &call))
                .await
        })
    }
}

fn write(
    args: &Args,
    path: &Path,
    shown_path: String,
    baseline: &Baseline,
    call: &str,
) -> Result<Output, String> {
    let given = &args.file_path;
    let cannot_write = |error: io::Error| format!("Cannot write {given}: {error}");
    fs::create_dir_all(path.parent().unwrap_or(path)).map_err(cannot_write)?;
    let file = LockedFile::lock(path).map_err(cannot_write)?;

    let content = match file.read().map_err(cannot_write)? {
        None => args.content.clone().into_bytes(),
        Some(old) if !baseline.is_current(&old) => return Err(refuse_stale(given, baseline)),
        Some(old) => rewrite(&old.content, &args.content)
            .map_err(|damage| format!("{given} was not written: {damage}."))?,
    };
    let metadata = file.replace(&content, call).map_err(cannot_write)?;

    let mut report = format!("Wrote {} bytes to {given}.", content.len());
    if content != args.content.as_bytes() {
        report += " The file keeps its line ends and its encoding.";
    }
    let change = FileUse::Changed {
        path: shown_path,
        version: Some(files::version_of(&content, &metadata)),
    };
    Ok(Output::about_file(report, change))
}

/// The bytes with which `new` replaces `old`, or what it would damage.
fn rewrite(old: &[u8], new: &str) -> Result<Vec<u8>, String> {
    if let Some(mask) = Secrets::own().mask_in_place_of_secret(old, new) {
        return Err(format!(
            "{mask} would replace the secret that it stands for. Use Edit on the other lines"
        ));
    }
    encoding::rewrite(old, new).map_err(|damage| damage.to_string())
}

fn refuse_stale(given: &str, baseline: &Baseline) -> String {
    let since = match baseline {
        Baseline::Version(_) => "you last saw it",
        Baseline::TaskStart(_) | Baseline::Unknown => "your task began",
    };
    format!(
        "{given} was not written: it has changed since {since}, by a command or by someone else. \
         Read it again, and in a later reply write it with those changes kept."
    )
}
