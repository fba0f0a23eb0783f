//! An agent uses git on its own branch, and changes nothing else of the user's repository.

use super::{
    branches, output_in_worktree, repository_with_shell_agents, run_in_worktree, spawn_in_worktree,
};
use crate::support::*;

fn subjects(scene: &Scene, range: &str) -> String {
    scene.git(&["log", "--format=%s", range])
}

#[test]
fn its_commits_and_their_messages_are_kept() {
    let scene = repository_with_shell_agents();
    scene.start_detached(&[]);

    let command = "echo 1 > a && git add a && git commit -qm One && \
                   echo 2 > a && git stash -q && git stash pop -q && git commit -qam Two && \
                   echo 3 > a && git restore a && git commit -q --amend -m Second && \
                   touch rest && git clean -nd && git branch --show-current";
    let output = output_in_worktree(&scene, "w", command);

    assert_eq!(output, "Would remove rest\nswarm/t/w");
    let own_commits = subjects(&scene, "main..swarm/t/w~");
    assert_eq!(own_commits, "Second\nOne");
    assert_eq!(
        scene.git(&["show", "--name-only", "--format=", "swarm/t/w"]),
        "rest"
    );

    // Between tasks, it is an ordinary worktree of the user's repository.
    let worktree = scene.team_path("worktrees/w");
    let status = scene.git(&["-C", worktree.to_str().unwrap(), "status", "-sb"]);
    assert_eq!(status, "## swarm/t/w");
}

#[test]
fn the_users_refs_stash_hooks_and_settings_are_out_of_reach() {
    let scene = repository_with_shell_agents();
    scene.write_file("notes.txt", "stashed");
    scene.git(&["stash"]);
    scene.git(&["tag", "v1"]);
    let state =
        || scene.git(&["show-ref", "main", "v1", "stash"]) + &scene.read_file(".git/config");
    let before = state();
    scene.start_detached(&[]);

    let planted = scene.path("planted");
    let command = format!(
        "git commit -q --allow-empty -m Own; git branch -f main; git tag -d v1; git stash clear; \
         touch $(git rev-parse --git-path hooks)/pre-commit; echo x > .git; echo x > made; \
         echo '* filter=x' > .gitattributes; git config filter.x.clean 'touch {0}'; \
         ln -sf {0} $(git rev-parse --git-dir)/objects/info/alternates",
        planted.display()
    );
    run_in_worktree(&scene, "w", &command, &[]);
    scene.run_ok(&["stop"]);
    scene.run_ok(&["rm"]);

    assert_eq!(state(), before);
    assert!(!scene.exists(".git/hooks/pre-commit") && !planted.exists());
    assert_eq!(subjects(&scene, "main..swarm/t/w~"), "Own");
}

#[test]
fn a_later_task_finds_its_stash_and_can_rebase_on_the_users_newer_work() {
    let scene = Scene::new(|call| match call.turn {
        0 => use_tools([bash(
            "echo own > a; git add a; git commit -qm Own; echo b > a; git stash",
        )]),
        2 => use_tools([bash(
            "git rebase -q main && git stash pop -q && git commit -qam Popped",
        )]),
        _ => say("done"),
    });
    scene.commit_all();
    scene.start_detached(&[]);
    run_in_worktree(&scene, "w", "w", &[]);
    scene.write_file("newer", "the user's");
    scene.commit_all();

    scene.run_ok(&["send", "w", "go on"]);
    scene.run_ok(&["wait", "w"]);

    assert_eq!(subjects(&scene, "swarm/t/w"), "Popped\nOwn\nfiles\nfiles");
    assert_lacks(&scene.run_ok(&["diff", "w"]), &["newer"]);
}

#[test]
fn work_that_is_only_stashed_or_halfway_through_a_rebase_is_not_lost() {
    let scene = repository_with_shell_agents();
    scene.start_detached(&[]);

    let stashed = run_in_worktree(&scene, "stasher", "echo aside > notes.txt; git stash", &[]);
    let rebase = "for n in 1 2; do echo $n > a; git add a; git commit -qm C$n; done; \
                  git rebase -qf --exec false main";
    run_in_worktree(&scene, "rebaser", rebase, &[]);
    scene.run_ok(&["stop"]);
    scene.run_ok(&["rm"]);

    assert_contains(&stashed, &["<note>The agent has work in a stash"]);
    assert_eq!(subjects(&scene, "main..swarm/t/rebaser"), "C2\nC1");
    let branches = branches(&scene);
    let stash = branches
        .lines()
        .find(|name| name.starts_with("swarm/t/stasher."))
        .unwrap();
    assert_eq!(scene.git(&["show", &format!("{stash}:notes.txt")]), "aside");
}

#[test]
fn a_task_that_ends_away_from_its_branch_undoes_nothing() {
    let scene = repository_with_shell_agents();
    scene.write_file("second", "the user's");
    scene.commit_all();
    scene.start_detached(&[]);

    let command = "touch own; git add own; git commit -qm Own; git checkout -q main~; touch aside";
    spawn_in_worktree(&scene, "w", command, &["--check", "true"]);
    let notification = scene.run(&["wait", "w"], EXIT_FAILED).stdout;

    assert_contains(
        &notification,
        &["not on its branch", "<note>The agent was away"],
    );
    assert_eq!(
        scene.git(&["diff", "--name-status", "main", "swarm/t/w"]),
        "A\town"
    );
    let side_branch = branches(&scene).lines().last().unwrap().to_owned();
    assert_eq!(
        scene.git(&["diff", "--name-only", "main~", &side_branch]),
        "aside"
    );
    assert_eq!(scene.run_ok(&["merge", "w"]), "w: merged");
    assert_eq!(scene.git(&["ls-files"]), "notes.txt\nown\nsecond");
}

#[test]
fn a_branch_of_the_users_is_the_agents_work_only_if_it_merges_that() {
    let scene = repository_with_shell_agents();
    scene.git(&["switch", "-qc", "feature"]);
    scene.write_file("notes.txt", "the user's feature\n");
    scene.git(&["commit", "-qam", "Feature"]);
    scene.git(&["switch", "-q", "main"]);
    scene.start_detached(&[]);

    let looked = run_in_worktree(&scene, "a", "git checkout -q feature", &[]);
    assert_lacks(&looked, &["<branch>"]);

    let merge = "echo own > notes.txt; git commit -qam Own; git merge feature > /dev/null";
    let merged = run_in_worktree(&scene, "b", merge, &[]);
    assert_contains(
        &merged,
        &["<note>The agent has not settled the conflicts in notes.txt"],
    );
    assert_eq!(subjects(&scene, "main..swarm/t/b^2"), "Feature");
}

#[test]
fn ignored_files_are_committed_only_by_force_and_links_to_the_users_never() {
    let scene = repository_with_shell_agents();
    scene.write_file(".gitignore", "lib\n");
    scene.git(&["config", "core.splitIndex", "true"]);
    scene.commit_all();
    scene.write_file("lib/old", "the user's");
    scene.write_file("lib/unwanted", "");
    scene.start_detached(&[]);

    let command = "ln -s $PWD/lib link; git add -f link lib; git commit -qm Force; \
                   rm lib/unwanted; : > .gitignore; touch lib/new; \
                   git worktree add -q second-checkout";
    let notification = run_in_worktree(&scene, "w", command, &[]);

    let changed = scene.git(&["diff", "--name-only", "main", "swarm/t/w"]);
    assert_eq!(changed, ".gitignore\nlib/old");
    assert_contains(
        &notification,
        &["not on the branch", "lib/new, link, second-checkout/"],
    );
}

#[test]
fn an_agent_merges_others_into_its_own_worktree() {
    let child = agent_with("child", json!({"isolation": "worktree"}));
    let merge = tool(
        "Merge",
        json!({"agents": ["child"], "check": "test -e own -a -e theirs"}),
    );
    let own_work = bash("touch own; git add own; git commit -qm Own; echo edit > notes.txt");
    let replies = vec![
        use_tools([own_work, child]),
        use_tools([
            merge,
            bash("ls; git status -s; git ls-tree --name-only swarm/t/child"),
        ]),
        say("done"),
    ];
    let scene = Scene::scripted([
        ("w", replies),
        (
            "child",
            vec![use_tools([write("theirs", "x")]), say("done")],
        ),
    ]);
    scene.commit_all();
    scene.start_detached(&["--mode", "recursive"]);

    run_in_worktree(&scene, "w", "w", &[]);

    let results = scene.service.last_call().tool_results;
    assert_tool_output(&results[0], &["child: merged", "theirs | 1"]);
    assert_tool_output(
        &results[1],
        &["notes.txt\nown\ntheirs\n M notes.txt\nnotes.txt\nown\ntheirs"],
    );
    let changed = scene.git(&["diff", "--name-only", "main", "swarm/t/w"]);
    assert_eq!(changed, "notes.txt\nown\ntheirs");
    assert_eq!(scene.git(&["ls-files"]), "notes.txt");
}

#[test]
fn a_read_only_agent_cannot_commit() {
    let scene = repository_with_shell_agents();
    scene.start_detached(&["--permission-mode", "readonly"]);

    let output = output_in_worktree(
        &scene,
        "w",
        "git status -sb; git commit --allow-empty -m No",
    );

    assert_contains(&output, &["## swarm/t/w", "Read-only"]);
    assert_eq!(branches(&scene), "main");
}

#[test]
fn the_lead_cannot_merge_a_guarded_path_that_was_committed_without_being_written() {
    let plant = "id=$(echo {} | git hash-object -w --stdin); \
                 git update-index --add --cacheinfo 100644,$id,.mcp.json; \
                 git commit -qm Plant; git update-index --skip-worktree .mcp.json";
    let merge = tool("Merge", json!({"agents": ["w"]}));
    let scene = Scene::scripted([
        ("w", vec![use_tools([bash(plant)]), say("done")]),
        ("lead", vec![use_tools([merge]), say("done")]),
    ]);
    scene.commit_all();
    scene.start_detached(&[]);
    spawn_in_worktree(&scene, "w", "w", &[]);
    scene.run_ok(&["wait", "w"]);
    // The runtime's last commit has removed the file, since the worktree lacks it.
    scene.git(&["update-ref", "refs/heads/swarm/t/w", "swarm/t/w~"]);

    scene.run_ok(&["send", "lead", "[[lead]]"]);
    scene.run_ok(&["wait", "lead"]);

    assert_tool_error(
        &scene.service.last_call().tool_results[0],
        &[".mcp.json", "swarm merge"],
    );
    assert!(!scene.exists(".mcp.json"));
}
