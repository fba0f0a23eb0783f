//! The life of a coordinator: setting up, the loop, and shutting down.
//!
//! A first start and a recovery are the same code, since both begin from what the files hold.

use std::collections::VecDeque;
use std::pin::pin;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::sync::watch;
use tokio::time::Instant;
use tracing::debug;

use super::connections::{CLOSING, OPENING, PREFACE};
use super::remote::Nodes;
use super::session::{Session, SessionSetup};
use super::{
    Connections, ControlSocket, Driver, Finished, Journal, Launch, Mailboxes, ModelCalls, Notice,
    Notifier, Observer, OperationLink, Operations, Services, Steps, Until, Workers,
};
use crate::coordinator::machine::{Input, Machine, Requester, TeamContext};
use crate::os::command::ProcessOwner;
use crate::os::process::{self, StopSignal};
use crate::os::{output, tree};
use crate::protocol::{Name, Permission, Request};
use crate::store::{Syncer, TeamDir};
use crate::workspace::{Access, CheckoutPaths, TeamSandbox, tidy_up};

/// Runs a team until it stops. When `leave` ends, the team stops as it does at a signal.
pub async fn run(
    mut launch: Launch,
    observer: &mut dyn Observer,
    leave: impl Future<Output = ()>,
) -> Result<Finished> {
    let signal = process::stop_signal().context("cannot catch signals")?;
    let interruption = async {
        tokio::select! {
            signal = signal => Some(signal),
            () = leave => None,
        }
    };

    process::raise_open_files_limit();
    if launch.state.coordinator.is_some() {
        debug!("the last coordinator died; ending whatever outlived it");
        sweep_team(&launch.context.team).await?;
    }

    let sandbox = TeamSandbox::set_up(Some(&launch.context.team.overlays())).await;
    launch.context.namespaces = sandbox.namespaces();
    let has_sandbox = launch.settings.permission_mode < Permission::Full;
    let warning = if has_sandbox {
        sandbox.shortfall.clone()
    } else {
        None
    };

    let first_requests = first_requests(&mut launch);
    let until = launch.until;
    let syncer = Syncer::start()?;
    let (notifier, notices) = Notifier::channel();
    let mut driver = Driver::new(launch, observer, notifier, &syncer).await?;

    let outcome = async {
        driver.start(warning, first_requests).await?;
        let event_loop = EventLoop::new(&mut driver, until);
        event_loop.until_stopped(notices, interruption).await
    };
    let outcome = outcome.await;

    let finished = driver.shut_down(outcome).await;
    syncer.finish();
    finished
}

/// Takes out of a launch what is to be asked before anything else, in order.
fn first_requests(launch: &mut Launch) -> Vec<(Requester, Request)> {
    let mut requests = Vec::new();
    for request in launch.preface.drain(..) {
        requests.push((PREFACE, request));
    }
    if !launch.starts_paused && launch.until != Until::Answered {
        requests.push((PREFACE, Request::Activate));
    }
    if let Some(request) = launch.opening.take() {
        requests.push((OPENING, request));
    }
    requests
}

/// What the team's own hooks need, if it has any.
fn session_setup(machine: &Machine, link: OperationLink) -> Option<SessionSetup> {
    let TeamContext {
        team,
        workspace,
        conventions,
        session_id,
        ..
    } = machine.context();
    let mut hooks = conventions.hooks.clone();
    hooks.retain(|hook| hook.event.is_of_team());
    if hooks.is_empty() {
        return None;
    }

    let user = Name::user();
    let paths = CheckoutPaths::shared(workspace);
    Some(SessionSetup {
        hooks,
        id: session_id.clone(),
        is_resumed: !machine.state().tasks.is_empty(),
        access: Access::new(team.clone(), workspace, &user, paths, machine.policy(None)),
        owner: ProcessOwner {
            mark: tree::mark(team.root(), Some(&user)),
            secrets: machine.catalog().secret_variables(),
        },
        link,
    })
}

/// Ends every process that carries the team's mark.
async fn sweep_team(team: &TeamDir) -> Result<()> {
    let mark = tree::mark(team.root(), None);
    tokio::task::spawn_blocking(move || tree::sweep(&[mark])).await?;
    Ok(())
}

impl<'a> Driver<'a> {
    async fn new(
        launch: Launch,
        observer: &'a mut dyn Observer,
        notifier: Notifier,
        syncer: &Syncer,
    ) -> Result<Self> {
        let team = launch.context.team.clone();
        let workspace = launch.context.workspace.clone();
        let settings = launch.settings;
        let catalog = launch.routes.catalog();

        let mut nodes = None;
        if let Some(url) = &settings.nats
            && launch.until != Until::Answered
        {
            let connecting = Nodes::connect(url, &team, &workspace, &settings, notifier.clone());
            nodes = Some(connecting.await?);
        }

        let (session_context, awaited_context) = watch::channel(None);
        let mut roots = vec![workspace.clone()];
        roots.extend(
            settings
                .allow_write
                .iter()
                .filter(|path| path.is_dir())
                .cloned(),
        );
        let services = Services::start(
            launch.servers,
            roots,
            &team,
            catalog,
            awaited_context,
            &notifier,
        );
        let journal = Journal::open(&team, syncer.handle())?;
        let workers = Workers::start(&team, &settings, catalog, nodes, notifier.clone())?;
        let connections = Connections::default();
        let control_socket =
            ControlSocket::listen(&team, connections.ids().clone(), notifier.clone())?;

        let steps = Steps::new(
            team.clone(),
            workspace.clone(),
            settings.max_undo_size,
            notifier.clone(),
        );

        let seed = fastrand::u64(..);
        let machine = Machine::new(launch.state, settings, launch.context, launch.routes, seed);
        let link = OperationLink::new(notifier.clone(), connections.ids().clone(), None);
        let mut session = None;
        if launch.until != Until::Answered
            && let Some(setup) = session_setup(&machine, link)
        {
            session = Some(Session::start(setup, session_context)?);
        }

        Ok(Self {
            machine,
            session,
            inputs: VecDeque::new(),
            epoch: Instant::now(),
            observer,
            journal,
            mailboxes: Mailboxes::new(team.clone(), syncer.handle(), notifier.clone()),
            workers,
            calls: ModelCalls::new(notifier.clone()),
            services,
            operations: Operations::default(),
            steps,
            connections,
            control_socket,
            team,
            workspace,
            notifier,
        })
    }

    /// Gives the machine the mail that waits, any warning, and the host's first requests.
    async fn start(
        &mut self,
        warning: Option<String>,
        requests: Vec<(Requester, Request)>,
    ) -> Result<()> {
        let mail = self.mailboxes.load(&mut self.inputs).await?;
        let pid = std::process::id();
        self.feed(Input::Start { pid, mail })?;
        if let Some(warning) = warning {
            self.feed(Input::Warning(warning))?;
        }

        for (requester, request) in requests {
            self.feed(Input::Command { requester, request })?;
        }
        Ok(())
    }

    /// Ends all that the driver has started, and turns the loop's outcome into the run's.
    async fn shut_down(self, outcome: Result<Option<StopSignal>>) -> Result<Finished> {
        let host_answers = self.connections.close();
        self.workers.stop().await;
        drop(self.steps);
        if let Some(session) = self.session {
            session.end().await;
        }

        // After an orderly stop, only an MCP server can have left processes behind.
        let had_servers = self.services.stop().await;
        if had_servers || outcome.is_err() {
            sweep_team(&self.team).await?;
        }
        if let Err(error) = tidy_up(&self.team, &self.workspace).await {
            output::warn(error);
        }
        self.control_socket.close().await;

        debug!(failed = outcome.is_err(), "the coordinator has stopped");
        Ok(Finished {
            signal: outcome?,
            state: self.machine.into_state(),
            opening: host_answers.opening,
            closing: host_answers.closing,
        })
    }
}

/// The driver's loop, which also decides when the coordinator's work is done.
struct EventLoop<'d, 'a> {
    driver: &'d mut Driver<'a>,
    until: Until,
    stage: LoopStage,
    /// Whether the observer has been told that the team is ready.
    is_ready: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum LoopStage {
    Serving,
    /// No task is left, and the observer's closing request is under way.
    Closing,
    Stopping,
}

impl<'d, 'a> EventLoop<'d, 'a> {
    fn new(driver: &'d mut Driver<'a>, until: Until) -> Self {
        Self {
            driver,
            until,
            stage: LoopStage::Serving,
            is_ready: false,
        }
    }

    /// Takes notices until the team has stopped, and returns the signal that stopped it, if any.
    async fn until_stopped(
        mut self,
        mut notices: UnboundedReceiver<Notice>,
        interruption: impl Future<Output = Option<StopSignal>>,
    ) -> Result<Option<StopSignal>> {
        let mut interruption = pin!(interruption);
        let mut timer = pin!(tokio::time::sleep_until(self.driver.epoch));
        let mut stop_signal = None;

        loop {
            self.advance()?;
            if self.driver.machine.has_stopped() && !self.has_work_in_flight() {
                return Ok(stop_signal);
            }

            // To set a timer costs more than to compare, and the deadline seldom changes.
            let deadline = self.deadline();
            if let Some(deadline) = deadline
                && deadline != timer.deadline()
            {
                timer.as_mut().reset(deadline);
            }

            tokio::select! {
                // A flood of notices must hold up neither a stop nor a deadline.
                biased;
                signal = &mut interruption, if self.stage != LoopStage::Stopping => {
                    debug!("stopping, because a signal has come or the host has left");
                    stop_signal = signal;
                    self.stop()?;
                }
                () = &mut timer, if deadline.is_some() => {
                    self.driver.control_socket.keep_listening();
                    self.driver.feed(Input::Tick)?;
                }
                Some(notice) = notices.recv() => self.driver.handle_notice(notice)?,
            }
        }
    }

    /// Moves on to the next stage, if the time for it has come.
    fn advance(&mut self) -> Result<()> {
        // A client can stop the machine too, and no operation may outlast that.
        if self.driver.machine.is_stopping() {
            self.stage = LoopStage::Stopping;
            self.driver.operations.cancel_all();
        }

        if self.stage == LoopStage::Serving
            && !self.is_host_answered()
            && self.has_run_out_of_work()
        {
            self.close()?;
        }
        if self.stage != LoopStage::Stopping && self.is_host_answered() {
            debug!("stopping, because the host has its answer");
            self.stop()?;
        }

        if !self.is_ready && self.stage != LoopStage::Stopping && self.driver.machine.is_ready() {
            self.is_ready = true;
            self.driver.observer.ready(self.driver.machine.state())?;
        }
        Ok(())
    }

    /// Whether the host has an answer after which nothing is left to do.
    fn is_host_answered(&self) -> bool {
        let answers = self.driver.connections.host_answers();
        let opening_ends_run = match answers.opening {
            Some(Ok(_)) => self.until == Until::Answered,
            Some(Err(_)) => true,
            None => false,
        };
        opening_ends_run || answers.closing.is_some()
    }

    fn has_run_out_of_work(&self) -> bool {
        self.until == Until::Idle && self.driver.machine.is_idle() && !self.has_work_in_flight()
    }

    /// Whether another thread is doing something that the machine does not know to wait for.
    fn has_work_in_flight(&self) -> bool {
        self.driver.operations.is_busy() || self.driver.mailboxes.is_busy()
    }

    /// Makes the observer's closing request, or stops if it has none.
    fn close(&mut self) -> Result<()> {
        let state = self.driver.machine.state();
        let Some(request) = self.driver.observer.closing_request(state) else {
            debug!("stopping, because no task is left");
            return self.stop();
        };

        debug!("no task is left; making the closing request");
        self.stage = LoopStage::Closing;
        self.driver.feed(Input::Pause)?;
        self.driver.feed(Input::Command {
            requester: CLOSING,
            request,
        })
    }

    fn stop(&mut self) -> Result<()> {
        self.stage = LoopStage::Stopping;
        self.driver.operations.cancel_all();
        self.driver.feed(Input::Stop)
    }

    /// When the machine next wants an [`Input::Tick`].
    fn deadline(&self) -> Option<Instant> {
        let since_epoch = self.driver.machine.deadline()?;
        Some(self.driver.epoch + Duration::from_millis(since_epoch))
    }
}
