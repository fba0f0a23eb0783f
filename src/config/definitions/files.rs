//! Finding the agent files under a workspace or a home folder.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use ignore::WalkBuilder;

const FOLDERS: [&str; 2] = [".swarm/agents", ".claude/agents"];

/// These bound the walk, which follows links and could otherwise cover the whole disk.
const MAX_ENTRIES: usize = 10_000;
const MAX_DEPTH: usize = 16;

/// The Markdown files in the agent folders of `root`, in the order in which they win names.
pub fn under(root: &Path, warnings: &mut Vec<String>) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for folder in FOLDERS {
        let folder = root.join(folder);
        match folder.metadata() {
            Ok(metadata) if metadata.is_dir() => files.extend(markdown_files(&folder, warnings)),
            Ok(_) => {}
            Err(error) if is_absent(error.kind()) => {}
            Err(error) => warnings.push(format!("cannot read {}: {error}", folder.display())),
        }
    }
    files
}

/// A file's name without its extension, which names a type that gives itself no name.
pub fn stem(file: &Path) -> String {
    match file.file_stem() {
        Some(stem) => stem.to_string_lossy().into_owned(),
        None => String::new(),
    }
}

fn is_absent(kind: ErrorKind) -> bool {
    matches!(kind, ErrorKind::NotFound | ErrorKind::NotADirectory)
}

fn markdown_files(folder: &Path, warnings: &mut Vec<String>) -> Vec<PathBuf> {
    // Hidden files are skipped, but not those that git ignores: these are the user's private types.
    let walk = WalkBuilder::new(folder)
        .standard_filters(false)
        .hidden(true)
        .follow_links(true)
        .max_depth(Some(MAX_DEPTH))
        .sort_by_file_name(Ord::cmp)
        .build();

    let mut files = Vec::new();
    let mut entry_count = 0;
    for entry in walk {
        let path = match entry {
            Ok(entry) => entry.into_path(),
            Err(error) => {
                warnings.push(error.to_string());
                continue;
            }
        };

        entry_count += 1;
        if entry_count > MAX_ENTRIES {
            let folder = folder.display();
            warnings.push(format!(
                "{folder}: only its first {MAX_ENTRIES} files are read"
            ));
            break;
        }
        if is_markdown(&path) {
            files.push(path);
        }
    }
    files
}

fn is_markdown(path: &Path) -> bool {
    path.extension()
        .is_some_and(|extension| extension.eq_ignore_ascii_case("md"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_that_cannot_be_read_is_not_taken_for_an_absent_one() {
        let root = tempfile::tempdir().unwrap();
        let mut warnings = Vec::new();

        assert!(under(root.path(), &mut warnings).is_empty());
        assert!(warnings.is_empty());

        std::os::unix::fs::symlink(".claude", root.path().join(".claude")).unwrap();
        assert!(under(root.path(), &mut warnings).is_empty());
        assert_eq!(warnings.len(), 1);
        assert!(warnings[0].contains(".claude/agents"), "{warnings:?}");
    }
}
