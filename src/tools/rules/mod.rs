//! Rules, as the registry of tools understands them.
//!
//! - [`parsing`] checks a rule when a person writes it.
//! - [`restricting`] judges a call by deny and ask rules, of which one need only match a part.
//! - [`allowing`] judges it by allow rules, which must cover every part.
//!
//! Deny rules about the paths of file tools are the exception. `Access` applies them where a path
//! is opened, since a search reaches files that its call does not name.

mod allowing;
mod parsing;
mod restricting;
mod script;
mod suggesting;
#[cfg(test)]
mod tests;

pub use parsing::{RuleList, doubt_about, parse_rule};
pub use restricting::{rule_against, vet_command};

use super::{Input, PatternKind, Subject, Tool, builtin};
use crate::protocol::Rule;
use crate::workspace::{Access, PathRule, PathUse, Reach, matches_text, matches_text_in_case};

/// A call, as far as rules can tell it from others.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub tool: &'a dyn Tool,
    pub input: &'a Input<'a>,
    pub subjects: &'a [Subject],
    /// The rights of whoever calls, by which paths are resolved.
    pub access: &'a Access,
}

/// Picks out the deny rules that are about paths, for `Access` to apply.
pub fn path_rules(deny: &[Rule]) -> Vec<PathRule> {
    let mut path_rules = Vec::new();
    for rule in deny {
        if rule.pattern.is_some()
            && let Some(tool_use) = path_use_of(rule)
        {
            let rule = rule.clone();
            path_rules.push(PathRule { rule, tool_use });
        }
    }
    path_rules
}

/// Makes a team's rule about all of `Edit` hold for every tool that changes files.
///
/// This is not for the list of an agent file, which names the tools one by one.
pub fn extend_to_all_editing(rules: &mut Vec<Rule>) {
    if !rules.iter().any(|rule| builtin::EDIT.is_covered_by(rule)) {
        return;
    }
    for tool in builtin::ALL {
        if tool.pattern_kind() == Some(PatternKind::Path(PathUse::Write)) {
            rules.push(Rule::whole_tool(tool.name()));
        }
    }
}

/// What the tool that a rule names does with paths, if its rules are about paths.
fn path_use_of(rule: &Rule) -> Option<PathUse> {
    match builtin::find(&rule.tool)?.pattern_kind()? {
        PatternKind::Path(path_use) => Some(path_use),
        PatternKind::Command | PatternKind::Host | PatternKind::Name => None,
    }
}

/// Whether a rule matches one simple command. A command has lost its quotes, so the pattern must
/// lose its own.
fn matches_command(rule: &Rule, command: &str, reach: Reach) -> bool {
    let matches = match reach {
        Reach::Restricting => matches_text,
        // To allow `git branch -d` is not to allow `git branch -D`.
        Reach::Allowing => matches_text_in_case,
    };
    if matches(rule, command) {
        return true;
    }
    match &rule.pattern {
        Some(pattern) if pattern.contains(['"', '\'']) => matches(
            &rule.with_pattern(&pattern.replace(['"', '\''], "")),
            command,
        ),
        _ => false,
    }
}
