//! The life of a coordinator: setting up, running the loop, and shutting down.
//!
//! A first start and a recovery are the same code, since both begin from what the files hold.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tokio::sync::watch;
use tokio::time::Instant;
use tracing::debug;

use super::connections::{OPENING, PREFACE};
use super::event_loop::EventLoop;
use super::remote::Nodes;
use super::session::{Session, SessionSetup};
use super::{
    CacheKeeper, Connections, ControlSocket, Driver, Finished, Journal, Launch, Mailboxes,
    ModelCalls, Notifier, Observer, OperationLink, Operations, Services, Steps, Until, Workers,
};
use crate::config::Settings;
use crate::coordinator::machine::{Input, Machine, Requester, TeamContext};
use crate::os::command::ProcessOwner;
use crate::os::process::{self, StopSignal};
use crate::os::thread::offload;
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

/// The workspace, and then the other folders in which agents may write.
fn working_folders(workspace: &Path, settings: &Settings) -> Vec<PathBuf> {
    let mut folders = vec![workspace.to_owned()];
    for path in &settings.allow_write {
        if path.is_dir() {
            folders.push(path.clone());
        }
    }
    folders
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
    offload(move || tree::sweep(&[mark])).await?;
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
        let services = Services::start(
            launch.servers,
            working_folders(&workspace, &settings),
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
            cache_keeper: CacheKeeper::new(&team),
            mailboxes: Mailboxes::new(team.clone(), syncer.handle(), notifier.clone()),
            workers,
            calls: ModelCalls::new(notifier.clone(), team.root().into()),
            services,
            operations: Operations::default(),
            steps,
            connections,
            control_socket,
            team,
            workspace,
            needs_workspace: launch.until != Until::Answered,
            notifier,
        })
    }

    /// Gives the machine the mail that waits, any warning, and the host's first requests.
    async fn start(
        &mut self,
        warning: Option<String>,
        requests: Vec<(Requester, Request)>,
    ) -> Result<()> {
        let mail = self
            .mailboxes
            .load(self.machine.state(), &mut self.inputs)
            .await?;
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
        if (had_servers || outcome.is_err())
            && let Err(error) = sweep_team(&self.team).await
        {
            output::warn(format!(
                "{error}; `swarm stop` ends what the team has left running"
            ));
        }
        if let Err(error) = tidy_up(&self.team, &self.workspace).await {
            output::warn(error);
        }
        self.control_socket.close().await;
        self.cache_keeper.finish(self.machine.state().seq).await;

        debug!(failed = outcome.is_err(), "the coordinator has stopped");
        Ok(Finished {
            signal: outcome?,
            state: self.machine.into_state(),
            opening: host_answers.opening,
            closing: host_answers.closing,
        })
    }
}
