//! Showing what a team has changed, and putting its files and its memory back.
//!
//! [`History`] reads the points from the journal. An undo or a redo is first worked out as a
//! [`Proposal`], which changes nothing. [`carry_out`] then stores its plan and follows it, while
//! the team is down, so that the next command can finish what a kill has cut off.

mod carry_out;
mod history;
mod memory;
mod proposal;
mod redo;
mod taking_back;
mod worktrees;

use anyhow::Result;

use super::{AlreadyRunning, Hosted, LockedTeam, Team};
use crate::protocol::PointNumber;
pub use carry_out::{finish_rewind, is_rewind_cut_off};
pub use history::{History, MarkedPoint};
pub use proposal::Proposal;

/// Which way to go.
#[derive(Clone, Copy)]
pub enum Direction {
    Back {
        /// `None` is the last prompt.
        to: Option<PointNumber>,
        /// Whether only the user's checkout goes back, and the team forgets nothing.
        files_only: bool,
    },
    /// Takes back the last undo.
    Forward,
}

/// Works out an undo or a redo, for the team as its files have it now.
pub async fn propose(history: &History, direction: Direction) -> Result<Proposal> {
    match direction {
        Direction::Back { to, files_only } => taking_back::propose(history, to, files_only).await,
        Direction::Forward => redo::propose(history).await,
    }
}

/// Reads a team's history, with the changes of any steps that a crash has cut off.
pub fn read_history(team: &Team) -> Result<History> {
    let history = History::read(team)?;
    if history.state.points.running.is_empty() {
        return Ok(history);
    }
    // Any coordinator looks for those as it starts, and does not stop before it has.
    match LockedTeam::open_as_stored(team.clone()) {
        Ok(locked) => Hosted::start_without_agents(locked)?.stop()?,
        Err(error) if error.is::<AlreadyRunning>() => return Ok(history),
        Err(error) => return Err(error),
    };
    History::read(team)
}
