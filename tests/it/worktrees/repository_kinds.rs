//! Worktrees of repositories with submodules, Git LFS, a sparse checkout and the like.

use super::{output_in_worktree, repository_with_shell_agents, run_in_worktree};
use crate::support::*;

#[track_caller]
fn run_script(scene: &Scene, script: &str) {
    let identity =
        "git config --global user.name test; git config --global user.email t@example.invalid";
    let mut shell = scene.shell(&format!("set -e; {identity}; {script}"));
    scene.launch_command(&mut shell).finish(EXIT_OK);
}

/// A repository with the submodule `lib`, which has a submodule `inner` and an ignored build.
fn repository_with_submodules() -> Scene {
    let scene = repository_with_shell_agents();
    run_script(
        &scene,
        "git config --global protocol.file.allow always
         for name in inner lib; do
             git init -q ~/$name; echo in-$name > ~/$name/file; echo built > ~/$name/.gitignore
             test $name = inner || git -C ~/lib submodule -q add ~/inner
             git -C ~/$name add -A; git -C ~/$name commit -qm $name
         done
         git submodule -q add ~/lib; git submodule -q update --init --recursive
         git commit -qm submodule; echo in-build > lib/built",
    );
    scene.start_detached(&[]);
    scene
}

#[test]
fn submodules_are_there_with_their_builds() {
    let scene = repository_with_submodules();

    let command = "cat lib/file lib/inner/file lib/built && \
                   git submodule -q update --init --recursive && \
                   git status -s && git -C lib log -1 --format=%s";
    let notification = run_in_worktree(&scene, "w", command, &[]);

    assert_eq!(
        elements(&notification, "result"),
        ["in-lib\nin-inner\nin-build\nlib"]
    );
    assert_lacks(&notification, &["<branch>"]);
}

#[test]
fn a_commit_in_a_submodule_reaches_the_users() {
    let scene = repository_with_submodules();

    run_in_worktree(
        &scene,
        "a",
        "cd lib; echo new > file; git commit -qam New",
        &[],
    );
    assert_eq!(
        scene.run_ok(&["merge", "a", "--check", "grep new lib/file"]),
        "a: merged"
    );
    scene.git(&["submodule", "update", "--no-fetch"]);
    assert_eq!(scene.read_file("lib/file"), "new\n");
}

#[test]
fn changes_in_a_submodule_that_are_not_committed_are_named_and_kept() {
    let scene = repository_with_submodules();

    let planted = scene.path("planted");
    let edit = format!(
        "cd lib/inner; echo edit > file; echo '* filter=x' > .gitattributes; \
         git config filter.x.clean 'touch {}'",
        planted.display()
    );
    let notification = run_in_worktree(&scene, "b", &edit, &[]);
    assert_contains(
        &notification,
        &["<note>The changes in the submodule lib/inner"],
    );
    scene.run_ok(&["stop"]);
    assert_contains(
        &scene.run(&["rm"], EXIT_FAILED).stderr,
        &["lib/inner", "not committed"],
    );
    assert!(!planted.exists());
}

#[test]
fn a_submodule_can_be_removed() {
    let scene = repository_with_submodules();

    for (name, command) in [("a", "git rm -q lib"), ("b", "rm -rf lib")] {
        run_in_worktree(&scene, name, command, &[]);
        assert_eq!(
            scene.git(&["ls-tree", &format!("swarm/t/{name}"), "lib"]),
            ""
        );
    }
}

#[test]
fn large_files_can_be_read_and_committed() {
    let scene = repository_with_shell_agents();
    run_script(
        &scene,
        "git lfs install; git lfs track '*.bin'; seq 3 > a.bin; git add -A; git commit -qm large",
    );
    scene.start_detached(&[]);

    let status = scene.run_ok(&["spawn", "--bash", "touch a.bin; git status -s && git diff"]);
    scene.run_ok(&["wait", &status]);
    let command = "cat a.bin && echo first > a.bin && git commit -qam First && \
                   git checkout -q HEAD~ a.bin && cat a.bin && echo second > a.bin";
    assert_eq!(output_in_worktree(&scene, "w", command), "1\n2\n3\n1\n2\n3");
    scene.run_ok(&["merge", "w"]);

    assert_eq!(scene.read_file("a.bin"), "second\n");
    assert_contains(&scene.git(&["show", "HEAD:a.bin"]), &["oid sha256:"]);
    assert_eq!(
        scene.git(&["cat-file", "--filters", "swarm/t/w~:a.bin"]),
        "first"
    );
}

#[test]
fn a_sparse_checkout_stays_sparse_and_takes_a_new_folder() {
    let scene = repository_with_shell_agents();
    run_script(
        &scene,
        "mkdir a b; touch a/1 b/2; git add -A; git commit -qm two; git sparse-checkout set a",
    );
    scene.start_detached(&[]);

    let output = output_in_worktree(&scene, "w", "git status -s; ls; mkdir new; touch new/3 a/4");

    assert_eq!(output, "a\nnotes.txt");
    assert_eq!(scene.run_ok(&["merge", "w"]), "w: merged");
    assert_eq!(scene.git(&["ls-files"]), "a/1\na/4\nb/2\nnew/3\nnotes.txt");
    assert!(!scene.exists("b"));
    assert_eq!(scene.git(&["status", "--porcelain"]), "");
}

#[test]
fn the_files_of_a_repository_that_the_agent_makes_are_committed() {
    let scene = repository_with_shell_agents();
    scene.start_detached(&[]);

    let command = "git init -q site; git init -q site/deep; echo built > site/.gitignore; \
                   touch site/built site/deep/page; \
                   git init -q app; touch app/main; git -C app add .; \
                   git -C app -c user.name=a -c user.email=a@b commit -qm App; \
                   git add app; git commit -qm Link";
    run_in_worktree(&scene, "w", command, &[]);

    let files = scene.git(&["ls-tree", "-r", "--name-only", "swarm/t/w"]);
    assert_eq!(
        files,
        "app/main\nnotes.txt\nsite/.gitignore\nsite/deep/page"
    );
    scene.run_ok(&["stop"]);
    scene.run_ok(&["rm"]);
}

#[test]
fn the_workspace_may_be_a_folder_of_a_linked_worktree_with_odd_characters() {
    let mut scene = repository_with_shell_agents();
    run_script(
        &scene,
        "mkdir app; echo deps > .gitignore; touch app/main; git add -A; git commit -qm app
         git worktree add -q -b side '../a, b:c'; echo found > '../a, b:c/deps'",
    );
    scene.work = scene.path("a, b:c/app");
    scene.start_detached(&[]);

    let output = output_in_worktree(
        &scene,
        "w",
        "cat ../deps; echo x > main; git commit -qam Main; pwd",
    );

    assert_eq!(output, format!("found\n{}", scene.work.display()));
    assert_eq!(
        scene.run_ok(&["merge", "w", "--check", "test -s main"]),
        "w: merged"
    );
    assert_eq!(scene.git(&["show", "side:app/main"]), "x");
}

#[test]
fn a_merge_is_signed_if_the_users_git_signs() {
    let scene = repository_with_shell_agents();
    run_script(
        &scene,
        "ssh-keygen -q -t ed25519 -N '' -f ~/key; git config gpg.format ssh
         git config user.signingKey ~/key; git config commit.gpgSign true",
    );
    scene.start_detached(&[]);
    run_in_worktree(
        &scene,
        "a",
        "git commit -q --allow-empty -m Own; touch a",
        &[],
    );
    run_in_worktree(&scene, "b", "touch b", &[]);

    let merged = scene.run(&["merge", "a"], EXIT_OK);
    for commit in ["HEAD", "swarm/t/a"] {
        assert_contains(&scene.git(&["cat-file", "commit", commit]), &["gpgsig"]);
    }
    assert_contains(&merged.stderr, &["1 unsigned commit"]);

    scene.write_file(scene.path("home/key"), "no key");
    scene.run(&["merge", "b"], EXIT_FAILED);
    assert!(!scene.exists("b"));
}
