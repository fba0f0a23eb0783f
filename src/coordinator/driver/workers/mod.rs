//! The agents' workers: starting them, giving them orders, and ending them.
//!
//! A task of its own follows each worker from its start to its end, and passes its frames on as
//! inputs. The last of them is always [`Input::Exited`].

mod local;
mod memory;
mod sweeper;

use std::collections::HashMap;
use std::rc::Rc;

use anyhow::Result;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::sync::oneshot;
use tracing::{debug, trace};

use super::remote::Nodes;
use super::{Notice, Notifier, connections};
use crate::config::{Catalog, Settings};
use crate::coordinator::machine::Input;
use crate::gateway::Attempt;
use crate::protocol::{AgentSpec, Exit, Name, Order, WorkerSetup};
use crate::store::TeamDir;
use local::LocalWorkers;

/// All the workers of a team, on this machine and on nodes.
pub struct Workers {
    handles: HashMap<Name, Handle>,
    local: Rc<LocalWorkers>,
    /// A team that was started without `--nats` has no nodes.
    nodes: Option<Rc<Nodes>>,
    notifier: Notifier,
}

/// The driver's end of one worker. To drop it ends the worker.
struct Handle {
    orders: UnboundedSender<Order>,
    /// This is taken when the worker is told to end.
    end: Option<oneshot::Sender<EndOrder>>,
}

/// What the task that follows one worker is given.
pub struct WorkerLaunch {
    pub spec: AgentSpec,
    /// The number under which the worker's requests are answered.
    pub connection: u64,
    pub orders: UnboundedReceiver<Order>,
    pub end: oneshot::Receiver<EndOrder>,
}

/// Tells the task that follows a worker to end it.
pub struct EndOrder {
    /// Whether the worker may have commands running, which must be found and ended too.
    sweep: bool,
}

impl Workers {
    pub fn start(
        team: &TeamDir,
        settings: &Settings,
        catalog: &Catalog,
        nodes: Option<Nodes>,
        notifier: Notifier,
    ) -> Result<Self> {
        let secrets = catalog.secret_variables();
        let local = LocalWorkers::start(team, settings.max_memory, secrets, notifier.clone())?;

        Ok(Self {
            handles: HashMap::new(),
            local: Rc::new(local),
            nodes: nodes.map(Rc::new),
            notifier,
        })
    }

    /// Starts a worker, and returns the channel through which its requests are to be answered.
    pub fn launch(
        &mut self,
        spec: AgentSpec,
        setup: WorkerSetup,
        connection: u64,
    ) -> UnboundedSender<Order> {
        let (orders, received_orders) = unbounded_channel();
        let (end, received_end) = oneshot::channel();
        let handle = Handle {
            orders: orders.clone(),
            end: Some(end),
        };
        self.handles.insert(spec.name.clone(), handle);

        let agent = spec.name.clone();
        let launch = WorkerLaunch {
            spec,
            connection,
            orders: received_orders,
            end: received_end,
        };
        if launch.spec.is_remote() {
            let nodes = self.nodes.clone();
            self.follow(agent, connection, run_remote(nodes, launch, setup));
        } else {
            connections::send(&orders, Order::Setup(Box::new(setup)));
            self.follow(agent, connection, self.local.clone().run(launch));
        }
        orders
    }

    pub fn tell(&self, agent: &Name, order: Order) {
        if let Some(handle) = self.handles.get(agent) {
            connections::send(&handle.orders, order);
        }
    }

    /// Lets the node of a remote agent make one attempt of its model call.
    pub fn permit_remote_attempt(&self, attempt: &Attempt) {
        if let Some(nodes) = &self.nodes {
            nodes.permit(attempt);
        }
    }

    /// Ends a worker. With `sweep`, its commands are gone too before its exit is reported.
    pub fn end(&mut self, agent: &Name, sweep: bool) {
        if let Some(handle) = self.handles.get_mut(agent)
            && let Some(end) = handle.end.take()
            && end.send(EndOrder { sweep }).is_err()
        {
            trace!(%agent, "the worker has ended by itself");
        }
    }

    /// Forgets a worker whose exit has been reported.
    pub fn forget(&mut self, agent: &Name) {
        self.handles.remove(agent);
    }

    /// Ends any worker that is left, and withdraws the tasks that are on offer to nodes.
    pub async fn stop(self) {
        drop(self.handles);
        if let Some(nodes) = self.nodes {
            nodes.withdraw_tickets().await;
        }
    }

    /// Runs a worker's whole life in a task, and reports its exit.
    fn follow(&self, agent: Name, connection: u64, life: impl Future<Output = Exit> + 'static) {
        let notifier = self.notifier.clone();
        // In a box, the large future is not stored once as an argument and again as it is awaited.
        let life = Box::pin(life);
        tokio::task::spawn_local(async move {
            let exit = life.await;
            debug!(%agent, %exit, "a worker has ended");
            notifier.notify(Notice::Closed { connection });
            notifier.input(Input::Exited { agent, exit });
        });
    }
}

async fn run_remote(nodes: Option<Rc<Nodes>>, launch: WorkerLaunch, setup: WorkerSetup) -> Exit {
    match nodes {
        Some(nodes) => nodes.run(launch, setup).await,
        None => Exit::NotStarted("it is remote, and the team was started without --nats".into()),
    }
}
