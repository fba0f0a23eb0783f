//! `swarm diff` and `swarm merge`.

use std::io::IsTerminal;

use anyhow::{Result, bail};

use super::args::Merge;
use super::{Code, listing, runtime};
use crate::client::{Choices, Hosted, Inherit, LockedTeam, Team};
use crate::config::{self, Config, Settings};
use crate::os::command::ProcessOwner;
use crate::os::git::Git;
use crate::os::tree;
use crate::protocol::{Address, Answer, MergeVerdict, Name, Refusal, Report, Request, text};
use crate::tools;
use crate::ui;
use crate::workspace::{Access, Shell, Worktree};

pub fn diff(team: &Team, agent: &Address) -> Result<Code> {
    let (workspace, state) = (team.file()?.workspace, team.snapshot()?.state);
    let agent = state.find(agent, &team.dir)?.agent().clone();
    let Some(owner) = &state.agents[&agent].spec.checkout else {
        bail!(
            "{agent} works in the workspace itself, not in a worktree; `git diff` shows what has changed there"
        );
    };
    let patch = runtime()?.block_on(async {
        let worktree = Worktree::of(&team.dir, &workspace, owner);
        let Some((base, branch)) = worktree.span().await? else {
            return anyhow::Ok(Vec::new());
        };
        let (git, tip) = match state
            .unfinished_task(owner)
            .and_then(|_| worktree.checkout().ok())
        {
            Some(checkout) => (checkout, None),
            None => (Git::at(&workspace), Some(&*branch)),
        };
        if tip.is_none() {
            ui::note(&format!(
                "{owner} is still at work; its new files show once it has ended."
            ));
        }
        let words = [
            "--no-optional-locks",
            "diff",
            "--no-ext-diff",
            "--no-color",
            "--ignore-submodules=dirty",
            &base,
        ];
        Ok(git
            .bytes(&Vec::from_iter(words.into_iter().chain(tip).chain(["--"])))
            .await?)
    })?;
    if patch.is_empty() {
        ui::note(&format!("{agent} has changed nothing."));
        return Ok(Code::Done);
    }
    // A pipe gets the very bytes, so that the patch applies.
    let mut out = std::io::stdout();
    listing(
        if out.is_terminal() {
            ui::print(&String::from_utf8_lossy(&patch))
        } else {
            std::io::Write::write_all(&mut out, &patch)
        }
        .map_err(Into::into),
    )
}

/// The user's own checks: sandboxed like the team's commands, since they run what agents wrote, but free to build.
pub fn users_access(team: &Team, workspace: &std::path::Path, settings: &Settings) -> Access {
    Access::for_user(team.dir.clone(), workspace, settings.policy(None))
}

/// The coordinator, if one runs. A client has no way to report to the journal.
struct Unjournalled<'a>(&'a Team);

impl tools::Coordinator for Unjournalled<'_> {
    fn ask(&self, request: Request) -> futures_util::future::LocalBoxFuture<'_, Answer> {
        Box::pin(async move { self.0.demand(request).map_err(Refusal::failed) })
    }

    fn report(&self, _report: Report) {}
}

pub fn merge(
    team: &Team,
    Merge {
        agents,
        check,
        resolve,
    }: Merge,
) -> Result<Code> {
    let (file, state) = (team.file()?, team.snapshot()?.state);
    let agents: Vec<Name> = agents
        .iter()
        .map(|agent| Ok(state.find(agent, &team.dir)?.agent().clone()))
        .collect::<Result<_>>()?;
    let secrets = Config::load(
        &team.home,
        &file.workspace,
        config::environment(),
        false,
        tools::parse_rule,
    )?
    .catalog
    .secret_variables();
    let (shell, access) = (
        Shell::new(ProcessOwner {
            mark: tree::mark(team.dir.root(), Some(&Name::user())),
            secrets,
        }),
        users_access(team, &file.workspace, &file.settings),
    );
    let context = tools::ActionContext {
        coordinator: &Unjournalled(team),
        shell: &shell,
        access: &access,
    };
    let _hosted = match resolve && team.running()?.is_none() {
        true => Some(Hosted::start(LockedTeam::open(
            team.clone(),
            file.workspace.clone(),
            &Choices::default(),
            Inherit::Everything,
            false,
        )?)?),
        false => None,
    };
    let left_out = runtime()?.block_on(async {
        let (mut left_out, mut has_conflict) = (Vec::new(), false);
        for agent in &agents {
            let source = match state.unfinished_task(agent) {
                Some(_) => tools::MergeSource::Unfinished(agent.clone()),
                None => tools::MergeSource::Worktree(agent.clone()),
            };
            let request = tools::MergeRequest {
                sources: &[source],
                check: check.as_deref(),
                resolve,
                worktree_setup: &file.settings.worktree,
            };
            let mut results = Vec::new();
            let keep = |result| results.push(result);
            tools::merge_agents(&request, tools::Authorization::User, context, keep).await?;
            ui::print(&results[0].to_string())?;
            let verdict = &results[0].verdict;
            state
                .halted(agent)
                .iter()
                .filter(|_| matches!(verdict, MergeVerdict::Merged))
                .for_each(|status| {
                    ui::warn(format!(
                        "{agent} had ended as {status}, so its work may be partial"
                    ))
                });
            has_conflict |= matches!(verdict, MergeVerdict::Conflict { .. });
            left_out.extend(verdict.is_left_out().then_some(agent));
        }
        if has_conflict && !resolve {
            ui::note("With --resolve, an agent settles conflicts.");
        }
        anyhow::Ok(left_out)
    })?;
    if left_out.is_empty() {
        return Ok(Code::Done);
    }
    ui::note(&format!(
        "Left out, with their branches as they were: {}.",
        text::list(left_out)
    ));
    Ok(Code::Failed)
}
