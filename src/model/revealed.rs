//! The sizes that a service gives away when it refuses a request as too large.

use regex::Regex;
use serde::{Deserialize, Serialize};

/// No model has a context or an output limit below this, so a smaller number is something else.
const MIN_LIMIT: u64 = 256;

/// Where the size of the context stands in each wording. `#` is the number.
const CONTEXT_WINDOW: &[&str] = &[
    r"[0-9](?: tokens)? > #",
    r"model with # maximum context",
    r"(?:context|maximum prompt|maximum model|allowed input) (?:length|window|size|limit)(?: is| of|:)? \(?(?:only )?#",
    r"token limit:? #",
    r"limit(?: of| is)? #",
    r"tokens allowed \(?#",
    r"input length should be \[1, #",
    r#"n_ctx"?: ?#"#,
    r"`max_new_tokens` must be <= #",
    r"# are loaded",
];
/// Where the size of the whole request stands, in the wordings that count its output cap too.
const REQUESTED: &[&str] = &[
    r", requested #",
    r"you requested (?:about |a total of )?# tokens",
];

/// What an error says of sizes, in tokens.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RevealedSizes {
    /// The most that a request may have, its output cap included.
    pub context_window: Option<u64>,
    /// What the refused request had, its output cap included.
    pub requested: Option<u64>,
    /// The largest output cap that the model takes.
    pub max_output: Option<u64>,
}

impl RevealedSizes {
    /// Reads an error that says that a request does not fit the context.
    pub(super) fn of_overflow(error: &str) -> Self {
        Self {
            context_window: first_number(CONTEXT_WINDOW, error),
            requested: first_number(REQUESTED, error),
            max_output: None,
        }
    }

    /// Reads an error that says that `cap` is too large. Such errors have no wording in common, but
    /// the only sizes in them are the cap and the limit.
    pub(super) fn of_refused_cap(message: &str, cap: u64) -> Self {
        if message.contains("input") || message.contains("prompt") {
            // One of its numbers may be the size of the conversation.
            return Self::default();
        }
        let words =
            message.split(|character: char| !character.is_alphanumeric() && character != '-');
        let numbers = words.filter_map(|word| word.parse().ok());
        let limit: Option<u64> = numbers
            .filter(|number| (MIN_LIMIT..cap).contains(number))
            .max();

        let is_exclusive = message.contains("(exclusive)");
        Self {
            max_output: limit.map(|limit| limit - u64::from(is_exclusive)),
            ..Self::default()
        }
    }
}

/// The number of the first pattern that the error fits. Such errors are rare, so the patterns are
/// compiled each time and take no memory in between.
fn first_number(patterns: &[&str], error: &str) -> Option<u64> {
    let error = error.to_lowercase();
    patterns.iter().find_map(|pattern| {
        let pattern = pattern.replace('#', r"([0-9]{1,3}(?:,[0-9]{3})+|[0-9]+)");
        let regex = Regex::new(&pattern);
        debug_assert!(regex.is_ok(), "{regex:?}");

        let digits = regex.ok()?.captures(&error)?[1].replace(',', "");
        digits.parse().ok().filter(|number| *number >= MIN_LIMIT)
    })
}
