//! `swarm dream`.

use anyhow::Result;

use super::args::TeamFlags;
use super::{Code, plans};
use crate::client::Team;
use crate::protocol::Operation;
use crate::ui;

/// Has the team's memory updated, and prints the notification of the task that did it.
pub fn dream(team: &Team, team_flags: &TeamFlags) -> Result<Code> {
    // A team that was never started has nothing to dream of.
    team.file()?;

    let target = plans::find_team(team, team_flags)?;
    let operation = Operation::Dream(target.options());
    let Some(run) = plans::start(team, target, operation)? else {
        return Ok(Code::Interrupted);
    };

    let end = plans::narrate(team, run)?;
    plans::conclude(end, |ended, _| Ok(ui::print(&ended.to_string())?))
}
