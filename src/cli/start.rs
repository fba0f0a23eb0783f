//! `swarm start` and `swarm resume`.

use std::future::pending;
use std::io::IsTerminal;
use std::path::PathBuf;

use anyhow::{Result, bail};

use super::args::{Resume, Start};
use super::outcome::{self, Subject};
use super::{Code, approvals, steer, text_or_stdin};
use crate::client::{Feed, Hosted, Inherit, LockedTeam, Team, log_file};
use crate::config::{self, Config};
use crate::coordinator::{Observer, Snapshot, State, Until};
use crate::os::process::{self, Detached, Starting, StopSignal};
use crate::protocol::{Entry, Event, Name, Reason, Refusal, Request, Response, Role, Status, text};
use crate::tools;
use crate::ui::{self, Progress};

pub fn start(
    team: Team,
    workspace: PathBuf,
    Start {
        prompt,
        agents,
        detach,
        fresh,
        mut run,
    }: Start,
) -> Result<Code> {
    let prompt = prompt.map(text_or_stdin).transpose()?;
    let serves = detach || prompt.is_none();
    if serves && (run.json || run.check.is_some()) {
        bail!(Refusal::mistake(
            "--json and --check need a PROMPT, and no --detach"
        ));
    }
    let starting = match detach.then(process::detach).transpose()? {
        Some(Detached::Parent(code)) => std::process::exit(code.into()),
        Some(Detached::Child(starting)) => Some(starting),
        None => None,
    };
    let has_screen = std::io::stdout().is_terminal()
        && std::env::var_os("TERM").is_none_or(|kind| kind != "dumb");
    let chats = prompt.is_none() && !detach && std::io::stdin().is_terminal() && has_screen;
    if chats && !run.hosting.trust && team.running()?.is_none() {
        run.hosting.trust = is_trusted_on_asking(&team, &workspace)?;
    }
    let inherit = if prompt.is_some() {
        Inherit::Nothing
    } else {
        Inherit::AsNeeded
    };
    let mut session = LockedTeam::open(team.clone(), workspace, &run.choices(), inherit, fresh)?;
    let was_asked_for =
        run.hosting.options.model.is_some() || run.hosting.options.max_cost.is_some();
    // Nodes have keys of their own.
    let serves_nodes =
        session.settings.nats.is_some() && session.routes.remote(None, &session.settings).is_ok();
    match session.routes.check(&session.settings) {
        Err(refusal) if prompt.is_some() || was_asked_for && !serves_nodes => {
            return Err(refusal.into());
        }
        Err(refusal) => ui::warn(refusal),
        Ok(()) => {}
    }
    session.add_teammates(agents)?;
    if fresh {
        session.set_history_aside()?;
    }
    let opening = prompt.map(|prompt| Request::Prompt(prompt.into()));
    if !serves {
        return outcome::finish_work(
            session,
            opening,
            Subject::Lead,
            run.json,
            Attendant::new(&team)?,
        );
    }

    let (terms, has_model) = (session.terms(), session.settings.model.is_some());
    let signal = if chats {
        let mut hosted = Hosted::start(session)?;
        let (state, feed) = Feed::open(&team)?;
        ui::print(&welcome(&team, &terms, has_model, &state, true))?;
        ui::chat::converse(&team, state, feed)?;
        hosted.stop()?
    } else {
        let mut host = Host {
            progress: Progress::start(team.name())?,
            team: team.clone(),
            terms,
            has_model,
            starting,
        };
        session
            .run(opening, Until::Stopped, &mut host, pending())?
            .finished
            .signal
    };
    ui::note(&outcome::farewell(&team, &Snapshot::read(&team.dir)?.state));
    Ok(if signal == Some(StopSignal::Interrupt) {
        Code::Interrupted
    } else {
        Code::Done
    })
}

fn is_trusted_on_asking(team: &Team, workspace: &std::path::Path) -> Result<bool> {
    let untrusted = Config::load(
        &team.home,
        workspace,
        config::environment(),
        false,
        tools::parse_rule,
    )?
    .untrusted;
    if untrusted.is_empty() {
        return Ok(false);
    }
    untrusted
        .iter()
        .for_each(|(path, what)| ui::note(&format!("{} sets {what}.", path.display())));
    ui::note("That can run commands or widen permissions. If you have read it, trust it? y/N");
    let answer = std::io::stdin()
        .lines()
        .next()
        .transpose()?
        .unwrap_or_default();
    Ok(matches!(&*answer.trim().to_lowercase(), "y" | "yes"))
}

pub fn resume(team: Team, Resume { agent, run }: Resume) -> Result<Code> {
    let workspace = team.file()?.workspace;
    let budgets = run.hosting.options.budgets();
    if let Some(agent) = &agent
        && let Some(Response::Started { task, .. }) = team.ask(
            Request::Resume {
                agent: agent.clone(),
                budgets,
            },
            None,
        )?
    {
        if !run.hosting.options.are_only_budgets() || run.check.is_some() || run.json {
            ui::warn(
                "the team is running, so only --max-tokens, --max-cost and --max-tasks have any effect",
            );
        }
        let ended = steer::notification(&team, task.into())?;
        return ui::print(&ended.to_string())
            .map(|()| Code::of(&ended))
            .map_err(Into::into);
    }
    if !workspace.is_dir() {
        bail!(Refusal::Failed(format!(
            "the team's workspace, {}, is gone; put it back first",
            workspace.display()
        )));
    }
    let mut session = LockedTeam::open(
        team.clone(),
        workspace,
        &run.choices(),
        Inherit::Everything,
        false,
    )?;
    let lead = session
        .state
        .latest_task(&Name::lead())
        .and_then(|task| task.notification());
    let lead_can_go_on = lead.is_some_and(|ended| ended.reason == Some(Reason::BudgetExceeded))
        && session
            .earlier
            .as_ref()
            .is_some_and(|earlier| session.settings.spends_more_than(earlier));
    if agent.is_some() || lead_can_go_on || needs_a_model(&session.state) {
        session.routes.check(&session.settings)?;
    }
    let subject = if agent.is_some() {
        Subject::Opening
    } else {
        Subject::Unfinished
    };
    let opening = agent
        .or(lead_can_go_on.then(|| Name::lead().into()))
        .map(|agent| Request::Resume { agent, budgets });
    outcome::finish_work(session, opening, subject, run.json, Attendant::new(&team)?)
}

fn needs_a_model(state: &State) -> bool {
    state
        .work()
        .map(|task| &state.agents[&state.tasks[task].spec.agent].spec)
        .any(|agent| agent.job.is_none() && !agent.is_remote())
}

/// Watches over a team until its work is done.
struct Attendant {
    progress: Progress,
    team: Team,
}

impl Attendant {
    fn new(team: &Team) -> Result<Self> {
        Ok(Self {
            progress: Progress::start(team.name())?,
            team: team.clone(),
        })
    }
}

impl Observer for Attendant {
    fn entry(&mut self, entry: &Entry, state: &State) {
        self.progress.show(entry, state);
        approvals::offer(&self.team, entry)
            .into_iter()
            .for_each(|hint| self.progress.note(hint));
    }
}

/// Watches over a team that stays up.
struct Host {
    progress: Progress,
    team: Team,
    terms: String,
    has_model: bool,
    starting: Option<Starting>,
}

impl Observer for Host {
    fn entry(&mut self, entry: &Entry, state: &State) {
        self.progress.show(entry, state);
        if let Event::TaskEnded { notification } = &entry.event
            && notification.status == Status::Completed
            && state.result_recipient(notification.task_id).is_user()
        {
            let agent = &state.tasks[&notification.task_id].spec.agent;
            self.progress
                .result(format!("{agent}: {}", notification.result));
        }
    }

    fn ready(&mut self, state: &State) -> Result<()> {
        ui::print(&welcome(
            &self.team,
            &self.terms,
            self.has_model,
            state,
            false,
        ))
        .unwrap_or_else(ui::warn);
        if let Some(starting) = self.starting.take() {
            starting.ready(&log_file(&self.team)?)?;
        }
        Ok(())
    }
}

fn welcome(team: &Team, terms: &str, has_model: bool, state: &State, chats: bool) -> String {
    const SHOWN: usize = 10;
    let live: Vec<_> = state
        .agents
        .iter()
        .filter_map(|(name, agent)| Some((name, agent.local_pid()?)))
        .collect();
    let mut lines = vec![format!(
        "Team {} is up (coordinator pid {}): {terms}",
        team.name(),
        std::process::id()
    )];
    lines.extend(
        live.iter()
            .take(SHOWN)
            .map(|(name, pid)| format!("  pid {pid:<8}{}", name.at(team.name()))),
    );
    lines.extend(
        live.len()
            .checked_sub(SHOWN + 1)
            .map(|more| format!("  and {} more", more + 1)),
    );
    let halted = state
        .agents
        .values()
        .filter(|agent| agent.spec.role == Role::Teammate && agent.pid.is_none());
    lines.extend(halted.map(|agent| {
        format!(
            "  {} has ended; `{}` brings it back",
            agent.spec.name,
            team.command("resume", agent.spec.name.as_str())
        )
    }));
    if state.has_work() {
        lines.push(format!(
            "Working on {}.",
            text::count(state.work().count() as u64, "task")
        ));
    }
    lines.push(format!(
        "Mailboxes are in {}",
        team.dir.mailboxes().display()
    ));
    lines.push(
        if chats {
            "Type to the lead here (/help for more). From another terminal, try:"
        } else {
            "Try:"
        }
        .into(),
    );
    let errand = [
        team.command("send", "lead \"What is in this folder?\""),
        team.command("wait", "lead"),
    ];
    let commands = errand
        .into_iter()
        .filter(|_| has_model)
        .chain([team.command("ps", "")]);
    lines.extend(commands.map(|command| format!("  {command}")));
    lines.extend(
        live.first()
            .map(|(name, pid)| format!("  kill -9 {pid}    # {name} comes back by itself")),
    );
    lines.push(format!("  {}", team.command("stop", "")));
    lines.join("\n")
}
