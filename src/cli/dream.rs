//! `swarm dream`.

use anyhow::Result;

use super::Code;
use super::args::Hosting;
use super::plans::TargetTeam;
use crate::client::Team;
use crate::protocol::{Operation, Request, RunOptions};
use crate::ui::{self, Progress};

pub fn dream(team: &Team, hosting: &Hosting) -> Result<Code> {
    team.file()?;
    let mut target = TargetTeam::find(team, hosting)?;
    target.check_agent(None, None, None)?;
    let request = Request::Operation(
        Operation::Dream(RunOptions {
            model: target.model.clone(),
            has_own_budget: false,
        })
        .into(),
    );
    let mut progress = Progress::start(team.name())?;
    let (_, ended) = target.see_through(request, |entry, state, _| progress.show(entry, state))?;
    drop(progress);
    ended.map_or_else(Ok, |ended| {
        ui::print(&ended.to_string())
            .map(|()| Code::of(&ended))
            .map_err(Into::into)
    })
}
