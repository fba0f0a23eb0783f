//! Names of agents and teams. A `Name` is safe in a path, a command line and XML.

use std::borrow::Borrow;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::text;

const MAX_CHARS: usize = 64;
const MAX_BYTES: usize = 200;

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Name(Arc<str>);

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{0:?} is not a valid name: use 1 to 64 letters, digits, '-' and '_' (200 bytes at most)")]
pub struct BadName(String);

impl Name {
    pub fn lead() -> Self {
        Self("lead".into())
    }

    pub fn user() -> Self {
        Self("user".into())
    }

    pub fn is_lead(&self) -> bool {
        &*self.0 == "lead"
    }

    pub fn is_user(&self) -> bool {
        &*self.0 == "user"
    }

    pub fn is_reserved(&self) -> bool {
        matches!(&*self.0, "lead" | "user" | "coordinator")
    }

    /// The agent that this name stands for.
    pub fn without_alias(self) -> Self {
        if &*self.0 == "coordinator" {
            Self::lead()
        } else {
            self
        }
    }

    /// The closest valid name to free text, such as a folder's name.
    pub fn nearest(free_text: &str, fallback: &str) -> Self {
        let allowed: String = free_text
            .chars()
            .map(|c| if is_allowed(c) { c } else { '-' })
            .collect();
        let trimmed = allowed.trim_matches('-');
        Self(
            shortened(
                if trimmed.is_empty() {
                    fallback
                } else {
                    trimmed
                },
                0,
            )
            .into(),
        )
    }

    /// `researcher-2` for `researcher` and 2, shortened where the number would not fit.
    pub fn numbered(&self, number: u32) -> Self {
        let suffix = format!("-{number}");
        Self(format!("{}{suffix}", shortened(&self.0, suffix.len())).into())
    }

    /// The agent's id, `name@team`.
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

fn shortened(name: &str, spare: usize) -> &str {
    let by_chars = name
        .char_indices()
        .nth(MAX_CHARS - spare)
        .map_or(name.len(), |(at, _)| at);
    &name[..name.floor_char_boundary(by_chars.min(MAX_BYTES - spare))]
}

impl FromStr for Name {
    type Err = BadName;

    fn from_str(word: &str) -> Result<Self, BadName> {
        let valid = !word.is_empty() && shortened(word, 0) == word && word.chars().all(is_allowed);
        if valid {
            Ok(Self(word.into()))
        } else {
            Err(BadName(text::preview(word, 80)))
        }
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
