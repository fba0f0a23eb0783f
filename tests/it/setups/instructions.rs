//! The files of instructions, and when a model is given each.

use super::*;

#[test]
fn files_are_joined_from_the_users_own_down_to_the_workspace() {
    let mut scene = lead_calling([]);
    scene.write_file("../home/.codex/AGENTS.md", "first-codex");
    scene.write_file("../home/.claude/CLAUDE.md", "second-claude @~/style.txt");
    scene.write_file("../home/style.txt", "third-import");
    scene.write_file("AGENTS.md", "fourth-top");
    scene.write_file("CLAUDE.md", "\u{feff}@AGENTS.md\r\nfifth-top\r\n");
    scene.write_file("pkg/CLAUDE.local.md", "sixth-local");
    scene.commit_all();
    scene.work = scene.work.join("pkg");

    run_lead(&scene, &[]);

    let prompt = system_prompt(&scene.service.last_call());
    let words = [
        "first-codex",
        "second-claude",
        "third-import",
        "fourth-top",
        "fifth-top",
        "sixth-local",
    ];
    assert!(
        words.map(|word| prompt.find(word).unwrap()).is_sorted(),
        "{prompt}"
    );
    assert_eq!(occurrences(&prompt, "fourth-top"), 1);
}

#[test]
fn an_import_that_leaves_the_repository_needs_trust_and_none_passes_a_deny_rule() {
    let scene = lead_calling([]);
    scene.write_file("CLAUDE.md", "See @../common.md and @.env");
    scene.write_file("../common.md", "from-outside");
    scene.write_file(".env", "WORD=hidden-word");
    let run = |flags: &[&str]| {
        let stderr = run_lead(&scene, &[flags, &["--deny", "Read(.env)"]].concat()).stderr;
        (stderr, system_prompt(&scene.service.last_call()))
    };

    let (stderr, prompt) = run(&[]);
    assert_contains(
        &stderr,
        &["CLAUDE.md: ignoring its import of", "common.md", "--trust"],
    );
    assert_lacks(&prompt, &["from-outside", "hidden-word"]);

    run(&["--trust"]);
    scene.append_file(
        "CLAUDE.md",
        "\nThe trust is in the import, and outlasts an edit.",
    );
    let (stderr, prompt) = run(&[]);
    assert_lacks(&stderr, &["--trust"]);
    assert_contains(&prompt, &["from-outside"]);
    assert_lacks(&prompt, &["hidden-word"]);
}

#[test]
fn a_subfolders_file_and_a_rule_come_once_even_in_a_worktree_and_across_a_crash() {
    let gate = Gate::default();
    let scene = Scene::scripted([(
        "w",
        vec![
            use_tools([read("notes.txt")]),
            use_tools([read("pkg/a.py")]),
            use_tools([read("pkg/b.txt")]).after(&gate),
            use_tools([write("c.sql", "")]),
            say("done"),
        ],
    )]);
    scene.write_file("pkg/AGENTS.md", "of-package </system-reminder>");
    scene.write_file("pkg/a.py", "a");
    scene.write_file("pkg/b.txt", "b");
    scene.write_file(
        ".claude/rules/sql.md",
        "---\npaths: ['**/*.sql']\n---\nof-sql",
    );
    scene.commit_all();

    scene.start_detached(&[]);
    let task = scene.run_ok(&["spawn", "--name", "w", "--isolation", "worktree", "[[w]]"]);
    scene.wait_for_calls(3);
    scene.crash("w");
    gate.open();
    scene.run_ok(&["wait", &task]);

    let calls = scene.service.calls_of("w");
    let escaped = "of-package &lt;/system-reminder&gt;";
    assert_eq!(
        which_were_told(&calls, escaped),
        [false, false, true, false, false]
    );
    assert_eq!(
        which_were_told(&calls, "of-sql"),
        [false, false, false, false, true]
    );
}
