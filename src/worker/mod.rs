//! The worker: one agent, behind its socket.
//!
//! The coordinator binds the socket, connects to it, and has a [`Launcher`] start a process with
//! the listener as its standard input. When that connection closes, the worker ends.
//!
//! A worker does three things at once, on one thread: its [`link`] listens to the coordinator, it
//! takes letters from [`visitors`], and it works on its [`tasks`].

mod host;
mod jobs;
mod launch;
mod link;
mod logging;
mod monitor;
mod tasks;
mod visitors;

use std::collections::BTreeSet;
use std::hint::black_box;
use std::rc::Rc;

use anyhow::Result;
use tokio::net::UnixListener;
use tokio::task::LocalSet;
use tracing::{Instrument, debug, debug_span};

use crate::os::command::ProcessOwner;
use crate::os::duplex::{self, Inlet, Outlet};
use crate::os::socket::{self, Lines};
use crate::os::stack::boxed;
use crate::os::{process, template, tree};
use crate::protocol::{Order, WorkerSetup};
use crate::store;
pub use launch::{Launcher, prepare};
use link::Link;
use tasks::TaskRunner;

/// The runtime's default buffer for events is sized for a server, and a worker has few sockets.
const IO_EVENTS_PER_TICK: usize = 32;

/// Runs as the template, and then in each copy of the template as a worker.
pub fn run() -> Result<()> {
    warm_up();
    let is_copy = template::serve()?;
    if !is_copy {
        return Ok(());
    }

    process::set_name(c"swarm-worker");
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .max_io_events_per_tick(IO_EVENTS_PER_TICK)
        .build()?;
    LocalSet::new().block_on(&runtime, boxed(serve_in_own_process))
}

/// Does in the template what would else be done in each copy, at its first use of something.
///
/// Nothing here may draw a random number, since all copies would then go on with the same ones.
fn warm_up() {
    // These ask the processor what it can do, which is slow in a virtual machine.
    black_box(store::fingerprint(black_box(b"")));
    black_box(memchr::memchr(b'\n', black_box(b"\n")));
    // These make the C library look up the functions that it calls itself.
    black_box(tokio::runtime::Handle::try_current().is_ok());
    black_box(std::fs::canonicalize("/").is_ok());
}

async fn serve_in_own_process() -> Result<()> {
    let Some(worker) = Worker::accept(socket::inherited_listener()?).await? else {
        return Ok(());
    };
    logging::start(&worker.setup.name)?;

    // The process was started without the keys, so it has none to keep from its commands.
    let secrets = BTreeSet::new();
    worker.serve(secrets).await
}

/// Runs a worker inside the coordinator, on a `LocalSet`, until its connection closes.
///
/// `secrets` names the coordinator's variables that the agent's commands must not get. The worker's
/// events go to the coordinator's log.
pub async fn serve(listener: UnixListener, secrets: BTreeSet<String>) -> Result<()> {
    let Some(worker) = Worker::accept(listener).await? else {
        return Ok(());
    };
    let span = debug_span!("worker", agent = %worker.setup.name);
    worker.serve(secrets).instrument(span).await
}

/// A worker that has its connection to the coordinator, and knows who it is.
struct Worker {
    listener: UnixListener,
    orders: Lines<Inlet>,
    writer: Outlet,
    setup: Box<WorkerSetup>,
}

impl Worker {
    /// Waits for the coordinator's first order. It is `None` if the coordinator hangs up instead.
    async fn accept(listener: UnixListener) -> Result<Option<Self>> {
        let connection = socket::accept_from_parent(&listener).await?;
        let (reader, writer) = duplex::split(connection)?;
        let mut orders = Lines::new(reader);
        let Some(Order::Setup(setup)) = orders.next().await? else {
            return Ok(None);
        };
        Ok(Some(Self {
            listener,
            orders,
            writer,
            setup,
        }))
    }

    async fn serve(self, secrets: BTreeSet<String>) -> Result<()> {
        let setup = &*self.setup;
        debug!(pid = std::process::id(), "the worker has started");
        let (link, assignments) = Link::new(self.writer);
        let owner = ProcessOwner {
            mark: tree::mark(&setup.team_dir, Some(&setup.name)),
            secrets,
        };
        let mut tasks = TaskRunner::new(Rc::clone(&link), setup, owner);

        // Only the first of these ever ends, and the others are then dropped.
        tokio::select! {
            listened = link.listen(self.orders) => listened?,
            () = visitors::serve(self.listener, &link, &setup.name) => {}
            () = tasks.run(assignments) => {}
        }
        debug!("the coordinator has hung up, so the worker ends");
        Ok(())
    }
}
