//! Merging agents' branches.
//!
//! Each merge is made and checked in a scratch worktree. The real checkout only ever moves forward
//! to a commit that has passed, so a kill or a failure at any point leaves it whole.

use std::path::Path;

use anyhow::{Result, bail};
use tracing::debug;

use super::worktree::{head_of, lock_folder};
use super::{Access, CheckoutPaths, Shell, Worktree};
use crate::os::git::Git;
use crate::protocol::{
    AgentProfile, Answer, CheckResult, Isolation, MergeVerdict, Name, Request, Response,
    SpawnRequest, Status, TaskOptions, WorktreeSetup, text,
};

/// The name of the scratch worktree. No agent can have this name.
const SCRATCH_NAME: &str = ".merge";

/// A command that fails if a conflict marker has been added since the last commit.
const NO_MARKERS_CHECK: &str =
    "! git --no-optional-locks diff HEAD | grep -E '^\\+(<<<<<<<|>>>>>>>) '";

/// How much a report repeats of the summary of an agent that could not settle a conflict.
const REPORTED_SUMMARY_CHARS: usize = 300;

/// What a merge needs of the layers above this one.
pub trait MergeServices {
    /// Asks the coordinator.
    async fn ask(&self, request: Request) -> Answer;

    /// Runs a check with these rights. The error means that it was not run.
    async fn run_check(&self, command: &str, access: &Access) -> Result<CheckResult>;
}

/// Merges branches into one checkout: the user's, or the worktree of the agent that asks.
///
/// A team's merges take turns, whichever processes make them. A [`MergeVerdict`] is about the
/// branch. An error means that the merge could not be judged, as when git fails.
pub struct Merger<'a, H> {
    /// The user's checkout.
    pub workspace: &'a Path,
    /// The rights of whoever merges. Its folder is the checkout that is merged into.
    pub access: &'a Access,
    /// The shell that runs the setup command.
    pub shell: &'a Shell,
    /// How to prepare the scratch worktree for the check.
    pub worktree_setup: &'a WorktreeSetup,
    /// A command that must pass on the result of each merge.
    pub check: Option<&'a str>,
    /// Whether a new agent is asked to settle a conflict.
    pub resolve: bool,
    /// The way to the coordinator, and to the one path on which checks run.
    pub services: &'a H,
}

impl<H: MergeServices> Merger<'_, H> {
    /// Merges one agent's branch.
    pub async fn merge(&self, branch: &str) -> Result<MergeVerdict> {
        match self.merge_branch(branch).await? {
            MergeVerdict::Conflict { files } if self.resolve => self.settle(branch, files).await,
            verdict => Ok(verdict),
        }
    }

    /// Has an agent settle the conflicts of `branch`, and merges that agent's branch in its place.
    async fn settle(&self, branch: &str, files: String) -> Result<MergeVerdict> {
        debug!(branch, files, "asking an agent to settle a conflict");
        let head = head_of(&self.target()?, self.access.folder()).await?;
        let spawn = self.request_to_settle(branch, &files, head);
        let started = self.services.ask(Request::Spawn(spawn.into())).await?;
        let Response::Started { task, .. } = started else {
            return Ok(MergeVerdict::Conflict { files });
        };
        let Response::Ended(ended) = self.services.ask(Request::Wait(task.into())).await? else {
            return Ok(MergeVerdict::Conflict { files });
        };

        if ended.status == Status::Completed
            && let Some(changes) = &ended.changes
        {
            return self.merge_branch(&changes.branch).await;
        }
        let summary = text::preview(&ended.summary, REPORTED_SUMMARY_CHARS);
        let files = format!("{files}, which an agent could not settle: {summary}");
        Ok(MergeVerdict::Conflict { files })
    }

    fn request_to_settle(&self, branch: &str, files: &str, head: String) -> SpawnRequest {
        let agent = branch.rsplit('/').next().unwrap_or(branch);
        let prompt = format!(
            "The branch {branch} is being merged into your working folder, and these files \
             conflict: {files}. Edit them so that what both sides meant is kept and no conflict \
             marker is left. Do not commit."
        );
        let check = match self.check {
            Some(check) => format!("{NO_MARKERS_CHECK} && (\n{check}\n)"),
            None => NO_MARKERS_CHECK.to_owned(),
        };

        SpawnRequest {
            prompt,
            description: Some(format!("settle the conflicts of {agent}")),
            name: Some(Name::nearest(&format!("merge-{agent}"), "")),
            merging: Some(branch.to_owned()),
            options: TaskOptions {
                isolation: Some(Isolation::Worktree),
                base: Some(head),
                check: Some(check),
            },
            ..SpawnRequest::default()
        }
    }

    async fn merge_branch(&self, branch: &str) -> Result<MergeVerdict> {
        let _one_merge_at_a_time = lock_folder(self.access.team.root()).await?;
        let target = self.target()?;
        let folder = self.access.folder();
        let head = head_of(&target, folder).await?;

        if target.resolve(branch).await?.is_none() {
            debug!(branch, "the branch to merge is gone");
            let reason = format!("its branch {branch} is gone");
            return Ok(MergeVerdict::Refused { reason });
        }
        let is_ancestor = ["merge-base", "--is-ancestor", branch, &head];
        if target.test(&is_ancestor).await? {
            debug!(branch, "the branch is merged already");
            return Ok(MergeVerdict::NothingNew);
        }
        if target.has_uncommitted_edits().await? {
            let folder = folder.display();
            bail!("{folder} has uncommitted edits; commit or stash them, then merge");
        }

        let scratch = Worktree::scratch(&self.access.team, self.workspace, SCRATCH_NAME);
        // A merge that was killed may have left its scratch worktree behind.
        scratch.discard().await?;
        let verdict = self.merge_through(&scratch, &target, head, branch).await;
        scratch.discard().await?;
        verdict
    }

    /// Merges `branch` into `head` in the scratch worktree. If all goes well, `target` follows.
    async fn merge_through(
        &self,
        scratch: &Worktree,
        target: &Git,
        head: String,
        branch: &str,
    ) -> Result<MergeVerdict> {
        let paths = self.begin_merge(scratch, head, branch).await?;
        let git = scratch.checkout()?.with_identity().await;
        if let Some(files) = conflicting_files(&git).await? {
            debug!(branch, files, "the branch conflicts");
            return Ok(MergeVerdict::Conflict { files });
        }

        let message = format!("Merge {branch}");
        git.run(&["commit", "--quiet", "--no-verify", "--message", &message])
            .await?;
        let merge_commit = git.run(&["rev-parse", "HEAD"]).await?;

        if let Some(verdict) = self.run_check(scratch, paths).await? {
            debug!(branch, "the merge did not pass its check");
            return Ok(verdict);
        }
        Ok(fast_forward(target, &merge_commit).await)
    }

    /// Checks out `head` in the scratch worktree, with `branch` merged in but not committed.
    async fn begin_merge(
        &self,
        scratch: &Worktree,
        head: String,
        branch: &str,
    ) -> Result<CheckoutPaths> {
        let profile = AgentProfile {
            options: TaskOptions {
                base: Some(head),
                ..TaskOptions::default()
            },
            merging: Some(branch.to_owned()),
            ..AgentProfile::default()
        };
        // The set-up waits until the check. On top of conflict markers, it would fail for the
        // wrong reason.
        let no_setup = WorktreeSetup::default();
        let ignore_warning = |_| {};
        scratch
            .ensure(&profile, &no_setup, self.shell, self.access, ignore_warning)
            .await
    }

    /// Runs the check in the scratch worktree, and returns a verdict if the merge does not pass.
    async fn run_check(
        &self,
        scratch: &Worktree,
        paths: CheckoutPaths,
    ) -> Result<Option<MergeVerdict>> {
        let Some(check) = self.check else {
            return Ok(None);
        };
        let set_up = scratch.set_up(&paths, self.worktree_setup, self.shell, self.access);
        if let Err(error) = set_up.await {
            let reason = format!("{error:#}");
            return Ok(Some(MergeVerdict::Refused { reason }));
        }

        let access = self.access.moved(paths, self.access.policy.clone());
        let CheckResult {
            failure, output, ..
        } = self.services.run_check(check, &access).await?;
        Ok(failure.map(|how| MergeVerdict::CheckFailed { how, output }))
    }

    /// Git for the checkout that is merged into.
    fn target(&self) -> Result<Git> {
        let root = &self.access.paths.root;
        match Worktree::at(&self.access.team, self.workspace, root) {
            Some(worktree) => worktree.checkout(),
            None => Ok(Git::at(self.workspace)),
        }
    }
}

/// The files with conflicts as a list to show, or `None` if there are none.
async fn conflicting_files(git: &Git) -> Result<Option<String>> {
    let list_unmerged = ["diff", "--name-only", "--diff-filter=U", "-z"];
    let files = git.run(&list_unmerged).await?;
    if files.is_empty() {
        return Ok(None);
    }
    Ok(Some(text::list(files.split_terminator('\0'))))
}

/// Moves the checkout to `commit`. Git refuses if it has moved on, or if a file would be lost.
async fn fast_forward(target: &Git, commit: &str) -> MergeVerdict {
    let args = [
        "merge",
        "--ff-only",
        "--no-overwrite-ignore",
        "--quiet",
        commit,
    ];
    match target.run(&args).await {
        Ok(_) => {
            debug!(commit, "the checkout has moved to the merge");
            MergeVerdict::Merged
        }
        Err(error) => {
            debug!(commit, %error, "the checkout cannot move to the merge");
            MergeVerdict::Refused {
                reason: error.to_string(),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::protocol::MergeResult;
    use crate::workspace::test_repository::{BRANCH, TestRepository};

    /// These merges have no check and no conflict, so they need nothing of their host.
    struct NoHost;

    impl MergeServices for NoHost {
        async fn ask(&self, request: Request) -> Answer {
            panic!("the merge has asked for {request:?}");
        }

        async fn run_check(&self, command: &str, _access: &Access) -> Result<CheckResult> {
            panic!("the merge has run {command}");
        }
    }

    /// Merges [`BRANCH`] into the checkout at `paths`, and returns the report.
    async fn merge_into(repository: &TestRepository, paths: CheckoutPaths) -> Result<String> {
        let merger = Merger {
            workspace: &repository.workspace,
            access: &repository.access(paths),
            shell: &repository.shell,
            worktree_setup: &WorktreeSetup::default(),
            check: None,
            resolve: false,
            services: &NoHost,
        };
        let verdict = merger.merge_branch(BRANCH).await?;
        let source = "a".to_owned();
        Ok(MergeResult { source, verdict }.to_string())
    }

    async fn merge(repository: &TestRepository) -> Result<String> {
        merge_into(repository, CheckoutPaths::shared(&repository.workspace)).await
    }

    #[tokio::test]
    async fn a_branch_is_merged_once() {
        let repository = TestRepository::with_work_on_a_branch().await;

        assert_eq!(merge(&repository).await.unwrap(), "a: merged");
        assert_eq!(merge(&repository).await.unwrap(), "a: nothing to merge");
        assert!(repository.workspace.join("work").exists());
    }

    #[tokio::test]
    async fn a_damaged_branch_is_not_reported_as_gone() {
        let repository = TestRepository::with_work_on_a_branch().await;
        repository.damage_ref(&format!("refs/heads/{BRANCH}"));

        let error = merge(&repository).await.unwrap_err();

        assert!(error.to_string().contains("broken ref"), "{error}");
    }

    #[tokio::test]
    async fn an_agent_whose_claim_is_damaged_does_not_merge_into_the_users_checkout() {
        let repository = TestRepository::with_work_on_a_branch().await;
        let paths = repository.check_out("b").await;
        fs::write(paths.root.with_extension("json"), "{").unwrap();

        merge_into(&repository, paths).await.unwrap_err();

        assert!(!repository.workspace.join("work").exists());
    }
}
