//! Reading the project's own source, for the tests of its shape.

use std::fs;
use std::path::{Path, PathBuf};

use super::scene::project_path;

/// One Rust file of this project.
pub struct SourceFile {
    /// The path from the project's root, such as `src/os/git.rs`.
    pub path: PathBuf,
    pub text: String,
}

impl SourceFile {
    /// Returns the folder directly under `src/` that holds the file, if one does.
    pub fn module(&self) -> Option<&str> {
        let folders = self.path.parent()?.strip_prefix("src").ok()?;
        folders.iter().next()?.to_str()
    }
}

/// Reads every Rust file at or below a folder of the project, which must have at least one.
pub fn source_files(folder: &str) -> Vec<SourceFile> {
    let root = project_path("");

    let mut files = Vec::new();
    for entry in ignore::Walk::new(root.join(folder)) {
        let path = entry.unwrap().into_path();
        if is_rust(&path) {
            files.push(SourceFile {
                path: path.strip_prefix(&root).unwrap().to_owned(),
                text: fs::read_to_string(&path).unwrap(),
            });
        }
    }
    assert!(!files.is_empty(), "{folder} has no Rust file");
    files
}

fn is_rust(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "rs")
}
