//! Where an agent or a command works, and with which rights.

use super::Host;
use crate::protocol::{AgentSpec, Cause, Report, WorkerSetup};
use crate::store::TeamDir;
use crate::tools::rules;
use crate::workspace::{Access, CheckoutPaths, Shell, Worktree, settle_merge};

/// Returns an agent's rights in its checkout. If that is a worktree, this first makes it.
pub async fn enter_checkout(
    setup: &WorkerSetup,
    spec: &AgentSpec,
    shell: &Shell,
    host: &impl Host,
) -> Result<Access, Cause> {
    let access = initial_access(setup, spec);
    // An earlier process of this agent may have been killed in the middle of a merge.
    if let Err(error) = settle_merge(&access.team).await {
        host.warn(error.to_string());
    }
    let Some(owner) = &spec.checkout else {
        return Ok(access);
    };
    // A remote agent's workspace is a checkout of its own already, which its node has made.
    if spec.is_remote() {
        return Ok(access);
    }

    let worktree = Worktree::of(&access.team, &setup.workspace, owner);
    let warn = |text| host.warn(text);
    let making = worktree.ensure(&spec.profile, &setup.worktree_setup, shell, &access, warn);
    // The future is boxed, so that an agent without a worktree does not carry its state.
    let paths = Box::pin(making)
        .await
        .map_err(|error| Cause::WorktreeNotMade {
            error: format!("{error:#}"),
        })?;

    // The agent has been told what the worktree lacks, so its background commands need not say it.
    if spec.job.is_none() {
        for note in paths.notes() {
            host.report(Report::Note(note.clone()));
        }
    }
    if setup.check.is_some()
        && let Some(doubt) = paths.doubt_about_checks()
    {
        host.report(Report::Note(doubt.to_owned()));
        host.report(Report::Warning(doubt.to_owned()));
    }
    Ok(access.moved(paths, access.policy.clone()))
}

/// The rights that every agent starts with, before it enters any worktree: the team's policy,
/// narrowed by the deny rules of the agent's type and by its own protected paths.
fn initial_access(setup: &WorkerSetup, spec: &AgentSpec) -> Access {
    let mut policy = setup.policy.clone();
    rules::extend_to_all_editing(&mut policy.deny);
    rules::extend_to_all_editing(&mut policy.ask);
    policy
        .deny
        .extend_from_slice(&spec.profile.disallowed_tools);
    if let Some(protected) = &spec.profile.options.protect {
        policy.protected.extend_from_slice(&protected.0);
    }
    let path_rules = rules::path_rules(&policy.deny);

    let team = TeamDir::new(setup.team.clone(), setup.team_dir.clone());
    let paths = CheckoutPaths::shared(&setup.workspace);
    Access::new(team, &setup.workspace, &spec.name, paths, policy).with_path_rules(path_rules)
}
