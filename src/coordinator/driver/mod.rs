//! The driver: all the I/O around the machine.
//!
//! Everything that happens reaches the driver as a [`Notice`], on one channel. The driver turns it
//! into inputs for the machine, writes the entries that the machine returns to the journal, and
//! only then takes its actions. So nothing happens that is not on the record.
//!
//! All of this runs on one thread, which must stay quick, since every agent depends on it. That
//! thread waits for no file's lock, and does no work that grows with a file. Such work goes to
//! another thread, and its outcome comes back as a notice.
//!
//! [`run`] is the whole life of a coordinator. `actions.rs` says which part takes each action.

mod actions;
mod cache_keeper;
mod calls;
mod connections;
mod control_socket;
mod event_loop;
mod journal;
mod launch;
mod lifecycle;
mod look_around;
mod mailboxes;
mod notice;
mod operations;
mod remote;
mod services;
mod session;
mod side_thread;
mod steps;
mod stowed;
mod workers;
mod wrap_up;

use std::collections::VecDeque;
use std::path::PathBuf;

use anyhow::{Result, anyhow};
use tokio::time::Instant;
use tracing::{debug, error};

use super::machine::{Action, Effects, Input, Machine, Now, Requester};
use crate::os;
use crate::protocol::{Address, Order, Refusal, Request, Response};
use crate::store::{FileError, TeamDir};
use cache_keeper::CacheKeeper;
pub use cache_keeper::run_cache_helper;
use calls::ModelCalls;
use connections::Connections;
use control_socket::ControlSocket;
use journal::Journal;
pub use launch::{Finished, Launch, Observer, Until, Unwatched};
pub use lifecycle::run;
use mailboxes::Mailboxes;
use notice::{Notice, Notifier};
pub use operations::OperationLink;
use operations::Operations;
use services::Services;
use session::Session;
use steps::{StepOrder, Steps};
use workers::Workers;

/// The machine, with all that it acts through.
struct Driver<'a> {
    machine: Machine,
    /// The inputs that the machine is to have before the next notice is taken.
    inputs: VecDeque<Input>,
    /// When the machine's steady clock stood at zero.
    epoch: Instant,
    team: TeamDir,
    workspace: PathBuf,
    /// Whether agents may work, so that the team cannot go on without its workspace.
    needs_workspace: bool,
    observer: &'a mut dyn Observer,
    notifier: Notifier,

    journal: Journal,
    cache_keeper: CacheKeeper,
    mailboxes: Mailboxes,
    workers: Workers,
    calls: ModelCalls,
    services: Services,
    /// This is `None` for a team that has no hooks of its own.
    session: Option<Session>,
    operations: Operations,
    steps: Steps,
    connections: Connections,
    control_socket: ControlSocket,
}

impl Driver<'_> {
    /// Deals with one notice, and with all that follows from it at once.
    fn handle_notice(&mut self, notice: Notice) -> Result<()> {
        match notice {
            Notice::Input(input) => self.queue_input(input),
            Notice::Connected { connection, orders } => self.connections.add(connection, orders),
            Notice::Closed { connection } => {
                self.connections.remove(connection);
                self.operations.cancel_for(connection);
            }
            Notice::OperationEnded { requester, answer } => {
                self.operations.ended(requester);
                self.connections.answer(requester, answer);
            }
            Notice::FilesChanged(files) => {
                self.look_around()?;
                self.mailboxes.files_changed(files, &mut self.inputs);
            }
            Notice::MailSurveyed(found) => self.mailboxes.end_survey(found, &mut self.inputs),
            Notice::MailboxStepDone(done) => self.mailboxes.step_done(*done, &mut self.inputs),
            Notice::Receipt(receipt) => {
                if receipt.send(()).is_err() {
                    debug!("nobody waits for a receipt");
                }
            }
            Notice::LeadText { lead, text } => self.connections.broadcast(|| Order::Text {
                lead: lead.clone(),
                text: text.clone(),
            }),
        }
        self.drain_inputs()
    }

    /// Queues an input for the machine, after whatever the driver itself must do about it.
    fn queue_input(&mut self, mut input: Input) {
        match input {
            Input::Command {
                requester,
                request: Request::Watch,
            } => return self.add_watcher(requester),
            Input::Command {
                requester,
                request: Request::Ping,
            } => return self.connections.answer(requester, Ok(Response::Done)),
            Input::Command {
                requester,
                request: Request::Stop,
            } => {
                os::tree::terminate(std::process::id());
                return self.connections.answer(requester, Ok(Response::Done));
            }
            // A line that was just added by hand must count for what is being waited for.
            Input::Command {
                request: Request::Wait(Address::Agent { ref name, .. }),
                ..
            } => {
                let owner = name.clone();
                return self.mailboxes.refresh_then(&owner, input, &mut self.inputs);
            }
            Input::Frame {
                agent,
                connection,
                frame,
            } => {
                input = Input::Frame {
                    frame: self.calls.hold_conversation(&agent, frame),
                    agent,
                    connection,
                };
            }
            Input::CallEnded {
                ref agent,
                attempt_id,
                ..
            } => self.calls.attempt_ended(agent, attempt_id),
            Input::Exited { ref agent, .. } => self.workers.forget(agent),
            _ => {}
        }
        self.inputs.push_back(input);
    }

    fn add_watcher(&mut self, requester: Requester) {
        let seq = self.machine.state().seq;
        debug!(connection = requester.connection, seq, "a client watches");

        let response = Response::Watching { seq };
        self.connections.answer(requester, Ok(response));
        self.connections.watch(requester.connection);
    }

    /// Gives the machine an input of the driver's own, ahead of any that are queued.
    fn feed(&mut self, input: Input) -> Result<()> {
        self.inputs.push_front(input);
        self.drain_inputs()
    }

    /// Runs the machine until no input is left. An error means that the team cannot go on.
    fn drain_inputs(&mut self) -> Result<()> {
        while let Some(input) = self.inputs.pop_front() {
            self.step(input)?;
        }
        Ok(())
    }

    /// Lets the machine decide about one input, records what it has decided, and then does it.
    fn step(&mut self, input: Input) -> Result<()> {
        if let Some(error) = mailboxes::failed_announcement(&input) {
            return Err(cannot_go_on(error));
        }
        let Effects { entries, actions } = self.machine.handle(input, self.now());

        if let Err(error) = self.journal.write(&entries) {
            self.refuse_all(actions, &error);
            return Err(cannot_go_on(error));
        }
        for entry in &entries {
            self.observer.entry(entry, self.machine.state());
            if let Some(session) = &self.session {
                session.observe(&entry.event, self.machine.state());
            }
            self.connections
                .broadcast(|| Order::Entry(Box::new(entry.clone())));
        }

        for action in actions {
            self.act(action)?;
        }
        Ok(())
    }

    /// What was decided is not on the record, so none of it may happen. Whoever waits is told why.
    fn refuse_all(&mut self, actions: Vec<Action>, error: &FileError) {
        for action in actions {
            if let Action::Answer { to, .. } = action {
                self.connections.answer(to, Err(Refusal::failed(error)));
            }
        }
    }

    fn now(&self) -> Now {
        Now {
            wall: os::wall_clock(),
            steady: self.epoch.elapsed().as_millis() as u64,
        }
    }
}

/// The error with which a coordinator ends for trouble that the user can mend, as a full disk.
fn cannot_go_on(error: impl std::fmt::Display) -> anyhow::Error {
    error!(%error, "the team cannot go on");
    anyhow!("{error}. The team has stopped and nothing is lost: mend that, then run `swarm resume`")
}
