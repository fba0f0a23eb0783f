//! `swarm node`.

use anyhow::Result;

use super::{Code, args, runtime};
use crate::config::{self, Config, Options};
use crate::gateway::Routes;
use crate::node::Node;
use crate::os::process::StopSignal;
use crate::protocol::{Name, Refusal};
use crate::store::Home;
use crate::tools;

pub fn node(home: &Home, args: args::Node) -> Result<Code> {
    let args::Node {
        nats,
        name,
        max_workers,
        permission_mode,
        allow_network,
        allow_write,
        deny,
    } = args;
    // A node has no project, so only the user's own settings count.
    let Config {
        mut settings,
        catalog,
        ..
    } = Config::load(
        home,
        home.path(),
        config::environment(),
        false,
        tools::parse_rule,
    )?;
    let (max_workers, allow_network) = (max_workers.map(Into::into), allow_network.then_some(true));
    settings.apply(&Options {
        nats,
        max_workers,
        permission_mode,
        allow_network,
        allow_write,
        deny,
        ..Options::default()
    });
    let here = crate::client::workspace()?;
    settings.anchor(|path| crate::workspace::resolve(&here, path));
    let url = settings
        .nats
        .clone()
        .ok_or_else(|| Refusal::mistake("name the server with --nats URL"))?;
    let host = nix::unistd::gethostname()?;
    let name = name.unwrap_or_else(|| {
        Name::nearest(&host.to_string_lossy(), "node").numbered(std::process::id())
    });
    let node = Node::new(name, home, settings, Routes::new(catalog))?;
    let signal = tokio::task::LocalSet::new().block_on(&runtime()?, node.serve(&url))?;
    Ok(if signal == StopSignal::Interrupt {
        Code::Interrupted
    } else {
        Code::Done
    })
}
