//! Commands that start, await and end work.

use std::future::pending;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};
use nix::sys::signal::Signal;

use super::args::{self, Run};
use super::session::{Inherit, Session, anchor_script};
use super::team::{Team, workspace};
use super::{Code, text_or_stdin};
use crate::coordinator::{Until, Unwatched};
use crate::os::tree;
use crate::protocol::{Address, Notification, Refusal, Request, Response, Spawn, Status};
use crate::store::Mailbox;
use crate::ui;

const STOP_PATIENCE: Duration = Duration::from_secs(10);

pub fn spawn(team: &Team, args::Spawn { prompt, name, kind, model }: args::Spawn) -> Result<Code> {
    team.file()?;
    let (prompt, folder) = (text_or_stdin(prompt)?, workspace()?);
    let spawn =
        Spawn { prompt, name, kind, model: model.map(|model| anchor_script(model, &folder)), ..Spawn::default() };
    let Response::Started { task, agent } = team.ask(Request::Spawn(spawn), None)?.ok_or_else(|| team.is_down())?
    else {
        return Err(Refusal::unexpected().into());
    };
    ui::note(&format!(
        "Started {}; `{}` prints its result.",
        agent.at(team.name()),
        team.command("wait", agent.as_str())
    ));
    ui::print(task.as_str())?;
    Ok(Code::Done)
}

pub fn wait(team: &Team, target: Address) -> Result<Code> {
    team.file()?;
    let notification = match team.ask(Request::Wait(target.clone()), None)? {
        Some(Response::Ended(notification)) => Notification::clone(&notification),
        Some(_) => return Err(Refusal::unexpected().into()),
        None => stored_notification(team, &target)?,
    };
    ui::print(&notification.to_string())?;
    Ok(if notification.status == Status::Completed { Code::Done } else { Code::Failed })
}

fn stored_notification(team: &Team, target: &Address) -> Result<Notification> {
    let state = team.snapshot()?.state;
    let agent = state.find(target, &team.dir)?.agent().clone();
    let names_agent = !matches!(target, Address::Agent { name, .. } if *name != agent);
    let will_wake = names_agent
        && state.halted(&agent).is_none()
        && Mailbox::new(&team.dir, &agent).load()?.messages.iter().any(|message| !message.read);
    let ended = if will_wake { None } else { state.find_task(target, &team.dir)?.notification() };
    ended.map(|ended| Notification::clone(ended)).ok_or_else(|| {
        anyhow!(
            "{target} has not finished, and team {} is not running; `{}` carries on",
            team.name(),
            team.command("resume", "")
        )
    })
}

pub fn kill(team: Team, target: Address) -> Result<Code> {
    let (workspace, request) = (team.file()?.workspace, Request::Kill(target));
    let response = match team.ask(request.clone(), None)? {
        None => {
            let session = Session::open(team, workspace, &Run::default(), Inherit::Everything, false)?;
            session
                .run(Vec::new(), Some(request), Until::Answered, &mut Unwatched, pending())?
                .finished
                .opening
                .transpose()?
        }
        response => response,
    };
    let Some(Response::Ended(ended)) = response else { return Err(Refusal::unexpected().into()) };
    ui::print(&format!("{} {}", ended.task_id, ended.status))?;
    Ok(Code::Done)
}

pub fn stop(team: &Team) -> Result<Code> {
    team.file()?;
    let Some(pid) = team.running()? else {
        ui::note(&format!("Team {} is not running.", team.name()));
        return sweep(team);
    };
    let has_gone = |signals: &[Signal]| {
        signals.iter().for_each(|signal| tree::send(pid, *signal));
        let deadline = Instant::now() + STOP_PATIENCE;
        while tree::is_alive(pid) && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(2));
        }
        !tree::is_alive(pid)
    };
    if !has_gone(&[Signal::SIGTERM, Signal::SIGCONT]) && !has_gone(&[Signal::SIGKILL]) {
        bail!("the coordinator (pid {pid}) does not end");
    }
    ui::note(&super::outcome::farewell(team, &team.snapshot()?.state));
    sweep(team)
}

/// Ends what a coordinator that was killed has left, unless a new one has taken over.
fn sweep(team: &Team) -> Result<Code> {
    if team.snapshot()?.state.coordinator.is_some()
        && let Ok(_lock) = team.lock()
    {
        tree::sweep(&[tree::mark(team.dir.root(), None)]);
    }
    Ok(Code::Done)
}

pub fn remove(team: &Team) -> Result<Code> {
    delete(team)?;
    ui::note(&format!("Deleted team {}.", team.name()));
    Ok(Code::Done)
}

pub fn delete(team: &Team) -> Result<()> {
    team.file()?;
    let _lock = team.lock()?;
    tree::sweep(&[tree::mark(team.dir.root(), None)]);
    std::fs::remove_dir_all(team.dir.root()).with_context(|| format!("cannot delete {}", team.dir.root().display()))
}
