//! The names of the tools, and rules about them such as `Bash(git push:*)`.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::text;

pub const MCP_PREFIX: &str = "mcp__";
/// Model APIs allow a tool's name 64 letters: room for this many, `_` and 8 hex digits.
const MCP_STEM: usize = 55;

/// A server's tool as models are offered it.
pub fn mcp_name(written: &str, is_taken: impl Fn(&str) -> bool) -> String {
    Some(plain(written))
        .filter(|name| name.len() <= MCP_STEM + 9 && !is_taken(name))
        .unwrap_or_else(|| shortened(written))
}

fn shortened(written: &str) -> String {
    // FNV-1a, since the name is stored and must not change with the compiler.
    let digest = written.bytes().fold(0x811c_9dc5, |hash: u32, byte| {
        (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193)
    });
    format!("{:.MCP_STEM$}_{digest:08x}", plain(written))
}

fn plain(name: &str) -> String {
    name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_")
}

/// In the order of [`Tool`].
const NAMES: [&str; 18] = [
    "Read",
    "Write",
    "Edit",
    "Glob",
    "Grep",
    "Bash",
    "KillShell",
    "WebFetch",
    "Agent",
    "SendMessage",
    "TaskStop",
    "TaskOutput",
    "Merge",
    "subscribe_pr_activity",
    "TaskCreate",
    "TaskList",
    "TaskClaim",
    "TaskUpdate",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tool {
    Read,
    Write,
    Edit,
    Glob,
    Grep,
    Bash,
    KillShell,
    WebFetch,
    Agent,
    SendMessage,
    TaskStop,
    TaskOutput,
    Merge,
    SubscribePr,
    TaskCreate,
    TaskList,
    TaskClaim,
    TaskUpdate,
}

impl Tool {
    pub const WORK: [Self; 8] = [
        Self::Read,
        Self::Write,
        Self::Edit,
        Self::Glob,
        Self::Grep,
        Self::Bash,
        Self::KillShell,
        Self::WebFetch,
    ];
    pub const CONTROL: [Self; 6] = [
        Self::Agent,
        Self::SendMessage,
        Self::TaskStop,
        Self::TaskOutput,
        Self::Merge,
        Self::SubscribePr,
    ];
    pub const BOARD: [Self; 4] = [
        Self::TaskCreate,
        Self::TaskList,
        Self::TaskClaim,
        Self::TaskUpdate,
    ];

    fn all() -> impl Iterator<Item = Self> {
        Self::WORK
            .into_iter()
            .chain(Self::CONTROL)
            .chain(Self::BOARD)
    }

    pub fn name(self) -> &'static str {
        NAMES[self as usize]
    }

    /// Also by the older names that models and agent files still use.
    pub fn named(name: &str) -> Option<Self> {
        let older = [
            ("Task", Self::Agent),
            ("dispatch_agent", Self::Agent),
            ("MultiEdit", Self::Edit),
            ("LS", Self::Glob),
        ];
        let mut known = Self::all().map(|tool| (tool.name(), tool)).chain(older);
        known
            .find(|(known, _)| known.eq_ignore_ascii_case(name))
            .map(|(_, tool)| tool)
    }
}

/// A tool, or those of its calls that match a pattern.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Rule {
    tool: String,
    pub pattern: Option<String>,
}

impl Rule {
    /// `mcp__wiki` and `mcp__wiki__*` are about every tool of that server.
    pub fn is_about(&self, tool: &str) -> bool {
        if !tool.starts_with(MCP_PREFIX) {
            return self.tool == tool;
        }
        // The rule may have the server's own spelling, which `mcp_name` has changed.
        let (name, lowered) = (
            plain(self.tool.trim_end_matches('*')).to_lowercase(),
            tool.to_lowercase(),
        );
        let is_whole =
            |rest: &str| self.tool.ends_with('*') || rest.is_empty() || rest.starts_with("__");
        lowered.strip_prefix(&name).is_some_and(is_whole) || tool == shortened(&self.tool)
    }

    /// Whether it is about every call of the tool.
    pub fn covers(&self, tool: &str) -> bool {
        self.pattern.is_none() && self.is_about(tool)
    }

    /// For a command, a type of agent or a host. `*` stands for any text, and a final `:*` for any arguments.
    pub fn matches(&self, subject: &str) -> bool {
        let Some(pattern) = &self.pattern else {
            return true;
        };
        match pattern.strip_suffix(":*") {
            Some(start) => wildcard(start, subject) || wildcard(&format!("{start} *"), subject),
            None => wildcard(pattern.strip_prefix("domain:").unwrap_or(pattern), subject),
        }
    }
}

fn wildcard(pattern: &str, subject: &str) -> bool {
    let (pattern, subject) = (pattern.to_lowercase(), subject.to_lowercase());
    let Some((first, rest)) = pattern.split_once('*') else {
        return pattern == subject;
    };
    let (middle, last) = rest.rsplit_once('*').unwrap_or(("", rest));
    let inner = subject
        .strip_prefix(first)
        .and_then(|inner| inner.strip_suffix(last));
    inner
        .and_then(|inner| {
            middle
                .split('*')
                .try_fold(inner, |left, part| Some(left.split_once(part)?.1))
        })
        .is_some()
}

impl From<Tool> for Rule {
    fn from(tool: Tool) -> Self {
        Self {
            tool: tool.name().into(),
            pattern: None,
        }
    }
}

impl FromStr for Rule {
    type Err = String;

    fn from_str(written: &str) -> Result<Self, String> {
        let (name, pattern) = match written.trim().split_once('(') {
            Some((name, rest)) => (
                name.trim(),
                Some(
                    rest.strip_suffix(')')
                        .ok_or("it lacks its closing `)`")?
                        .trim(),
                ),
            ),
            None => (written.trim(), None),
        };
        let pattern = pattern
            .filter(|pattern| !matches!(*pattern, "" | "*"))
            .map(str::to_owned);
        if pattern.as_ref().is_some_and(|pattern| {
            pattern
                .find(')')
                .is_some_and(|close| !pattern[..close].contains('('))
        }) {
            return Err("write one rule at a time".into());
        }
        if Tool::named(name) == Some(Tool::WebFetch)
            && pattern
                .as_ref()
                .is_some_and(|pattern| pattern.contains('/'))
        {
            return Err("name a host, as in WebFetch(domain:example.com)".into());
        }
        match Tool::named(name) {
            Some(
                Tool::Read
                | Tool::Write
                | Tool::Edit
                | Tool::Glob
                | Tool::Grep
                | Tool::Bash
                | Tool::WebFetch
                | Tool::Agent,
            ) => {}
            None if !name.starts_with(MCP_PREFIX) => {
                let tools = text::list(Tool::all().map(Tool::name));
                return Err(format!(
                    "there is no tool {name:?}; use one of {tools}, or mcp__SERVER"
                ));
            }
            _ if pattern.is_some() => return Err(format!("{name} takes no pattern")),
            _ => {}
        }
        Ok(Self {
            tool: Tool::named(name)
                .map_or(name, |tool| tool.name())
                .to_owned(),
            pattern,
        })
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.tool)?;
        self.pattern
            .iter()
            .try_for_each(|pattern| write!(f, "({pattern})"))
    }
}

impl TryFrom<String> for Rule {
    type Error = String;

    fn try_from(written: String) -> Result<Self, String> {
        written.parse()
    }
}

impl From<Rule> for String {
    fn from(rule: Rule) -> Self {
        rule.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rule(written: &str) -> Rule {
        written.parse().unwrap()
    }

    #[test]
    fn the_names_are_in_order() {
        assert!(
            Tool::all().all(|tool| tool == Tool::SubscribePr || tool.name() == format!("{tool:?}"))
        );
    }

    #[test]
    fn a_prefix_ends_at_a_word() {
        let matched = ["git push", "git push -f", "git pushed", "git status"]
            .map(|line| rule("Bash(git push:*)").matches(line));
        assert_eq!(matched, [true, true, false, false]);
        assert!(rule("Bash(npm * --force*)").matches("npm i x --force y"));
        assert!(rule("WebFetch(domain:*.example.com)").matches("Docs.example.com"));
    }

    #[test]
    fn a_server_stands_for_its_tools() {
        for written in ["mcp__wiki", "mcp__WIKI", "mcp__wiki__*"] {
            assert_eq!(
                ["mcp__wiki__find", "mcp__wikipedia__find"].map(|tool| rule(written).covers(tool)),
                [true, false]
            );
        }
    }

    #[test]
    fn a_rule_holds_for_a_tool_whose_name_had_to_be_changed() {
        for written in [
            "mcp__my.wiki__page.delete".to_owned(),
            format!("mcp__wiki__{}", "x".repeat(80)),
        ] {
            for is_taken in [false, true] {
                let offered = mcp_name(&written, |_| is_taken);
                assert!(
                    offered.len() <= 64 && rule(&written).covers(&offered),
                    "{offered}"
                );
                assert!(!rule(&format!("{written}y")).covers(&offered), "{offered}");
            }
        }
    }

    #[test]
    fn a_rule_that_could_never_match_is_refused() {
        assert!(
            [
                "Bsh(rm:*)",
                "Bash(rm",
                "Merge(x)",
                "mcp__a(x)",
                "",
                "Bash(rm:*),Bash(ls)",
                "WebFetch(https://a.b/*)"
            ]
            .iter()
            .all(|bad| bad.parse::<Rule>().is_err())
        );
        assert_eq!(rule(" task( Plan ) ").to_string(), "Agent(Plan)");
    }
}
