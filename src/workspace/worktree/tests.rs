//! A failure of git or of the disk is never taken for "no work", and nothing is deleted after one.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::time::{Duration, SystemTime};

use crate::protocol::{AgentProfile, WorktreeSetup};
use crate::workspace::test_repository::{BRANCH, TestRepository};

const BRANCH_REF: &str = "refs/heads/swarm/t/a";
const CHECKPOINT_REF: &str = "refs/checkpoints/swarm/t/a";

async fn has_branch(repository: &TestRepository) -> bool {
    repository.git.resolve(BRANCH).await.unwrap().is_some()
}

/// Writes a file that is newer than the set-up, however coarse the file system's clock is.
fn write_later(path: &Path) {
    let later = SystemTime::now() + Duration::from_secs(60);
    File::create(path).unwrap().set_modified(later).unwrap();
}

#[tokio::test]
async fn a_worktree_without_work_is_removed() {
    let repository = TestRepository::new().await;
    let worktree = repository.worktree("a");
    let paths = repository.check_out("a").await;

    assert!(worktree.wrap_up("End").await.unwrap().is_none());

    assert!(!paths.root.exists());
    assert!(!worktree.claim_file().exists());
    assert!(!has_branch(&repository).await);
}

#[tokio::test]
async fn a_folder_that_the_user_deleted_is_no_failure() {
    let repository = TestRepository::with_work_on_a_branch().await;
    let worktree = repository.worktree("a");
    fs::remove_dir_all(&worktree.path).unwrap();
    assert!(repository.check_out("a").await.root.join("work").exists());

    fs::remove_dir_all(&worktree.path).unwrap();
    repository.git.run(&["worktree", "prune"]).await.unwrap();

    assert_eq!(worktree.retire().await.unwrap(), [BRANCH]);
}

#[tokio::test]
async fn a_broken_repository_is_not_one_without_the_branch() {
    let repository = TestRepository::with_work_on_a_branch().await;
    let worktree = repository.worktree("a");
    fs::write(repository.workspace.join(".git/config"), "[broken").unwrap();

    worktree.span().await.unwrap_err();
    worktree.wrap_up("End").await.unwrap_err();
    worktree.retire().await.unwrap_err();

    assert!(worktree.path.join("work").exists());
    assert!(worktree.claim_file().exists());
}

#[tokio::test]
async fn a_damaged_branch_is_not_an_empty_one() {
    let repository = TestRepository::new().await;
    let worktree = repository.worktree("a");
    worktree.origin(None, |_| {}).await.unwrap();
    repository.damage_ref(BRANCH_REF);

    worktree.span().await.unwrap_err();
    worktree.wrap_up("End").await.unwrap_err();

    assert!(worktree.claim_file().exists());
}

#[tokio::test]
async fn damaged_checkpoints_are_not_absent_ones() {
    let repository = TestRepository::new().await;
    let worktree = repository.worktree("a");
    worktree.origin(None, |_| {}).await.unwrap();
    repository.damage_ref(CHECKPOINT_REF);

    worktree.origin(None, |_| {}).await.unwrap_err();
    worktree.wrap_up("End").await.unwrap_err();

    assert!(has_branch(&repository).await);
}

#[tokio::test]
async fn a_damaged_base_is_not_an_unknown_one() {
    let repository = TestRepository::new().await;
    let worktree = repository.worktree("a");
    repository.damage_ref("refs/heads/torn");

    let error = worktree.origin(Some("torn"), |_| {}).await.unwrap_err();

    assert!(format!("{error:#}").contains("broken ref"), "{error:#}");
}

#[tokio::test]
async fn a_merge_that_cannot_begin_is_not_taken_for_a_conflict() {
    let repository = TestRepository::new().await;
    let profile = AgentProfile {
        merging: Some("absent".to_owned()),
        ..AgentProfile::default()
    };
    let setup = WorktreeSetup::default();

    let made = repository.check_out_with("a", &profile, &setup).await;

    assert!(made.is_err());
}

#[tokio::test]
async fn a_path_to_copy_that_cannot_be_looked_at_is_not_a_missing_one() {
    let repository = TestRepository::new().await;
    symlink("cycle", repository.workspace.join("cycle")).unwrap();
    let profile = AgentProfile::default();
    let setup = WorktreeSetup {
        copy: vec!["cycle/.env".into()],
        ..WorktreeSetup::default()
    };

    let made = repository.check_out_with("a", &profile, &setup).await;

    assert!(made.is_err());
}

#[tokio::test]
async fn a_worktree_that_cannot_be_searched_is_kept() {
    let repository = TestRepository::new().await;
    let worktree = repository.worktree("a");
    let paths = repository.check_out("a").await;
    // Unlike a folder without permissions, a cycle of links stops root too.
    symlink("cycle.out", paths.root.join("cycle.out")).unwrap();

    let place = vec!["cycle.out".into()];
    worktree.find_leftover(place).await.unwrap_err();
    let changes = worktree.wrap_up("End").await.unwrap().unwrap();

    assert_eq!(changes.worktree, Some(paths.root));
}

#[tokio::test]
async fn an_ignored_file_is_work_whatever_bytes_its_name_has() {
    let repository = TestRepository::new().await;
    let paths = repository.check_out("a").await;
    let file = paths.root.join(OsStr::from_bytes(b"caf\xe9.out"));
    write_later(&file);

    let changes = repository.worktree("a").wrap_up("End").await.unwrap();

    assert!(changes.is_some());
    assert!(file.exists());
}

#[tokio::test]
async fn what_a_removal_that_failed_halfway_leaves_is_not_committed() {
    let repository = TestRepository::with_work_on_a_branch().await;
    let worktree = repository.worktree("a");
    let tip = repository.git.resolve(BRANCH).await.unwrap();
    // The removal fails at this file, just as if it were killed there.
    fs::create_dir_all(worktree.overlay_folder().parent().unwrap()).unwrap();
    fs::write(worktree.overlay_folder(), "").unwrap();
    worktree.discard().await.unwrap_err();
    fs::remove_file(worktree.path.join("work")).unwrap();
    fs::remove_file(worktree.overlay_folder()).unwrap();

    assert_eq!(worktree.retire().await.unwrap(), [BRANCH]);

    assert_eq!(repository.git.resolve(BRANCH).await.unwrap(), tip);
}

#[tokio::test]
async fn an_entry_that_a_killed_git_has_half_written_holds_up_no_worktree() {
    let repository = TestRepository::new().await;
    let killed = repository.worktree("killed");
    let entry = repository.workspace.join(".git/worktrees/killed");
    fs::create_dir_all(&entry).unwrap();
    fs::write(
        entry.join("gitdir"),
        format!("{}/.git\n", killed.path.display()),
    )
    .unwrap();
    fs::write(entry.join("commondir"), "").unwrap();
    repository.git.run(&["worktree", "list"]).await.unwrap_err();

    repository.check_out("a").await;

    let list = repository.git.run(&["worktree", "list"]).await.unwrap();
    assert_eq!(list.lines().count(), 2);
}

#[tokio::test]
async fn a_lock_that_a_killed_git_has_left_on_the_branch_holds_up_no_step() {
    let repository = TestRepository::new().await;
    let worktree = repository.worktree("a");
    worktree.origin(None, |_| {}).await.unwrap();
    let lock = format!("{BRANCH_REF}.lock");

    repository.damage_ref(&lock);
    let paths = repository.check_out("a").await;
    fs::write(paths.root.join("work"), "").unwrap();
    repository.damage_ref(&lock);

    assert!(worktree.wrap_up("End").await.unwrap().is_some());
}

#[tokio::test]
async fn a_checkout_that_git_cannot_forget_keeps_its_claim() {
    let repository = TestRepository::new().await;
    let worktree = repository.worktree("a");
    repository.check_out("a").await;
    fs::write(repository.workspace.join(".git/config"), "[broken").unwrap();

    worktree.discard().await.unwrap_err();

    assert!(worktree.claim_file().exists());
}
