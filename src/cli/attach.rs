//! `swarm attach`: a tmux pane for each agent, following its transcript.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::{Context, Result, bail};

use super::{Code, approvals};
use crate::client::Team;
use crate::protocol::{Address, Name};
use crate::ui;

const PANES_IN_WINDOW: usize = 4;
const MOST_PANES: usize = 32;

pub fn attach(team: &Team, wanted: &[Address]) -> Result<Code> {
    let state = team.snapshot()?.state;
    let mut agents: Vec<Name> = wanted
        .iter()
        .map(|agent| Ok(state.find(agent, &team.dir)?.agent().clone()))
        .collect::<Result<_>>()?;
    if agents.is_empty() {
        agents.extend(state.agents.keys().cloned());
        agents.sort_by_key(|name| (!name.is_lead(), state.agents[name].pid.is_none()));
    }
    if agents.len() > MOST_PANES {
        ui::warn(format!(
            "showing {MOST_PANES} of {} agents; name those you want, or use `swarm top`",
            agents.len()
        ));
    }
    let session = format!("swarm-{}", team.name());
    let (exact, window) = (format!("={session}"), format!("={session}:"));
    let _ = tmux(["kill-session", "-t", &exact].map(Into::into).into());
    for (index, agent) in agents.iter().take(MOST_PANES).enumerate() {
        let open: &[&str] = match index {
            0 => &["new-session", "-d", "-x", "200", "-y", "50", "-s", &session],
            _ if index % PANES_IN_WINDOW == 0 => &["new-window", "-t", &window],
            _ => &["split-window", "-t", &window],
        };
        // Several words are run as they are, with no shell.
        let mut home = OsString::from("SWARM_HOME=");
        home.push(team.home.path());
        let follow = [
            "logs",
            &format!("--team={}", team.name()),
            "--follow",
            "--",
            agent.as_str(),
        ]
        .map(OsString::from);
        tmux(
            open.iter()
                .map(Into::into)
                .chain(["env".into(), home, std::env::current_exe()?.into()])
                .chain(follow)
                .collect(),
        )?;
        let dress: [&[&str]; 3] = [
            &["select-pane", "-t", &window, "-T", agent.as_str()],
            &[
                "set-option",
                "-w",
                "-t",
                &window,
                "pane-border-status",
                "top",
            ],
            &["select-layout", "-t", &window, "tiled"],
        ];
        dress
            .iter()
            .try_for_each(|words| tmux(words.iter().map(Into::into).collect()))?;
    }
    tmux(
        ["select-window", "-t", &format!("{window}^")]
            .map(Into::into)
            .into(),
    )?;
    if !approvals::has_terminal() {
        ui::print(&format!("tmux attach -t {session}"))?;
        return Ok(Code::Done);
    }
    let verb = if std::env::var_os("TMUX").is_some() {
        "switch-client"
    } else {
        "attach-session"
    };
    Err(Command::new("tmux").args([verb, "-t", &exact]).exec()).context("cannot run tmux")
}

fn tmux(words: Vec<OsString>) -> Result<()> {
    let ran = Command::new("tmux")
        .args(words)
        .output()
        .context("cannot run tmux; install it, or use `swarm top`")?;
    if !ran.status.success() {
        bail!("tmux: {}", String::from_utf8_lossy(&ran.stderr).trim());
    }
    Ok(())
}
