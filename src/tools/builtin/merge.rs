//! `Merge`: merges the branches of agents that worked in worktrees.

use serde::Deserialize;

use crate::protocol::{Address, Permission, Request, Response};
use crate::tools::{
    Approval, CallContext, Caller, Capture, Effect, Field, Files, Input, Output, Replay, Subject,
    Tool, ToolFuture,
};
use crate::workspace::{Merger, Verdict};

pub struct Merge;

#[derive(Deserialize)]
struct Args {
    agents: Vec<Address>,
    check: Option<String>,
    #[serde(default)]
    resolve: bool,
}

impl Tool for Merge {
    fn name(&self) -> &str {
        "Merge"
    }

    fn is_offered_to(&self, caller: &Caller) -> bool {
        caller.directs_agents()
    }

    fn description(&self, _caller: &Caller) -> String {
        "Merge the branches of agents that worked in worktrees. \
         One that conflicts or fails is left out."
            .into()
    }

    fn fields(&self) -> Vec<Field> {
        vec![
            Field::string("agents").list().describe("Their names"),
            Field::string("check")
                .optional()
                .describe("A command that must pass after each"),
            Field::boolean("resolve")
                .optional()
                .describe("Have an agent settle conflicts"),
        ]
    }

    fn effect(&self, input: &Input) -> Effect {
        let mut subjects = Vec::new();
        if let Some(check) = input.non_blank("check") {
            subjects.push(Subject::Check(check.to_owned()));
        }
        Effect {
            replay: Replay::Never,
            approval: Approval::OfInput,
            reads: Files::Any,
            writes: Files::Any,
            subjects,
        }
    }

    fn run<'a>(&'a self, input: &'a Input, context: &'a CallContext) -> ToolFuture<'a> {
        Box::pin(async move { merge(input.parse()?, context).await })
    }
}

async fn merge(args: Args, context: &CallContext<'_>) -> Result<Output, String> {
    let Caller { setup, access, .. } = context.caller;
    if access.policy.permission == Permission::Readonly {
        return Err(
            "You are read-only, and cannot merge (--permission-mode workspace lifts this).".into(),
        );
    }

    let merger = Merger {
        workspace: &setup.workspace,
        access,
        shell: context.shell,
        worktree_setup: &setup.worktree_setup,
        check: args
            .check
            .as_deref()
            .filter(|check| !check.trim().is_empty()),
    };
    let ask = async |request| context.coordinator.ask(request).await;
    let resolver = if args.resolve { Some(&ask) } else { None };
    let mut report = Capture::new(&context.limits);
    let mut all_merged = true;
    for agent in args.agents {
        let verdict = match ask(Request::Output(agent.clone())).await {
            Ok(Response::Ended(ended)) => match &ended.changes {
                Some(changes) => merger.merge(&changes.branch, resolver).await,
                None if ended.reason.is_none() => Ok(Verdict::NothingNew),
                None => Ok(Verdict::Refused(format!(
                    "it has no branch, having ended as {}",
                    ended.status
                ))),
            },
            Ok(_) => Ok(Verdict::Refused("it is still at work".into())),
            Err(refusal) => Err(refusal.into()),
        };
        let verdict = verdict.unwrap_or_else(|error| Verdict::Refused(format!("{error:#}")));
        all_merged &= !verdict.is_left_out();
        report.push_line(&verdict.report(&agent));
    }

    let report = report.finish("No agent was named.");
    if all_merged {
        Ok(report.into())
    } else {
        Err(report)
    }
}
