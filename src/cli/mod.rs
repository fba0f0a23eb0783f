//! The commands.

mod agents;
mod approvals;
mod args;
mod attach;
mod branches;
mod demo;
mod doctor;
mod dream;
mod inspect;
mod map;
mod node;
mod outcome;
mod plans;
mod start;
mod steer;
mod workflow;

use std::io::{ErrorKind, IsTerminal, Read};
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, FromArgMatches};

use crate::bridge::{self, TeamHost};
use crate::client::{Team, workspace};
use crate::protocol::{MAX_TEXT_BYTES, Notification, Reason, Refusal};
use crate::{config, os, tools, ui, worker};
use args::{Cli, Command};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Code {
    Done = 0,
    Failed = 1,
    Mistake = 2,
    OutOfBudget = 3,
    Interrupted = 130,
}

impl Code {
    fn of(ended: &Notification) -> Self {
        match ended.reason {
            None => Self::Done,
            Some(Reason::BudgetExceeded) => Self::OutOfBudget,
            Some(_) => Self::Failed,
        }
    }
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    // These start a thousand times, and have no use for a parser.
    let outcome = match std::env::args_os()
        .nth(1)
        .as_ref()
        .and_then(|word| word.to_str())
    {
        Some("template") => worker::run().map(|()| Code::Done),
        Some("keep") => os::keeper::run().map(|()| Code::Done).map_err(Into::into),
        Some("unshare") => os::namespaces::found()
            .map(|()| Code::Done)
            .map_err(Into::into),
        _ => {
            os::process::disinherit();
            run(parse_args())
        }
    };
    let code = outcome.unwrap_or_else(|error| {
        ui::note(&format!("swarm: {error:#}"));
        if matches!(error.downcast_ref(), Some(Refusal::Mistake(_))) {
            Code::Mistake
        } else {
            Code::Failed
        }
    });
    ExitCode::from(code as u8)
}

/// Parses the process's arguments, or prints what is wrong with them and exits.
fn parse_args() -> Cli {
    let mut command = config::with_rule_parser(Cli::command(), tools::parse_rule);
    let mut matches = command.get_matches_mut();
    Cli::from_arg_matches_mut(&mut matches)
        .unwrap_or_else(|error| error.format(&mut command).exit())
}

fn run(Cli { team, command }: Cli) -> Result<Code> {
    let given = team.clone();
    let team = match command {
        Command::Demo => Team::named(team.unwrap_or_else(demo::team_name))?,
        Command::Rm {
            name: Some(ref name),
        } => Team::named(name.clone())?,
        _ => Team::choose(team, workspace)?,
    };
    match command {
        Command::Start(args) => start::start(team, workspace()?, *args),
        Command::Resume(args) => start::resume(team, *args),
        Command::Demo => demo::run(team),
        Command::Spawn(args) => steer::spawn(&team, args),
        Command::Wait { target } => steer::wait(&team, target),
        Command::Send { to, text } => steer::send(team, to, text_or_stdin(text)?),
        Command::Kill { target } => steer::kill(&team, target),
        Command::Map(args) => map::map(&team, *args),
        Command::Run(args) => workflow::run(&team, *args),
        Command::Graph { file } => listing(workflow::graph(&file)),
        Command::Monitor { server, uri, to } => steer::monitor(&team, server, uri, to),
        Command::Dream(hosting) => dream::dream(&team, &hosting),
        Command::Diff { agent } => branches::diff(&team, &agent),
        Command::Merge(args) => branches::merge(&team, args),
        Command::Approve { about } => approvals::decide(&team, about, true),
        Command::Deny { about } => approvals::decide(&team, about, false),
        Command::Agents { json } => listing(agents::list(&team.home, json)),
        Command::Events(showing) => listing(inspect::events(&team, showing)),
        Command::Top if !std::io::stdout().is_terminal() => listing(inspect::ps(&team, false)),
        Command::Top => team.file().and_then(|_| listing(ui::top::run(&team))),
        Command::Attach { agents } => attach::attach(&team, &agents),
        Command::Report { output } => listing(inspect::report(&team, output.as_deref())),
        Command::Acp(hosting) => {
            listing(bridge::acp::serve(TeamHost::new(given, hosting.choices())))
        }
        Command::Mcp(hosting) => {
            listing(bridge::mcp::serve(TeamHost::new(given, hosting.choices())))
        }
        Command::Node(args) => node::node(&team.home, args),
        Command::Doctor => doctor::doctor(&team),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "swarm", &mut script);
            listing(ui::print(&String::from_utf8_lossy(&script)).map_err(Into::into))
        }
        Command::Stop => steer::stop(&team),
        Command::Rm { .. } => steer::remove(&team),
        Command::Ps { json } => listing(inspect::ps(&team, json)),
        Command::Mailbox { agent, showing } => listing(inspect::mailbox(&team, &agent, showing)),
        Command::Logs { agent, showing } => listing(inspect::logs(&team, &agent, showing)),
        Command::Teams { json } => listing(inspect::teams(&team.home, json)),
    }
}

/// A reader such as `head` that has seen enough of a listing is no error.
fn listing(printed: Result<()>) -> Result<Code> {
    match printed {
        Err(error)
            if error
                .downcast_ref::<std::io::Error>()
                .is_none_or(|error| error.kind() != ErrorKind::BrokenPipe) =>
        {
            Err(error)
        }
        _ => Ok(Code::Done),
    }
}

/// `-` stands for standard input.
fn text_or_stdin(argument: String) -> Result<String> {
    let text = if argument == "-" {
        let mut bytes = Vec::new();
        std::io::stdin()
            .take(MAX_TEXT_BYTES as u64 + 1)
            .read_to_end(&mut bytes)?;
        String::from_utf8_lossy(&bytes)
            .trim_start_matches('\u{feff}')
            .to_owned()
    } else {
        argument
    };
    crate::protocol::check_text("text", &text)?;
    Ok(text)
}

fn runtime() -> std::io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
}
