//! The worker process: one agent, behind its socket.
//!
//! The coordinator binds the socket, connects to it and starts this process with the listener as its
//! standard input. When that connection closes, the worker ends.

mod jobs;
mod launch;
mod link;
mod visitors;

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;

use anyhow::{Context, Result};
use futures_util::future::LocalBoxFuture;
use tokio::net::UnixListener;
use tokio::sync::mpsc::UnboundedReceiver;

use crate::agent::{Agent, History, Host};
use crate::os::command::ProcessOwner;
use crate::os::socket::{self, Lines};
use crate::os::{duplex, template};
use crate::os::{process, tree};
use crate::protocol::{
    AgentSpec, Answer, Assignment, Cause, Conversation, Delivery, Frame, Order, Record, Report,
    Request, WorkerSetup,
};
use crate::store::{self, Log, Reader, TeamDir};
use crate::tools::Coordinator;
use crate::workspace::Shell;
pub use launch::{Launcher, prepare};
use link::Link;

/// Runs as the template, and then in each copy of that as a worker.
pub fn run() -> Result<()> {
    if !template::serve()? {
        return Ok(());
    }
    process::set_name(c"swarm-worker");
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .max_io_events_per_tick(32)
        .max_blocking_threads(4)
        .build()?;
    let served = tokio::task::LocalSet::new().block_on(&runtime, async {
        serve(socket::inherited_listener()?, BTreeSet::new()).await
    });
    // A file tool may still be at work, and nobody is left to hear of it.
    runtime.shutdown_background();
    served
}

/// Also runs inside the coordinator, whose `secrets` must then be kept from the agent's commands.
pub async fn serve(listener: UnixListener, secrets: BTreeSet<String>) -> Result<()> {
    let (reader, writer) = duplex::split(socket::accept_from_parent(&listener).await?)?;
    let mut orders = Lines::new(reader);
    let Some(Order::Setup(setup)) = orders.next().await? else {
        return Ok(());
    };
    let (link, assignments) = Link::new(writer);
    let owner = ProcessOwner {
        mark: tree::mark(&setup.team_dir, Some(&setup.name)),
        secrets,
    };
    tokio::select! {
        ended = link.listen(orders) => Ok(ended?),
        () = visitors::serve(listener, link.clone(), setup.name.clone()) => Ok(()),
        () = work(&link, &setup, &owner, assignments) => Ok(()),
    }
}

async fn work(
    link: &Rc<Link>,
    setup: &WorkerSetup,
    owner: &ProcessOwner,
    mut assignments: UnboundedReceiver<Assignment>,
) {
    // An idle teammate holds no conversation until it has a task.
    let mut loaded = None;
    while let Some(assignment) = assignments.recv().await {
        if let Err(error) = Box::pin(take_on(link, setup, owner, &assignment, &mut loaded)).await {
            let _ = link.ask(Request::Fail(Cause::runtime_error(error))).await;
        }
    }
}

/// `loaded` is the agent from an earlier task, and how many lines of its transcript are damaged.
async fn take_on(
    link: &Rc<Link>,
    setup: &WorkerSetup,
    owner: &ProcessOwner,
    assignment: &Assignment,
    loaded: &mut Option<(Agent<Local>, usize)>,
) -> Result<()> {
    let (agent, damaged_lines) = match loaded {
        Some(loaded) => loaded,
        None => {
            let team = TeamDir::new(setup.team.clone(), setup.team_dir.clone());
            let spec: AgentSpec = store::read_json(&team.meta(&setup.name))?
                .context("the agent's meta file is missing")?;
            let (path, shell) = (team.transcript(&setup.name), Shell::new(owner.clone()));
            let host = Local {
                link: link.clone(),
                transcript: RefCell::new(Log::open(&path)?),
            };
            if let Some(job) = &spec.job {
                let mut records = Vec::new();
                Reader::new(path).read(|record| records.push(record))?;
                let runner = jobs::Runner {
                    host: &host,
                    setup,
                    spec: &spec,
                    shell: &shell,
                    assignment,
                    records,
                };
                Box::pin(runner.work(job)).await;
                return Ok(());
            }
            shell.rejoin(&assignment.background_pids);
            let (history, damaged_lines) = recall(&team, setup, &spec, &host)?;
            loaded.insert((
                Agent::new(host, setup.clone(), spec, shell, history),
                damaged_lines,
            ))
        }
    };
    agent.work(assignment, *damaged_lines).await;
    Ok(())
}

/// The conversation as the files have it, and how many lines of the transcript are damaged.
fn recall(
    team: &TeamDir,
    setup: &WorkerSetup,
    spec: &AgentSpec,
    host: &Local,
) -> Result<(History, usize)> {
    let mut history = History::default();
    let mut transcript = Reader::new(team.transcript(&setup.name));
    let damage = transcript.read_lines(|line| {
        history.position = line.lines_before;
        history.apply(line.value);
    })?;
    history.position = transcript.lines();
    damage
        .iter()
        .for_each(|damage| host.warn(damage.to_string()));
    if let (0, Some(fork), Some(parent)) = (history.position, spec.fork, &spec.parent) {
        let mut parents = History::default();
        Reader::new(team.transcript(parent)).read_lines(|line| {
            if line.lines_before < fork.position {
                parents.apply(line.value);
            }
        })?;
        let inherited = Record::Inherited {
            conversation: parents.into_inheritance(),
            mode: setup.mode,
        };
        host.transcript.borrow_mut().append(&inherited)?;
        history.apply(inherited);
    }
    Ok((history, damage.len()))
}

/// The world of an agent whose coordinator and files are on this machine.
struct Local {
    link: Rc<Link>,
    transcript: RefCell<Log>,
}

impl Coordinator for Local {
    fn ask(&self, request: Request) -> LocalBoxFuture<'_, Answer> {
        Box::pin(self.link.ask(request))
    }

    fn report(&self, report: Report) {
        self.link.tell(Frame::Report(report));
    }
}

impl Host for Local {
    async fn call_model(
        &self,
        position: u64,
        conversation: std::sync::Arc<Conversation>,
    ) -> Answer {
        self.link.call_model(position, conversation).await
    }

    fn record(&self, record: &Record) -> Result<(), String> {
        self.transcript
            .borrow_mut()
            .append(record)
            .map_err(|error| error.to_string())
    }

    fn mail(&self) -> Vec<Delivery> {
        self.link.take_mail()
    }

    fn taken(&self, ids: Vec<String>) {
        self.link.tell(Frame::Taken(ids));
    }

    fn warn(&self, text: String) {
        self.link.tell(Frame::Warning(text));
    }
}
