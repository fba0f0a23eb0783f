//! The command line.

use clap::{Args, Parser, Subcommand};

use crate::config::Options;
use crate::protocol::{Address, AgentSpec, Name, Role};

#[derive(Parser)]
#[command(name = "swarm", version, about = "Runs a team of LLM agents on a repository, each as its own process")]
#[command(after_help = "Try:\n  swarm demo\n  swarm start \"Summarise each file in src/\"\n\n\
    Exit status: 0 done, 1 failed, 2 wrong usage or settings, 3 ended by a budget, 130 interrupted.")]
pub struct Cli {
    /// The team [default: $SWARM_TEAM, else this folder's name]
    #[arg(long, global = true, value_name = "NAME", help_heading = "Team")]
    pub team: Option<Name>,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Give the lead a prompt and print its answer; or, with no prompt, keep the team up
    #[command(
        after_help = "Examples:\n  swarm start \"Summarise each file in src/\"\n  swarm start --detach --agent writer"
    )]
    Start(Box<Start>),
    /// Finish interrupted work, or let a failed or killed agent go on
    #[command(after_help = "Examples:\n  swarm resume\n  swarm resume researcher --max-tokens 2M")]
    Resume(Box<Resume>),
    /// Start an agent in a running team, and print its task id
    #[command(after_help = "Example:\n  swarm wait $(swarm spawn --name researcher \"Find where tokens are checked\")")]
    Spawn(Spawn),
    /// Print a task's notification once it has ended
    #[command(after_help = "Example:\n  swarm wait researcher")]
    Wait {
        #[arg(value_name = "TASK|AGENT")]
        target: Address,
    },
    /// Put a message in an agent's mailbox; works with the team down
    #[command(after_help = "Example:\n  swarm send researcher \"Look at auth first\"")]
    Send {
        /// A name, name@team, a task id, '*', or the path of an agent's socket
        to: Address,
        /// The message, or - for standard input
        #[arg(allow_hyphen_values = true)]
        text: String,
    },
    /// Show an agent's mail, or yours as `user`
    #[command(after_help = "Example:\n  swarm mailbox lead")]
    Mailbox {
        agent: Address,
        /// A JSON object a line
        #[arg(long)]
        json: bool,
    },
    /// Show an agent's transcript
    #[command(after_help = "Example:\n  swarm logs researcher")]
    Logs {
        agent: Address,
        /// A JSON object a line
        #[arg(long)]
        json: bool,
    },
    /// List the team's agents
    #[command(after_help = "Example:\n  swarm ps --json | jq '.[].pid'")]
    Ps {
        /// A JSON array
        #[arg(long)]
        json: bool,
    },
    /// End a task for good, with everything below it
    #[command(after_help = "Example:\n  swarm kill researcher")]
    Kill {
        #[arg(value_name = "TASK|AGENT")]
        target: Address,
    },
    /// Stop the team, leaving unfinished work for `swarm resume`
    #[command(after_help = "Example:\n  swarm stop --team review")]
    Stop,
    /// List the teams
    #[command(after_help = "Example:\n  swarm teams")]
    Teams {
        /// A JSON array
        #[arg(long)]
        json: bool,
    },
    /// Delete a stopped team's files
    #[command(after_help = "Example:\n  swarm rm review")]
    Rm {
        /// The same as --team
        name: Option<Name>,
    },
    /// A ten-second tour on a scripted model: real workers, one of them killed and recovered
    #[command(after_help = "Example:\n  swarm demo")]
    Demo,
}

#[derive(Args)]
pub struct Start {
    /// What the lead should do, or - for standard input
    pub prompt: Option<String>,
    /// Add a standing teammate, kept across starts; repeatable
    #[arg(long = "agent", value_name = "NAME[:TYPE]", value_parser = teammate)]
    pub agents: Vec<AgentSpec>,
    /// Serve in the background
    #[arg(long)]
    pub detach: bool,
    /// Set the team's history aside first
    #[arg(long)]
    pub fresh: bool,
    #[command(flatten)]
    pub run: Run,
}

#[derive(Args)]
pub struct Resume {
    /// A failed or killed agent, to go on with a fresh allowance
    pub agent: Option<Address>,
    #[command(flatten)]
    pub run: Run,
}

/// What the commands that run a coordinator share.
#[derive(Args, Default)]
pub struct Run {
    /// A command that must pass, once the work is done, for exit status 0
    #[arg(long, value_name = "CMD")]
    pub check: Option<String>,
    /// Print the answer as JSON, with every task's status and cost
    #[arg(long)]
    pub json: bool,
    /// Trust the project's .swarm/config.toml, as it is now
    #[arg(long)]
    pub trust: bool,
    #[command(flatten)]
    pub options: Options,
}

#[derive(Args)]
pub struct Spawn {
    /// The task, or - for standard input
    pub prompt: String,
    /// The agent's name; a taken one is numbered
    #[arg(long)]
    pub name: Option<Name>,
    /// The agent's type [default: general-purpose]
    #[arg(long = "type", value_name = "TYPE")]
    pub kind: Option<String>,
    /// Its model [default: the team's]
    #[arg(long)]
    pub model: Option<String>,
}

fn teammate(written: &str) -> Result<AgentSpec, String> {
    let (name, kind) = written.split_once(':').unwrap_or((written, AgentSpec::GENERAL));
    let name = name.parse::<Name>().map_err(|error| error.to_string())?;
    if name.is_reserved() {
        return Err(format!("the name {name} is reserved; choose another"));
    }
    if kind != AgentSpec::GENERAL {
        return Err(format!("there is no agent type {kind:?}; use {}", AgentSpec::GENERAL));
    }
    Ok(AgentSpec::top_level(name, kind, Role::Teammate))
}
