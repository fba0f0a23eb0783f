//! The allow rules that the answer "always" adds.

use super::{Call, script};
use crate::protocol::Rule;
use crate::tools::{Subject, builtin};

/// Programs whose second word says what they do, so that the rest is only detail.
const WITH_SUBCOMMANDS: [&str; 10] = [
    "cargo", "dotnet", "git", "go", "gradle", "make", "mvn", "npm", "pnpm", "yarn",
];
/// Programs that do the same kind of thing whatever their arguments are.
const WITH_ONE_JOB: [&str; 11] = [
    "cat", "cd", "echo", "grep", "head", "jest", "ls", "mypy", "pytest", "tail", "wc",
];

impl Call<'_> {
    /// Rules with which this call would be approved in advance, beside those that are `approved`.
    /// There are none if only a rule that allows far more would do.
    pub fn rules_to_approve(&self, approved: &[&Rule]) -> Vec<Rule> {
        let mut rules = Vec::new();
        for subject in self.subjects {
            rules.extend(self.rules_for(subject));
        }
        if self.subjects.is_empty() {
            rules.push(Rule::whole_tool(self.tool.name()));
        }
        rules.dedup();

        let with_rules = Vec::from_iter(approved.iter().copied().chain(&rules));
        if !rules.iter().all(can_be_written) || !self.is_approved_in_advance(&with_rules) {
            return Vec::new();
        }
        rules.retain(|rule| !approved.contains(&rule));
        rules
    }

    fn rules_for(&self, subject: &Subject) -> Vec<Rule> {
        let own_tool = Rule::whole_tool(self.tool.name());
        match subject {
            Subject::Script(script) | Subject::Check(script) => {
                let shell = Rule::whole_tool(builtin::SHELL.name());
                let commands = script::commands_in(script);
                let patterns = commands
                    .iter()
                    .filter_map(|command| pattern_for(&command.text));
                patterns
                    .map(|pattern| shell.with_pattern(&pattern))
                    .collect()
            }
            // The sandbox still says where files may be changed.
            Subject::Path(_) => vec![Rule::whole_tool(builtin::EDIT.name())],
            Subject::Host(host) => vec![own_tool.with_pattern(&format!("domain:{host}"))],
            Subject::Name(name) => vec![own_tool.with_pattern(name)],
        }
    }
}

/// The pattern for a command and those of its kind, or else for that very command.
fn pattern_for(command: &str) -> Option<String> {
    let is_subcommand = |word: &str| word.starts_with(char::is_alphabetic);
    match Vec::from_iter(command.split(' '))[..] {
        [program, subcommand, ..]
            if WITH_SUBCOMMANDS.contains(&program)
                && is_subcommand(subcommand)
                && !subcommand.contains('*') =>
        {
            Some(format!("{program} {subcommand}:*"))
        }
        [program, ..] if WITH_ONE_JOB.contains(&program) => Some(format!("{program}:*")),
        // In a rule, a star would stand for any text.
        _ if command.contains('*') => None,
        _ => Some(command.to_owned()),
    }
}

/// Whether a rule comes back from a line of a file as it went in.
fn can_be_written(rule: &Rule) -> bool {
    let written = rule.to_string();
    !written.contains(char::is_control)
        && super::parse_rule(&written).is_ok_and(|read| read == *rule)
}

#[cfg(test)]
mod tests {
    use super::pattern_for;

    #[test]
    fn only_well_known_programs_get_a_wide_pattern() {
        let cases = [
            ("cargo test -p core", Some("cargo test:*")),
            ("pytest -x tests", Some("pytest:*")),
            ("git -C .. push", Some("git -C .. push")),
            ("rm build", Some("rm build")),
            ("rm *.o", None),
        ];
        for (command, expected) in cases {
            assert_eq!(pattern_for(command).as_deref(), expected, "{command}");
        }
    }
}
