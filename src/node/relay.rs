//! One task on a node: between its worker and its team. The node decides nothing; it keeps the team's copy
//! of the transcript and the files current, and makes the model calls that the team has admitted.

use std::cell::{Cell, RefCell};

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::sync::watch;

use super::Node;
use super::checkout::{Checkout, Mirror};
use crate::gateway::Route;
use crate::model::Draft;
use crate::os::command::ProcessOwner;
use crate::os::socket::{self, Lines};
use crate::os::{duplex, output, tree};
use crate::protocol::{Exit, Frame, HeldConversation, Order, Policy, Record, Request, WorkerSetup};
use crate::remote::{Broker, Down, Id, Post, Side, Ticket, Up, Welcome};
use crate::store::{self, Log, Reader, TeamDir};
use crate::worker::Launcher;
use crate::workspace::{Access, CheckoutPaths, Shell};

const BETWEEN_WEIGHINGS: Duration = Duration::from_millis(200);

struct Relay<'a> {
    node: &'a Node,
    post: Post,
    files: TeamDir,
    up: UnboundedSender<Up>,
    /// Until there is a worker, the node answers the team's pings.
    has_worker: Cell<bool>,
    /// The model call that the worker waits for.
    call: RefCell<Option<(Arc<Route>, HeldConversation)>>,
}

pub async fn serve(
    node: Rc<Node>,
    broker: Broker,
    ticket: Ticket,
    mut leaving: watch::Receiver<()>,
) {
    let files = TeamDir::new(
        node.name.clone(),
        node.folder
            .join(format!("task-{}-{}", std::process::id(), ticket.id)),
    );
    let Ok(post) = broker
        .post(ticket.team)
        .await
        .inspect_err(|error| output::warn(format!("{error:#}")))
    else {
        return;
    };
    let (up, mut ups) = unbounded_channel();
    let (sender, relay) = (
        post.sender(ticket.id, Side::Node),
        Relay {
            node: &node,
            post,
            files,
            up,
            has_worker: false.into(),
            call: None.into(),
        },
    );
    let exit = tokio::select! {
        exit = Box::pin(relay.run(&ticket)) => exit.unwrap_or_else(|error| Some(Exit::Lost(format!("{}: {error:#}", node.name)))),
        failed = sender.send_all(&mut ups) => failed.err().map(|error| Exit::Lost(format!("{}: {error:#}", node.name))),
        _ = leaving.changed() => Some(Exit::HandedBack(node.name.clone())),
    };
    let root = relay.files.root().to_owned();
    let _ = tokio::task::spawn_blocking(move || {
        tree::sweep(&[tree::mark(&root, None)]);
        store::remove_tree(&root)
    })
    .await;
    if let Some(mut exit) = exit {
        // In a shutdown, the worker's signal may come before the node's.
        if exit.is_deliberate()
            && tokio::time::timeout(Duration::from_secs(1), leaving.changed())
                .await
                .is_ok()
        {
            exit = Exit::HandedBack(node.name.clone());
        }
        output::warn(format!("a task {exit}"));
        let _ = tokio::time::timeout(Duration::from_secs(1), sender.send(&Up::Exited(exit))).await;
    }
}

impl Relay<'_> {
    /// `None` if the team has ended it.
    async fn run(&self, ticket: &Ticket) -> Result<Option<Exit>> {
        let mut receiver = self.post.receiver(ticket.id, Side::Team).await?;
        let ((orders, for_worker), (others, mut heard)) =
            (unbounded_channel(), unbounded_channel());
        // By then the team has given the task to another node, or is down.
        let silence = Duration::from_millis(ticket.heartbeat_timeout).saturating_mul(2);
        let listen = async {
            loop {
                match tokio::time::timeout(silence, receiver.next())
                    .await
                    .context("its team has gone silent")??
                {
                    Down::End => return Ok(None),
                    Down::Order(Order::Ping) if !self.has_worker.get() => {
                        self.tell(Up::Frame(Frame::Pong))
                    }
                    Down::Order(order) => drop(orders.send(order)),
                    other => drop(others.send(other)),
                }
            }
        };
        let work = async {
            let Some(Down::Welcome(mut welcome)) = heard.recv().await else {
                bail!("the team sent no task")
            };
            output::note(&format!(
                "Running {}",
                welcome.spec.name.at(&welcome.setup.team)
            ));
            match self.prepare(ticket.team, &mut welcome, &mut heard).await? {
                Ok(checkout) => self
                    .supervise(*welcome, checkout, for_worker, heard)
                    .await
                    .map(Some),
                Err(cause) => {
                    self.tell(Up::Unfit(format!(
                        "on the node {}: {cause:#}",
                        self.node.name
                    )));
                    std::future::pending().await
                }
            }
        };
        tokio::select! {
                   ended = listen => ended,
        exit = work => exit,
        () = self.post.broker.until_absent(ticket.coordinator) => bail!("its coordinator is gone"),
               }
    }

    /// The inner error is one that trying again would meet again.
    async fn prepare(
        &self,
        team: Id,
        welcome: &mut Welcome,
        heard: &mut UnboundedReceiver<Down>,
    ) -> Result<Result<Checkout>> {
        let (Self { node, files, .. }, shared) =
            (self, self.node.folder.join(format!("team-{team}")));
        files.create()?;
        store::create_private(&shared.join("cache"))?;
        std::os::unix::fs::symlink(shared.join("cache"), files.cache())?;
        let fetching = node.fetching.lock().await;
        let mirror = Mirror::open(&shared).await?;
        if let Some(has) = mirror.lacking(&welcome.origin.latest).await? {
            self.tell(Up::Needs(has));
            let Some(Down::Bundle(bundle)) = heard.recv().await else {
                bail!("the team sent no repository")
            };
            self.post.take_file(bundle, &files.log("bundle")).await?;
            mirror.take(&files.log("bundle")).await?;
        }
        drop(fetching);
        let checkout = Checkout::create(files.root(), &mirror, &welcome.origin).await?;
        let mut transcript = Log::open(&files.transcript(&welcome.spec.name))?;
        std::mem::take(&mut welcome.transcript)
            .iter()
            .try_for_each(|record| transcript.append(record))?;
        welcome
            .memory
            .iter()
            .try_for_each(|memory| store::replace(&files.memory(), memory.as_bytes()))?;

        let (own, setup) = (
            node.settings.policy(Some(welcome.setup.policy.permission)),
            &mut welcome.setup,
        );
        let allow_network = own.allow_network
            && (setup.policy.allow_network
                || setup.policy.permission == crate::protocol::Permission::Full);
        setup.policy = Policy {
            allow_network,
            deny: [&own.deny[..], &setup.policy.deny].concat(),
            ..own
        };
        (setup.team_dir, setup.workspace, setup.name) = (
            files.root().to_owned(),
            checkout.workspace.clone(),
            welcome.spec.name.clone(),
        );
        Ok(self.set_up(setup).await.map(|()| checkout))
    }

    /// Runs `[worktree] setup`, with the network only if this node allows that.
    async fn set_up(&self, setup: &WorkerSetup) -> Result<()> {
        let Some(command) = &setup.worktree_setup.setup else {
            return Ok(());
        };
        let access = Access::new(
            self.files.clone(),
            &setup.workspace,
            &setup.name,
            CheckoutPaths::shared(&setup.workspace),
            self.node.settings.policy(None),
        );
        let shell = Shell::new(ProcessOwner {
            mark: tree::mark(self.files.root(), None),
            secrets: self.node.secrets.clone(),
        });
        let checked = shell.check(command, &access.unasked()).await;
        shell.end_all().await;
        checked.map(drop).map_err(|failure| {
            anyhow!(
                "the setup command `{command}` {}:\n{}",
                failure.how,
                failure.output
            )
        })
    }

    async fn supervise(
        &self,
        welcome: Welcome,
        checkout: Checkout,
        orders: UnboundedReceiver<Order>,
        heard: UnboundedReceiver<Down>,
    ) -> Result<Exit> {
        let mut transcript = Reader::new(self.files.transcript(&welcome.spec.name));
        transcript.read(|_: serde::de::IgnoredAny| {})?;
        let launcher = Launcher::start(self.files.clone(), self.node.secrets.clone())?;
        let (child, link) = launcher.launch(welcome.spec.clone()).await?;
        let ((reader, mut writer), (said, frames)) = (duplex::split(link)?, unbounded_channel());
        socket::write_line(&mut writer, &Order::Setup(welcome.setup.clone().into())).await?;
        self.has_worker.set(true);
        let listen = async {
            let mut lines = Lines::new(reader);
            while let Ok(Some(frame)) = lines.next().await {
                match frame {
                    // It must not wait behind a checkpoint.
                    Frame::Pong => self.tell(Up::Frame(frame)),
                    _ => drop(said.send(frame)),
                }
            }
        };
        tokio::select! {
            () = listen => {}
            _ = socket::write_lines(writer, orders) => {}
            failed = self.report(&welcome, frames, transcript, checkout) => failed?,
            () = self.make_calls(&welcome.spec, heard) => {}
            () = self.weigh(child.pid(), welcome.max_memory) => {}
        }
        Ok(child.end().await)
    }

    /// Whatever the worker says, the team first gets all that led up to it.
    async fn report(
        &self,
        welcome: &Welcome,
        mut frames: UnboundedReceiver<Frame>,
        mut transcript: Reader,
        mut checkout: Checkout,
    ) -> Result<()> {
        let mut may_have_written = false;
        while let Some(mut frame) = frames.recv().await {
            let mut records = Vec::new();
            transcript.read(|record| records.push(record))?;
            let is_last = matches!(
                frame,
                Frame::Ask {
                    request: Request::Complete(_) | Request::Fail(_),
                    ..
                }
            );
            may_have_written |= records
                .iter()
                .any(|record| matches!(record, Record::ToolStarted { .. }));
            let is_due = is_last
                || may_have_written
                    && records
                        .iter()
                        .any(|record| matches!(record, Record::ToolResult { .. }));
            let file = self.files.log("bundle");
            let bundle = if is_due
                && checkout
                    .checkpoint(&file, |text| self.tell(Up::Frame(Frame::Warning(text))))
                    .await?
            {
                Some(self.post.put_file(&file).await?)
            } else {
                None
            };
            if bundle.is_some() || !records.is_empty() {
                self.tell(Up::Checkpoint { records, bundle });
            }
            if let Frame::Call {
                id,
                position,
                delta,
            } = frame
            {
                let route = self
                    .node
                    .routes
                    .borrow_mut()
                    .to(welcome.model.as_ref(), &Default::default());
                let Ok(route) = route.inspect_err(|refusal| {
                    self.tell(Up::Unfit(format!(
                        "on the node {}: {refusal}",
                        self.node.name
                    )))
                }) else {
                    continue;
                };
                let earlier = self.call.take().map(|(_, held)| held);
                let held = HeldConversation::updated(earlier, position, delta)
                    .context("the worker continued a conversation that it never sent")?;
                frame = Frame::Ask {
                    id,
                    request: Request::Call(held.handle()),
                };
                self.call.replace(Some((route, held)));
            }
            self.tell(Up::Frame(frame));
        }
        Ok(())
    }

    async fn make_calls(
        &self,
        spec: &crate::protocol::AgentSpec,
        mut heard: UnboundedReceiver<Down>,
    ) {
        while let Some(Down::Send {
            flight,
            cap,
            attempt,
        }) = heard.recv().await
        {
            let encoded = self.call.borrow().as_ref().map(|(route, held)| {
                let draft = Draft::new(
                    &route.target,
                    &spec.name,
                    held.conversation(),
                    spec.profile.effort.as_deref(),
                );
                (route.clone(), draft)
            });
            let Some((route, draft)) = encoded else {
                continue;
            };
            let outcome = self
                .node
                .client
                .call(&route.target, &draft, cap, attempt, |_| {})
                .await;
            self.tell(Up::Landed { flight, outcome });
        }
    }

    async fn weigh(&self, pid: u32, limit: Option<u64>) {
        while let Some(limit) = limit {
            tokio::time::sleep(BETWEEN_WEIGHINGS).await;
            tree::memory_above(&[pid], limit)
                .into_iter()
                .for_each(|bytes| self.tell(Up::OverMemory(bytes)));
        }
        std::future::pending().await
    }

    fn tell(&self, up: Up) {
        let _ = self.up.send(up);
    }
}
