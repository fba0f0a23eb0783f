//! Commands that start, await and end work.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};
use nix::sys::signal::Signal;

use super::{Code, args, runtime, text_or_stdin};
use crate::client::{self, LockedTeam, Team, workspace};
use crate::os::tree;
use crate::protocol::{
    Address, Job, MonitorSource, Name, Notification, Refusal, Request, Response, Service,
    SpawnRequest, Status,
};
use crate::store::Mailbox;
use crate::ui;

const STOP_PATIENCE: Duration = Duration::from_secs(10);

pub fn send(team: Team, to: Address, text: String) -> Result<Code> {
    let receipt = client::post(team, to, text)?;
    receipt.notes.iter().for_each(ui::warn);
    ui::print(receipt.word())?;
    Ok(Code::Done)
}

pub fn monitor(team: &Team, server: String, uri: String, to: Name) -> Result<Code> {
    team.file()?;
    let (source, to) = (MonitorSource::Resource { server, uri }, to.without_alias());
    // The first look shows at once whether it can be watched, and fixes what counts as new.
    let Response::News {
        cursor: Some(since),
        ..
    } = team.demand(Request::Service(Service::News {
        source: source.clone(),
        cursor: None,
    }))?
    else {
        return Err(Refusal::unexpected().into());
    };
    team.snapshot()?
        .state
        .why_unread(&to)
        .into_iter()
        .for_each(ui::warn);
    let (task, _) = team.spawn(SpawnRequest {
        prompt: format!("watch {source}"),
        job: Some(Job::Monitor { source, to, since }),
        ..SpawnRequest::default()
    })?;
    ui::note(&format!(
        "It watches until `{}`.",
        team.command("kill", task.as_str())
    ));
    ui::print(task.as_str())?;
    Ok(Code::Done)
}

pub fn spawn(
    team: &Team,
    args::Spawn {
        prompt,
        name,
        model,
        bash,
        kind,
    }: args::Spawn,
) -> Result<Code> {
    team.file()?;
    let (prompt, folder) = (text_or_stdin(prompt)?, workspace()?);
    let job = bash.then(|| Job::Bash {
        command: prompt.clone(),
        timeout_ms: None,
        only_stdout: false,
        loopback: None,
    });
    let (task, agent) = team.spawn(SpawnRequest {
        prompt,
        name,
        job,
        model: model.map(|model| model.anchored(&folder)),
        ..kind.into()
    })?;
    ui::note(&format!(
        "Started {}; `{}` prints its result.",
        agent.at(team.name()),
        team.command("wait", agent.as_str())
    ));
    ui::print(task.as_str())?;
    Ok(Code::Done)
}

pub fn notification(team: &Team, target: Address) -> Result<Notification> {
    team.file()?;
    match team.ask(Request::Wait(target.clone()), None)? {
        Some(Response::Ended(notification)) => Ok(Notification::clone(&notification)),
        Some(_) => Err(Refusal::unexpected().into()),
        None => stored_notification(team, &target),
    }
}

pub fn wait(team: &Team, target: Address) -> Result<Code> {
    let notification = notification(team, target)?;
    ui::print(&notification.to_string())?;
    Ok(if notification.status == Status::Completed {
        Code::Done
    } else {
        Code::Failed
    })
}

fn stored_notification(team: &Team, target: &Address) -> Result<Notification> {
    let state = team.snapshot()?.state;
    let agent = state.find(target, &team.dir)?.agent().clone();
    let names_agent = !matches!(target, Address::Agent { name, .. } if *name != agent);
    let will_wake = names_agent
        && state.halted(&agent).is_none()
        && Mailbox::new(&team.dir, &agent)
            .load()?
            .messages
            .iter()
            .any(|message| !message.read);
    let ended = if will_wake {
        None
    } else {
        state.find_task(target, &team.dir)?.notification()
    };
    ended
        .map(|ended| Notification::clone(ended))
        .ok_or_else(|| {
            anyhow!(
                "{target} has not finished, and team {} is not running; `{}` carries on",
                team.name(),
                team.command("resume", "")
            )
        })
}

pub fn kill(team: &Team, target: Address) -> Result<Code> {
    let Response::Ended(ended) = LockedTeam::ask_even_if_down(team, Request::Kill(target))? else {
        return Err(Refusal::unexpected().into());
    };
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
    runtime()?.block_on(team.retire())?;
    crate::store::remove_tree(team.dir.root())
        .with_context(|| format!("cannot delete {}", team.dir.root().display()))
}
