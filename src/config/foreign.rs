//! Naming the files of other tools that swarm does not act on.

use std::path::Path;

use serde_json::Value;

use super::findings::{Finding, Outcome, Topic};
use super::locations::Locations;
use super::markdown::files;
use crate::protocol::text;
use crate::store;

const MANAGED_FOLDER: &str = "/etc/claude-code";

/// The files in a `.codex` folder, each with what the user should know of it.
const CODEX_FILES: [(&str, Topic, &str); 3] = [
    (
        "rules",
        Topic::Settings,
        "Codex's rules are not supported; write them as deny or ask rules",
    ),
    (
        "hooks.json",
        Topic::Hooks,
        "Codex's hooks are not supported; put them in .swarm/config.toml",
    ),
    (
        "config.toml",
        Topic::Settings,
        "Codex's settings are not supported",
    ),
];

/// The same for a `.claude` folder.
const CLAUDE_FILES: [(&str, Topic, &str); 3] = [
    ("plugins", Topic::Plugins, "plugins are not supported"),
    (
        "output-styles",
        Topic::Settings,
        "output styles are not supported",
    ),
    (
        "hooks.json",
        Topic::Hooks,
        "this file is not read; hooks belong in settings.json",
    ),
];

/// What a subfolder may have, and what counts only for a team that is started there.
const OF_SUBFOLDERS: [(&str, Topic); 6] = [
    (".claude/settings.json", Topic::Settings),
    (".claude/agents", Topic::Settings),
    (".claude/skills", Topic::Skills),
    (".claude/commands", Topic::Skills),
    (".agents/skills", Topic::Skills),
    (".mcp.json", Topic::Mcp),
];

/// The project's files, of which a team's start warns.
pub fn in_project(locations: &Locations) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (_, folder) in locations.project_folders() {
        findings.extend(present(
            &folder.join(".codex"),
            &CODEX_FILES,
            Outcome::Unsupported,
        ));
        findings.extend(present(
            &folder.join(".claude"),
            &CLAUDE_FILES,
            Outcome::Unsupported,
        ));
    }
    findings
}

/// The user's own files, and those of the machine.
pub fn at_home(locations: &Locations) -> Vec<Finding> {
    let managed = [
        (
            "managed-settings.json",
            Topic::Settings,
            "managed settings are not supported",
        ),
        (
            "CLAUDE.md",
            Topic::Context,
            "managed instructions are not supported",
        ),
    ];
    let mut findings = present(Path::new(MANAGED_FOLDER), &managed, Outcome::Unused);
    if let Some(folder) = &locations.claude_home {
        findings.extend(present(folder, &CLAUDE_FILES, Outcome::Unused));
    }
    if let Some(folder) = &locations.codex_home {
        findings.extend(present(folder, &CODEX_FILES, Outcome::Unused));
        if !files::under(&folder.join("prompts"), &mut Vec::new()).is_empty() {
            let words = "Codex's prompts are not supported; move them to ~/.swarm/commands";
            findings.push(Finding::new(
                Topic::Skills,
                Outcome::Unused,
                &folder.join("prompts"),
                words,
            ));
        }
    }
    if let Some(home) = &locations.users_home {
        findings.extend(personal_servers(
            &home.join(".claude.json"),
            locations.top(),
        ));
    }
    findings
}

/// What a folder of the repository has, other than those from the workspace up to the top.
pub fn in_subfolder(folder: &Path) -> Vec<Finding> {
    let words = "this counts only for a team that is started in its folder, or below it";
    present(
        folder,
        &OF_SUBFOLDERS.map(|(name, topic)| (name, topic, words)),
        Outcome::Unused,
    )
}

fn present(folder: &Path, known: &[(&str, Topic, &str)], outcome: Outcome) -> Vec<Finding> {
    let mut findings = Vec::new();
    for &(name, topic, words) in known {
        let file = folder.join(name);
        if file.exists() {
            findings.push(Finding::new(topic, outcome, &file, words));
        }
    }
    findings
}

/// Names the MCP servers that the user has added to Claude Code for themselves.
fn personal_servers(file: &Path, top: &Path) -> Option<Finding> {
    let words = match store::read_json::<Value>(file) {
        Err(error) => format!("it cannot be searched for MCP servers: {}", error.cause()),
        Ok(state) => {
            let state = state?;
            let of_project = &state["projects"][top.to_string_lossy().as_ref()];
            let lists = [&state["mcpServers"], &of_project["mcpServers"]];
            let servers = lists.into_iter().filter_map(Value::as_object).flatten();
            let names =
                Some(text::list(servers.map(|(name, _)| name))).filter(|it| !it.is_empty())?;
            format!("its MCP servers are not supported ({names}); name them with --mcp-config")
        }
    };
    Some(Finding::new(Topic::Mcp, Outcome::Unused, file, words))
}
