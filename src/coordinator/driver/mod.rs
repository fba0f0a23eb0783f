//! Runs the machine: feeds it what happens, journals what it decides, and then does it.

mod clients;
mod memory;
mod operations;
mod post;
mod remote;
mod services;
mod workers;

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::path::PathBuf;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::task::AbortHandle;
use tokio::time::Instant;

use super::State;
use super::machine::{
    Action, Commit, Effects, Input, Machine, Now, Purpose, Requester, TeamContext,
};
use super::operations::OperationContext;
use crate::agent::PartialWork;
use crate::config::{Server, Settings};
use crate::gateway::{Attempt, Routes};
use crate::mcp::Site;
use crate::model::{Client, EncodedRequest, ReplyProgress};
use crate::os::command::ProcessOwner;
use crate::os::process::{self, StopSignal};
use crate::os::watch::watch;
use crate::os::{self, tree};
use crate::protocol::{
    Address, Answer, Entry, Event, Frame, HeldConversation, Name, Operation, Order, Refusal,
    Request, Response, TaskId, text,
};
use crate::store::{Log, Reader, Syncer, TeamDir, TeamFile};
use crate::tools::MAX_OUTPUT;
use crate::workspace::Worktree;
use clients::Clients;
pub use operations::OperationLink;
use operations::Operations;
use post::PostOffice;
use remote::Nodes;
use services::Services;
use workers::Workers;

/// The requester of [`Launch::opening`].
const OWNER: Requester = Requester {
    connection: 0,
    id: 0,
};

/// The requester of [`Observer::closing_request`].
const CLOSER: Requester = Requester {
    connection: 0,
    id: 2,
};

/// All that a coordinator starts from. Whoever runs it holds the team's lock.
pub struct Launch {
    pub context: TeamContext,
    pub servers: BTreeMap<String, Server>,
    pub state: State,
    pub settings: Settings,
    pub routes: Routes,
    /// No agent starts until a client sends `Request::Activate`.
    pub starts_paused: bool,
    /// Requests that are made before any agent can start, and whose answers nobody waits for.
    pub preface: Vec<Request>,
    pub opening: Option<Request>,
    pub until: Until,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Until {
    Stopped,
    /// No task is left.
    Idle,
    /// The opening request is dealt with. No agent is started.
    Answered,
}

pub struct Finished {
    pub state: State,
    pub opening: Option<Answer>,
    /// The answer to the observer's closing request, unless a signal came first.
    pub closing: Option<Answer>,
    pub signal: Option<StopSignal>,
}

pub trait Observer {
    /// The entry is in the journal, and part of the state.
    fn entry(&mut self, entry: &Entry, state: &State);

    /// Under [`Until::Idle`], the last thing to ask once no task is left. The coordinator is paused
    /// meanwhile, and stops when it has answered.
    fn closing_request(&mut self, _: &State) -> Option<Request> {
        None
    }
    /// Every socket listens.
    fn ready(&mut self, _: &State) -> Result<()> {
        Ok(())
    }
}

pub struct Unwatched;

impl Observer for Unwatched {
    fn entry(&mut self, _: &Entry, _: &State) {}
}

/// What the driver's helpers report.
enum Notice {
    Input(Input),
    OperationEnded {
        requester: Requester,
        answer: Answer,
    },
    Connected {
        connection: u64,
        orders: UnboundedSender<Order>,
    },
    Closed {
        connection: u64,
    },
    /// Files in the mailbox folder have changed; `None` if any may have.
    Changed(Option<Vec<std::ffi::OsString>>),
    /// More of the reply that the lead is being given.
    Text(String),
}

#[derive(Clone)]
struct Reporter(UnboundedSender<Notice>);

impl Reporter {
    /// False once the coordinator has stopped.
    fn report(&self, report: Notice) -> bool {
        self.0.send(report).is_ok()
    }

    fn input(&self, input: Input) -> bool {
        self.report(Notice::Input(input))
    }
}

struct Driver<'a> {
    machine: Machine,
    team: TeamDir,
    workspace: PathBuf,
    journal: Log,
    syncer: Syncer,
    post: PostOffice,
    workers: Workers,
    clients: Clients,
    services: Services,
    /// The connections that are sent every entry.
    watchers: Vec<UnboundedSender<Order>>,
    connections: HashMap<u64, UnboundedSender<Order>>,
    client: Arc<Client>,
    calls: HashMap<Name, AbortHandle>,
    /// The conversation of each local agent that is at work. It outlives the agent's process, since a
    /// call that waits must still be sent.
    conversations: HashMap<Name, HeldConversation>,
    operations: Operations,
    closing: Option<Answer>,
    reporter: Reporter,
    /// The outcomes of actions, which the machine hears before anything else.
    follow_ups: VecDeque<Input>,
    observer: &'a mut dyn Observer,
    epoch: Instant,
    opening: Option<Answer>,
    signal: Option<StopSignal>,
}

/// Runs a team until it stops. `leave` ends a team that serves, like a signal.
pub async fn run(
    launch: Launch,
    observer: &mut dyn Observer,
    leave: impl Future<Output = ()>,
) -> Result<Finished> {
    let Launch {
        context,
        servers,
        state,
        settings,
        routes,
        starts_paused,
        preface,
        opening,
        until,
    } = launch;
    let (team, workspace) = (context.team.clone(), context.workspace.clone());
    let signal = process::stop_signal().context("cannot catch signals")?;
    process::raise_open_files_limit();
    let everyone = [tree::mark(team.root(), None)];
    if state.coordinator.is_some() {
        tree::sweep(&everyone);
    }
    let (reporter, reports) = unbounded_channel();
    let reporter = Reporter(reporter);
    let owner = ProcessOwner {
        mark: tree::mark(team.root(), None),
        secrets: routes.catalog().secret_variables(),
    };
    let site = Site {
        folder: workspace.clone(),
        owner,
        log: team.log("mcp.log"),
    };
    let nodes = match until {
        Until::Answered => None,
        _ => Nodes::connect(&team, workspace.clone(), &settings, reporter.clone()).await?,
    };
    let mut driver = Driver {
        services: Services::start(servers, &site, routes.catalog(), reporter.clone()),
        watchers: Vec::new(),
        journal: Log::open(&team.journal())?,
        syncer: Syncer::start()?,
        post: PostOffice::new(team.clone()),
        workers: Workers::start(
            &team,
            settings.max_memory,
            site.owner.secrets,
            nodes.clone(),
            reporter.clone(),
        )?,
        clients: Clients::listen(team.control_socket(), reporter.clone())?,
        machine: Machine::new(state, settings, context, routes, fastrand::u64(..)),
        team,
        workspace,
        connections: HashMap::new(),
        client: Arc::default(),
        calls: HashMap::new(),
        conversations: HashMap::new(),
        operations: Operations::default(),
        closing: None,
        reporter,
        follow_ups: VecDeque::new(),
        observer,
        epoch: Instant::now(),
        opening: None,
        signal: None,
    };
    let stop = async {
        tokio::select! {
            signal = signal => Some(signal),
            () = leave => None,
        }
    };
    let outcome = match driver.start(preface, opening, starts_paused || until == Until::Answered) {
        Ok(()) => driver.serve(reports, stop, until).await,
        failed => failed,
    };
    let Driver {
        machine,
        syncer,
        clients,
        connections,
        watchers,
        workers,
        services,
        opening,
        closing,
        signal,
        ..
    } = driver;
    drop((connections, watchers, workers));
    if services.stop().await || outcome.is_err() {
        tree::sweep(&everyone);
    }
    if let Some(nodes) = nodes {
        nodes.close().await;
    }
    clients.close().await;
    syncer.finish();
    outcome.map(|()| Finished {
        state: machine.into_state(),
        opening,
        closing,
        signal,
    })
}

impl Driver<'_> {
    fn start(
        &mut self,
        mut preface: Vec<Request>,
        opening: Option<Request>,
        stays_paused: bool,
    ) -> Result<()> {
        if !stays_paused {
            preface.push(Request::Activate);
        }
        // Watching first, so that no line falls between reading and watching.
        let reporter = self.reporter.clone();
        watch(&self.team.mailboxes(), self.team.root(), move |files| {
            reporter.report(Notice::Changed(files))
        })?;
        let mail = self.post.load(&mut self.follow_ups)?;
        self.syncer.mark(self.team.team_file());
        self.feed(Input::Start {
            pid: std::process::id(),
            mail,
        })?;
        preface.into_iter().try_for_each(|request| {
            self.feed(Input::Command {
                requester: Requester { id: 1, ..OWNER },
                request,
            })
        })?;
        opening.map_or(Ok(()), |request| {
            self.feed(Input::Command {
                requester: OWNER,
                request,
            })
        })
    }

    async fn serve(
        &mut self,
        mut reports: UnboundedReceiver<Notice>,
        stop: impl Future<Output = Option<StopSignal>>,
        until: Until,
    ) -> Result<()> {
        let (mut stop, mut timer) = (pin!(stop), pin!(tokio::time::sleep_until(self.epoch)));
        let (mut is_ready, mut is_stopping) = (false, false);
        let mut is_closing = false;
        while !self.machine.has_stopped() || !self.operations.is_empty() {
            let is_idle =
                until == Until::Idle && self.machine.is_idle() && self.operations.is_empty();
            let is_done = matches!(self.opening, Some(Err(_)))
                || until == Until::Answered && self.opening.is_some()
                || self.closing.is_some();
            if !is_stopping && (is_done || is_idle && !is_closing) {
                let closing_request = if is_done {
                    None
                } else {
                    self.observer.closing_request(self.machine.state())
                };
                if let Some(request) = closing_request {
                    is_closing = true;
                    self.feed(Input::Pause)?;
                    self.feed(Input::Command {
                        requester: CLOSER,
                        request,
                    })?;
                } else {
                    is_stopping = true;
                    self.operations.cancel_all();
                    self.feed(Input::Stop)?;
                }
                continue;
            }
            if !is_ready && !is_stopping && self.machine.is_ready() {
                is_ready = true;
                self.observer.ready(self.machine.state())?;
            }
            let deadline = self
                .machine
                .deadline()
                .map(|at| self.epoch + Duration::from_millis(at));
            if let Some(deadline) = deadline.filter(|deadline| *deadline != timer.deadline()) {
                timer.as_mut().reset(deadline);
            }
            tokio::select! {
                biased;
                signal = &mut stop, if !is_stopping => {
                    (self.signal, is_stopping) = (signal, true);
                    self.operations.cancel_all();
                    self.feed(Input::Stop)?;
                }
                () = &mut timer, if deadline.is_some() => {
                    self.clients.keep_listening();
                    self.feed(Input::Tick)?;
                }
                Some(report) = reports.recv() => self.hear(report)?,
            }
        }
        Ok(())
    }

    fn hear(&mut self, report: Notice) -> Result<()> {
        match report {
            Notice::Connected { connection, orders } => {
                drop(self.connections.insert(connection, orders))
            }
            Notice::Closed { connection } => {
                self.connections.remove(&connection);
                self.operations.cancel_for(connection);
            }
            Notice::OperationEnded { requester, answer } => {
                self.operations.ended(requester);
                self.answer(requester, answer);
            }
            Notice::Input(Input::Frame {
                agent,
                connection,
                frame,
            }) => {
                let frame = self.hold_conversation(&agent, frame);
                self.follow_ups.push_back(Input::Frame {
                    agent,
                    connection,
                    frame,
                });
            }
            Notice::Changed(files) => {
                self.clients.keep_listening();
                self.post.look_at(files, &mut self.follow_ups);
            }
            Notice::Text(text) => self
                .watchers
                .retain(|watcher| watcher.send(Order::Text(text.clone())).is_ok()),
            Notice::Input(Input::Command {
                requester,
                request: Request::Watch,
            }) => {
                self.answer(
                    requester,
                    Ok(Response::Watching {
                        seq: self.machine.state().seq,
                    }),
                );
                self.watchers
                    .extend(self.connections.get(&requester.connection).cloned());
            }
            Notice::Input(input) => {
                match &input {
                    // A line just added by hand must count for what is being waited for.
                    Input::Command {
                        request: Request::Wait(Address::Agent { name, .. }),
                        ..
                    } => {
                        self.post.refresh(name, &mut self.follow_ups);
                    }
                    Input::Exited { agent, .. } => self.workers.forget(agent),
                    Input::CallEnded { agent, .. }
                        if self.calls.get(agent).is_some_and(AbortHandle::is_finished) =>
                    {
                        self.calls.remove(agent);
                    }
                    _ => {}
                }
                self.follow_ups.push_back(input);
            }
        }
        self.work_off()
    }

    /// Keeps the conversation that a frame brings, and gives the machine only its handle.
    fn hold_conversation(&mut self, agent: &Name, frame: Frame) -> Frame {
        match frame {
            Frame::Call {
                id,
                position,
                delta,
            } => {
                let earlier = self.conversations.remove(agent);
                let Some(held) = HeldConversation::updated(earlier, position, delta) else {
                    let cause = crate::protocol::Cause::runtime_error(
                        "the worker continued a conversation that it never sent",
                    );
                    return Frame::Ask {
                        id,
                        request: Request::Fail(cause),
                    };
                };
                let request = Request::Call(held.handle());
                self.conversations.insert(agent.clone(), held);
                Frame::Ask { id, request }
            }
            Frame::Ask { ref request, .. } if request.is_pause() => {
                self.conversations.remove(agent);
                frame
            }
            other => other,
        }
    }

    fn operate(&mut self, requester: Requester, agent: Option<Name>, operation: Operation) {
        let context = OperationContext {
            team: self.team.clone(),
            workspace: self.workspace.clone(),
            settings: self.machine.settings().clone(),
            definitions: self.machine.definitions().clone(),
            catalog: self.machine.catalog().clone(),
            secrets: self.machine.catalog().secret_variables(),
            is_paused: !self.machine.is_active(),
            link: OperationLink {
                reporter: self.reporter.clone(),
                connections: self.clients.connection_ids(),
                agent,
            },
        };
        if let Err(error) = self.operations.start(requester, operation, context) {
            self.answer(
                requester,
                Err(Refusal::failed(format!("cannot start a thread: {error}"))),
            );
        }
    }

    fn feed(&mut self, input: Input) -> Result<()> {
        self.follow_ups.push_front(input);
        self.work_off()
    }

    fn work_off(&mut self) -> Result<()> {
        while let Some(input) = self.follow_ups.pop_front() {
            let now = Now {
                wall: os::wall_clock(),
                steady: self.epoch.elapsed().as_millis() as u64,
            };
            let Effects { entries, actions } = self.machine.handle(input, now);
            if let Err(error) = self.write_journal(&entries) {
                // What was decided is not on the record, so none of it may happen.
                for action in actions {
                    if let Action::Answer { to, .. } = action {
                        self.answer(to, Err(Refusal::failed(&error)));
                    }
                }
                return Err(cannot_go_on(error));
            }
            for entry in &entries {
                self.observer.entry(entry, self.machine.state());
                self.watchers
                    .retain(|watcher| watcher.send(Order::Entry(entry.clone().into())).is_ok());
            }
            actions
                .into_iter()
                .try_for_each(|action| self.act(action))?;
        }
        Ok(())
    }

    fn write_journal(&mut self, entries: &[Entry]) -> crate::store::Result<()> {
        if entries.is_empty() {
            return Ok(());
        }
        for entry in entries {
            self.journal.stage(entry)?;
            // By now the worker has written its transcript up to here.
            if let Event::CallStarted { agent, .. } | Event::WorkerExited { agent, .. } =
                &entry.event
            {
                self.syncer.mark(self.team.transcript(agent));
            }
        }
        self.syncer.mark(self.team.journal());
        self.journal.flush()
    }

    fn act(&mut self, action: Action) -> Result<()> {
        match action {
            Action::Answer { to, answer } => self.answer(to, answer),
            Action::Tell { agent, order } => self.workers.tell(&agent, order),
            Action::Launch { spec, setup } => {
                let connection = self.clients.next_connection();
                self.connections
                    .insert(connection, self.workers.launch(*spec, *setup, connection));
            }
            Action::EndWorker { agent, sweep } => self.workers.end(&agent, sweep),
            Action::Send(flight) => self.send(flight),
            Action::Cancel { agent } => self
                .calls
                .remove(&agent)
                .iter()
                .for_each(AbortHandle::abort),
            Action::Post {
                to,
                message,
                purpose,
            } => {
                let posted = to
                    .iter()
                    .try_for_each(|owner| self.post.append(owner, &message, &mut self.follow_ups));
                to.iter()
                    .for_each(|owner| self.syncer.mark(self.team.mailbox(owner)));
                match (posted, purpose) {
                    (Err(error), Purpose::Announcement(_)) => return Err(cannot_go_on(error)),
                    (posted, purpose) => self.follow_ups.push_back(Input::Posted {
                        purpose,
                        error: posted.err().map(|error| error.to_string()),
                    }),
                }
            }
            Action::MarkRead { agent, ids } => {
                self.post.mark_read(&agent, &ids, &mut self.follow_ups)
            }
            Action::WrapUp {
                agent,
                task,
                salvage,
                commit,
            } => self.wrap_up(task, salvage.then(|| self.salvage(&agent, task)), commit),
            Action::Serve { requester, service } => {
                self.connections
                    .get(&requester.connection)
                    .into_iter()
                    .for_each(|to| {
                        self.services
                            .serve(service.clone(), requester.id, to.clone())
                    });
            }
            Action::Operate {
                requester,
                agent,
                operation,
            } => self.operate(requester, agent, *operation),
            Action::ReleaseConversation { agent } => {
                self.conversations.remove(&agent);
            }
            Action::StoreSettings(settings) => TeamFile::new(self.workspace.clone(), settings)
                .write(&self.team)
                .map_err(cannot_go_on)?,
        }
        Ok(())
    }

    fn answer(&mut self, to: Requester, answer: Answer) {
        if to == OWNER {
            self.opening = Some(answer);
        } else if to == CLOSER {
            self.closing = Some(answer);
        } else if let Some(orders) = self.connections.get(&to.connection) {
            let _ = orders.send(Order::Answer { id: to.id, answer });
        }
    }

    fn send(&mut self, Attempt { id, call, cap, .. }: Attempt) {
        if self.machine.state().agents[&call.agent].spec.is_remote() {
            return self
                .workers
                .nodes
                .iter()
                .for_each(|nodes| nodes.send(&call.agent, id, cap, call.attempt));
        }
        let (client, reporter, agent) = (
            self.client.clone(),
            self.reporter.clone(),
            call.agent.clone(),
        );
        let held = self
            .conversations
            .get(&agent)
            .filter(|held| held.handle() == call.conversation);
        let Some(held) = held else {
            let outcome = Err(crate::model::ModelError::new(
                crate::model::Fault::Fatal,
                "the conversation of the call is gone",
            ));
            return self.follow_ups.push_back(Input::CallEnded {
                agent,
                attempt_id: id,
                outcome,
            });
        };
        // Each attempt is encoded for its own route, so a call that waits can go to another model.
        let effort = self.machine.state().agents[&agent]
            .spec
            .profile
            .effort
            .as_deref();
        let request = EncodedRequest::new(&call.route.target, &agent, held.conversation(), effort);
        // A summary is asked for with no tools, and is not for the user.
        let is_shown = agent.is_lead() && !self.watchers.is_empty() && request.offers_tools();
        let task = tokio::spawn(async move {
            let on_progress = |progress: ReplyProgress<'_>| match progress {
                ReplyProgress::Began => {
                    _ = reporter.input(Input::CallBegan {
                        agent: call.agent.clone(),
                    })
                }
                ReplyProgress::Text(text) => {
                    _ = is_shown && reporter.report(Notice::Text(text.to_owned()))
                }
            };
            let outcome = client
                .call(&call.route.target, request, cap, call.attempt, on_progress)
                .await;
            if let Err(error) = &outcome {
                tracing::info!(agent = %call.agent, attempt = call.attempt, %error, "a model call failed");
            }
            reporter.input(Input::CallEnded {
                agent: call.agent,
                attempt_id: id,
                outcome,
            });
        });
        self.calls.insert(agent, task.abort_handle());
    }

    fn wrap_up(&mut self, task: TaskId, work: Option<String>, commit: Option<Commit>) {
        let Some(Commit { owner, message }) = commit else {
            return self.follow_ups.push_back(Input::WrappedUp {
                task,
                work,
                changes: Ok(None),
            });
        };
        let (worktree, reporter) = (
            Worktree::of(&self.team, &self.workspace, &owner),
            self.reporter.clone(),
        );
        tokio::spawn(async move {
            let changes = worktree
                .wrap_up(&message)
                .await
                .map_err(|error| format!("{error:#}"));
            reporter.input(Input::WrappedUp {
                task,
                work,
                changes,
            });
        });
    }

    fn salvage(&self, agent: &Name, task: TaskId) -> String {
        let (mut work, log) = (PartialWork::of(task), self.team.log(&format!("{task}.out")));
        // What a command had printed when it was ended.
        let printed = || {
            let (bytes, rest) = (
                std::fs::read(&log).ok()?,
                format!("all of it is in {}", log.display()),
            );
            Some(
                text::keep_ends(
                    String::from_utf8_lossy(&bytes).trim_end(),
                    MAX_OUTPUT,
                    &rest,
                )
                .into_owned(),
            )
        };
        match Reader::new(self.team.transcript(agent)).read(|record| work.add(&record)) {
            Ok(_) => Some(work.into_text())
                .filter(|work| !work.is_empty())
                .or_else(printed)
                .unwrap_or_default(),
            Err(error) => format!("Its work so far is not known: {error}"),
        }
    }
}

fn cannot_go_on(error: crate::store::FileError) -> anyhow::Error {
    anyhow!("{error}. The team has stopped and nothing is lost: mend that, then run `swarm resume`")
}
