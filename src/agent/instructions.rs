//! The files that go into a system prompt: the project's instructions and the team's memory.

use std::path::{Path, PathBuf};

use tracing::debug;

use super::Host;
use crate::os::git::is_top;
use crate::protocol::{TaskKind, text};
use crate::store;
use crate::tools::Caller;
use crate::workspace::CheckoutPaths;

/// The names of a project's instructions, the preferred one first.
const INSTRUCTION_FILES: [&str; 2] = ["AGENTS.md", "CLAUDE.md"];
/// A larger file is not read.
const MAX_FILE_BYTES: u64 = 4 << 20;
/// How much of one file a model is shown at most.
const MAX_BYTES_SHOWN: usize = 40_000;

/// Returns a section of the system prompt for each of the files that has any text.
///
/// A file that cannot be read is left out, and the user is told.
pub fn read(caller: &Caller, host: &impl Host) -> Vec<String> {
    let mut sections = Vec::new();
    // A dream gets the memory in its prompt, and has no use for the instructions.
    if caller.spec.task_kind() == TaskKind::Dream {
        return sections;
    }

    if !caller.spec.profile.omit_project_instructions
        && let Some(instructions) = read_project_instructions(caller, host)
    {
        sections.push(format!("The project's instructions:\n\n{instructions}"));
    }
    if let Some(memory) = read_shortened(&caller.access.team.memory(), caller, host) {
        sections.push(format!("The team's memory of earlier work:\n\n{memory}"));
    }
    sections
}

/// The text of the nearest file of instructions that has any.
fn read_project_instructions(caller: &Caller, host: &impl Host) -> Option<String> {
    // Every agent gets the user's own files, so that all of one type share a system prompt.
    let paths = CheckoutPaths::shared(&caller.setup.workspace);
    let access = caller.access.moved(paths, caller.access.policy.clone());
    for file in instruction_files(&caller.setup.workspace) {
        // The file may be a link that a repository aims at a secret.
        let real_file = match access.readable(&file.to_string_lossy()) {
            Ok(real_file) => real_file,
            Err(refusal) => {
                debug!(refusal, "passing over a file of instructions");
                continue;
            }
        };
        if let Some(instructions) = read_shortened(&real_file, caller, host) {
            debug!(file = %file.display(), "found the project's instructions");
            return Some(instructions);
        }
    }
    None
}

/// The files of instructions from the workspace up to the top of its repository, nearest first.
fn instruction_files(workspace: &Path) -> Vec<PathBuf> {
    let levels_to_top = workspace.ancestors().position(is_top).unwrap_or(0);

    let mut files = Vec::new();
    for folder in workspace.ancestors().take(levels_to_top + 1) {
        for name in INSTRUCTION_FILES {
            let file = folder.join(name);
            if file.exists() {
                files.push(file);
            }
        }
    }
    files
}

/// A file's text, cut down to fit the model's context. A missing or blank file has none.
fn read_shortened(file: &Path, caller: &Caller, host: &impl Host) -> Option<String> {
    let content = match store::read_text(file, MAX_FILE_BYTES) {
        Ok(content) => content?,
        Err(error) => {
            host.warn(error.to_string());
            return None;
        }
    };
    let content = content.trim();
    if content.is_empty() {
        return None;
    }

    let max_bytes = MAX_BYTES_SHOWN.min(caller.assignment.context_window as usize / 2);
    let whereabouts = format!("all of it is in {}", file.display());
    Some(text::keep_ends(content, max_bytes, &whereabouts).into_owned())
}
