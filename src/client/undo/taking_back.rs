//! Working out an undo.

use std::collections::BTreeSet;

use anyhow::Result;

use super::proposal::{Plan, Proposal, some_of};
use super::worktrees::WorktreeReversal;
use super::{History, MarkedPoint, memory};
use crate::coordinator::Replay;
use crate::protocol::{Name, PointNumber, RewindKind, Scope, Step};
use crate::workspace::reverse_merges;
use crate::workspace::snapshots::Reversal;

const BEYOND_UNDO: &str = "Commands ran. What they did to files that git ignores, to your commits, \
    outside the workspace or on other systems is not taken back.";

pub async fn propose(
    history: &History,
    to: Option<PointNumber>,
    files_only: bool,
) -> Result<Proposal> {
    let target = history.find_among(to, |prompt| !files_only || !prompt.has_files_taken_back)?;
    let to_seq = target.point.after_seq;
    let kind = if files_only {
        RewindKind::FilesOnly
    } else {
        RewindKind::Undo
    };
    let mut plan = Plan::new(
        kind,
        target.point.number,
        &target.point.what,
        to_seq,
        history,
    );
    let later: Vec<&MarkedPoint> = history
        .points()
        .filter(|it| it.point.after_seq >= to_seq)
        .collect();

    let mut worktrees = WorktreeReversal::default();
    let mut agents = Vec::new();
    if !files_only {
        let then = Replay::state_at(&history.team.dir, to_seq)?;
        agents.extend(history.state.agents.keys().cloned());
        agents.retain(|name| !then.agents.contains_key(name));
        worktrees = WorktreeReversal::of(history, &later, &agents).await?;
    }

    let in_checkout: Vec<&MarkedPoint> = later
        .iter()
        .copied()
        .filter(|it| !it.has_files_taken_back && worktree_of(it).is_none())
        .collect();
    let merges: Vec<_> = steps_of(&in_checkout)
        .filter_map(|step| match &step.scope {
            Scope::Merge(merge) => Some(merge),
            Scope::Everything | Scope::File(_) => None,
        })
        .collect();
    let branch = reverse_merges(&history.places.root(None), &merges).await?;
    plan.branch = branch.branch_move;

    let is_taken_back = |worktree: Option<&Name>| worktree.is_none_or(|it| worktrees.keeps(it));
    let mut store = history.store()?;
    let logged = history.logged_after(to_seq);
    let logged = logged.filter(|it| is_taken_back(it.changes.worktree.as_ref()));
    let changes = History::read_changes(logged, &mut store)?;
    let mut proposal = Proposal::new(plan, Reversal::of(changes, &mut store)?, history);

    let in_kept_worktrees = later
        .iter()
        .filter(|it| worktree_of(it).is_some_and(|it| worktrees.keeps(it)));
    let gaps = in_checkout
        .iter()
        .chain(in_kept_worktrees)
        .filter_map(|it| it.gap.clone());
    proposal.gaps = gaps.collect::<BTreeSet<_>>().into_iter().collect();
    proposal.notes.extend(branch.note);
    proposal.notes.extend(worktrees.notes);
    proposal.notes.extend(beyond_undo(&later, history));
    proposal.overlaps.extend(worktrees.edited_by_hand);
    proposal.plan.worktrees = worktrees.moves;
    proposal.agents = agents;
    if files_only {
        proposal.plan.word_to_lead = Some(word_to_lead(target, &proposal.files));
    } else {
        proposal.outlasting = history.outlasting(to_seq);
        memory::plan_undo(history, target, &mut proposal)?;
    }
    Ok(proposal)
}

fn steps_of<'a>(points: &[&'a MarkedPoint]) -> impl Iterator<Item = &'a Step> {
    points.iter().filter_map(|it| it.point.step.as_ref())
}

fn worktree_of(marked: &MarkedPoint) -> Option<&Name> {
    marked.point.step.as_ref()?.worktree_owner()
}

/// Says what these points' steps may have done that no snapshot covers.
fn beyond_undo(points: &[&MarkedPoint], history: &History) -> Vec<String> {
    let mut outside = BTreeSet::new();
    let mut has_commands = false;
    for step in steps_of(points) {
        let root = history.places.root(step.worktree_owner());
        match &step.scope {
            Scope::Everything => has_commands = true,
            Scope::File(path) if !path.starts_with(root) => {
                outside.insert(path.display().to_string());
            }
            Scope::File(_) | Scope::Merge(_) => {}
        }
    }

    let mut notes = Vec::new();
    if !outside.is_empty() {
        let names = some_of(&Vec::from_iter(outside));
        notes.push(format!(
            "Not taken back, as files outside the workspace: {names}."
        ));
    }
    if has_commands {
        notes.push(BEYOND_UNDO.to_owned());
    }
    notes
}

fn word_to_lead(target: &MarkedPoint, files: &[String]) -> String {
    let mut word = format!(
        "I have taken back what the team changed in the workspace from this step on: {}",
        target.point.what
    );
    if !files.is_empty() {
        word += &format!(
            "\nThese files are as they were before it: {}.",
            some_of(files)
        );
    }
    word + "\nDo not make those changes again unless I ask for them."
}
