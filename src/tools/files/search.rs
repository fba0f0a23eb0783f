//! Searching files for a regular expression, with output as ripgrep writes it.

use std::io;
use std::path::Path;

use globset::GlobMatcher;
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, Sink, SinkContext, SinkMatch};
use ignore::types::{Types, TypesBuilder};
use serde::Deserialize;

use super::{Listing, compile_glob, short_line};
use crate::tools::{Capture, OutputLimits};
use crate::workspace::Access;

/// The longest line that is searched or, for a match that may span lines, the largest file.
const MAX_BYTES_HELD: usize = 64 << 20;
/// More lines of context than this are never shown.
const MAX_CONTEXT_LINES: usize = 2000;

/// What to search for, where, and how to show it. These are the fields of `Grep`.
#[derive(Deserialize)]
pub struct Query {
    pattern: String,
    #[serde(default)]
    path: String,
    #[serde(default)]
    glob: String,
    #[serde(default, rename = "type")]
    file_type: String,
    #[serde(default)]
    output_mode: OutputMode,
    #[serde(default, rename = "-i")]
    ignore_case: bool,
    #[serde(rename = "-A")]
    lines_after: Option<usize>,
    #[serde(rename = "-B")]
    lines_before: Option<usize>,
    #[serde(default, rename = "-C", alias = "context")]
    lines_around: usize,
    #[serde(default)]
    multiline: bool,
    /// 0 is no limit.
    #[serde(default)]
    head_limit: usize,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum OutputMode {
    #[default]
    #[serde(alias = "")]
    Content,
    FilesWithMatches,
    Count,
}

/// Runs a search, and returns what the model is shown.
pub fn run(query: &Query, access: &Access, limits: &OutputLimits) -> Result<String, String> {
    let regex = query.regex()?;
    let filter = FileFilter::new(query)?;
    let mut searcher = query.searcher();
    let root = access.readable(&query.path)?;
    let listing = Listing::of(&root, access)?;

    let mut results = Results {
        found: Capture::new(limits),
        line_count: 0,
        head_limit: query.head_limit,
    };
    for path in &listing.files {
        let shown_path = access.display(path);
        if !filter.admits(&shown_path, path.strip_prefix(&root).unwrap_or(path)) {
            continue;
        }

        let mut file = FileSearch {
            results: &mut results,
            path: &shown_path,
            mode: query.output_mode,
            matches: 0,
        };
        match searcher.search_path(&regex, listing.location_of(path), &mut file) {
            Ok(()) => file.summarise(),
            Err(error) => results.add(&format!("{shown_path}: not searched: {error}")),
        }
        if !results.wants_more() {
            break;
        }
    }
    Ok(results.finish() + &listing.note(access))
}

impl Query {
    fn regex(&self) -> Result<RegexMatcher, String> {
        let line_terminator = if self.multiline { None } else { Some(b'\n') };
        RegexMatcherBuilder::new()
            .case_insensitive(self.ignore_case)
            .multi_line(true)
            .dot_matches_new_line(self.multiline)
            .crlf(true)
            .line_terminator(line_terminator)
            .build(&self.pattern)
            .map_err(|error| format!("Bad pattern: {error}"))
    }

    fn searcher(&self) -> Searcher {
        let context = |lines: Option<usize>| match self.output_mode {
            OutputMode::Content => lines.unwrap_or(self.lines_around).min(MAX_CONTEXT_LINES),
            OutputMode::FilesWithMatches | OutputMode::Count => 0,
        };
        SearcherBuilder::new()
            .binary_detection(BinaryDetection::quit(0))
            .heap_limit(Some(MAX_BYTES_HELD))
            .multi_line(self.multiline)
            .before_context(context(self.lines_before))
            .after_context(context(self.lines_after))
            .build()
    }
}

/// Which files a query is about.
struct FileFilter {
    glob: Option<GlobMatcher>,
    types: Types,
}

impl FileFilter {
    fn new(query: &Query) -> Result<Self, String> {
        let glob = match query.glob.as_str() {
            "" => None,
            pattern => Some(compile_glob(pattern)?),
        };

        let mut types = TypesBuilder::new();
        if !query.file_type.is_empty() {
            types.add_defaults().select(&query.file_type);
        }
        let types = types.build();
        let types = types.map_err(|error| format!("Bad type: {error}. Use glob instead."))?;
        Ok(Self { glob, types })
    }

    /// A model may mean its glob from the working folder or from the folder that it searches.
    fn admits(&self, from_working_folder: &str, from_root: &Path) -> bool {
        let fits =
            |glob: &GlobMatcher| glob.is_match(from_working_folder) || glob.is_match(from_root);
        self.glob.as_ref().is_none_or(fits)
            && !self.types.matched(from_working_folder, false).is_ignore()
    }
}

/// The lines of output so far.
struct Results<'a> {
    found: Capture<'a>,
    line_count: usize,
    head_limit: usize,
}

impl Results<'_> {
    fn add(&mut self, line: &str) {
        self.line_count += 1;
        if !self.is_over_limit() {
            self.found.push_line(line);
        }
    }

    fn is_over_limit(&self) -> bool {
        self.head_limit > 0 && self.line_count > self.head_limit
    }

    fn wants_more(&self) -> bool {
        !self.is_over_limit() && !self.found.is_full()
    }

    fn finish(self) -> String {
        let is_over_limit = self.is_over_limit();
        let mut output = self.found.finish("No matches.");
        if is_over_limit {
            output += "\n[There is more than head_limit lets through.]";
        }
        output
    }
}

/// The search of one file.
struct FileSearch<'a, 'b> {
    results: &'a mut Results<'b>,
    path: &'a str,
    mode: OutputMode,
    matches: u64,
}

impl FileSearch<'_, '_> {
    /// Shows lines with the mark that tells a match (`:`) from its context (`-`).
    fn show(&mut self, lines: &[u8], first_number: Option<u64>, mark: char) {
        let path = self.path;
        let lines = lines.split_inclusive(|&byte| byte == b'\n');
        for (number, line) in (first_number.unwrap_or(1)..).zip(lines) {
            let line = short_line(line);
            self.results
                .add(&format!("{path}{mark}{number}{mark}{line}"));
        }
    }

    fn summarise(self) {
        match self.mode {
            _ if self.matches == 0 => {}
            OutputMode::Content => {}
            OutputMode::FilesWithMatches => self.results.add(self.path),
            OutputMode::Count => self.results.add(&format!("{}:{}", self.path, self.matches)),
        }
    }
}

impl Sink for FileSearch<'_, '_> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, found: &SinkMatch<'_>) -> io::Result<bool> {
        self.matches += 1;
        if self.mode == OutputMode::Content {
            self.show(found.bytes(), found.line_number(), ':');
        }
        Ok(self.mode != OutputMode::FilesWithMatches && self.results.wants_more())
    }

    fn context(&mut self, _: &Searcher, context: &SinkContext<'_>) -> io::Result<bool> {
        self.show(context.bytes(), context.line_number(), '-');
        Ok(self.results.wants_more())
    }

    fn context_break(&mut self, _: &Searcher) -> io::Result<bool> {
        self.results.add("--");
        Ok(self.results.wants_more())
    }
}
