//! Finding the project's scripts that a hook runs.
//!
//! A hook runs outside the sandbox, so agents must not be able to change those scripts. Only what
//! the command itself names can be found, and not what a script goes on to run.

use std::path::{Path, PathBuf};

use crate::protocol::Hook;

const PROJECT_VARIABLES: [&str; 2] = ["${CLAUDE_PROJECT_DIR}", "$CLAUDE_PROJECT_DIR"];

/// The programs that run the first file among their arguments. A version may follow the name.
const INTERPRETERS: [&str; 17] = [
    ".", "source", "sh", "bash", "zsh", "python", "node", "bun", "deno", "tsx", "ts-node", "ruby",
    "perl", "php", "uv", "npx", "env",
];

/// What is in these folders is installed, and agents must stay free to install it again.
const INSTALLED: [&str; 3] = ["node_modules", ".venv", "venv"];

/// The real paths of the files in the hook's project that its command runs.
pub fn scripts_of(hook: &Hook, workspace: &Path) -> Vec<PathBuf> {
    let project = workspace
        .ancestors()
        .nth(hook.levels_up)
        .unwrap_or(workspace);
    let mut scripts = Vec::new();
    for words in simple_commands(hook) {
        let mut words = words.iter().skip_while(|word| is_assignment(word));
        let Some(program) = words.next() else {
            continue;
        };
        scripts.extend(file_in(project, program));
        if is_interpreter(program) {
            scripts.extend(words.find_map(|word| file_in(project, word)));
        }
    }
    scripts
}

/// The words of each command in the hook's script, as far as can be told without running it.
fn simple_commands(hook: &Hook) -> Vec<Vec<String>> {
    if let Some(args) = &hook.args {
        return vec![[std::slice::from_ref(&hook.command), args].concat()];
    }
    let words_of = |command: &str| {
        // A split within quotes leaves them open.
        let loosely = || {
            command
                .split_whitespace()
                .map(|word| word.replace(['"', '\''], ""))
                .collect()
        };
        shlex::split(command).unwrap_or_else(loosely)
    };
    hook.command
        .split([';', '&', '|', '\n'])
        .map(words_of)
        .collect()
}

fn is_assignment(word: &str) -> bool {
    let is_name = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    matches!(word, "then" | "else" | "exec")
        || word.split_once('=').is_some_and(|(name, _)| is_name(name))
}

fn is_interpreter(program: &str) -> bool {
    let name = program.rsplit('/').next().unwrap_or(program);
    let without_version = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    INTERPRETERS.contains(&name) || INTERPRETERS.contains(&without_version)
}

fn file_in(project: &Path, word: &str) -> Option<PathBuf> {
    let mut written = word.to_owned();
    for variable in PROJECT_VARIABLES {
        written = written.replace(variable, ".");
    }
    // Most words name no file, which is no error.
    let file = project.join(written).canonicalize().ok()?;
    let mut parts = file.strip_prefix(project).ok()?.iter();
    let is_installed = parts.any(|part| INSTALLED.iter().any(|name| part == *name));
    (file.is_file() && !is_installed).then_some(file)
}
