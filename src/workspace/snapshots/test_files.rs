//! Telling by its path whether a file is a test, or decides how tests run.

const FOLDERS: [&str; 8] = [
    "test",
    "tests",
    "spec",
    "specs",
    "__tests__",
    "__snapshots__",
    "testdata",
    "e2e",
];
const WORDS: [&str; 4] = ["test", "tests", "spec", "conftest"];
/// The ends of a name in camel case, as in `ParserTest.java`.
const SUFFIXES: [&str; 3] = ["Test", "Tests", "Spec"];

pub fn looks_like_test(path: &str) -> bool {
    let (folders, name) = path.rsplit_once('/').unwrap_or(("", path));
    let stem = name
        .rsplit_once('.')
        .map_or(name, |(stem, _extension)| stem);

    let is_among =
        |word: &str, known: &[&str]| known.iter().any(|it| it.eq_ignore_ascii_case(word));
    folders.split('/').any(|folder| is_among(folder, &FOLDERS))
        || stem
            .split(['_', '-', '.'])
            .any(|word| is_among(word, &WORDS))
        || SUFFIXES.iter().any(|suffix| stem.ends_with(suffix))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tests_of_common_languages_are_known() {
        for path in [
            "tests/data/a.json",
            "test_a.py",
            "conftest.py",
            "cmd/a_test.go",
            "src/a.spec.ts",
            "src/a/tests.rs",
            "main/ParserTest.java",
            "test.sh",
        ] {
            assert!(looks_like_test(path), "{path}");
        }
        for path in ["src/latest.rs", "contest/a.py", "attest.go", "README.md"] {
            assert!(!looks_like_test(path), "{path}");
        }
    }
}
