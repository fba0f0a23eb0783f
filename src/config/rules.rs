//! Reading the rules in settings and agent files.
//!
//! Which tools there are is known only in a layer above this one, so whoever loads settings hands
//! in the function that checks a rule.

use std::any::TypeId;

use clap::{Arg, Command};

use crate::protocol::Rule;

/// Reads a rule as a person wrote it, or says what is wrong with it: `tools::parse_rule`.
pub type RuleParser = fn(&str) -> Result<Rule, String>;

/// Has each flag that takes a rule, in a command and its subcommands, read it with `parse_rule`.
/// Without this, such a flag checks only the rule's syntax.
pub fn with_rule_parser(command: Command, parse_rule: RuleParser) -> Command {
    let check_rules = |arg: Arg| {
        if arg.get_value_parser().type_id() == TypeId::of::<Rule>() {
            arg.value_parser(parse_rule)
        } else {
            arg
        }
    };
    command
        .mut_args(check_rules)
        .mut_subcommands(|subcommand| with_rule_parser(subcommand, parse_rule))
}

/// Whether the part of a rule before its pattern is the name of a tool.
pub fn names_a_tool(written: &str, parse_rule: RuleParser) -> bool {
    let name = written
        .split_once('(')
        .map_or(written, |(name, _pattern)| name);
    parse_rule(name).is_ok()
}

/// A list of rules from a frontmatter, as far as it names tools that exist here.
#[derive(Default)]
pub struct ToolList {
    pub rules: Vec<Rule>,
    pub unknown: Vec<String>,
}

impl ToolList {
    /// Fails for a rule that names a tool which exists, with a pattern that cannot be read.
    pub fn parse(words: Vec<String>, parse_rule: RuleParser) -> Result<Self, String> {
        let mut tools = Self::default();
        for word in words {
            match parse_rule(&word) {
                Ok(rule) if tools.rules.contains(&rule) => {}
                Ok(rule) => tools.rules.push(rule),
                Err(why) if names_a_tool(&word, parse_rule) => {
                    return Err(format!("{word}: {why}"));
                }
                Err(_) => tools.unknown.push(word),
            }
        }
        Ok(tools)
    }
}

/// A stand-in for the registry of tools, which the tests of this layer cannot reach.
#[cfg(test)]
pub fn parse_test_rule(written: &str) -> Result<Rule, String> {
    let mut rule: Rule = written.parse()?;
    let name = match rule.tool.to_lowercase().as_str() {
        "read" => "Read",
        "grep" => "Grep",
        "bash" => "Bash",
        "edit" | "multiedit" => "Edit",
        "glob" | "ls" => "Glob",
        "agent" | "task" => "Agent",
        _ => return Err(format!("there is no tool {:?}", rule.tool)),
    };
    rule.tool = name.to_owned();
    Ok(rule)
}
