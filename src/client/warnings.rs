//! What a team's start tells the user about their files and the project's.
//!
//! A repository may have hundreds of files with the same flaw. A few are named, and the rest are
//! counted, so that no warning that matters scrolls away.

use std::collections::BTreeMap;

use crate::config::{Definitions, Finding, Settings, Topic, UntrustedFile};
use crate::os::output;
use crate::tools::rules::{RuleList, doubt_about};

/// How many warnings of one kind are given in full.
const MAX_NAMED: usize = 3;

pub fn about_untrusted(files: &[UntrustedFile]) {
    // Settings come before agents and skills, and are few.
    let is_markdown = |file: &&UntrustedFile| file.path.extension().is_some_and(|it| it == "md");
    let (markdown, settings): (Vec<_>, Vec<_>) = files.iter().partition(is_markdown);
    let describe = |file: &UntrustedFile| {
        let UntrustedFile { path, ignored } = file;
        format!(
            "{}: ignoring {ignored}; read the file, then run with --trust",
            path.display()
        )
    };
    for file in settings {
        output::warn(describe(file));
    }
    name_a_few(
        markdown.into_iter().map(describe).collect(),
        "files that wait for --trust",
    );
}

pub fn about_findings(findings: &[Finding]) {
    let mut by_topic: BTreeMap<Topic, Vec<String>> = BTreeMap::new();
    for finding in findings.iter().filter(|finding| finding.is_warning()) {
        by_topic
            .entry(finding.topic)
            .or_default()
            .push(finding.to_string());
    }
    for (topic, warnings) in by_topic {
        name_a_few(warnings, &format!("warnings about {topic}"));
    }
}

pub fn about_definitions(definitions: &Definitions) {
    let count = definitions.warnings.len();
    if count > MAX_NAMED {
        output::warn(format!(
            "there are {count} warnings about agent files; `swarm agents` shows them"
        ));
        return;
    }
    for warning in &definitions.warnings {
        output::warn(warning);
    }
}

pub fn about_rules(settings: &Settings) {
    name_a_few(doubtful_rules(settings), "rules that match nothing");
}

/// A sentence for each rule that is unlikely to match anything.
pub fn doubtful_rules(settings: &Settings) -> Vec<String> {
    let mut sentences = Vec::new();
    for (rules, list) in [
        (&settings.deny, RuleList::DenyOrAsk),
        (&settings.ask, RuleList::DenyOrAsk),
        (&settings.allow, RuleList::Allow),
    ] {
        for rule in rules {
            if let Some(doubt) = doubt_about(rule, list) {
                sentences.push(format!("the rule {rule} matches nothing: {doubt}"));
            }
        }
    }
    sentences
}

/// `others` completes "there are 5 more …".
fn name_a_few(warnings: Vec<String>, others: &str) {
    // A line that counts one warning would take the room of that warning.
    let named = if warnings.len() > MAX_NAMED + 1 {
        MAX_NAMED
    } else {
        warnings.len()
    };
    for warning in &warnings[..named] {
        output::warn(warning);
    }
    if named < warnings.len() {
        let count = warnings.len() - named;
        output::warn(format!(
            "there are {count} more {others}; `swarm doctor` shows them"
        ));
    }
}
