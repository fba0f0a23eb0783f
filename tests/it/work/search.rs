//! `Glob` and `Grep` in a repository.

use std::os::unix::fs::symlink;

use super::*;

#[test]
fn a_search_sees_what_git_sees_and_names_the_rest() {
    let scene = lead_calling([
        grep(json!({"pattern": "needle", "output_mode": "files_with_matches"})),
        grep(json!({"pattern": "needle", "path": "generated"})),
        grep(json!({"pattern": "needle", "path": "linked"})),
        glob("local.log"),
    ]);
    scene.write_file("tracked.log", "needle");
    scene.write_file("generated/.gitkeep", "");
    scene.commit_all();
    scene.write_file("../.gitignore", "*\n");
    scene.write_file(".gitignore", "*.log\ngenerated/*\n");
    for path in ["new.rs", "local.log", "generated/a", "inner/b", "../far/c"] {
        scene.write_file(path, "needle");
    }
    scene.git(&["init", "inner"]);
    symlink("../far", scene.work.join("linked")).unwrap();

    let results = run_lead(&scene);

    let found = "inner/b\nnew.rs\ntracked.log\n[Skipped: local.log, generated/a";
    assert_tool_output(&results[0], &[found, "linked (linked)"]);
    assert_tool_output(&results[1], &["generated/a:1:needle"]);
    assert_tool_output(&results[2], &["far/c:1:needle"]);
    assert_tool_output(&results[3], &["local.log\n"]);
}

#[test]
fn grep_takes_the_options_of_ripgrep() {
    let queries = [
        (json!({"-C": 1}), "a.py-1-one\na.py:2:two\na.py-3-three"),
        (json!({"-A": 1}), "a.py:2:two\na.py-3-three"),
        (json!({"-B": "1"}), "a.py-1-one\na.py:2:two"),
        (json!({"-i": true, "type": "rust"}), "b.rs:1:TWO"),
        (
            json!({"pattern": "two.th", "multiline": true}),
            "a.py:2:two\na.py:3:three",
        ),
        (
            json!({"-i": true, "head_limit": 1}),
            "a.py:2:two\n[There is more than head_limit lets through.]",
        ),
    ];
    let scene = lead_calling(queries.clone().map(|(mut query, _)| {
        if query["pattern"].is_null() {
            query["pattern"] = "two".into();
        }
        grep(query)
    }));
    scene.write_file("a.py", "one\ntwo\nthree\n");
    scene.write_file("b.rs", "TWO\n");

    let results = run_lead(&scene);

    assert_eq!(results, queries.map(|(_, expected)| Ok(expected.into())));
}

#[test]
fn a_forged_index_does_not_lead_a_search_to_credentials() {
    let scene = lead_calling([grep(json!({"pattern": "secret", "path": "inner"}))]);
    scene.write_file(scene.path("home/.netrc"), "secret");
    scene.write_file("inner/plain", "no secret");
    scene.write_file("inner/xx/xx/home/.netrc", "");
    scene.git(&["init", "inner"]);
    scene.git(&["-C", "inner", "add", "."]);
    let mut index = std::fs::read(scene.work.join("inner/.git/index")).unwrap();
    let entry = memchr::memmem::find(&index, b"xx/xx").unwrap();
    index[entry..][..5].copy_from_slice(b"../..");
    scene.write_file("inner/.git/index", index);

    let results = run_lead(&scene);

    assert_contains(&scene.git(&["-C", "inner", "ls-files"]), &["../../home"]);
    assert_eq!(results, [Ok("inner/plain:1:no secret".into())]);
}
