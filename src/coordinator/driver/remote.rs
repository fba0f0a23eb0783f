//! Workers on nodes. To the machine each is a process like any other, with a slower link.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;
use futures_util::StreamExt;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::sync::oneshot;

use super::{Input, Reporter};
use crate::config::Settings;
use crate::os::git::Git;
use crate::protocol::{AgentSpec, Exit, Frame, Name, Order, WorkerSetup};
use crate::remote::{self, Claim, Down, Id, Post, Side, Ticket, Up, Welcome};
use crate::store::{self, Log, Mailbox, Reader, TeamDir};
use crate::workspace::{self, Worktree};

/// How long a ticket may lie before the user is told that no node is there.
const PATIENCE: Duration = Duration::from_secs(2);

pub struct Nodes {
    post: Post,
    /// Nodes end their workers once nobody answers to it.
    id: Id,
    team: TeamDir,
    workspace: PathBuf,
    settings: Settings,
    reporter: Reporter,
    /// The tickets that no node has claimed.
    waiting: RefCell<HashMap<Id, oneshot::Sender<Name>>>,
    /// The sessions that a node has, by agent.
    wires: RefCell<HashMap<Name, UnboundedSender<Down>>>,
    has_warned: Cell<bool>,
}

impl Nodes {
    /// `None` for a team without `--nats`.
    pub async fn connect(
        team: &TeamDir,
        workspace: PathBuf,
        settings: &Settings,
        reporter: Reporter,
    ) -> Result<Option<Rc<Self>>> {
        let Some(url) = &settings.nats else {
            return Ok(None);
        };
        let post = remote::register(team, url).await?;
        let mut claims = post.broker.claims(post.team).await?;
        let (id, (waiting, wires, has_warned)) = (Id::random(), Default::default());
        tokio::task::spawn_local(post.broker.answer_roll_calls(Some(id)).await?);
        let nodes = Rc::new(Self {
            post,
            id,
            team: team.clone(),
            workspace,
            settings: settings.clone(),
            reporter,
            waiting,
            wires,
            has_warned,
        });
        let own = nodes.clone();
        tokio::task::spawn_local(async move {
            while let Some(message) = claims.next().await {
                if let Ok(claim) = serde_json::from_slice(&message.payload)
                    && let Some(verdict) = own.judge(claim)
                {
                    own.post.broker.reply(&message, verdict).await;
                }
            }
        });
        Ok(Some(nodes))
    }

    /// The first claim wins. `None` leaves the ticket for another node.
    fn judge(
        &self,
        Claim {
            ticket,
            node,
            version,
        }: Claim,
    ) -> Option<bool> {
        if version != remote::VERSION {
            self.warn(format!(
                "the node {node} gets no tasks: it is swarm {version}, and this is {}",
                remote::VERSION
            ));
            return None;
        }
        Some(
            self.waiting
                .borrow_mut()
                .remove(&ticket)
                .is_some_and(|claimed| claimed.send(node).is_ok()),
        )
    }

    /// Lets the agent's node make one attempt of its call.
    pub fn send(&self, agent: &Name, flight: u64, cap: u64, attempt: u32) {
        let _ = self.wires.borrow().get(agent).map(|wire| {
            wire.send(Down::Send {
                flight,
                cap,
                attempt,
            })
        });
    }

    /// One session, from its ticket to its end. Nothing of it is heard after this returns.
    pub async fn attend(
        &self,
        spec: AgentSpec,
        setup: WorkerSetup,
        connection: u64,
        orders: UnboundedReceiver<Order>,
        end: oneshot::Receiver<bool>,
    ) -> Exit {
        let (agent, id) = (spec.name.clone(), Id::random());
        let session = Session {
            nodes: self,
            id,
            worktree: Worktree::of(&self.team, &self.workspace, &agent),
            agent: agent.clone(),
            connection,
        };
        // Not cut short, since git would be left at work beside the task's wrap-up.
        let welcome = session.welcome(spec, setup).await;
        let run = async {
            match welcome {
                Ok(welcome) => session.run(welcome, orders).await,
                Err(error) => {
                    session
                        .give_up(format!("its checkout could not be made: {error:#}"))
                        .await
                }
            }
        };
        let exit = tokio::select! {
            exit = run => exit.unwrap_or_else(|error| Exit::Lost(format!("{error:#}"))),
            _ = end => Exit::Code(0),
        };
        self.waiting.borrow_mut().remove(&id);
        if self.wires.borrow_mut().remove(&agent).is_some() {
            // A node that does not hear this ends the worker when the pings stop.
            let farewell = async {
                self.post
                    .cut(id)
                    .await
                    .and(self.post.sender(id, Side::Team).send(&Down::End).await)
            };
            let _ = tokio::time::timeout(Duration::from_secs(1), farewell).await;
        }
        exit
    }

    pub async fn close(&self) {
        let _ = tokio::time::timeout(
            Duration::from_secs(1),
            self.post.broker.withdraw(self.post.team),
        )
        .await;
    }

    fn warn(&self, text: String) {
        self.reporter.input(Input::Warning(text));
    }
}

struct Session<'a> {
    nodes: &'a Nodes,
    id: Id,
    agent: Name,
    connection: u64,
    worktree: Worktree,
}

impl Session<'_> {
    async fn welcome(&self, spec: AgentSpec, setup: WorkerSetup) -> Result<Welcome> {
        let Nodes { team, settings, .. } = self.nodes;
        store::write_json(&team.meta(&spec.name), &spec)?;
        Mailbox::new(team, &spec.name).create()?;
        let origin = self
            .worktree
            .origin(spec.profile.options.base.as_deref(), |text| {
                self.nodes.warn(text)
            })
            .await?;
        let (model, memory) = (
            spec.model.clone().or(settings.model.clone()),
            store::read_text(&team.memory(), 1 << 20)?,
        );
        Ok(Welcome {
            spec,
            setup,
            model,
            max_memory: settings.max_memory,
            origin,
            transcript: Vec::new(),
            memory,
        })
    }

    async fn run(
        &self,
        mut welcome: Welcome,
        mut orders: UnboundedReceiver<Order>,
    ) -> Result<Exit> {
        let (
            Nodes {
                post,
                team,
                reporter,
                ..
            },
            agent,
        ) = (self.nodes, &self.agent);
        let node = self.find_a_node().await?;
        Reader::new(team.transcript(agent)).read(|record| welcome.transcript.push(record))?;
        let (commit, (down, mut downs), (up, mut ups)) = (
            welcome.origin.latest.clone(),
            unbounded_channel(),
            unbounded_channel(),
        );
        let _ = down.send(Down::Welcome(welcome.into()));
        self.nodes
            .wires
            .borrow_mut()
            .insert(agent.clone(), down.clone());
        reporter.input(Input::Launched {
            agent: agent.clone(),
            pid: 0,
            node: Some(node),
        });
        let (sender, mut receiver) = (
            post.sender(self.id, Side::Team),
            post.receiver(self.id, Side::Node).await?,
        );
        let listen = async {
            loop {
                match receiver.next().await? {
                    // It must not wait behind a checkpoint.
                    Up::Frame(Frame::Pong) => self.pass_on(Frame::Pong),
                    other => drop(up.send(other)),
                }
            }
        };
        let obey = async {
            while let Some(order) = orders.recv().await {
                let _ = down.send(Down::Order(order));
            }
            std::future::pending().await
        };
        tokio::select! {
            exit = self.hear(&mut ups, &down, &commit) => exit,
            failed = listen => failed,
            failed = sender.send_all(&mut downs) => failed.map(|()| Exit::Code(0)),
            never = obey => never,
        }
    }

    async fn find_a_node(&self) -> Result<Name> {
        let (
            Nodes {
                post,
                settings,
                has_warned,
                ..
            },
            (claimed, mut claim),
        ) = (self.nodes, oneshot::channel());
        self.nodes.waiting.borrow_mut().insert(self.id, claimed);
        let ticket = Ticket {
            team: post.team,
            coordinator: self.nodes.id,
            id: self.id,
            heartbeat_timeout: settings.heartbeat_timeout,
        };
        let mut offer = std::pin::pin!(post.broker.offer(&ticket));
        if let Ok(offered) = tokio::time::timeout(PATIENCE, &mut offer).await {
            offered?;
        } else {
            if !has_warned.replace(true) {
                self.nodes
                    .warn("the NATS server does not answer, so remote tasks wait".into());
            }
            offer.await?;
        }
        if let Ok(node) = tokio::time::timeout(PATIENCE, &mut claim).await {
            has_warned.set(false);
            return Ok(node?);
        }
        if !has_warned.get() && !post.broker.has_nodes().await && !has_warned.replace(true) {
            self.nodes
                .warn("no node is listening, so remote tasks wait; start one with `swarm node --nats URL`".into());
        }
        Ok(claim.await?)
    }

    async fn hear(
        &self,
        ups: &mut UnboundedReceiver<Up>,
        down: &UnboundedSender<Down>,
        commit: &str,
    ) -> Result<Exit> {
        let (
            Nodes {
                post,
                team,
                workspace,
                reporter,
                ..
            },
            agent,
        ) = (self.nodes, self.agent.clone());
        let (mut transcript, file) = (
            Log::open(&team.transcript(&agent))?,
            tempfile::NamedTempFile::new_in(team.root())?.into_temp_path(),
        );
        while let Some(up) = ups.recv().await {
            match up {
                Up::Needs(has) => {
                    workspace::bundle(&Git::at(workspace), commit, &has, &file).await?;
                    let _ = down.send(Down::Bundle(post.put_file(&file).await?));
                }
                // The files go first: a record must never claim a change that is not here.
                Up::Checkpoint { records, bundle } => {
                    if let Some(bundle) = bundle {
                        post.take_file(bundle, &file).await?;
                        self.worktree.take_checkpoint(&file).await?;
                    }
                    records
                        .iter()
                        .try_for_each(|record| transcript.stage(record))?;
                    transcript.flush()?;
                }
                Up::Frame(frame) => self.pass_on(frame),
                Up::Landed { flight, outcome } => {
                    _ = reporter.input(Input::CallEnded {
                        agent: agent.clone(),
                        attempt_id: flight,
                        outcome,
                    })
                }
                Up::OverMemory(bytes) => {
                    _ = reporter.input(Input::OverMemory {
                        agent: agent.clone(),
                        pid: 0,
                        bytes,
                    })
                }
                Up::Unfit(cause) => return self.give_up(cause).await,
                Up::Exited(exit) => return Ok(exit),
            }
        }
        Ok(Exit::Code(0))
    }

    /// The machine ends the task, and with it this session.
    async fn give_up(&self, cause: String) -> Result<Exit> {
        self.nodes.reporter.input(Input::Unfit {
            agent: self.agent.clone(),
            cause,
        });
        std::future::pending().await
    }

    fn pass_on(&self, frame: Frame) {
        self.nodes.reporter.input(Input::Frame {
            agent: self.agent.clone(),
            connection: self.connection,
            frame,
        });
    }
}
