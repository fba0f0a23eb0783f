//! Commands that only read a team's files.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use serde::Serialize;
use serde_json::json;

use super::args::Showing;
use crate::client::Team;
use crate::coordinator::State;
use crate::protocol::{Address, Entry, Name, Record};
use crate::store::{Damage, Home, Mailbox, Reader};
use crate::ui::{self, figures, listing};

const BETWEEN_LOOKS: Duration = Duration::from_millis(100);

pub fn ps(team: &Team, json: bool) -> Result<()> {
    let mut snapshot = team.snapshot()?;
    let rows = snapshot.rows(&team.dir)?;
    snapshot.damage.iter().for_each(ui::warn);
    if json {
        return Ok(ui::print_json(&rows)?);
    }
    let state = snapshot.running.map_or("the team is down".into(), |pid| {
        format!("coordinator pid {pid}")
    });
    Ok(ui::print(&format!(
        "{}; {state}",
        listing::agents(&snapshot.state, &rows)
    ))?)
}

pub fn mailbox(team: &Team, owner: &Address, showing: Showing) -> Result<()> {
    team.file()?;
    let owner = match owner {
        Address::Agent { name, team: None }
            if name.is_user() || team.dir.mailbox(name).exists() =>
        {
            name.clone()
        }
        _ => agent_at(team, owner)?,
    };
    let (mut mailbox, mut is_first) = (Mailbox::new(&team.dir, &owner), true);
    show(showing, &format!("{owner} has no mail."), |printer| {
        let mail = if std::mem::take(&mut is_first) {
            mailbox.load()
        } else {
            mailbox.refresh()
        }?;
        mail.messages
            .iter()
            .for_each(|message| printer.item(message, || Some(listing::message(message))));
        Ok(mail.damage)
    })
}

pub fn logs(team: &Team, agent: &Address, showing: Showing) -> Result<()> {
    let state = team.snapshot()?.state;
    let agent = state.find(agent, &team.dir)?.agent().clone();
    if let (Some(node), false) = (&state.agents[&agent].node, showing.json) {
        ui::print(&format!("== on the node {node} =="))?;
    }
    let mut transcript = Reader::new(team.dir.transcript(&agent));
    show(
        showing,
        &format!("{agent} has not begun any work."),
        |printer| {
            Ok(transcript
                .read(|record: Record| printer.item(&record, || listing::record(&record)))?)
        },
    )
}

pub fn events(team: &Team, showing: Showing) -> Result<()> {
    team.file()?;
    let (mut journal, mut state) = (Reader::new(team.dir.journal()), State::default());
    show(showing, "Nothing has happened yet.", |printer| {
        Ok(journal.read(|entry: Entry| {
            state.apply(&entry);
            printer.item(&entry, || Some(listing::entry(&entry, &state)));
        })?)
    })
}

struct Printer {
    json: bool,
    /// `None` until there has been something to print.
    outcome: Option<std::io::Result<()>>,
}

impl Printer {
    fn item(&mut self, item: &impl Serialize, for_people: impl FnOnce() -> Option<String>) {
        if self.outcome.as_ref().is_none_or(Result::is_ok) {
            self.outcome = Some(if self.json {
                ui::print_json(item)
            } else {
                for_people().map_or(Ok(()), |text| ui::print(&text))
            });
        }
    }
}

/// `look` prints what is new since it was last called.
fn show(
    Showing { json, follow }: Showing,
    if_empty: &str,
    mut look: impl FnMut(&mut Printer) -> Result<Vec<Damage>>,
) -> Result<()> {
    loop {
        let mut printer = Printer {
            json,
            outcome: None,
        };
        look(&mut printer)?.iter().for_each(ui::warn);
        if printer.outcome.transpose()?.is_none() && !json && !follow {
            ui::note(if_empty);
        }
        if !follow || crate::os::output::has_no_reader(BETWEEN_LOOKS) {
            return Ok(());
        }
    }
}

pub fn report(team: &Team, output: Option<&Path>) -> Result<()> {
    team.file()?;
    let page = ui::report::html(&team.dir, team.running()?.is_some())?;
    let usual = format!("{}.html", team.name());
    match output.unwrap_or(usual.as_ref()) {
        path if path == "-" => ui::print(&page)?,
        path => {
            std::fs::write(path, page)
                .with_context(|| format!("cannot write {}", path.display()))?;
            ui::note(&format!("Wrote {}", path.display()));
        }
    }
    Ok(())
}

fn agent_at(team: &Team, address: &Address) -> Result<Name> {
    Ok(team
        .snapshot()?
        .state
        .find(address, &team.dir)?
        .agent()
        .clone())
}

pub fn teams(home: &Home, json: bool) -> Result<()> {
    let mut rows = Vec::new();
    for dir in home.teams()? {
        let team = Team {
            home: home.clone(),
            dir,
        };
        match team
            .file()
            .and_then(|file| Ok((file.workspace, team.snapshot()?)))
        {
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
    let cells = rows
        .iter()
        .map(|(name, pid, agents, unfinished, workspace)| {
            let state = pid.map_or("down".into(), |pid| format!("up (pid {pid})"));
            [
                name.to_string(),
                state,
                agents.to_string(),
                unfinished.to_string(),
                workspace.display().to_string(),
            ]
        });
    Ok(ui::print(&figures::table(
        ["TEAM", "STATE", "AGENTS", "UNFINISHED", "WORKSPACE"],
        cells,
    ))?)
}
