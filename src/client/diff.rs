//! What an agent has changed in its worktree. This only reads, so it needs no coordinator.

use anyhow::Result;
use tracing::debug;

use super::undo::History;
use crate::os::git::Git;
use crate::protocol::Name;
use crate::workspace::Worktree;

#[derive(Clone, Copy)]
pub enum DiffFormat {
    Patch,
    /// A line for each file, and one with the totals.
    Stat,
}

/// The changes in a worktree since it was made.
#[derive(Default)]
pub struct BranchDiff {
    /// The output of `git diff`, which is empty if nothing has changed.
    pub text: Vec<u8>,
    /// Whether the worktree's owner is still at work. The text then lacks the new files.
    pub is_unfinished: bool,
}

/// Compares a worktree's branch with where it started, or its checkout while that is worked in.
pub async fn diff_of_branch(
    history: &History,
    owner: &Name,
    format: DiffFormat,
) -> Result<BranchDiff> {
    let worktree = Worktree::of(&history.team.dir, &history.workspace, owner);
    let Some(span) = worktree.span().await? else {
        return Ok(BranchDiff::default());
    };

    if history.state.unfinished_task(owner).is_some() {
        match worktree.checkout() {
            Ok(checkout) => {
                return Ok(BranchDiff {
                    text: git_diff(&checkout, &[&span.base], format).await?,
                    is_unfinished: true,
                });
            }
            // The checkout is still being made, or the agent is on a node.
            Err(error) => debug!(%owner, %error, "there is no checkout, so the branch is shown"),
        }
    }
    let repository = Git::at(&history.workspace);
    Ok(BranchDiff {
        text: git_diff(&repository, &[&span.base, &span.tip], format).await?,
        is_unfinished: false,
    })
}

async fn git_diff(git: &Git, revisions: &[&str], format: DiffFormat) -> Result<Vec<u8>> {
    let mut args = vec![
        "--no-optional-locks",
        "diff",
        "--no-ext-diff",
        "--no-color",
        "--ignore-submodules=dirty",
    ];
    if let DiffFormat::Stat = format {
        args.push("--stat");
    }
    args.extend(revisions);
    args.push("--");
    Ok(git.bytes(&args).await?)
}
