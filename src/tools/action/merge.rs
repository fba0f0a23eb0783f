//! The merge of an agent's branch, as an action. The `Merge` tool and the user both merge here.

use std::borrow::Cow;
use std::fmt;

use anyhow::Result;
use serde_json::json;
use tracing::debug;

use super::{Action, ActionContext, Authorization, Intent, perform, run_check, take_step};
use crate::protocol::{
    Address, Answer, Cause, CheckResult, MergeResult, MergeVerdict, Name, Report, Request,
    Response, Scope, WorktreeSetup,
};
use crate::tools::builtin;
use crate::workspace::{Access, MergeServices, Merger, Worktree};

/// Whose work to merge, and how.
pub struct MergeBatch<'a> {
    /// These are merged one after another.
    pub sources: &'a [MergeSource],
    /// A command that must pass on the result of each merge.
    pub check: Option<&'a str>,
    /// Whether a new agent is asked to settle a conflict.
    pub resolve: bool,
    /// How to prepare the scratch worktree for the check.
    pub worktree_setup: &'a WorktreeSetup,
}

/// Where the work of one agent is found.
pub enum MergeSource {
    /// The branch that a task has left, as the coordinator knows it. This is what a model names.
    /// Whatever goes wrong becomes a verdict, so that the model hears of every source.
    Task(Address),
    /// The worktree of an agent that has no unfinished task, with whatever the user has mended
    /// there by hand. A failure of git is an error, which ends the whole request.
    Worktree {
        agent: Name,
        /// The agent after whom the worktree is named.
        owner: Name,
    },
    /// An agent that the user has named although it is still at work. It is left out.
    Unfinished(Name),
}

/// Merges the work of agents into the context's checkout.
///
/// Each result is reported to the journal and handed to `on_result` as soon as it is known. After
/// an error, the merges before it stand and the rest are not tried.
pub async fn merge_agents(
    batch: &MergeBatch<'_>,
    authorization: Authorization<'_>,
    context: ActionContext<'_>,
    mut on_result: impl FnMut(MergeResult),
) -> Result<()> {
    for source in batch.sources {
        let merge = MergeAction { source, batch };
        let outcome = perform(&merge, authorization, context).await?;
        on_result(outcome?);
    }
    Ok(())
}

struct MergeAction<'a> {
    source: &'a MergeSource,
    batch: &'a MergeBatch<'a>,
}

impl Action for MergeAction<'_> {
    type Outcome = Result<MergeResult>;

    fn intent(&self) -> Intent<'_> {
        let input = json!({
            "agents": [self.source.to_string()],
            "check": self.batch.check,
            "resolve": self.batch.resolve,
        });
        Intent::new(builtin::MERGE, Cow::Owned(input))
    }

    /// A merge keeps its own record, by which one that was cut off is finished or undone.
    async fn record_start(&self, _context: ActionContext<'_>) -> Result<(), Cause> {
        Ok(())
    }

    async fn run(&self, context: ActionContext<'_>) -> Result<MergeResult> {
        let mut merger = Merger {
            access: context.access,
            shell: context.shell,
            worktree_setup: self.batch.worktree_setup,
            check: self.batch.check,
            resolve: self.batch.resolve,
            services: &context,
            notes: Vec::new(),
        };
        let verdict = match self.source {
            MergeSource::Task(task) => match merge_task(task, &mut merger).await {
                Ok(verdict) => verdict,
                Err(error) => refused(format!("{error:#}")),
            },
            MergeSource::Worktree { owner, .. } => {
                let verdict = merge_worktree(owner, &mut merger).await;
                // The user's shell belongs to no task, whose end would stop what a check has left.
                context.shell.end_all().await;
                verdict?
            }
            MergeSource::Unfinished(_) => refused("it has not finished"),
        };
        Ok(MergeResult {
            source: self.source.to_string(),
            verdict,
            notes: merger.notes,
        })
    }

    fn report(&self, outcome: &Self::Outcome, context: ActionContext<'_>) -> Result<(), Cause> {
        let result = match outcome {
            Ok(result) => result.clone(),
            Err(error) => MergeResult {
                source: self.source.to_string(),
                verdict: refused(format!("{error:#}")),
                notes: Vec::new(),
            },
        };
        let is_left_out = result.verdict.is_left_out();
        debug!(source = result.source, is_left_out, "a merge has ended");
        context.coordinator.report(Report::MergeEnded(result));
        Ok(())
    }
}

async fn merge_task(
    task: &Address,
    merger: &mut Merger<'_, ActionContext<'_>>,
) -> Result<MergeVerdict> {
    let status = Request::Output(task.clone());
    let Response::Ended(ended) = merger.services.ask(status).await? else {
        return Ok(refused("it is still at work"));
    };

    if let Some(changes) = &ended.changes {
        return merger.merge(&changes.branch).await;
    }
    if ended.reason.is_some() {
        let status = ended.status;
        return Ok(refused(format!(
            "it has no branch, having ended as {status}"
        )));
    }
    Ok(MergeVerdict::NothingNew)
}

async fn merge_worktree(
    agent: &Name,
    merger: &mut Merger<'_, ActionContext<'_>>,
) -> Result<MergeVerdict> {
    let worktree = Worktree::of(&merger.access.team, merger.access.workspace(), agent);
    let Some(span) = worktree.span().await? else {
        return Ok(MergeVerdict::NothingNew);
    };

    let message = format!("Finish the work of {agent}");
    if let Err(error) = worktree.commit(&message).await {
        return Ok(refused(format!(
            "its worktree cannot be committed: {error:#}"
        )));
    }
    merger.merge(&span.branch).await
}

impl MergeServices for ActionContext<'_> {
    async fn ask(&self, request: Request) -> Answer {
        self.coordinator.ask(request).await
    }

    async fn run_check(&self, command: &str, access: &Access) -> Result<CheckResult> {
        let in_scratch_worktree = ActionContext { access, ..*self };
        Ok(run_check(command, Authorization::Approved, in_scratch_worktree).await?)
    }

    async fn take_step<T>(
        &self,
        what: String,
        scope: Scope,
        work: impl Future<Output = T>,
    ) -> Result<T> {
        take_step(what, scope, *self, work).await
    }
}

/// The source as its requester named it.
impl fmt::Display for MergeSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Task(task) => task.fmt(f),
            Self::Worktree { agent, .. } | Self::Unfinished(agent) => agent.fmt(f),
        }
    }
}

fn refused(reason: impl Into<String>) -> MergeVerdict {
    MergeVerdict::Refused {
        reason: reason.into(),
    }
}
