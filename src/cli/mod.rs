//! The commands. Each parses its arguments, asks a team or reads its files, and prints.
//!
//! No command decides anything about a team: that is done by the coordinator, or by `client` where
//! it must be done first. Results go to standard output and all else to standard error. A command
//! returns its exit status as a [`Code`], or an error, which [`main`] prints.

mod agents;
mod approvals;
mod args;
mod attach;
mod board;
mod demo;
mod diff;
mod doctor;
mod dream;
mod escalations;
mod input;
mod inspect;
mod manual;
mod map;
mod merge;
mod models;
mod node;
mod outcome;
mod plans;
mod run_result;
mod skills;
mod start;
mod steer;
mod stream;
mod undo;
mod workflow;

use std::ffi::OsStr;
use std::io::{self, ErrorKind, IsTerminal};
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, FromArgMatches};

use crate::bridge::{self, TeamHost};
use crate::client::undo::{Direction, is_rewind_cut_off};
use crate::client::{Team, workspace};
use crate::os::thread::runtime;
use crate::protocol::{Decision, Name, Notification, Reason, Refusal};
use crate::workspace::{is_merge_cut_off, settle_merge};
use crate::{config, coordinator, os, tools, ui, worker};
use args::{Cli, Command};

/// The exit status of a command. Of several, the greatest is the one to report.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Code {
    Done = 0,
    Failed = 1,
    /// The usage or the settings are wrong.
    Mistake = 2,
    OutOfBudget = 3,
    Interrupted = 130,
}

impl Code {
    /// The status of a command that waited for this task.
    fn of(ended: &Notification) -> Self {
        match ended.reason {
            None => Self::Done,
            Some(Reason::BudgetExceeded) => Self::OutOfBudget,
            Some(_) => Self::Failed,
        }
    }

    fn of_error(error: &anyhow::Error) -> Self {
        match error.downcast_ref() {
            Some(Refusal::Mistake(_)) => Self::Mistake,
            _ => Self::Failed,
        }
    }
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    let code = match run_process() {
        Ok(code) => code,
        Err(error) => {
            ui::note(&format!("swarm: {error:#}"));
            Code::of_error(&error)
        }
    };
    ExitCode::from(code as u8)
}

fn run_process() -> Result<Code> {
    // Swarm's own helper processes start a thousand times, and have no use for a parser.
    let first_word = std::env::args_os().nth(1);
    match first_word.as_deref().and_then(OsStr::to_str) {
        // The template copies itself, and each copy goes on as a worker.
        Some("template") => worker::run()?,
        Some("keep") => os::keeper::run()?,
        Some("unshare") => os::namespaces::run_helper()?,
        Some("cache") => coordinator::run_cache_helper()?,
        _ => return run_command_line(),
    }
    Ok(Code::Done)
}

/// It is not inlined, since its large frame would then be on every worker's stack.
#[inline(never)]
fn run_command_line() -> Result<Code> {
    os::process::disinherit();
    os::init::step_aside()?;
    run_command(parse_args())
}

/// Parses the process's arguments, or prints what is wrong with them and exits.
fn parse_args() -> Cli {
    let command = args::with_grouped_help(Cli::command());
    let mut command = config::with_rule_parser(command, tools::parse_rule);
    let mut matches = match command.try_get_matches_from_mut(std::env::args_os()) {
        Ok(matches) => matches,
        Err(error) => args::with_tip(error).exit(),
    };
    match Cli::from_arg_matches_mut(&mut matches) {
        Ok(cli) => cli,
        Err(error) => error.format(&mut command).exit(),
    }
}

fn run_command(cli: Cli) -> Result<Code> {
    let team = choose_team(cli.team.clone(), &cli.command)?;
    if is_merge_cut_off(&team.dir)
        && let Err(error) = runtime()?.block_on(settle_merge(&team.dir))
    {
        ui::warn(error);
    }
    if is_rewind_cut_off(&team)
        && let Err(error) = undo::finish(&team)
    {
        ui::warn(format!("{error:#}"));
    }

    let is_run = matches!(
        cli.command,
        Command::Start(_) | Command::Resume(_) | Command::Map(_) | Command::Run(_)
    );
    let is_team_named = cli.team.is_some();
    let began_at = os::wall_clock();
    let code = dispatch(cli, team.clone())?;
    if is_run && let Err(error) = diff::note_totals(&team, began_at, is_team_named) {
        ui::warn(format!("what has changed cannot be counted: {error:#}"));
    }
    Ok(code)
}

fn dispatch(cli: Cli, team: Team) -> Result<Code> {
    match cli.command {
        Command::Start(args) => start::start(team, workspace()?, *args),
        Command::Resume(args) => start::resume(team, *args),
        Command::Demo => demo::run(team),
        Command::Stop => steer::stop(&team),
        Command::Rm { .. } => steer::remove(&team),

        Command::Spawn(args) => steer::spawn(&team, *args),
        Command::Wait { target, json } => steer::wait(&team, target, json),
        Command::Send { to, text } => steer::send(team, to, input::text_or_stdin(text)?),
        Command::Kill { target } => steer::kill(&team, target),
        Command::Monitor { server, uri, to } => steer::monitor(&team, server, uri, to),
        Command::Approve {
            about,
            always: true,
        } => approvals::decide(&team, about, Decision::Always),
        Command::Approve { about, .. } => approvals::decide(&team, about, Decision::Yes),
        Command::Deny { about, reason } => approvals::decide(&team, about, Decision::No(reason)),

        Command::Map(args) => map::map(&team, *args),
        Command::Run(args) => workflow::run(&team, *args),
        Command::Graph { file } => listing(workflow::graph(&file)),
        Command::Dream(team_flags) => dream::dream(&team, &team_flags),
        Command::Memory => listing(dream::memory(&team)),
        Command::Merge(args) => merge::merge(&team, args),

        Command::Diff(args) => diff::diff(&team, args),
        Command::History { json, short, .. } => listing(undo::history(&team, json, short)),
        Command::Undo {
            to,
            files_only,
            flags,
        } => undo::rewind(&team, Direction::Back { to, files_only }, flags),
        Command::Redo(flags) => undo::rewind(&team, Direction::Forward, flags),

        Command::Ps { json, all } => listing(inspect::ps(&team, json, all)),
        Command::Board { json } => listing(board::list(&team, json)),
        Command::Mailbox { agent, view } => listing(inspect::mailbox(&team, &agent, view)),
        Command::Logs { agent, view } => listing(inspect::logs(&team, &agent, view)),
        Command::Events(view) => listing(inspect::events(&team, view)),
        Command::Report { output } => listing(inspect::report(&team, output.as_deref())),
        Command::Teams { json } => listing(inspect::teams(&team.home, json)),
        Command::Agents { json } => listing(agents::list(&team, json)),
        Command::Skills { json } => listing(skills::list(&team, json)),
        Command::Models { word, json } => listing(models::list(&team, word.as_deref(), json)),
        Command::Top => listing(top(&team)),
        Command::Attach { agents } => attach::attach(&team, &agents),

        Command::Acp(team_flags) => {
            let host = TeamHost::new(cli.team, team_flags.choices());
            listing(bridge::acp::serve(host))
        }
        Command::Mcp(team_flags) => {
            let host = TeamHost::new(cli.team, team_flags.choices());
            listing(bridge::mcp::serve(host))
        }
        Command::Node(args) => node::node(&team, args),
        Command::Doctor(args) => doctor::doctor(&team, &args),
        Command::Completions { shell } => listing(completions(shell)),
        Command::Manual { folder } => listing(manual::write(&folder)),
    }
}

/// Returns the team that a command is about. `given` is the value of `--team`.
fn choose_team(given: Option<Name>, command: &Command) -> Result<Team> {
    match command {
        Command::Demo => Team::named(given.unwrap_or_else(demo::team_name)),
        Command::Rm { name: Some(name) } => Team::named(name.clone()),
        _ => Team::choose(given, workspace),
    }
}

/// Shows the dashboard, or where there is no terminal for it, the list of agents.
fn top(team: &Team) -> Result<()> {
    if !io::stdout().is_terminal() {
        return inspect::ps(team, false, false);
    }
    team.file()?;
    ui::top::run(team)
}

fn completions(shell: clap_complete::Shell) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "swarm", &mut script);
    Ok(ui::print(&String::from_utf8_lossy(&script))?)
}

/// Gives the exit status of a command that only prints.
///
/// A reader such as `head`, which leaves once it has seen enough, is no error.
fn listing(printed: Result<()>) -> Result<Code> {
    let Err(error) = printed else {
        return Ok(Code::Done);
    };
    match error.downcast_ref::<io::Error>() {
        Some(cause) if cause.kind() == ErrorKind::BrokenPipe => Ok(Code::Done),
        _ => Err(error),
    }
}
