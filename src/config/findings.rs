//! What became of each thing that was found in the user's and the project's files.

use std::fmt;
use std::path::{Path, PathBuf};

/// One thing that was found. `swarm doctor` lists all, and a team's start warns of some.
#[derive(Clone, Debug, PartialEq)]
pub struct Finding {
    pub topic: Topic,
    pub outcome: Outcome,
    pub file: PathBuf,
    pub line: Option<usize>,
    pub words: String,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display, strum::IntoStaticStr,
)]
#[strum(serialize_all = "snake_case")]
pub enum Topic {
    Settings,
    Hooks,
    /// The files of instructions.
    Context,
    Skills,
    Mcp,
    Plugins,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Loaded,
    /// It has no effect here, and nobody is likely to count on one.
    Unused,
    /// It has no effect here, although its author may count on one.
    Unsupported,
    /// It is written wrongly, or cannot be read.
    Flawed,
}

impl Finding {
    pub fn new(topic: Topic, outcome: Outcome, file: &Path, words: impl Into<String>) -> Self {
        Self {
            topic,
            outcome,
            file: file.to_owned(),
            line: None,
            words: words.into(),
        }
    }

    /// Whether the user is told of this whenever a team starts.
    pub fn is_warning(&self) -> bool {
        matches!(self.outcome, Outcome::Unsupported | Outcome::Flawed)
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.file.display())?;
        if let Some(line) = self.line {
            write!(f, ":{line}")?;
        }
        if !self.words.is_empty() {
            write!(f, ": {}", self.words)?;
        }
        Ok(())
    }
}

/// A file of the project that says something which counts only after `--trust`.
pub struct UntrustedFile {
    pub path: PathBuf,
    /// What was left out, in words for the user.
    pub ignored: String,
}

impl fmt::Display for UntrustedFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}: {} will count only after --trust",
            self.path.display(),
            self.ignored
        )
    }
}

/// The number of the first line of `text` that has `needle`.
pub fn line_of(needle: &str, text: &str) -> Option<usize> {
    let index = text.lines().position(|line| line.contains(needle))?;
    Some(index + 1)
}
