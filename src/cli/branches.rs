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
use crate::protocol::{Address, Name, Permission, Refusal, text};
use crate::tools;
use crate::ui;
use crate::workspace::{Access, CheckoutPaths, Merger, Shell, Verdict, Worktree};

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
    let mut policy = settings.policy(None);
    policy.permission = policy.permission.max(Permission::Workspace);
    Access::new(
        team.dir.clone(),
        workspace,
        &Name::user(),
        CheckoutPaths::shared(workspace),
        policy,
    )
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
    let merger = Merger {
        workspace: &file.workspace,
        access: &access,
        shell: &shell,
        worktree_setup: &file.settings.worktree,
        check: check.as_deref(),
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
    let ask = async |request| team.demand(request).map_err(Refusal::failed);
    let left_out = runtime()?.block_on(async {
        let (mut left_out, mut has_conflict) = (Vec::new(), false);
        for agent in &agents {
            let worktree = Worktree::of(&team.dir, &file.workspace, agent);
            let verdict = match worktree.span().await? {
                _ if state.unfinished_task(agent).is_some() => {
                    Verdict::Refused("it has not finished".into())
                }
                // This takes in what the user has mended there by hand.
                Some((_, branch)) => match worktree
                    .commit(&format!("Finish the work of {agent}"))
                    .await
                {
                    Ok(()) => merger.merge(&branch, resolve.then_some(&ask)).await?,
                    Err(error) => {
                        Verdict::Refused(format!("its worktree cannot be committed: {error:#}"))
                    }
                },
                None => Verdict::NothingNew,
            };
            shell.end_all().await;
            ui::print(&verdict.report(agent))?;
            state
                .halted(agent)
                .iter()
                .filter(|_| matches!(verdict, Verdict::Merged))
                .for_each(|status| {
                    ui::warn(format!(
                        "{agent} had ended as {status}, so its work may be partial"
                    ))
                });
            has_conflict |= matches!(verdict, Verdict::Conflict(_));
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
