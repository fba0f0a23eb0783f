//! Merging agents' branches. Each merge is made and checked in a scratch worktree, and the real
//! checkout only ever moves forward to a commit that has passed.

use std::path::Path;

use anyhow::{Result, bail};

use super::worktree::{head_of, lock};
use super::{Access, Failure, Shell, Worktree};
use crate::os::git::Git;
use crate::protocol::{
    AgentProfile, Answer, Isolation, Name, Request, Response, SpawnRequest, Status, TaskOptions,
    WorktreeSetup, text,
};

/// No agent can have this name.
const SCRATCH: &str = ".merge";
const NO_MARKERS: &str = "! git --no-optional-locks diff HEAD | grep -E '^\\+(<<<<<<<|>>>>>>>) '";

pub struct Merger<'a> {
    pub workspace: &'a Path,
    /// Its folder is what is merged into, and the check runs on its terms.
    pub access: &'a Access,
    pub shell: &'a Shell,
    pub worktree_setup: &'a WorktreeSetup,
    pub check: Option<&'a str>,
}

pub enum Verdict {
    Merged,
    NothingNew,
    Conflict(String),
    CheckFailed(Failure),
    Refused(String),
}

impl Verdict {
    pub fn is_left_out(&self) -> bool {
        !matches!(self, Self::Merged | Self::NothingNew)
    }

    /// One line, and under it the end of a failed check's output.
    pub fn report(&self, agent: &impl std::fmt::Display) -> String {
        match self {
            Self::Merged => format!("{agent}: merged"),
            Self::NothingNew => format!("{agent}: nothing to merge"),
            Self::Conflict(files) => format!("{agent}: left out, conflict in {files}"),
            Self::Refused(why) => format!("{agent}: left out, {why}"),
            Self::CheckFailed(Failure { how, output }) => {
                let lines: Vec<_> = output.lines().collect();
                let end = lines[lines.len().saturating_sub(20)..]
                    .iter()
                    .map(|line| format!("\n    {line}"));
                format!(
                    "{agent}: left out, the check {how}{}",
                    end.collect::<String>()
                )
            }
        }
    }
}

impl Merger<'_> {
    /// Merges one agent's work. With `team`, an agent is asked to settle a conflict.
    pub async fn merge(
        &self,
        branch: &str,
        team: Option<&impl AsyncFn(Request) -> Answer>,
    ) -> Result<Verdict> {
        let (agent, verdict) = (
            branch.rsplit('/').next().unwrap_or(branch),
            self.merge_branch(branch).await?,
        );
        let (Verdict::Conflict(files), Some(ask)) = (&verdict, team) else {
            return Ok(verdict);
        };
        let spawn = SpawnRequest {
            prompt: format!(
                "The branch {branch} is being merged into your working folder, and these files conflict: {files}. \
                 Edit them so that what both sides meant is kept and no conflict marker is left. Do not commit."
            ),
            description: Some(format!("settle the conflicts of {agent}")),
            name: Some(Name::nearest(&format!("merge-{agent}"), "")),
            merging: Some(branch.to_owned()),
            options: TaskOptions {
                isolation: Some(Isolation::Worktree),
                base: Some(head_of(&self.target(), self.access.folder()).await?),
                check: Some(self.check.map_or(NO_MARKERS.into(), |check| {
                    format!("{NO_MARKERS} && (\n{check}\n)")
                })),
            },
            ..SpawnRequest::default()
        };
        let Response::Started { task, .. } = ask(Request::Spawn(spawn.into())).await? else {
            return Ok(verdict);
        };
        let Response::Ended(ended) = ask(Request::Wait(task.into())).await? else {
            return Ok(verdict);
        };
        match &ended.changes {
            Some(changes) if ended.status == Status::Completed => {
                self.merge_branch(&changes.branch).await
            }
            _ => Ok(Verdict::Conflict(format!(
                "{files}, which an agent could not settle: {}",
                text::preview(&ended.summary, 300)
            ))),
        }
    }

    async fn merge_branch(&self, branch: &str) -> Result<Verdict> {
        let _one_at_a_time = lock(self.access.team.root().to_owned()).await?;
        let (target, folder) = (self.target(), self.access.folder());
        let head = head_of(&target, folder).await?;
        if target.commit_of(branch).await.is_none() {
            return Ok(Verdict::Refused(format!("its branch {branch} is gone")));
        }
        if target
            .succeeds(&["merge-base", "--is-ancestor", branch, &head])
            .await
        {
            return Ok(Verdict::NothingNew);
        }
        if target.has_uncommitted_edits().await? {
            bail!(
                "{} has uncommitted edits; commit or stash them, then merge",
                folder.display()
            );
        }
        let scratch = Worktree::scratch(&self.access.team, self.workspace, SCRATCH);
        scratch.discard().await?;
        let verdict = self.rehearse(&scratch, head, branch).await;
        scratch.discard().await?;
        verdict
    }

    async fn rehearse(&self, scratch: &Worktree, head: String, branch: &str) -> Result<Verdict> {
        let profile = AgentProfile {
            options: TaskOptions {
                base: Some(head),
                ..TaskOptions::default()
            },
            merging: Some(branch.to_owned()),
            ..AgentProfile::default()
        };
        // Setting up on top of conflict markers would fail for the wrong reason, so conflicts are looked for first.
        let made = scratch
            .ensure(
                &profile,
                &WorktreeSetup::default(),
                (self.shell, self.access),
                drop,
            )
            .await?;
        let git = scratch.checkout()?.with_identity().await;
        let conflicts = git
            .run(&["diff", "--name-only", "--diff-filter=U", "-z"])
            .await?;
        if !conflicts.is_empty() {
            return Ok(Verdict::Conflict(text::list(
                conflicts.split_terminator('\0'),
            )));
        }
        git.run(&[
            "commit",
            "--quiet",
            "--no-verify",
            "--message",
            &format!("Merge {branch}"),
        ])
        .await?;
        let merged = git.run(&["rev-parse", "HEAD"]).await?;
        if let Some(check) = self.check {
            if let Err(error) = scratch
                .furnish(&made, self.worktree_setup, self.shell, self.access)
                .await
            {
                return Ok(Verdict::Refused(format!("{error:#}")));
            }
            if let Err(failure) = self
                .shell
                .check(check, &self.access.moved(made, self.access.policy.clone()))
                .await
            {
                return Ok(Verdict::CheckFailed(failure));
            }
        }
        let moved = self
            .target()
            .run(&[
                "merge",
                "--ff-only",
                "--no-overwrite-ignore",
                "--quiet",
                &merged,
            ])
            .await;
        Ok(moved.map_or_else(
            |error| Verdict::Refused(error.to_string()),
            |_| Verdict::Merged,
        ))
    }

    fn target(&self) -> Git {
        let root = &self.access.paths.root;
        let own = root
            .file_name()
            .filter(|_| root != self.workspace)
            .and_then(|name| name.to_str()?.parse().ok());
        own.and_then(|owner| {
            Worktree::of(&self.access.team, self.workspace, &owner)
                .checkout()
                .ok()
        })
        .unwrap_or_else(|| Git::at(self.workspace))
    }
}
