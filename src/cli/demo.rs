//! `swarm demo`: the real runtime on scripted replies, with one worker killed on the way.

use std::io::IsTerminal;
use std::path::Path;

use anyhow::{Context, Result, bail};
use nix::sys::signal::Signal;

use super::args::{Hosting, Run, Start};
use super::outcome::{self, Subject};
use super::{Code, start, steer};
use crate::client::{Inherit, LockedTeam, Team};
use crate::config::{Options, Settings};
use crate::coordinator::{Observer, State};
use crate::os::tree;
use crate::protocol::{Entry, Event, Name, Refusal, Request};
use crate::store::TeamFile;
use crate::ui::{self, Progress};

const SCRIPT: &str = "demo.yaml";
const FILES: [(&str, &str); 4] = [
    (SCRIPT, include_str!("../../examples/demo.yaml")),
    (
        "orders.txt",
        include_str!("../../examples/bakery/orders.txt"),
    ),
    ("stock.txt", include_str!("../../examples/bakery/stock.txt")),
    ("ovens.txt", include_str!("../../examples/bakery/ovens.txt")),
];
const PROMPT: &str = "Can the bakery fill Saturday's orders?";
const VICTIM: &str = "stock";

pub fn team_name() -> Name {
    Name::nearest("swarm-demo", "")
}

pub fn run(team: Team) -> Result<Code> {
    team.home.create()?;
    let workspace =
        write_files(&team.home.path().join("demo")).context("cannot write the demo's files")?;
    match TeamFile::<Settings>::read(&team.dir)? {
        Some(file) if file.workspace == workspace => steer::delete(&team)?,
        Some(_) => {
            bail!(Refusal::Mistake(format!(
                "team {} is in real use; name another with --team",
                team.name()
            )));
        }
        None => {}
    }
    let model = crate::protocol::ModelName::Script(workspace.join(SCRIPT));
    let run = || Run {
        hosting: Hosting {
            options: Options {
                model: Some(model.clone()),
                ..Options::default()
            },
            trust: false,
        },
        ..Run::default()
    };
    let mut session = LockedTeam::open(
        team.clone(),
        workspace.clone(),
        &run().choices(),
        Inherit::Nothing,
    )?;
    session.settings = Settings {
        model: Some(model.clone()),
        ..Settings::default()
    };
    ui::note(&format!(
        "The model's replies are scripted. The processes, sockets, mailboxes and tools are real.\nPrompt: {PROMPT}"
    ));
    let guide = Guide {
        progress: Progress::start(team.name())?,
        has_struck: false,
    };
    let code = outcome::finish_work(
        session,
        Some(Request::Prompt(PROMPT.into())),
        Subject::Lead,
        false,
        guide,
    )?;
    if code == Code::Done && std::io::stdin().is_terminal() && std::io::stdout().is_terminal() {
        ui::note("");
        return start::start(
            team,
            workspace,
            Start {
                prompt: None,
                agents: Vec::new(),
                detach: false,
                fresh: false,
                run: run(),
            },
        );
    }
    ui::note(&format!(
        "\nSee what is left:\n  {}\n  {}\n  {}",
        team.command("ps", ""),
        team.command("mailbox", "lead"),
        team.command("logs", VICTIM)
    ));
    Ok(code)
}

fn write_files(folder: &Path) -> std::io::Result<std::path::PathBuf> {
    std::fs::create_dir_all(folder)?;
    FILES
        .iter()
        .try_for_each(|(name, content)| std::fs::write(folder.join(name), content))?;
    folder.canonicalize()
}

struct Guide {
    progress: Progress,
    has_struck: bool,
}

impl Observer for Guide {
    fn entry(&mut self, entry: &Entry, state: &State) {
        self.progress.show(entry, state);
        if let Event::CallStarted { agent, .. } = &entry.event
            && agent.as_str() == VICTIM
            && let Some(pid) = state.agents[agent]
                .pid
                .filter(|_| state.agents[agent].tally.turns == 1 && !self.has_struck)
        {
            self.has_struck = true;
            self.progress.note(format!(
                "\n$ kill -9 {pid}    # {VICTIM} is in the middle of a model call, which will not be made again\n"
            ));
            tree::send(pid, Signal::SIGKILL);
        }
    }
}
