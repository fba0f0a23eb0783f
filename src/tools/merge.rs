use serde::Deserialize;
use serde_json::Value;

use super::{Capture, Context, Coordinator, Outcome, input};
use crate::protocol::{Address, Permission, Request, Response};
use crate::workspace::{Merger, Verdict};

#[derive(Deserialize)]
pub struct Input {
    agents: Vec<Address>,
    check: Option<String>,
    #[serde(default)]
    resolve: bool,
}

pub fn spec() -> (String, Value) {
    let fields = [
        ("agents", "string[]", "Their names"),
        ("check?", "string", "A command that must pass after each"),
        ("resolve?", "boolean", "Have an agent settle conflicts"),
    ];
    (
        "Merge the branches of agents that worked in worktrees. One that conflicts or fails is left out.".into(),
        input::schema(&fields),
    )
}

pub async fn run(input: Input, context: &Context<'_, impl Coordinator>) -> Outcome {
    let Context {
        setup,
        shell,
        place,
        team,
        ..
    } = context;
    if place.access.policy.permission == Permission::Readonly {
        return Err(
            "You are read-only, and cannot merge (--permission-mode workspace lifts this).".into(),
        );
    }
    let check = input
        .check
        .as_deref()
        .filter(|check| !check.trim().is_empty());
    let merger = Merger {
        workspace: &setup.workspace,
        access: &place.access,
        shell,
        worktree_setup: &setup.worktree_setup,
        check,
    };
    let ask = async |request| team.ask(request).await;
    let (mut report, mut all_merged) = (Capture::new(place), true);
    for agent in input.agents {
        let verdict = match ask(Request::Output(agent.clone())).await {
            Ok(Response::Ended(ended)) => match &ended.changes {
                Some(changes) => {
                    merger
                        .merge(&changes.branch, input.resolve.then_some(&ask))
                        .await
                }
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
        report.line(&verdict.report(&agent));
    }
    let report = report.finish("No agent was named.");
    if all_merged { Ok(report) } else { Err(report) }
}
