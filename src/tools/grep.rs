use grep_regex::RegexMatcherBuilder;
use grep_searcher::sinks::Lossy;
use grep_searcher::{BinaryDetection, SearcherBuilder};
use serde::Deserialize;
use serde_json::Value;

use super::capture::Capture;
use super::{Outcome, Place, files, input};
use crate::protocol::text;

const MAX_LINE_SHOWN: usize = 500;
const MAX_LINE_SEARCHED: usize = 64 << 20;

#[derive(Deserialize)]
pub struct Input {
    pattern: String,
    path: Option<String>,
    glob: Option<String>,
    #[serde(default)]
    output_mode: OutputMode,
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

pub fn spec() -> (String, Value) {
    let fields = [
        (
            "pattern",
            "string",
            "A regular expression; (?i) ignores case",
        ),
        ("path?", "string", "The file or folder to search"),
        ("glob?", "string", "Only files that match, such as *.rs"),
        (
            "output_mode?",
            "string",
            "content (default), files_with_matches or count",
        ),
    ];
    (
        "Search the contents of files.".into(),
        input::schema(&fields),
    )
}

pub fn run(input: Input, place: &Place) -> Outcome {
    let mut builder = RegexMatcherBuilder::new();
    let regex = builder
        .case_insensitive(input.ignore_case)
        .multi_line(true)
        .crlf(true)
        .line_terminator(Some(b'\n'));
    let regex = regex
        .build(&input.pattern)
        .map_err(|error| format!("Bad pattern: {error}"))?;
    let only = input
        .glob
        .as_deref()
        .filter(|glob| !glob.is_empty())
        .map(files::matcher)
        .transpose()?;
    let mut builder = SearcherBuilder::new();
    let mut searcher = builder
        .binary_detection(BinaryDetection::quit(0))
        .heap_limit(Some(MAX_LINE_SEARCHED))
        .build();
    let root = place
        .access
        .readable(input.path.as_deref().unwrap_or_default())?;
    let mut found = Capture::new(place);
    for path in files::walk(&root, &place.access)? {
        let shown = files::shown(place.access.folder(), &path);
        if only.as_ref().is_some_and(|only| {
            !only.is_match(&shown) && !only.is_match(path.strip_prefix(&root).unwrap_or(&path))
        }) {
            continue;
        }
        let mut count = 0;
        let on_match = Lossy(|number, line: &str| {
            count += 1;
            if input.output_mode == OutputMode::Content {
                found.line(&format!(
                    "{shown}:{number}:{}",
                    text::keep_ends(line.trim_end(), MAX_LINE_SHOWN, "a long line")
                ));
            }
            Ok(input.output_mode != OutputMode::FilesWithMatches && !found.is_full())
        });
        match (
            searcher.search_path(&regex, &path, on_match),
            input.output_mode,
        ) {
            (Err(error), _) => found.line(&format!("{shown}: not searched: {error}")),
            (_, OutputMode::FilesWithMatches) if count > 0 => found.line(&shown),
            (_, OutputMode::Count) if count > 0 => found.line(&format!("{shown}:{count}")),
            _ => {}
        }
        if found.is_full() {
            break;
        }
    }
    Ok(found.finish("No matches."))
}
