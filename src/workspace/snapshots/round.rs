//! What a recorder is asked, and what it answers.

use crate::protocol::{FileChanges, Name, PointNumber, Step};

/// All that has come up since the recorder's last look.
#[derive(Default)]
pub struct Round {
    pub beginning: Vec<(PointNumber, Step)>,
    pub ending: Vec<(PointNumber, Step)>,
    /// Whether to look for the changes of the steps that go on, too.
    pub is_for_all_steps: bool,
    /// What is found counts as made by the time of the journal's entry with this number.
    pub seq: Option<u64>,
    pub has_task_ended: bool,
    /// The owners of the worktrees in which no task is left.
    pub idle_worktrees: Vec<Name>,
}

/// What a recorder has found out, for the journal.
#[derive(Default)]
pub struct Findings {
    pub changes: Vec<FileChanges>,
    /// The steps that have ended, each with why its changes are not known, if they are not.
    pub ended: Vec<(PointNumber, Option<String>)>,
    pub warnings: Vec<String>,
}

impl Findings {
    /// What there is to say of a round while there is no store.
    pub fn without_store(round: &Round, error: &anyhow::Error) -> Self {
        let gap = format!("no snapshot can be kept: {error:#}");
        let ended = round
            .ending
            .iter()
            .map(|(point, _)| (*point, Some(gap.clone())));
        Self {
            changes: Vec::new(),
            ended: ended.collect(),
            warnings: vec![format!(
                "`swarm undo` cannot take anything back, since {gap}"
            )],
        }
    }
}
