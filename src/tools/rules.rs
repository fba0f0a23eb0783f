//! Whether the rules and the permission mode let a call go ahead. Paths are judged where they are opened.

use serde_json::Value;

use crate::protocol::{AgentSpec, Permission, Policy, Rule, Tool};
use crate::workspace::{Access, Shell};

/// Words that only run the command after them.
const WRAPPERS: [&str; 18] = [
    "!", "{", "if", "then", "else", "elif", "while", "until", "do", "time", "env", "exec",
    "command", "nohup", "sudo", "xargs", "timeout", "nice",
];

/// Whether the tool may be offered at all.
pub fn allows(tool: &str, policy: &Policy, allowed: Option<&[Rule]>) -> bool {
    // It comes with Bash, whose background commands it ends.
    let granted = |rule: &Rule| rule.is_about(tool) || tool == "KillShell" && rule.covers("Bash");
    let denied = |rule: &Rule| rule.covers(tool) || tool == "Grep" && rule.covers("Read");
    !policy.deny.iter().any(denied) && allowed.is_none_or(|rules| rules.iter().any(granted))
}

/// Refuses a call that a rule forbids.
pub fn vet(
    tool: Tool,
    input: &Value,
    policy: &Policy,
    allowed: Option<&[Rule]>,
) -> Result<(), String> {
    let field = |key: &str| input[key].as_str().filter(|text| !text.trim().is_empty());
    let subjects = match tool {
        Tool::Bash => commands_in(field("command").unwrap_or_default()),
        Tool::Agent => vec![
            field("subagent_type")
                .unwrap_or(AgentSpec::GENERAL)
                .trim()
                .to_owned(),
        ],
        Tool::WebFetch => Vec::from_iter(
            field("url")
                .and_then(|url| Some(reqwest::Url::parse(url).ok()?.host_str()?.to_owned())),
        ),
        _ => Vec::new(),
    };
    if let Some(check) = field("check") {
        vet_command(check, policy)?;
    }
    let name = tool.name();
    // Each line is also read by itself, since an apostrophe in a here-document would hide the rest.
    let lines = field("command")
        .filter(|_| tool == Tool::Bash)
        .into_iter()
        .flat_map(str::lines)
        .flat_map(commands_in);
    for subject in subjects.iter().cloned().chain(lines) {
        let forbids = |rule: &&Rule| {
            rule.is_about(name) && (rule.matches(&subject) || rule.matches(&unwrapped(&subject)))
        };
        if let Some(rule) = policy.deny.iter().find(forbids) {
            return Err(format!(
                "the rule {rule} forbids this; do not try to get around it"
            ));
        }
    }
    for subject in &subjects {
        let own: Vec<&Rule> = allowed
            .into_iter()
            .flatten()
            .filter(|rule| rule.is_about(name))
            .collect();
        if !own.is_empty() && !own.iter().any(|rule| rule.matches(subject)) {
            return Err(format!(
                "You may use only {}, which does not cover `{subject}`.",
                crate::protocol::text::list(own)
            ));
        }
    }
    Ok(())
}

/// Refuses a call of a file tool that the agent has only for other paths.
pub fn vet_path(
    tool: Tool,
    input: &Value,
    access: &Access,
    allowed: Option<&[Rule]>,
) -> Result<(), String> {
    let own: Vec<&Rule> = allowed
        .into_iter()
        .flatten()
        .filter(|rule| rule.is_about(tool.name()))
        .collect();
    let path = match tool {
        Tool::Read | Tool::Write | Tool::Edit => input["file_path"].as_str(),
        Tool::Glob | Tool::Grep => input["path"].as_str(),
        _ => return Ok(()),
    };
    if own.is_empty()
        || own
            .iter()
            .any(|rule| rule.pattern.is_none() || access.matches(rule, path.unwrap_or_default()))
    {
        return Ok(());
    }
    Err(format!(
        "You may use only {}, which does not cover that path.",
        crate::protocol::text::list(own)
    ))
}

pub fn vet_command(command: &str, policy: &Policy) -> Result<(), String> {
    vet(
        Tool::Bash,
        &serde_json::json!({"command": command}),
        policy,
        None,
    )
}

/// What the user is asked, if the call waits for that. `changes_things` is for a tool of a server.
pub fn question(
    name: &str,
    input: &Value,
    policy: &Policy,
    changes_things: bool,
) -> Option<String> {
    let asks = changes_things
        || matches!(
            Tool::named(name),
            Some(Tool::Write | Tool::Edit | Tool::Bash | Tool::WebFetch | Tool::Merge)
        );
    (asks && policy.permission == Permission::Ask).then(|| {
        match input["command"].as_str().filter(|_| name == "Bash") {
            Some(command) if Shell::has_sandbox() => format!("Bash {command}"),
            Some(command) => format!("Bash, with NO SANDBOX on this kernel: {command}"),
            None => format!("{name} {input}"),
        }
    })
}

/// The simple commands of a script, those in substitutions included, with quotes and extra blanks gone.
fn commands_in(script: &str) -> Vec<String> {
    let (mut commands, mut quote, mut last) = (vec![String::new()], None, ' ');
    let mut chars = script.chars().peekable();
    while let Some(c) = chars.next() {
        let is_redirection = c == '&' && (matches!(last, '>' | '<') || chars.peek() == Some(&'>'));
        let kept = match (quote, c) {
            (Some(open), _) if c == open => quote.take().and(None),
            (Some('\''), _) => Some(c),
            (_, '\\') => chars.next().filter(|escaped| *escaped != '\n'),
            // Where a substitution ends takes a parser to say, so from here on quotes protect nothing.
            (Some(_), '`' | '(') if c == '`' || last == '$' => {
                let rest: String = chars.filter(|c| !matches!(c, '"' | '\'')).collect();
                commands.extend(commands_in(&rest));
                break;
            }
            (None, '\'' | '"') => quote.replace(c).and(None),
            (None, '#') if last.is_whitespace() => {
                while chars.next_if(|c| *c != '\n').is_some() {}
                None
            }
            (None, ';' | '&' | '|' | '\n' | '(' | ')' | '`') if !is_redirection => {
                commands.push(String::new());
                None
            }
            _ => Some(c),
        };
        commands
            .last_mut()
            .into_iter()
            .for_each(|command| command.extend(kept));
        last = c;
    }
    let tidy = |command: &String| command.split_whitespace().collect::<Vec<_>>().join(" ");
    commands
        .iter()
        .map(tidy)
        .filter(|command| !command.is_empty())
        .collect()
}

/// Without what stands before the program's own name.
fn unwrapped(command: &str) -> String {
    let mut words = command.split(' ').skip_while(|word| {
        WRAPPERS.contains(word)
            || word.contains('=')
            || word.starts_with(|c: char| c == '-' || c.is_ascii_digit())
    });
    let program = words.next().and_then(|path| path.rsplit('/').next());
    program
        .into_iter()
        .chain(words)
        .collect::<Vec<_>>()
        .join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn passes(command: &str, deny: &[&str], allow: Option<&str>) -> bool {
        let policy = Policy {
            deny: deny.iter().map(|rule| rule.parse().unwrap()).collect(),
            ..Policy::default()
        };
        let allowed = allow.map(|rule| [rule.parse().unwrap()]);
        vet(
            Tool::Bash,
            &serde_json::json!({"command": command}),
            &policy,
            allowed.as_ref().map(|rules| &rules[..]),
        )
        .is_ok()
    }

    #[test]
    fn a_denied_command_is_found_wherever_it_stands() {
        let denied = [
            "git push",
            "make && git  push -f",
            "A=1 /usr/bin/git 'push'",
            "echo \"$(git push)\"",
            "if x; then git push; fi",
            "# it's\ngit push",
            "cat <<E\nit's\nE\ngit push",
            "timeout 60 git push",
        ];
        assert_eq!(
            denied.map(|command| passes(command, &["Bash(git push:*)"], None)),
            [false; 8]
        );
        assert!(passes(
            "git commit -m 'do not; git push'",
            &["Bash(git push:*)"],
            None
        ));
    }

    #[test]
    fn an_allowed_prefix_lets_nothing_else_along() {
        let refused = [
            "rm x",
            "git log; rm x",
            "git log | sh",
            "git log `rm x`",
            "git log \"$(rm x)\"",
            "git log <(rm x)",
            "PATH=. git log",
        ];
        assert_eq!(
            refused.map(|command| passes(command, &[], Some("Bash(git:*)"))),
            [false; 7]
        );
        assert!(passes(
            "git commit -m \"a; b\" 2>&1 && git log",
            &[],
            Some("Bash(git:*)")
        ));
    }
}
