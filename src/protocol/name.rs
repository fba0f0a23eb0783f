//! The names of agents, teams and nodes.

use std::borrow::Borrow;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::text;

const MAX_CHARS: usize = 64;
/// A name becomes part of a file's name, which has at most 255 bytes.
const MAX_BYTES: usize = 200;
/// How much of a bad name its error repeats.
const MAX_SHOWN_CHARS: usize = 80;

const LEAD: &str = "lead";
const LEAD_ALIAS: &str = "coordinator";
const USER: &str = "user";

/// A word of 1 to 64 letters, digits, `-` and `_`, in any script.
///
/// It is therefore safe in a path, a command line and XML. Cloning it is cheap.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Name(Arc<str>);

/// Text that is not a valid [`Name`].
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{0:?} is not a valid name: use 1 to 64 letters, digits, '-' and '_' (200 bytes at most)")]
pub struct BadName(String);

impl Name {
    /// The name of the agent that the user talks to.
    pub fn lead() -> Self {
        Self(LEAD.into())
    }

    /// The name under which the user sends and receives mail.
    pub fn user() -> Self {
        Self(USER.into())
    }

    pub fn is_lead(&self) -> bool {
        self.as_str() == LEAD
    }

    pub fn is_user(&self) -> bool {
        self.as_str() == USER
    }

    /// Whether the name has a meaning of its own, so that no new agent may take it.
    pub fn is_reserved(&self) -> bool {
        matches!(self.as_str(), LEAD | LEAD_ALIAS | USER)
    }

    /// The agent that this name stands for: `coordinator` is another name for the lead.
    pub fn without_alias(self) -> Self {
        if self.as_str() == LEAD_ALIAS {
            return Self::lead();
        }
        self
    }

    /// The closest valid name to free text, such as a folder's name.
    ///
    /// If nothing of the text is usable, the name is `fallback`, which must then be valid itself.
    pub fn nearest(free_text: &str, fallback: &str) -> Self {
        let replaced = free_text.replace(|c| !is_allowed(c), "-");
        let mut word = replaced.trim_matches('-');
        if word.is_empty() {
            word = fallback;
        }
        Self(shortened(word, 0).into())
    }

    /// This name with a number, as in `researcher-2`. It is shortened if the number would not fit.
    pub fn numbered(&self, number: u32) -> Self {
        let suffix = format!("-{number}");
        let stem = shortened(self.as_str(), suffix.len());
        Self(format!("{stem}{suffix}").into())
    }

    /// The id of the agent with this name in `team`, which reads `name@team`.
    pub fn at(&self, team: &Self) -> String {
        format!("{self}@{team}")
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

fn is_allowed(c: char) -> bool {
    c.is_alphanumeric() || c == '-' || c == '_'
}

/// The longest start of `word` that is within both limits, with room for an ASCII suffix.
fn shortened(word: &str, suffix_length: usize) -> &str {
    let end_by_chars = match word.char_indices().nth(MAX_CHARS - suffix_length) {
        Some((first_excess, _)) => first_excess,
        None => word.len(),
    };
    let end_by_bytes = word.floor_char_boundary(MAX_BYTES - suffix_length);
    &word[..end_by_chars.min(end_by_bytes)]
}

impl FromStr for Name {
    type Err = BadName;

    fn from_str(word: &str) -> Result<Self, BadName> {
        let is_within_limits = shortened(word, 0) == word;
        if word.is_empty() || !is_within_limits || !word.chars().all(is_allowed) {
            return Err(BadName(text::preview(word, MAX_SHOWN_CHARS)));
        }
        Ok(Self(word.into()))
    }
}

impl TryFrom<String> for Name {
    type Error = BadName;

    fn try_from(word: String) -> Result<Self, BadName> {
        word.parse()
    }
}

impl Borrow<str> for Name {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_letters_digits_and_two_marks_within_the_limits() {
        for good in [
            "a",
            "研究员",
            "Ledger_2-1",
            &"x".repeat(64),
            &"审".repeat(64),
        ] {
            assert!(good.parse::<Name>().is_ok(), "{good}");
        }

        for bad in [
            "",
            "..",
            "a/b",
            "a b",
            "a@t",
            "a\n",
            "*",
            &"x".repeat(65),
            &"𝒜".repeat(51),
        ] {
            assert!(bad.parse::<Name>().is_err(), "{bad}");
        }
    }

    #[test]
    fn a_numbered_name_is_still_valid() {
        for base in ["x".repeat(64), "𝒜".repeat(50)] {
            let numbered = base.parse::<Name>().unwrap().numbered(12);

            assert!(numbered.as_str().ends_with("-12"));
            assert_eq!(numbered.as_str().parse(), Ok(numbered));
        }
    }

    #[test]
    fn free_text_becomes_a_name() {
        assert_eq!(
            Name::nearest(".my project.v2", "team").as_str(),
            "my-project-v2"
        );
        assert_eq!(Name::nearest("...", "team").as_str(), "team");
    }
}
