//! The coordinator's decisions: `(state, input, now) → effects`, with no I/O.
//!
//! An input changes some facts, and then [`Machine::settle`] brings the agents concerned into line
//! with them. Recovery is the same: replay the journal, then settle everyone.
//!
//! All files here add methods to the one [`Machine`]. In the order of a task's life:
//!
//! - `requests` takes what users and agents ask for, and hands it on to `steering`, `spawn`,
//!   `configuration`, `teammates`, `waiting`, `questions` or `board`.
//! - `tasks` makes and stops tasks, and `slots` decides which of them are at work. `clocks` holds
//!   them to their timeout, and `resting` lets them wait for mail and for their children.
//! - `supervision` and `heartbeats` keep the workers, and `assignment` says what they are told.
//!   `conventions` adds their hooks and skills.
//! - `calls` makes model calls, within the `budgets`. `outages` deals with those that a service
//!   fails, and `oversize` with those that it finds too large.
//! - `posts` stores messages, and `mail` delivers them and wakes their recipients.
//! - `points` marks where the user can go back to, and follows the steps that may change files.
//! - `conclusion` ends a task and announces its `notification`. `memory` may then have a dream due.
//! - `lifecycle` starts, pauses and stops the team as a whole.

mod assignment;
mod board;
mod budgets;
mod calls;
mod clocks;
mod conclusion;
mod configuration;
mod conventions;
#[cfg(test)]
mod fixtures;
mod heartbeats;
mod invariants;
mod io;
mod lifecycle;
mod live;
mod mail;
mod memory;
mod notification;
mod outages;
mod oversize;
mod points;
mod posts;
mod questions;
mod reports;
mod requests;
mod resting;
#[cfg(test)]
mod simulation;
mod slots;
mod spawn;
mod steering;
mod supervision;
mod tasks;
mod teammates;
#[cfg(test)]
mod tests;
mod timers;
mod waiting;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::PathBuf;

use bytes::Bytes;

pub use io::{Action, Commit, Effects, Input, LookOccasion, Now, Purpose, Requester};
pub use tasks::describe;

use super::State;
use crate::config::{Catalog, Conventions, Definitions, Settings};
use crate::gateway::{Gateway, Routes};
use crate::protocol::{
    Answer, Cause, ConventionSetup, Entry, Event, Name, Order, PointNumber, Response, Rule, TaskId,
    TeamNamespaces,
};
use crate::store::TeamDir;
use lifecycle::Lifecycle;
use live::LiveAgent;
use slots::Slots;
use timers::Timers;

/// What a coordinator is started with, apart from the settings.
pub struct TeamContext {
    pub team: TeamDir,
    pub workspace: PathBuf,
    pub definitions: Definitions,
    pub conventions: Conventions,
    /// The id by which hooks and skills know the team's conversation. It is empty if it has none.
    pub session_id: String,
    /// Whether the workspace is in a git repository.
    pub has_repository: bool,
    /// Whether the lead is held to the check in the settings. That is so for one run to its end.
    pub checks_lead: bool,
    /// The allow rules that the user has added by answering "always". They are no setting, so
    /// that their file alone says which of them hold at the next start.
    pub kept_rules: Vec<Rule>,
    /// Whether the team has MCP servers.
    pub has_mcp: bool,
    /// Whether there may be someone to answer a question.
    pub is_attended: bool,
    /// The namespaces that commands start from, which the driver creates if the system allows.
    pub namespaces: Option<TeamNamespaces>,
}

/// Makes every decision about one team, for as long as one coordinator runs.
///
/// The driver calls [`Machine::handle`] with [`Input::Start`], then with whatever happens, and with
/// [`Input::Tick`] at each [`Machine::deadline`]. After [`Input::Stop`] it goes on until
/// [`Machine::has_stopped`].
///
/// The [`State`] changes only by the events that the machine records, so the journal always adds up
/// to it. All else here may be lost at any moment, and the next machine does without it. The same
/// seed, inputs and times give the same effects.
pub struct Machine {
    state: State,
    settings: Settings,
    context: TeamContext,
    /// The types of agent that may be started, as models are told of them.
    type_listing: String,
    /// What all agents are told of the team's conventions.
    shared_conventions: ConventionSetup,
    routes: Routes,
    gateway: Gateway,

    lifecycle: Lifecycle,
    live: HashMap<Name, LiveAgent>,
    slots: Slots,
    timers: Timers,
    outstanding: Outstanding,
    /// The requests that wait for a task to be announced.
    task_waiters: HashMap<TaskId, Vec<Requester>>,
    /// The requests that wait for the user's decision, by the question's id.
    approval_waiters: HashMap<String, Requester>,
    /// The steps at whose changes the driver is looking, each with the request that waits for that.
    ending_steps: HashMap<PointNumber, Option<Requester>>,
    /// The warnings that agents have reported, none of which the user is given twice.
    reported_warnings: HashSet<String>,
    rng: fastrand::Rng,

    /// The time of the input that is being handled.
    now: Now,
    /// What has been decided so far about the input that is being handled.
    effects: Effects,
}

/// Counts the actions whose end the driver has yet to report. The team cannot stop before it has.
#[derive(Debug, Default, PartialEq)]
struct Outstanding {
    /// The workers that have been launched and have not exited.
    workers: usize,
    posts: usize,
    wrap_ups: usize,
}

impl Machine {
    /// Makes a paused machine that goes on from `state`. The seed decides task ids and the jitter
    /// of retries.
    pub fn new(
        state: State,
        settings: Settings,
        context: TeamContext,
        routes: Routes,
        seed: u64,
    ) -> Self {
        Self {
            type_listing: assignment::type_listing(&context.definitions, &settings),
            shared_conventions: conventions::shared_setup(&context, &settings),
            gateway: Gateway::new(&settings),
            state,
            settings,
            context,
            routes,
            lifecycle: Lifecycle::Paused,
            live: HashMap::new(),
            slots: Slots::default(),
            timers: Timers::default(),
            outstanding: Outstanding::default(),
            task_waiters: HashMap::new(),
            approval_waiters: HashMap::new(),
            ending_steps: HashMap::new(),
            reported_warnings: HashSet::new(),
            rng: fastrand::Rng::with_seed(seed),
            now: Now { wall: 0, steady: 0 },
            effects: Effects::default(),
        }
    }

    /// Decides all that follows from one input. The state already includes the returned entries.
    pub fn handle(&mut self, input: Input, now: Now) -> Effects {
        self.now = now;
        let seq_before = self.state.seq;
        self.take_input(input);

        // A refused call frees a slot, and a task that gets a slot may have a call waiting.
        while self.fill_slot() || self.dispatch_call() {}
        self.finish_stopping();
        self.state.shelve_if_due(seq_before);

        self.check_team_invariants();
        std::mem::take(&mut self.effects)
    }

    pub fn state(&self) -> &State {
        &self.state
    }

    /// As [`State::stow`], which changes nothing that the machine can see.
    pub fn stow_shelved(
        &mut self,
        keep: impl Fn(&[u8]) -> std::io::Result<Bytes>,
    ) -> std::io::Result<()> {
        self.state.stow(keep)
    }

    pub fn into_state(self) -> State {
        self.state
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    pub fn context(&self) -> &TeamContext {
        &self.context
    }

    pub fn catalog(&self) -> &Catalog {
        self.routes.catalog()
    }

    fn take_input(&mut self, input: Input) {
        match input {
            Input::Start { pid, mail } => self.start(pid, mail),
            Input::Pause => self.pause(),
            Input::Stop => self.stop(),
            Input::Tick => self.tick(),

            Input::Command { requester, request } => self.serve_user(requester, request),
            Input::Frame {
                agent,
                connection,
                frame,
            } => self.frame_arrived(&agent, connection, frame),
            Input::Report { by, report } => self.record_report(by, report),
            Input::Warning(text) => self.record_warning(text),

            Input::Launched { agent, pid, node } => self.launched(&agent, pid, node),
            Input::Exited { agent, exit } => self.exited(&agent, exit),
            Input::OverMemory { agent, pid, bytes } => self.over_memory(&agent, pid, bytes),
            Input::Unfit { agent, cause } => {
                self.halt(&agent, Cause::CannotStart { error: cause });
            }

            Input::CallBegan { agent, rate_limits } => {
                self.gateway.began(&agent, &rate_limits, self.now.steady);
            }
            Input::CallEnded {
                agent,
                attempt_id,
                outcome,
            } => self.attempt_ended(&agent, attempt_id, outcome),

            Input::StepBegun { requester } => self.answer(requester, Ok(Response::Done)),
            Input::FilesChanged(changes) => self.record(Event::FilesChanged { changes }),
            Input::StepEnded { point, gap } => self.step_ended(point, gap),
            Input::PointsDropped { until_seq } => self.record(Event::PointsDropped { until_seq }),

            Input::Mail { to, messages } => self.mail_arrived(&to, messages),
            Input::Posted { purpose, error } => self.posted(purpose, error),
            Input::WrappedUp {
                task,
                work,
                changes,
            } => self.wrapped_up(task, work, changes),
        }
    }

    /// Does whatever is due for one agent. It is safe to call at any time, and any number of times.
    fn settle(&mut self, name: &Name) {
        if !self.state.agents.contains_key(name) {
            return;
        }
        self.enforce_deadlines(name);
        self.wake(name);
        self.supervise(name);
        self.end_rest(name);
        self.conclude(name);
        self.answer_agent_waiters(name);

        self.check_agent_invariants(name);
    }

    fn settle_all(&mut self) {
        for name in self.agent_names() {
            self.settle(&name);
        }
    }

    /// The agents for which there may be something to do, from the oldest to the youngest. The
    /// names are copies, so that the caller may change the machine while it goes through them.
    fn agent_names(&self) -> Vec<Name> {
        let agents = &self.state.agents;
        let in_use = agents.in_use().map(|agent| &agent.spec.name);
        // Any other agent that is shelved has nothing to do, and to look at it would parse it.
        let live = self.live.iter();
        let needed = live.filter(|(_, live)| !live.inbox.is_empty() || !live.waiters.is_empty());
        let names = in_use.chain(needed.map(|(name, _)| name));
        let by_age = names.filter_map(|name| Some((agents.get_index_of(name)?, name.clone())));
        BTreeMap::from_iter(by_age).into_values().collect()
    }

    /// The name of the agent whose task this is.
    fn agent_of(&self, task: TaskId) -> Name {
        self.state.tasks[&task].spec.agent.clone()
    }

    /// Adds an event to the journal, and applies it to the state at once.
    fn record(&mut self, event: Event) {
        let entry = Entry {
            at: self.now.wall,
            seq: self.state.seq + 1,
            event,
        };
        let has_applied = self.state.apply(&entry);
        debug_assert!(has_applied, "an event does not fit the state: {entry:?}");

        self.effects.entries.push(entry);
    }

    fn act(&mut self, action: Action) {
        self.effects.actions.push(action);
    }

    fn answer(&mut self, to: Requester, answer: Answer) {
        self.act(Action::Answer { to, answer });
    }

    /// Sends an order to an agent's worker, if one is up. A later worker is told all that it needs
    /// when it comes up.
    fn tell(&mut self, name: &Name, order: Order) {
        if self.is_up(name) {
            self.act(Action::Tell {
                agent: name.clone(),
                order,
            });
        }
    }
}
