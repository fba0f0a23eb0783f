//! `Grep`: searches the contents of files.

use std::path::Path;

use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::sinks::Lossy;
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder};
use serde::Deserialize;

use super::read::Read;
use crate::protocol::{Rule, text};
use crate::tools::{
    Approval, CallContext, Caller, Capture, Effect, Field, Files, Input, OutputLimits, PatternKind,
    Replay, Subject, Tool, ToolFuture, files,
};
use crate::workspace::{Access, PathUse};

const MAX_LINE_BYTES_SHOWN: usize = 500;
const MAX_LINE_BYTES_SEARCHED: usize = 64 << 20;

pub struct Grep;

#[derive(Deserialize)]
struct Args {
    pattern: String,
    #[serde(default)]
    path: String,
    #[serde(default)]
    glob: String,
    #[serde(default)]
    output_mode: OutputMode,
    /// Models are not told of this field, but know it from other tools.
    #[serde(default, rename = "-i")]
    ignore_case: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum OutputMode {
    #[default]
    Content,
    FilesWithMatches,
    Count,
}

impl Tool for Grep {
    fn name(&self) -> &str {
        "Grep"
    }

    fn is_offered_to(&self, caller: &Caller) -> bool {
        caller.does_work()
    }

    /// Whoever may not read files may not search them either, since a search shows their lines.
    fn is_denied_by(&self, rule: &Rule) -> bool {
        self.is_covered_by(rule) || Read.is_covered_by(rule)
    }

    fn description(&self, _caller: &Caller) -> String {
        "Search the contents of files.".into()
    }

    fn fields(&self) -> Vec<Field> {
        vec![
            Field::string("pattern").describe("A regular expression; (?i) ignores case"),
            Field::string("path")
                .optional()
                .describe("The file or folder to search"),
            Field::string("glob")
                .optional()
                .describe("Only files that match, such as *.rs"),
            Field::string("output_mode")
                .optional()
                .describe("content (default), files_with_matches or count"),
        ]
    }

    fn pattern_kind(&self) -> Option<PatternKind> {
        Some(PatternKind::Path(PathUse::Read))
    }

    fn effect(&self, input: &Input) -> Effect {
        Effect {
            replay: Replay::Safe,
            approval: Approval::NotNeeded,
            reads: Files::Any,
            writes: Files::None,
            subjects: vec![Subject::Path(input.path("path"))],
        }
    }

    fn run<'a>(&'a self, input: &'a Input, context: &'a CallContext) -> ToolFuture<'a> {
        Box::pin(async move {
            let args = input.parse()?;
            context
                .run_blocking(move |access, limits| grep(&args, access, limits))
                .await
        })
    }
}

fn grep(args: &Args, access: &Access, limits: &OutputLimits) -> Result<String, String> {
    let mut search = Search::new(args, limits)?;
    let glob = match args.glob.as_str() {
        "" => None,
        pattern => Some(files::compile_glob(pattern)?),
    };
    let root = access.readable(&args.path)?;

    for path in files::walk(&root, access)? {
        let shown_path = files::display_path(access.folder(), &path);
        // A model may mean its glob from the working folder or from the folder that it searches.
        if let Some(glob) = &glob
            && !glob.is_match(&shown_path)
            && !glob.is_match(path.strip_prefix(&root).unwrap_or(&path))
        {
            continue;
        }

        search.search_file(&path, &shown_path);
        if search.found.is_full() {
            break;
        }
    }
    Ok(search.found.finish("No matches."))
}

/// A search under way, with what it has found so far.
struct Search<'a> {
    regex: RegexMatcher,
    searcher: Searcher,
    mode: OutputMode,
    found: Capture<'a>,
}

impl<'a> Search<'a> {
    fn new(args: &Args, limits: &'a OutputLimits) -> Result<Self, String> {
        let regex = RegexMatcherBuilder::new()
            .case_insensitive(args.ignore_case)
            .multi_line(true)
            .crlf(true)
            .line_terminator(Some(b'\n'))
            .build(&args.pattern)
            .map_err(|error| format!("Bad pattern: {error}"))?;
        let searcher = SearcherBuilder::new()
            .binary_detection(BinaryDetection::quit(0))
            .heap_limit(Some(MAX_LINE_BYTES_SEARCHED))
            .build();
        Ok(Self {
            regex,
            searcher,
            mode: args.output_mode,
            found: Capture::new(limits),
        })
    }

    fn search_file(&mut self, path: &Path, shown_path: &str) {
        let mut matches = 0;
        let on_match = Lossy(|number, line: &str| {
            matches += 1;
            if self.mode == OutputMode::Content {
                let line = text::keep_ends(line.trim_end(), MAX_LINE_BYTES_SHOWN, "a long line");
                self.found
                    .push_line(&format!("{shown_path}:{number}:{line}"));
            }
            let wants_more = self.mode != OutputMode::FilesWithMatches && !self.found.is_full();
            Ok(wants_more)
        });
        if let Err(error) = self.searcher.search_path(&self.regex, path, on_match) {
            self.found
                .push_line(&format!("{shown_path}: not searched: {error}"));
            return;
        }

        if matches == 0 {
            return;
        }
        match self.mode {
            OutputMode::Content => {}
            OutputMode::FilesWithMatches => self.found.push_line(shown_path),
            OutputMode::Count => self.found.push_line(&format!("{shown_path}:{matches}")),
        }
    }
}
