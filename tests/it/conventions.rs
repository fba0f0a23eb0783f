//! The conventions of the source that neither rustfmt nor clippy can enforce.
//!
//! These tests search the text and do not parse it. Each lists all places that break its rule.

use std::path::Path;

use crate::support::*;

/// The crates through which the code reaches what is particular to Linux.
const SYSTEM_CRATES: [&str; 5] = ["nix", "rustix", "libc", "landlock", "seccompiler"];

/// Every folder of the project that has Rust files.
const SOURCE_FOLDERS: [&str; 4] = ["src", "bin", "scripts", "tests"];

fn all_source_files() -> Vec<SourceFile> {
    SOURCE_FOLDERS.into_iter().flat_map(source_files).collect()
}

/// Returns `PATH:LINE` for a byte offset in a file.
fn place(file: &SourceFile, offset: usize) -> String {
    let line = occurrences(&file.text[..offset], "\n") + 1;
    format!("{}:{line}", file.path.display())
}

/// Returns the offsets at which `text` names a system crate in a path or an import, or `/proc`.
fn uses_of_linux(text: &str) -> Vec<usize> {
    let mut offsets = whole_words(text, "/proc");
    for name in SYSTEM_CRATES {
        for offset in whole_words(text, name) {
            let starts_a_path = text[offset + name.len()..].starts_with("::");
            let is_imported = text[..offset].ends_with("use ");
            if starts_a_path || is_imported {
                offsets.push(offset);
            }
        }
    }
    offsets
}

/// Returns the offsets at which `word` occurs in `text`, other than as a part of a longer word.
fn whole_words(text: &str, word: &str) -> Vec<usize> {
    let is_in_word = |character: char| character.is_alphanumeric() || character == '_';

    let mut offsets = Vec::new();
    for (offset, _) in text.match_indices(word) {
        let before = &text[..offset];
        let after = &text[offset + word.len()..];
        if !before.ends_with(is_in_word) && !after.starts_with(is_in_word) {
            offsets.push(offset);
        }
    }
    offsets
}

/// Returns the offsets of the statements that make a tuple only to take it apart again.
fn parallel_lets(text: &str) -> Vec<usize> {
    let mut offsets = whole_words(text, "let");
    offsets.retain(|&offset| is_parallel_let(&text[offset + "let".len()..]));
    offsets
}

/// Whether the text after a `let` reads `(…) = (…);`.
///
/// With `if let` or `else`, the tuple tests several values at once. That is allowed, and has no
/// `;` after it.
fn is_parallel_let(after_let: &str) -> bool {
    let Some(after_pattern) = skip_parentheses(after_let) else {
        return false;
    };
    let Some(value) = after_pattern.trim_start().strip_prefix('=') else {
        return false;
    };
    skip_parentheses(value).is_some_and(|rest| rest.starts_with(';'))
}

/// Returns what follows the pair of parentheses with which `text` starts, if it starts with one.
fn skip_parentheses(text: &str) -> Option<&str> {
    let inside = text.trim_start().strip_prefix('(')?;
    let mut depth = 1;
    for (offset, character) in inside.char_indices() {
        match character {
            '(' => depth += 1,
            ')' => depth -= 1,
            _ => {}
        }
        if depth == 0 {
            return Some(&inside[offset + 1..]);
        }
    }
    None
}

/// A port to another system should have to touch `os/` alone.
#[test]
fn linux_stays_in_os() {
    let mut places = Vec::new();
    for file in source_files("src").iter().chain(&source_files("bin")) {
        if file.module() == Some("os") {
            continue;
        }
        for offset in uses_of_linux(&file.text) {
            places.push(place(file, offset));
        }
    }

    assert!(places.is_empty(), "move these to os/: {places:#?}");
}

#[test]
fn every_file_opens_with_a_module_comment() {
    let mut paths = Vec::new();
    for file in all_source_files() {
        if !file.text.starts_with("//! ") {
            paths.push(file.path);
        }
    }

    assert!(paths.is_empty(), "say what these are for: {paths:#?}");
}

#[test]
fn each_let_binds_one_value() {
    let mut places = Vec::new();
    for file in all_source_files() {
        // This file has examples of what is not allowed.
        if file.path == Path::new(file!()) {
            continue;
        }
        for offset in parallel_lets(&file.text) {
            places.push(place(&file, offset));
        }
    }

    assert!(places.is_empty(), "write a `let` for each: {places:#?}");
}

#[test]
fn the_searches_find_what_they_should_and_no_more() {
    for text in ["use nix::poll;", "use libc as c;", r#"open("/proc/1")"#] {
        assert_eq!(uses_of_linux(text).len(), 1, "{text}");
    }
    for text in ["std::os::unix::fs", "landlock.signals", "os/process.rs"] {
        assert!(uses_of_linux(text).is_empty(), "{text}");
    }

    for text in ["let (a, b) = (x, y);", "let (mut a, b) =\n(f(x), y);"] {
        assert_eq!(parallel_lets(text).len(), 1, "{text}");
    }
    for text in [
        "let (a, b) = pair();",
        "let (a, b) = (x + y).split();",
        "let (Some(a), Some(b)) = (x, y) else { return };",
    ] {
        assert!(parallel_lets(text).is_empty(), "{text}");
    }
}
