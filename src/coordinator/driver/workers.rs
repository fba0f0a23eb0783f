//! Worker processes: starting them, talking to them, and seeing them out.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsString;
use std::os::unix::net::UnixStream;
use std::rc::Rc;
use std::sync::{Arc, mpsc};

use anyhow::Result;
use nix::sys::signal::Signal;

use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use super::memory::MemoryWatch;
use super::remote::Nodes;
use super::{Input, Notice, Reporter};
use crate::os::duplex::{self, Inlet, Outlet};
use crate::os::socket::{self, Lines};
use crate::os::template::ChildProcess;
use crate::os::tree;
use crate::protocol::{AgentSpec, Exit, Isolation, Name, Order, WorkerSetup};
use crate::store::TeamDir;
use crate::worker::{Launcher, prepare};

enum Body {
    Process(ChildProcess),
    InProcess(JoinHandle<Result<()>>),
}

pub struct Workers {
    handles: HashMap<Name, Handle>,
    staff: Staff,
    pub nodes: Option<Rc<Nodes>>,
}

struct Handle {
    orders: UnboundedSender<Order>,
    /// Ends the process; the value says whether to sweep up after it.
    end: Option<oneshot::Sender<bool>>,
}

/// Starting a process and sweeping after one both block, so each has a thread.
#[derive(Clone)]
struct Staff {
    team: TeamDir,
    secrets: Arc<BTreeSet<String>>,
    reporter: Reporter,
    launcher: Launcher,
    sweeper: mpsc::Sender<(OsString, oneshot::Sender<()>)>,
    memory: MemoryWatch,
}

impl Workers {
    pub fn start(
        team: &TeamDir,
        max_memory: Option<u64>,
        secrets: BTreeSet<String>,
        nodes: Option<Rc<Nodes>>,
        reporter: Reporter,
    ) -> Result<Self> {
        let (launcher, (sweeper, sweeps)) = (
            Launcher::start(team.clone(), secrets.clone())?,
            mpsc::channel(),
        );
        let secrets = Arc::new(secrets);
        std::thread::Builder::new()
            .name("sweeper".into())
            .spawn(move || sweep_in_batches(&sweeps))?;
        let memory = MemoryWatch::start(max_memory, reporter.clone())?;
        Ok(Self {
            handles: HashMap::new(),
            nodes,
            staff: Staff {
                team: team.clone(),
                secrets,
                reporter,
                launcher,
                sweeper,
                memory,
            },
        })
    }

    /// Returns where to send the answers to its questions.
    pub fn launch(
        &mut self,
        spec: AgentSpec,
        setup: WorkerSetup,
        connection: u64,
    ) -> UnboundedSender<Order> {
        let ((orders, outgoing), (end, ended)) = (unbounded_channel(), oneshot::channel());
        self.handles.insert(
            spec.name.clone(),
            Handle {
                orders: orders.clone(),
                end: Some(end),
            },
        );
        let (staff, nodes, agent) = (self.staff.clone(), self.nodes.clone(), spec.name.clone());
        if !spec.is_remote() {
            let _ = orders.send(Order::Setup(setup.clone().into()));
        }
        // `Exited` is the last that the machine hears of a process.
        tokio::task::spawn_local(async move {
            let exit = match nodes {
                _ if !spec.is_remote() => staff.attend(spec, connection, outgoing, ended).await,
                Some(nodes) => {
                    Box::pin(nodes.attend(spec, setup, connection, outgoing, ended)).await
                }
                None => {
                    Exit::NotStarted("it is remote, and the team was started without --nats".into())
                }
            };
            tracing::debug!(%agent, %exit, "a worker has ended");
            staff.reporter.report(Notice::Closed { connection });
            staff.reporter.input(Input::Exited { agent, exit });
        });
        orders
    }

    pub fn tell(&self, agent: &Name, order: Order) {
        // If this fails the worker is dead, and its replacement is told everything anew.
        let _ = self
            .handles
            .get(agent)
            .map(|handle| handle.orders.send(order));
    }

    pub fn end(&mut self, agent: &Name, sweep: bool) {
        let _ = self
            .handles
            .get_mut(agent)
            .and_then(|handle| handle.end.take())
            .map(|end| end.send(sweep));
    }

    pub fn forget(&mut self, agent: &Name) {
        self.handles.remove(agent);
    }
}

impl Staff {
    /// One process, from start to end.
    async fn attend(
        &self,
        spec: AgentSpec,
        connection: u64,
        orders: UnboundedReceiver<Order>,
        end: oneshot::Receiver<bool>,
    ) -> Exit {
        let embodied = self
            .embody(spec.clone())
            .await
            .and_then(|(body, link)| Ok((body, duplex::split(link)?)));
        let exit = match embodied {
            Ok((body, link)) => {
                self.converse(&spec, connection, body, link, orders, end)
                    .await
            }
            Err(error) => Exit::NotStarted(format!("{error:#}")),
        };
        let _ = std::fs::remove_file(self.team.socket(&spec.name));
        exit
    }

    async fn embody(&self, spec: AgentSpec) -> Result<(Body, UnixStream)> {
        if spec.profile.options.isolation == Some(Isolation::InProcess) {
            let (listener, link) = prepare(&self.team, &spec)?;
            let serving = crate::worker::serve(
                tokio::net::UnixListener::from_std(listener)?,
                BTreeSet::clone(&self.secrets),
            );
            return Ok((Body::InProcess(tokio::task::spawn_local(serving)), link));
        }
        self.launcher
            .launch(spec)
            .await
            .map(|(child, link)| (Body::Process(child), link))
    }

    async fn converse(
        &self,
        spec: &AgentSpec,
        connection: u64,
        body: Body,
        (reader, writer): (Inlet, Outlet),
        orders: UnboundedReceiver<Order>,
        end: oneshot::Receiver<bool>,
    ) -> Exit {
        let agent = &spec.name;
        let own_pid = if let Body::Process(child) = &body {
            Some(child.pid())
        } else {
            None
        };
        let (pid, watched) = (
            own_pid.unwrap_or_else(std::process::id),
            own_pid.map(|pid| self.memory.watch(spec, pid)),
        );
        self.reporter.input(Input::Launched {
            agent: agent.clone(),
            pid,
            node: None,
        });

        let listen = async {
            let mut frames = Lines::new(reader);
            while let Ok(Some(frame)) = frames
                .next()
                .await
                .inspect_err(|error| tracing::info!(%agent, %error, "the link broke"))
            {
                self.reporter.input(Input::Frame {
                    agent: agent.clone(),
                    connection,
                    frame,
                });
            }
        };
        // A failed write ends nothing: what the worker said before it died is still to be read.
        // It is no local task, so it runs after those: a sender has its answer before the worker is woken.
        let speaking = tokio::spawn(socket::write_lines(writer, orders));
        // Before the link closes, which would wake it to tidy up for nothing.
        let end = async {
            let sweep = end.await.unwrap_or(true);
            own_pid
                .into_iter()
                .for_each(|pid| tree::send(pid, Signal::SIGKILL));
            sweep
        };
        let sweep = tokio::select! {
            () = listen => true,
            sweep = end => sweep,
        };
        speaking.abort();
        drop(watched);
        let exit = match body {
            Body::Process(child) => child.end().await,
            Body::InProcess(serving) => {
                serving.abort();
                Exit::Code(i32::from(matches!(serving.await, Ok(Err(_)))))
            }
        };
        if sweep {
            let (swept, sweeping) = oneshot::channel();
            let _ = self
                .sweeper
                .send((tree::mark(self.team.root(), Some(agent)), swept));
            let _ = sweeping.await;
        }
        exit
    }
}

/// One pass over `/proc` serves all the workers that have died since the last.
fn sweep_in_batches(sweeps: &mpsc::Receiver<(OsString, oneshot::Sender<()>)>) {
    while let Ok(first) = sweeps.recv() {
        let (marks, waiting): (Vec<_>, Vec<_>) =
            [first].into_iter().chain(sweeps.try_iter()).unzip();
        tree::sweep(&marks);
        for swept in waiting {
            let _ = swept.send(());
        }
    }
}
