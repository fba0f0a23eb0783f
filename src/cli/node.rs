//! `swarm node`: running other machines' remote tasks until this process is told to stop.

use std::num::NonZeroU32;

use anyhow::Result;
use tokio::task::LocalSet;

use super::{Code, args, runtime};
use crate::client::{Team, workspace};
use crate::config::Options;
use crate::gateway::Routes;
use crate::node::Node;
use crate::os::{self, process::StopSignal};
use crate::protocol::{Name, Refusal};
use crate::workspace::resolve;

/// A node serves any team. Of `team`, it uses only the home.
pub fn node(team: &Team, args: args::NodeArgs) -> Result<Code> {
    let home = &team.home;
    // A node has no project, so only the user's own settings count.
    let config = team.config(home.path())?;
    let mut settings = config.settings;
    settings.apply(&options_of(&args));
    let current_folder = workspace()?;
    settings.anchor(|path| resolve(&current_folder, path));

    let Some(url) = settings.nats.clone() else {
        return Err(Refusal::mistake("name the server with --nats URL").into());
    };
    let name = match args.name {
        Some(name) => name,
        None => Name::nearest(&os::host_name()?, "node").numbered(std::process::id()),
    };

    let runtime = runtime()?;
    let node = runtime.block_on(Node::new(name, home, settings, Routes::new(config.catalog)))?;
    let signal = LocalSet::new().block_on(&runtime, node.serve(&url))?;
    if signal == StopSignal::Interrupt {
        return Ok(Code::Interrupted);
    }
    Ok(Code::Done)
}

fn options_of(args: &args::NodeArgs) -> Options {
    let mut options = Options {
        nats: args.nats.clone(),
        max_workers: args.max_workers.map(NonZeroU32::get),
        permission_mode: args.permission_mode,
        allow_write: args.allow_write.clone(),
        deny: args.deny.clone(),
        ..Options::default()
    };
    // Without the flag, the user's settings decide.
    if args.allow_network {
        options.allow_network = Some(true);
    }
    options
}
