//! Commands that only read a team's files.

use anyhow::Result;
use serde_json::json;

use crate::client::Team;
use crate::protocol::{Address, Name, Record};
use crate::store::{Home, Mailbox, Reader};
use crate::ui::{self, figures, listing};

pub fn ps(team: &Team, json: bool) -> Result<()> {
    let mut snapshot = team.snapshot()?;
    let rows = snapshot.rows(&team.dir)?;
    snapshot.damage.iter().for_each(ui::warn);
    if json {
        return Ok(ui::print_json(&rows)?);
    }
    let state = snapshot.running.map_or("the team is down".into(), |pid| format!("coordinator pid {pid}"));
    Ok(ui::print(&format!("{}; {state}", listing::agents(&rows)))?)
}

pub fn mailbox(team: &Team, owner: &Address, json: bool) -> Result<()> {
    team.file()?;
    let owner = match owner {
        Address::Agent { name, team: None } if name.is_user() || team.dir.mailbox(name).exists() => name.clone(),
        _ => agent_at(team, owner)?,
    };
    let mail = Mailbox::new(&team.dir, &owner).load()?;
    mail.damage.iter().for_each(ui::warn);
    if mail.messages.is_empty() && !json {
        ui::note(&format!("{owner} has no mail."));
    }
    Ok(mail
        .messages
        .iter()
        .try_for_each(|message| if json { ui::print_json(message) } else { ui::print(&listing::message(message)) })?)
}

pub fn logs(team: &Team, agent: &Address, json: bool) -> Result<()> {
    let (agent, mut printed, mut any) = (agent_at(team, agent)?, Ok(()), false);
    let damage = Reader::new(team.dir.transcript(&agent)).read(|record: Record| {
        any = true;
        if printed.is_ok() {
            printed = if json {
                ui::print_json(&record)
            } else {
                listing::record(&record).map_or(Ok(()), |text| ui::print(&text))
            };
        }
    })?;
    damage.iter().for_each(ui::warn);
    if !any && !json {
        ui::note(&format!("{agent} has not begun any work."));
    }
    Ok(printed?)
}

fn agent_at(team: &Team, address: &Address) -> Result<Name> {
    Ok(team.snapshot()?.state.find(address, &team.dir)?.agent().clone())
}

pub fn teams(home: &Home, json: bool) -> Result<()> {
    let mut rows = Vec::new();
    for dir in home.teams()? {
        let team = Team { home: home.clone(), dir };
        match team.file().and_then(|file| Ok((file.workspace, team.snapshot()?))) {
            Ok((workspace, snapshot)) => rows.push((
                team.name().clone(),
                snapshot.running,
                snapshot.state.agents.len(),
                snapshot.state.work().count(),
                workspace,
            )),
            Err(error) => ui::warn(error),
        }
    }
    if json {
        let objects = rows.iter().map(|(name, pid, agents, unfinished, workspace)| {
            json!({"name": name, "pid": pid, "agents": agents, "unfinished": unfinished, "workspace": workspace})
        });
        return Ok(ui::print_json(&objects.collect::<Vec<_>>())?);
    }
    let cells = rows.iter().map(|(name, pid, agents, unfinished, workspace)| {
        let state = pid.map_or("down".into(), |pid| format!("up (pid {pid})"));
        [name.to_string(), state, agents.to_string(), unfinished.to_string(), workspace.display().to_string()]
    });
    Ok(ui::print(&figures::table(["TEAM", "STATE", "AGENTS", "UNFINISHED", "WORKSPACE"], cells))?)
}
