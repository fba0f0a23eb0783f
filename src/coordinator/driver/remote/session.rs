//! One remote worker's session, from its ticket to its end.

use std::path::Path;

use anyhow::Result;
use tempfile::NamedTempFile;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tracing::debug;

use super::{FAREWELL_TIMEOUT, Shared};
use crate::coordinator::driver::workers::WorkerLaunch;
use crate::coordinator::machine::Input;
use crate::os::git::Git;
use crate::os::thread::lock;
use crate::protocol::{AgentSpec, Exit, Frame, Name, Order, Record, WorkerSetup};
use crate::remote::{Down, Id, Side, Up, Welcome};
use crate::store::{self, Log, Mailbox, TranscriptReader};
use crate::workspace::{self, Worktree};

/// The pid that the machine is given for a worker which has none on this machine.
const REMOTE_PID: u32 = 0;

struct Session<'a> {
    shared: &'a Shared,
    /// Identifies the session's ticket, and its wire.
    id: Id,
    agent: Name,
    connection: u64,
    worktree: Worktree,
}

/// Runs a session until its worker exits, its node is lost, or the machine ends it.
pub async fn run(shared: &Shared, launch: WorkerLaunch, setup: WorkerSetup) -> Exit {
    let session = Session {
        shared,
        id: Id::random(),
        agent: launch.spec.name.clone(),
        connection: launch.connection,
        worktree: Worktree::of(&shared.team, &shared.workspace, &launch.spec.name),
    };

    // This is not cut short, since git would then be left at work beside the task's wrap-up.
    let welcome = session.prepare_welcome(launch.spec, setup).await;
    let working = async {
        match welcome {
            Ok(welcome) => session.work(welcome, launch.orders).await,
            Err(error) => {
                let cause = format!("its checkout could not be made: {error:#}");
                session.give_up(cause).await
            }
        }
    };
    let exit = tokio::select! {
        exit = working => exit.unwrap_or_else(|error| Exit::Lost(format!("{error:#}"))),
        _order = launch.end => Exit::Code(0),
    };

    session.close().await;
    exit
}

impl Session<'_> {
    /// Makes the agent's files and its branch. The transcript is added once there is a node.
    async fn prepare_welcome(&self, spec: AgentSpec, setup: WorkerSetup) -> Result<Welcome> {
        let Shared { team, settings, .. } = self.shared;
        store::write_json(&team.meta(&self.agent), &spec)?;
        Mailbox::new(team, &self.agent).create()?;

        let base = spec.profile.options.base.as_deref();
        let warn = |text| self.shared.notifier.warn(text);
        let origin = self.worktree.origin(base, warn).await?;

        Ok(Welcome {
            model: spec.model.clone().or_else(|| settings.model.clone()),
            memory: store::read_memory(team)?,
            max_memory: settings.max_memory,
            transcript: Vec::new(),
            spec,
            setup,
            origin,
        })
    }

    /// Finds a node, gives it the task, and then carries messages both ways.
    async fn work(&self, mut welcome: Welcome, orders: UnboundedReceiver<Order>) -> Result<Exit> {
        let Shared { post, team, .. } = self.shared;
        let node = self.shared.tickets.find_node(self.id).await?;
        debug!(agent = %self.agent, %node, "a node has the task");

        TranscriptReader::whole(team, &self.agent)
            .read(|record| welcome.transcript.push(record))?;
        let commit = welcome.origin.latest.clone();

        let (wire, mut outgoing) = unbounded_channel();
        lock(&self.shared.wires).insert(self.agent.clone(), wire);
        self.send(Down::Welcome(Box::new(welcome)));
        self.report(Input::Launched {
            agent: self.agent.clone(),
            pid: REMOTE_PID,
            node: Some(node),
        });

        let sender = post.sender(self.id, Side::Team);
        let (inbox, incoming) = unbounded_channel();
        tokio::select! {
            exit = self.handle_messages(incoming, &commit) => exit,
            failure = self.receive(inbox) => failure,
            sent = sender.send_all(&mut outgoing) => sent.map(|()| Exit::Code(0)),
            never = self.forward_orders(orders) => never,
        }
    }

    /// Moves the node's messages into `inbox`, until the wire fails.
    async fn receive(&self, inbox: UnboundedSender<Up>) -> Result<Exit> {
        let mut receiver = self.shared.post.receiver(self.id, Side::Node).await?;
        loop {
            match receiver.next().await? {
                // A sign of life must not wait behind a checkpoint.
                Up::Frame(Frame::Pong) => self.pass_on(Frame::Pong),
                message => inbox.send(message)?,
            }
        }
    }

    /// Never returns: the end of the orders does not end a session.
    async fn forward_orders(&self, mut orders: UnboundedReceiver<Order>) -> Result<Exit> {
        while let Some(order) = orders.recv().await {
            self.send(Down::Order(order));
        }
        std::future::pending().await
    }

    /// Deals with the node's messages in order. `commit` is the one that the node is to work on.
    async fn handle_messages(
        &self,
        mut messages: UnboundedReceiver<Up>,
        commit: &str,
    ) -> Result<Exit> {
        let team = &self.shared.team;
        let mut transcript = Log::open(&team.transcript(&self.agent))?;
        let bundle_file = NamedTempFile::new_in(team.root())?.into_temp_path();

        while let Some(message) = messages.recv().await {
            match message {
                Up::Needs(node_has) => self.send_bundle(commit, &node_has, &bundle_file).await?,
                Up::Checkpoint { records, bundle } => {
                    // The files go first, so that no record claims a change that is not here.
                    if let Some(bundle) = bundle {
                        self.shared.post.take_file(bundle, &bundle_file).await?;
                        self.worktree.take_checkpoint(&bundle_file).await?;
                    }
                    append_all(&mut transcript, &records)?;
                }
                Up::Frame(frame) => self.pass_on(frame),
                Up::AttemptEnded {
                    attempt_id,
                    outcome,
                } => self.report(Input::CallEnded {
                    agent: self.agent.clone(),
                    attempt_id,
                    outcome,
                }),
                Up::OverMemory(bytes) => self.report(Input::OverMemory {
                    agent: self.agent.clone(),
                    pid: REMOTE_PID,
                    bytes,
                }),
                Up::Unfit(cause) => return self.give_up(cause).await,
                Up::Exited(exit) => return Ok(exit),
            }
        }
        Ok(Exit::Code(0))
    }

    async fn send_bundle(&self, commit: &str, node_has: &[String], file: &Path) -> Result<()> {
        let git = Git::at(&self.shared.workspace).with_notes_in(self.shared.team.running_gits());
        workspace::bundle(&git, commit, node_has, file).await?;

        let object = self.shared.post.put_file(file).await?;
        self.send(Down::Bundle(object));
        Ok(())
    }

    /// Never returns: the machine ends the task, and with it this session.
    async fn give_up(&self, cause: String) -> Result<Exit> {
        let agent = self.agent.clone();
        self.report(Input::Unfit { agent, cause });
        std::future::pending().await
    }

    /// Voids the ticket, and tells the node, if there is one, to end its worker.
    async fn close(&self) {
        self.shared.tickets.void(self.id);
        let had_node = lock(&self.shared.wires).remove(&self.agent).is_some();
        if !had_node {
            return;
        }

        let post = &self.shared.post;
        let farewell = async {
            let cut = post.cut(self.id).await;
            post.sender(self.id, Side::Team).send(&Down::End).await?;
            cut
        };
        // A node that does not hear this ends its worker when the pings stop.
        let outcome = tokio::time::timeout(FAREWELL_TIMEOUT, farewell).await;
        debug!(agent = %self.agent, ?outcome, "told a node that its session is over");
    }

    fn send(&self, message: Down) {
        self.shared.send_to_node(&self.agent, message);
    }

    fn report(&self, input: Input) {
        self.shared.notifier.input(input);
    }

    fn pass_on(&self, frame: Frame) {
        self.report(Input::Frame {
            agent: self.agent.clone(),
            connection: self.connection,
            frame,
        });
    }
}

fn append_all(transcript: &mut Log, records: &[Record]) -> store::Result<()> {
    for record in records {
        transcript.stage(record)?;
    }
    transcript.flush()
}
