//! Rules, as the registry of tools understands them.
//!
//! [`parse_rule`] checks a rule when a person writes it. [`Rules::vet`] judges a call by the
//! subjects of its effect. Deny rules about paths are the exception: `Access` applies them where a
//! path is opened, since a search reaches files that its call does not name.

use super::script::{commands_in, does_more_than_its_commands, without_wrappers};
use super::{PatternKind, Subject, Tool, builtin};
use crate::protocol::{MCP_PREFIX, Rule, text};
use crate::workspace::{Access, PathRule, PathUse, Shell, matches_text};

/// Reads a rule that a person wrote, and gives it its tool's present name. A rule that could never
/// match is refused.
pub fn parse_rule(written: &str) -> Result<Rule, String> {
    let mut rule: Rule = written.parse()?;
    let tool = builtin::find(&rule.tool);
    if tool.is_none() && !rule.tool.starts_with(MCP_PREFIX) {
        let known = text::list(builtin::ALL.iter().map(|tool| tool.name()));
        return Err(format!(
            "there is no tool {:?}; use one of {known}, or mcp__SERVER",
            rule.tool
        ));
    }

    let pattern_kind = tool.and_then(Tool::pattern_kind);
    if rule.pattern.is_some() && pattern_kind.is_none() {
        return Err(format!("{} takes no pattern", rule.tool));
    }
    if let Some(tool) = tool {
        rule.tool = tool.name().to_owned();
    }

    if let Some(pattern) = &rule.pattern
        && pattern_kind == Some(PatternKind::Host)
        && pattern.contains('/')
    {
        let tool = rule.tool;
        return Err(format!("name a host, as in {tool}(domain:example.com)"));
    }
    Ok(rule)
}

/// Picks out the deny rules that are about paths, for `Access` to apply.
pub fn path_rules(deny: &[Rule]) -> Vec<PathRule> {
    let mut path_rules = Vec::new();
    for rule in deny {
        if let Some(PatternKind::Path(tool_use)) = kind_of_pattern(rule) {
            let rule = rule.clone();
            path_rules.push(PathRule { rule, tool_use });
        }
    }
    path_rules
}

/// The deny rule that forbids a type of agent, whoever starts it. A rule without a pattern does
/// not count, since it only takes a tool away from models.
pub fn rule_against_agent_type<'a>(agent_type: &str, deny: &'a [Rule]) -> Option<&'a Rule> {
    deny.iter().find(|rule| {
        kind_of_pattern(rule) == Some(PatternKind::AgentType) && matches_text(rule, agent_type)
    })
}

/// What the pattern of a rule stands for, if it has one.
fn kind_of_pattern(rule: &Rule) -> Option<PatternKind> {
    match rule.pattern {
        Some(_) => builtin::find(&rule.tool)?.pattern_kind(),
        None => None,
    }
}

/// Refuses a shell script that a deny rule forbids.
pub fn vet_command(script: &str, deny: &[Rule]) -> Result<(), String> {
    vet_script(builtin::SHELL, script, deny)
}

/// Whether the user's allow rules cover every part of a call, so that they need not be asked.
pub fn is_approved_in_advance(tool: &dyn Tool, subjects: &[Subject], access: &Access) -> bool {
    // A rule about one tool that changes files holds for all of them.
    let changes_files = Some(PatternKind::Path(PathUse::Write));
    let is_about_tool = |rule: &&Rule| {
        let kind = builtin::find(&rule.tool).and_then(Tool::pattern_kind);
        tool.is_named_by(rule) || kind == changes_files && tool.pattern_kind() == changes_files
    };
    let allow: Vec<&Rule> = access.policy.allow.iter().filter(is_about_tool).collect();
    let covers_all = allow.iter().any(|rule| rule.pattern.is_none());

    let is_covered = |subject: &Subject| match subject {
        Subject::Check(script) => {
            let as_command = [Subject::Script(script.clone())];
            Shell::has_sandbox() && is_approved_in_advance(builtin::SHELL, &as_command, access)
        }
        Subject::Script(script) if !covers_all && does_more_than_its_commands(script) => false,
        _ => uncovered_part(subject, &allow, access).is_none(),
    };
    !allow.is_empty() && subjects.iter().all(is_covered)
}

/// The rules that someone's calls are judged by.
#[derive(Clone, Copy)]
pub struct Rules<'a> {
    /// No call may match one of these.
    pub deny: &'a [Rule],
    /// If any of these is about a tool, each call of that tool must match one that is.
    pub allow: &'a [Rule],
}

impl Rules<'_> {
    /// Refuses a call that the rules forbid, in words for the model.
    pub fn vet(
        &self,
        tool: &dyn Tool,
        subjects: &[Subject],
        access: &Access,
    ) -> Result<(), String> {
        for subject in subjects {
            self.vet_against_deny(tool, subject)?;
        }

        let allow: Vec<&Rule> = rules_about(tool, self.allow).collect();
        if allow.is_empty() {
            return Ok(());
        }
        for subject in subjects {
            if let Some(uncovered) = uncovered_part(subject, &allow, access) {
                let allowed = text::list(allow);
                return Err(format!(
                    "You may use only {allowed}, which does not cover {uncovered}."
                ));
            }
        }
        Ok(())
    }

    fn vet_against_deny(&self, tool: &dyn Tool, subject: &Subject) -> Result<(), String> {
        match subject {
            Subject::Script(script) => vet_script(tool, script, self.deny),
            Subject::Check(script) => vet_script(builtin::SHELL, script, self.deny),
            Subject::Host(name) | Subject::AgentType(name) => vet_text(tool, &[name], self.deny),
            // `Access` judges the path when the tool opens it.
            Subject::Path(_) => Ok(()),
        }
    }
}

fn rules_about<'a>(tool: &dyn Tool, rules: &'a [Rule]) -> impl Iterator<Item = &'a Rule> {
    rules.iter().filter(|rule| tool.is_named_by(rule))
}

fn vet_script(tool: &dyn Tool, script: &str, deny: &[Rule]) -> Result<(), String> {
    if deny.is_empty() {
        return Ok(());
    }

    let mut commands = commands_in(script);
    // Each line is also read by itself, since an apostrophe in a here-document would hide the rest.
    for line in script.lines() {
        commands.extend(commands_in(line));
    }
    for command in &commands {
        vet_text(tool, &[command, &without_wrappers(command)], deny)?;
    }
    Ok(())
}

/// Refuses a subject if a deny rule about the tool matches any of its spellings.
fn vet_text(tool: &dyn Tool, spellings: &[&str], deny: &[Rule]) -> Result<(), String> {
    for rule in rules_about(tool, deny) {
        if spellings.iter().any(|subject| matches_text(rule, subject)) {
            return Err(format!(
                "the rule {rule} forbids this; do not try to get around it"
            ));
        }
    }
    Ok(())
}

/// Names the part of a subject that none of the allow rules matches, if there is one.
fn uncovered_part(subject: &Subject, allow: &[&Rule], access: &Access) -> Option<String> {
    let texts = match subject {
        Subject::Script(script) => commands_in(script),
        Subject::Host(name) | Subject::AgentType(name) => vec![name.clone()],
        // The patterns of the tool that asks for a check are not about commands.
        Subject::Check(_) => return None,
        Subject::Path(path) => {
            let covers = |rule: &&Rule| rule.pattern.is_none() || access.matches(rule, path);
            if allow.iter().any(covers) {
                return None;
            }
            return Some("that path".into());
        }
    };

    let is_covered = |text: &str| allow.iter().any(|rule| matches_text(rule, text));
    let uncovered = texts.iter().find(|text| !is_covered(text))?;
    Some(format!("`{uncovered}`"))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::tools::Input;
    use crate::tools::testing::{TestAgent, rules};

    fn passes(tool: &str, input: Value, deny: &[&str], allow: &[&str]) -> bool {
        let tool = builtin::find(tool).unwrap();
        let effect = tool.effect(&Input::new(tool, &input));
        let rules = Rules {
            deny: &rules(deny),
            allow: &rules(allow),
        };
        let access = TestAgent::worker(deny).access;
        rules.vet(tool, &effect.subjects, &access).is_ok()
    }

    fn command_passes(command: &str, deny: &[&str], allow: &[&str]) -> bool {
        passes("Bash", json!({"command": command}), deny, allow)
    }

    #[test]
    fn a_denied_command_is_found_wherever_it_stands() {
        let deny = ["Bash(git push:*)"];
        for command in [
            "git push",
            "make && git  push -f",
            "A=1 /usr/bin/git 'push'",
            "echo \"$(git push)\"",
            "if x; then git push; fi",
            "# it's\ngit push",
            "cat <<E\nit's\nE\ngit push",
            "timeout 60 git push",
            "git commit -m \"$(date) #12\" && git push",
        ] {
            assert!(!command_passes(command, &deny, &[]), "{command}");
        }
        let harmless = "git commit -m 'do not; git push'";
        assert!(command_passes(harmless, &deny, &[]));
    }

    #[test]
    fn an_allowed_prefix_lets_nothing_else_along() {
        let allow = ["Bash(git:*)"];
        for command in [
            "rm x",
            "git log; rm x",
            "git log | sh",
            "git log `rm x`",
            "git log \"$(rm x)\"",
            "git log <(rm x)",
            "PATH=. git log",
        ] {
            assert!(!command_passes(command, &[], &allow), "{command}");
        }
        let only_git = "git commit -m \"a; b\" 2>&1 && git log";
        assert!(command_passes(only_git, &[], &allow));
    }

    fn is_approved(tool: &str, input: Value, allow: &[&str]) -> bool {
        let tool = builtin::find(tool).unwrap();
        let effect = tool.effect(&Input::new(tool, &input));
        let agent = TestAgent::worker_under(crate::protocol::Policy {
            allow: rules(allow),
            ..Default::default()
        });
        is_approved_in_advance(tool, &effect.subjects, &agent.access)
    }

    #[test]
    fn every_part_of_a_command_must_be_allowed_in_advance() {
        let allow = ["Bash(cargo test:*)", "Bash(tail:*)"];
        let approves = |command| is_approved("Bash", json!({"command": command}), &allow);

        assert!(approves("cargo test -q 2>&1 | tail -5"));
        assert!(approves("cargo test >/dev/null 2> /dev/null"));
        for command in [
            "cargo test; rm x",
            "cargo test $(rm x)",
            "cargo test > src/lib.rs",
            "cargo test &>>log",
            "cargo test >&log",
            "RUSTC=./x cargo test",
            "cargo test # it's\nrm x",
            "tail <<E\ntail it's\nE\nrm x",
            "tail $'\\'' ; rm x",
        ] {
            assert!(!approves(command), "{command}");
        }
    }

    #[test]
    fn an_allow_rule_covers_its_own_tool_and_paths() {
        let docs = ["Edit(docs/**)"];
        assert!(is_approved("Write", json!({"file_path": "docs/a"}), &docs));
        assert!(!is_approved(
            "Write",
            json!({"file_path": "docs/../a"}),
            &docs
        ));
        assert!(!is_approved("Bash", json!({"command": "ls"}), &docs));

        assert!(is_approved("Merge", json!({}), &["Merge"]));
        assert!(!is_approved("Merge", json!({"check": "make"}), &["Merge"]));
    }

    #[test]
    fn the_check_in_a_call_meets_the_rules_about_commands() {
        for tool in ["Agent", "Merge"] {
            let deny = ["Bash(rm:*)"];
            assert!(!passes(tool, json!({"check": "rm x"}), &deny, &[]));
            assert!(passes(tool, json!({"check": "make"}), &deny, &[]));
        }
    }

    #[test]
    fn hosts_types_and_paths_are_subjects() {
        let page = json!({"url": "https://docs.example.com/a"});
        let deny = ["WebFetch(domain:*.example.com)"];
        assert!(!passes("WebFetch", page, &deny, &[]));

        let only_plan = ["Agent(Plan)"];
        let plan = json!({"subagent_type": "Plan"});
        assert!(passes("Agent", plan, &[], &only_plan));
        assert!(!passes("Agent", json!({}), &[], &only_plan));

        let docs = ["Write(docs/**)"];
        assert!(passes("Write", json!({"file_path": "docs/a"}), &[], &docs));
        assert!(!passes("Write", json!({"file_path": "src/a"}), &[], &docs));
    }

    #[test]
    fn what_may_not_be_read_may_not_be_written() {
        let access = TestAgent::worker(&["Grep(secret)", "Edit(frozen)"]).access;
        assert!(access.readable("secret").is_err());
        assert!(access.writable("secret").is_err());
        assert!(access.readable("frozen").is_ok());
        assert!(access.writable("frozen").is_err());
        assert!(access.writable("other").is_ok());
    }

    #[test]
    fn a_rule_that_could_never_match_is_refused() {
        for written in [
            "Bsh(rm:*)",
            "Bash(rm",
            "Merge(x)",
            "mcp__a(x)",
            "",
            "Bash(rm:*),Bash(ls)",
            "WebFetch(https://a.b/*)",
        ] {
            assert!(parse_rule(written).is_err(), "{written}");
        }
    }

    #[test]
    fn a_rule_gets_the_present_name_of_its_tool() {
        let rule = parse_rule(" task( Plan ) ").unwrap();
        assert_eq!(rule.to_string(), "Agent(Plan)");

        assert_eq!(parse_rule("MultiEdit").unwrap().to_string(), "Edit");
        assert_eq!(parse_rule("LS").unwrap().to_string(), "Glob");
    }
}
