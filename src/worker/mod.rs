//! The worker process: one agent, behind its socket.
//!
//! The coordinator binds the socket, connects to it and starts this process with the listener as its
//! standard input. So the first connection is the coordinator's, and when that closes the worker ends.

mod link;
mod visitors;

use std::cell::RefCell;
use std::rc::Rc;

use anyhow::{Context, Result};
use tokio::sync::mpsc::UnboundedReceiver;

use crate::agent::{Agent, History, Host};
use crate::os::socket::{self, Lines};
use crate::os::{process, tree};
use crate::protocol::{AgentSpec, Answer, Assignment, Delivery, Ending, Frame, Order, Reason, Record, Request, Setup};
use crate::store::{self, Log, Reader, TeamDir};
use crate::tools::{Shell, Team};
use link::Link;

pub fn run() -> Result<()> {
    process::die_with_parent()?;
    process::set_name(c"swarm-worker");
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().max_blocking_threads(4).build()?;
    let served = tokio::task::LocalSet::new().block_on(&runtime, serve());
    // A file tool may still be at work, and nobody is left to hear of it.
    runtime.shutdown_background();
    served
}

async fn serve() -> Result<()> {
    let listener = socket::inherited_listener().context("a worker is started by its coordinator; use `swarm start`")?;
    let (reader, writer) = listener.accept().await?.0.into_split();
    let mut orders = Lines::new(reader);
    let Some(Order::Setup(setup)) = orders.next().await? else { return Ok(()) };
    let (link, assignments) = Link::new(writer);
    tokio::task::spawn_local(visitors::serve(listener, link.clone(), setup.name.clone()));
    tokio::select! {
        ended = link.listen(orders) => Ok(ended?),
        () = work(link.clone(), *setup, assignments) => Ok(()),
    }
}

async fn work(link: Rc<Link>, setup: Setup, mut assignments: UnboundedReceiver<Assignment>) {
    // An idle teammate holds no conversation until it has a task.
    let mut loaded = None;
    while let Some(assignment) = assignments.recv().await {
        match loaded.take().map_or_else(|| load(&link, &setup), Ok) {
            Ok((mut agent, damaged_lines)) => {
                agent.work(&assignment, damaged_lines).await;
                loaded = Some((agent, damaged_lines));
            }
            Err(error) => drop(link.ask(Request::Fail(Ending::new(Reason::Crashed, format!("{error:#}")))).await),
        }
    }
}

/// The agent as its files have it, and how many lines of its transcript are damaged.
fn load(link: &Rc<Link>, setup: &Setup) -> Result<(Agent<Local>, usize)> {
    let team = TeamDir::new(setup.team.clone(), setup.team_dir.clone());
    let spec: AgentSpec = store::read_json(&team.meta(&setup.name))?.context("the agent's meta file is missing")?;
    let (mut transcript, mut history) = (Log::open(&team.transcript(&setup.name))?, History::default());
    let damage = Reader::new(team.transcript(&setup.name)).read(|record| history.apply(record))?;
    damage.iter().for_each(|damage| link.tell(Frame::Warning(damage.to_string())));

    if let (0, Some(fork), Some(parent)) = (history.position, spec.fork, &spec.parent) {
        let mut parents = History::default();
        Reader::new(team.transcript(parent)).read(|record| {
            if parents.position < fork.position {
                parents.apply(record);
            }
        })?;
        let inherited = Record::Inherited { conversation: parents.into_inheritance(), mode: setup.mode };
        transcript.append(&inherited)?;
        history.apply(inherited);
    }
    let shell = Shell::new(tree::mark(team.root(), Some(&setup.name)));
    let host = Local { link: link.clone(), transcript: RefCell::new(transcript) };
    Ok((Agent::new(host, setup.clone(), spec, shell, history), damage.len()))
}

/// The world of an agent whose coordinator and files are on this machine.
struct Local {
    link: Rc<Link>,
    transcript: RefCell<Log>,
}

impl Team for Local {
    async fn ask(&self, request: Request) -> Answer {
        self.link.ask(request).await
    }
}

impl Host for Local {
    fn record(&self, record: &Record) -> Result<(), String> {
        self.transcript.borrow_mut().append(record).map_err(|error| error.to_string())
    }

    fn mail(&self) -> Vec<Delivery> {
        self.link.take_mail()
    }

    fn taken(&self, ids: Vec<String>) {
        self.link.tell(Frame::Taken(ids));
    }
}
