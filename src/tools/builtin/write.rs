//! `Write`: creates a file, or replaces all of one.

use std::path::Path;
use std::{fs, io};

use serde::Deserialize;

use crate::tools::files::LockedFile;
use crate::tools::{
    Approval, CallContext, Caller, Effect, Field, Files, Input, PatternKind, Replay, Subject, Tool,
    ToolFuture,
};
use crate::workspace::{Access, PathUse};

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

    fn description(&self, _caller: &Caller) -> String {
        "Create a file, or replace all of one. Missing folders are made.".into()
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

    fn run<'a>(&'a self, input: &'a Input, context: &'a CallContext) -> ToolFuture<'a> {
        Box::pin(async move {
            let args = input.parse()?;
            context
                .run_blocking(move |access, _| write(args, access))
                .await
        })
    }
}

fn write(Args { file_path, content }: Args, access: &Access) -> Result<String, String> {
    let path = access.writable(&file_path)?;
    match create_or_replace(&path, content.as_bytes()) {
        Ok(()) => Ok(format!("Wrote {} bytes to {file_path}.", content.len())),
        Err(error) => Err(format!("Cannot write {file_path}: {error}")),
    }
}

fn create_or_replace(path: &Path, content: &[u8]) -> io::Result<()> {
    fs::create_dir_all(path.parent().unwrap_or(path))?;
    LockedFile::lock(path)?.replace(content)
}
