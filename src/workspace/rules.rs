//! What the pattern of a rule matches: a text, such as a command, or a path.
//!
//! Nothing here knows the tools. `tools` decides which rules are about a call, and which are about
//! paths.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobMatcher};
use tracing::warn;

use super::path::{as_written, resolve};
use crate::protocol::Rule;

/// Whether a rule's pattern matches a command, a type of agent or a host, in any letter case.
///
/// `*` stands for any text, and a final `:*` for any arguments. A rule without a pattern matches
/// everything.
pub fn matches_text(rule: &Rule, subject: &str) -> bool {
    let Some(pattern) = &rule.pattern else {
        return true;
    };
    if let Some(command) = pattern.strip_suffix(":*") {
        let with_arguments = format!("{command} *");
        return matches_wildcards(command, subject) || matches_wildcards(&with_arguments, subject);
    }
    let pattern = pattern.strip_prefix("domain:").unwrap_or(pattern);
    matches_wildcards(pattern, subject)
}

fn matches_wildcards(pattern: &str, subject: &str) -> bool {
    let pattern = pattern.to_lowercase();
    let subject = subject.to_lowercase();
    let Some((prefix, rest)) = pattern.split_once('*') else {
        return pattern == subject;
    };
    let (middle, suffix) = rest.rsplit_once('*').unwrap_or(("", rest));

    let Some(after_prefix) = subject.strip_prefix(prefix) else {
        return false;
    };
    let Some(mut remaining) = after_prefix.strip_suffix(suffix) else {
        return false;
    };
    for literal in middle.split('*') {
        match remaining.split_once(literal) {
            Some((_, after)) => remaining = after,
            None => return false,
        }
    }
    true
}

/// What is done with a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PathUse {
    Read,
    Write,
}

/// A deny rule whose pattern is a path.
#[derive(Clone, Debug)]
pub struct PathRule {
    pub rule: Rule,
    /// What the tool that the rule names does with its paths.
    pub tool_use: PathUse,
}

impl PathRule {
    /// Whether the rule holds for this use of a path. What may not be read may not be written.
    pub(super) fn forbids(&self, path_use: PathUse) -> bool {
        self.tool_use == PathUse::Read || path_use == PathUse::Write
    }
}

/// The compiled pattern of a rule about paths.
///
/// As in `.gitignore`, a pattern with no `/` holds at any depth, and one for a folder holds for all
/// that is in it.
#[derive(Clone)]
pub(super) struct PathPattern {
    globs: Vec<GlobMatcher>,
}

impl PathPattern {
    /// Compiles a rule's pattern. A relative one holds below each of the `anchors`.
    pub(super) fn new(rule: &Rule, anchors: &[&Path]) -> Self {
        let mut globs = Vec::new();
        let Some(pattern) = &rule.pattern else {
            return Self { globs };
        };

        for spelling in spellings(pattern.trim_end_matches('/'), anchors) {
            match compile(&spelling) {
                Ok(glob) => globs.push(glob),
                Err(error) => warn!(%rule, %error, "a rule's pattern cannot be compiled"),
            }
        }
        Self { globs }
    }

    /// The folders below which the pattern can match, as far as it names any.
    pub(super) fn fixed_folders(&self) -> impl Iterator<Item = PathBuf> {
        let is_plain = |part: &&OsStr| !part.to_string_lossy().contains(['*', '?', '[', '{', '\\']);
        let spellings = self.globs.iter().map(|glob| Path::new(glob.glob().glob()));
        spellings
            .filter(|spelling| spelling.is_absolute())
            .map(move |spelling| spelling.iter().take_while(is_plain).collect())
    }

    /// Whether the pattern holds at any depth, and so names no folder.
    pub(super) fn is_for_any_depth(&self) -> bool {
        self.globs
            .iter()
            .any(|glob| glob.glob().glob().starts_with("**"))
    }

    /// Whether the pattern matches an absolute path or a folder above it.
    pub(super) fn matches(&self, path: &Path) -> bool {
        path.ancestors()
            .any(|ancestor| self.globs.iter().any(|glob| glob.is_match(ancestor)))
    }
}

/// The globs over absolute paths that a pattern stands for, with its links followed and not.
fn spellings(pattern: &str, anchors: &[&Path]) -> Vec<String> {
    let mut spellings = Vec::new();
    if !pattern.contains('/') {
        spellings.push(format!("**/{pattern}"));
    }
    for anchor in anchors {
        let anchor = PathBuf::from(globset::escape(&anchor.to_string_lossy()));
        spellings.push(as_written(&anchor, pattern).to_string_lossy().into_owned());
        spellings.push(resolve(&anchor, pattern).to_string_lossy().into_owned());
    }
    spellings
}

/// Compiles a glob. Text that is no valid glob stands for itself.
fn compile(glob: &str) -> Result<GlobMatcher, globset::Error> {
    let build = |glob: &str| GlobBuilder::new(glob).literal_separator(true).build();
    let glob = build(glob).or_else(|_| build(&globset::escape(glob)))?;
    Ok(glob.compile_matcher())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rule(written: &str) -> Rule {
        written.parse().unwrap()
    }

    fn matches_path(written: &str, path: &str) -> bool {
        PathPattern::new(&rule(written), &[Path::new("/no-such-project")]).matches(Path::new(path))
    }

    #[test]
    fn a_prefix_ends_at_a_word() {
        let push = rule("Bash(git push:*)");
        assert!(matches_text(&push, "git push"));
        assert!(matches_text(&push, "git push -f"));
        assert!(!matches_text(&push, "git pushed"));
        assert!(!matches_text(&push, "git status"));
    }

    #[test]
    fn a_star_stands_for_any_text() {
        let force = rule("Bash(npm * --force*)");
        assert!(matches_text(&force, "npm i x --force y"));
        assert!(!matches_text(&force, "npm i x"));

        let subdomains = rule("WebFetch(domain:*.example.com)");
        assert!(matches_text(&subdomains, "Docs.example.com"));
    }

    #[test]
    fn a_path_pattern_is_read_as_in_gitignore() {
        assert!(matches_path("Read(.env)", "/elsewhere/deep/.env"));
        assert!(matches_path("Read(a/b/)", "/no-such-project/a/b/c"));
        assert!(!matches_path("Read(a/b/)", "/elsewhere/a/b/c"));
        assert!(matches_path("Read(odd[name)", "/no-such-project/odd[name"));
    }
}
