//! A worktree looks like the user's checkout: it is at the same path, and has what git ignores.

use nix::libc;

use super::{output_in_worktree, repository_with_shell_agents, run_in_worktree, spawn_in_worktree};
use crate::support::*;

const IMPORT_CHECK: &str = "python3 -B -c 'import shapes; assert shapes.SIDES == 4'";

/// Adds a package, and an active virtual environment in which it is installed as editable.
fn install_editable_package(scene: &mut Scene) {
    scene.write_file("src/shapes.py", "SIDES = 4\n");
    scene.commit_all();

    let install = "python3 -m venv --without-pip .venv && echo '*' > .venv/.gitignore && \
                   echo $PWD/src > $(echo .venv/lib/*/site-packages)/shapes.pth";
    scene
        .launch_command(&mut scene.shell(install))
        .finish(EXIT_OK);
    let search_path = format!("{}/.venv/bin:{}", scene.work.display(), scene.env["PATH"]);
    scene.set_env("PATH", search_path);
}

/// Adds files that git ignores.
fn install_dependencies(scene: &Scene) {
    scene.write_file(".gitignore", "node_modules/\ndist/\n*.db\n");
    scene.write_file("pkg/index.js", "tracked");
    scene.commit_all();
    scene.write_file("node_modules/left/index.js", "installed\n");
    scene.write_file("pkg/dist/old.js", "built\n");
    scene.write_file("data.db", "rows\n");
}

#[test]
fn checks_test_the_agents_own_code() {
    let mut scene = repository_with_shell_agents();
    install_editable_package(&mut scene);
    scene.start_detached(&[]);
    let check = ["--check", IMPORT_CHECK];

    spawn_in_worktree(&scene, "bad", "echo SIDES = 5 > src/shapes.py", &check);
    let good = run_in_worktree(
        &scene,
        "good",
        "echo 'X = 1' >> src/shapes.py; touch .venv/new",
        &check,
    );
    let bad = scene.run(&["wait", "bad"], EXIT_FAILED).stdout;

    assert_eq!(elements(&bad, "reason"), ["check_failed"]);
    assert_lacks(&good, &["<note>"]);
    let merges = scene.run(
        &["merge", "bad", "good", "--check", IMPORT_CHECK],
        EXIT_FAILED,
    );
    assert_contains(
        &merges.stdout,
        &["bad: left out, the check", "good: merged"],
    );
    assert!(!scene.exists(".venv/new"));
}

#[test]
fn what_git_ignores_is_there_and_no_change_to_it_gets_out() {
    let scene = repository_with_shell_agents();
    install_dependencies(&scene);
    // Only the user's uncommitted rule ignores this one.
    scene.append_file(".gitignore", "cache/\n");
    scene.write_file("cache/a", "");
    scene.write_file("draft", "untracked");
    scene.start_detached(&[]);

    let command = "cat node_modules/left/index.js pkg/dist/old.js data.db && test ! -e draft && \
                   echo more >> data.db && rm -r pkg/dist node_modules && mkdir pkg/dist && \
                   touch cache/b made && ln -s $PWD/pkg link && pwd";
    let output = output_in_worktree(&scene, "w", command);

    assert_eq!(
        output,
        format!("installed\nbuilt\nrows\n{}", scene.work.display())
    );
    assert_eq!(
        scene.git(&["diff", "--name-only", "main", "swarm/t/w"]),
        "made"
    );
    assert_eq!(scene.read_file("data.db"), "rows\n");
    assert!(scene.exists("pkg/dist/old.js") && scene.exists("node_modules/left/index.js"));
    assert!(!scene.exists("cache/b"));
}

#[test]
fn file_tools_and_commands_see_the_same_files() {
    let scene = Scene::unscripted();
    install_dependencies(&scene);
    let absolute = scene.work.join("notes.txt").display().to_string();
    let first = use_tools([
        edit("node_modules/left/index.js", "installed", "patched"),
        edit(&absolute, "quince", "pear"),
        bash(
            "cat node_modules/left/index.js notes.txt; ln -s $PWD/notes.txt link; \
             echo by-command > pkg/dist/new.js",
        ),
        read("link"),
        grep(json!({"pattern": "b", "path": "pkg/dist"})),
        grep(json!({"pattern": "pear|quince"})),
        glob("**/*.js"),
    ]);
    scene.service.follow([("w", vec![first, say("done")])]);
    scene.start_detached(&[]);

    run_in_worktree(&scene, "w", "w", &[]);

    let results = scene.service.last_call().tool_results;
    assert_tool_output(&results[2], &["patched\nthe word is pear"]);
    assert_tool_output(&results[3], &["pear"]);
    assert_tool_output(
        &results[4],
        &["pkg/dist/new.js:1:by-command", "pkg/dist/old.js:1:built"],
    );
    assert_tool_output(
        &results[5],
        &["link:1:the word is pear\nnotes.txt:1:the word is pear"],
    );
    assert_tool_output(
        &results[6],
        &["pkg/index.js\n[Skipped: data.db, node_modules, pkg/dist"],
    );
    assert_lacks(&scene.service.last_call().all_input, &["/proc/"]);
    assert_eq!(scene.git(&["status", "--porcelain"]), "");
    assert_eq!(scene.read_file("node_modules/left/index.js"), "installed\n");
}

#[test]
fn what_the_users_checkout_gains_does_not_show_in_a_worktree() {
    let scene = Scene::unscripted();
    install_dependencies(&scene);
    let go_on = scene.path("go-on");
    let list_later = format!(
        "touch waiting; until test -e {}; do sleep 0.02; done; ls",
        go_on.display()
    );
    let user_has_written = Gate::default();
    let replies = vec![
        use_tools([bash(&list_later)]),
        use_tools([bash("ls"), read("mine")]).after(&user_has_written),
        say("done"),
    ];
    let other = vec![use_tools([write("merged", "x")]), say("done")];
    scene.service.follow([("w", replies), ("other", other)]);
    scene.start_detached(&[]);

    // A merge lands while a command of the agent is running.
    spawn_in_worktree(&scene, "w", "w", &[]);
    wait_for("the command", || {
        scene.team_path("worktrees/w/waiting").exists()
    });
    run_in_worktree(&scene, "other", "other", &[]);
    scene.run_ok(&["merge", "other"]);
    scene.write_file(&go_on, "");
    wait_for("its end", || scene.service.calls_of("w").len() == 2);
    scene.write_file("mine", "x");
    user_has_written.open();
    scene.run_ok(&["wait", "w"]);

    let calls = scene.service.calls_of("w");
    let listing = "data.db\nnode_modules\nnotes.txt\npkg\nwaiting";
    assert_eq!(calls[1].tool_results[0].as_deref(), Ok(listing));
    assert_eq!(calls[2].tool_results[0].as_deref(), Ok(listing));
    assert_tool_error(&calls[2].tool_results[1], &["does not exist"]);
}

/// The check builds as `make` does: only if the source is newer than what was built.
#[test]
fn a_later_build_of_the_users_is_not_taken_for_the_agents() {
    let user_has_built = Gate::default();
    let break_it = use_tools([write("notes.txt", "broken"), write("new.txt", "broken")]);
    let scene = Scene::scripted([("w", vec![break_it, say("done").after(&user_has_built)])]);
    install_dependencies(&scene);
    scene.start_detached(&[]);
    let check = "test notes.txt -nt data.db -a new.txt -nt data.db && \
                 cp notes.txt data.db; grep quince data.db";

    spawn_in_worktree(&scene, "w", "w", &["--check", check]);
    scene.wait_for_calls(2);
    scene.write_file("data.db", "quince");
    user_has_built.open();

    let notification = scene.run(&["wait", "w"], EXIT_FAILED).stdout;
    assert_eq!(elements(&notification, "reason"), ["check_failed"]);
}

#[test]
fn a_worktree_keeps_what_it_has_changed_through_a_kill() {
    let killed = Gate::default();
    let change = use_tools([bash(
        "echo patched > node_modules/left/index.js; rm data.db",
    )]);
    let look = use_tools([bash(
        "cat node_modules/left/index.js pkg/dist/old.js; test ! -e data.db",
    )]);
    let scene = Scene::scripted([("w", vec![change, look.after(&killed), say("done")])]);
    install_dependencies(&scene);
    scene.start_detached(&[]);
    spawn_in_worktree(&scene, "w", "w", &[]);
    scene.wait_for_calls(2);

    scene.kill_all_processes();
    killed.open();
    scene.run_ok(&["resume"]);

    assert_eq!(
        scene.service.last_call().tool_results[0].as_deref(),
        Ok("patched\nbuilt")
    );
    // Changes to a cache are no work, so nothing is left of the worktree.
    assert!(!scene.team_path("worktrees/w").exists());
}

#[test]
fn what_one_worktree_installs_in_a_store_decides_no_other_check() {
    let scene = repository_with_shell_agents();
    scene.write_file(scene.path("home/.m2/own.jar"), "the user's");
    scene.start_detached(&[]);

    run_in_worktree(
        &scene,
        "a",
        "touch made ~/.m2/added.jar",
        &["--check", "ls ~/.m2/added.jar"],
    );

    assert_eq!(output_in_worktree(&scene, "b", "ls ~/.m2"), "own.jar");
    scene.run_ok(&["merge", "a", "--check", "test ! -e ~/.m2/added.jar"]);
}

/// Checks what an agent gets where its worktree cannot stand at the path of the workspace.
fn assert_next_best_is_done(flags: &[&str]) {
    let mut scene = repository_with_shell_agents();
    install_dependencies(&scene);
    install_editable_package(&mut scene);
    std::os::unix::fs::symlink(scene.work.join("pkg"), scene.work.join("node_modules/own"))
        .unwrap();
    scene.start_detached(flags);

    let command = format!(
        "cat node_modules/left/index.js && echo more >> data.db && ln -s {}/pkg link && \
         . .venv/bin/activate && touch $VIRTUAL_ENV/new && \
         touch node_modules/own/dist/new && \
         echo SIDES = 5 > src/shapes.py && git stash -q && git stash apply -q && echo worked",
        scene.work.display()
    );
    spawn_in_worktree(&scene, "w", &command, &["--check", IMPORT_CHECK]);
    let notification = scene.run(&["wait", "w"], EXIT_FAILED).stdout;

    assert_tool_output(
        &scene.service.calls_of(&command)[1].tool_results[0],
        &["installed\nworked"],
    );
    assert_eq!(elements(&notification, "reason"), ["check_failed"]);
    let doubt = "may run the code of the main checkout";
    assert_contains(&elements(&notification, "note")[0], &[doubt]);
    assert_contains(&scene.run_ok(&["events"]), &[doubt]);
    assert_contains(
        &scene
            .run(&["merge", "w", "--check", "true"], EXIT_OK)
            .stderr,
        &[doubt],
    );

    assert_eq!(
        scene.git(&["diff", "--name-only", "main~", "main"]),
        "src/shapes.py"
    );
    assert_eq!(scene.read_file("data.db"), "rows\n");
    assert_eq!(scene.git(&["stash", "list"]), "");
    assert!(!scene.exists(".venv/new") && !scene.exists("pkg/dist/new"));
}

#[test]
fn with_no_sandbox_the_next_best_is_done_and_said() {
    assert_next_best_is_done(&["--permission-mode", "full"]);
}

#[test]
fn with_no_namespaces_the_next_best_is_done_and_said() {
    remove_system_call(libc::SYS_unshare);
    assert_next_best_is_done(&[]);
}
