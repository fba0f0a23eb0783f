//! What an agent has changed in its worktree. This only reads, so it needs no coordinator.

use anyhow::{Result, bail};
use tracing::debug;

use super::Team;
use crate::os::git::Git;
use crate::protocol::{Address, Name};
use crate::workspace::Worktree;

/// The changes of one agent since its worktree was made.
pub struct Diff {
    pub agent: Name,
    /// The output of `git diff`, which is empty if nothing has changed.
    pub patch: Vec<u8>,
    /// The worktree's owner, if it is still at work. The patch then lacks the new files.
    pub still_working: Option<Name>,
}

/// Compares an agent's branch with where it started, or its checkout while that is worked in.
pub async fn diff(team: &Team, address: &Address) -> Result<Diff> {
    let workspace = team.file()?.workspace;
    let state = team.snapshot()?.state;
    let agent = state.find_agent(address, &team.dir)?;
    let Some(owner) = &state.agents[&agent].spec.checkout else {
        bail!(
            "{agent} works in the workspace itself, not in a worktree; \
             `git diff` shows what has changed there"
        );
    };

    let mut diff = Diff {
        agent,
        patch: Vec::new(),
        still_working: None,
    };
    let worktree = Worktree::of(&team.dir, &workspace, owner);
    let Some(span) = worktree.span().await? else {
        return Ok(diff);
    };

    if state.unfinished_task(owner).is_some() {
        match worktree.checkout() {
            Ok(checkout) => {
                diff.patch = git_diff(&checkout, &[&span.base]).await?;
                diff.still_working = Some(owner.clone());
                return Ok(diff);
            }
            // The checkout is still being made, or the agent is on a node.
            Err(error) => debug!(%owner, %error, "there is no checkout, so the branch is shown"),
        }
    }
    diff.patch = git_diff(&Git::at(&workspace), &[&span.base, &span.tip]).await?;
    Ok(diff)
}

async fn git_diff(git: &Git, revisions: &[&str]) -> Result<Vec<u8>> {
    let mut args = vec![
        "--no-optional-locks",
        "diff",
        "--no-ext-diff",
        "--no-color",
        "--ignore-submodules=dirty",
    ];
    args.extend(revisions);
    args.push("--");
    Ok(git.bytes(&args).await?)
}
