//! The coordinator's decisions: `(state, input, now) → effects`, with no I/O.
//!
//! An input changes some facts, and then [`Machine::settle`] brings the agents concerned into line
//! with them. Recovery is the same: replay the journal, then settle everyone.

mod board;
mod calls;
mod io;
mod mail;
mod questions;
mod requests;
#[cfg(test)]
mod simulation;
mod slots;
mod spawn;
mod supervision;
mod tasks;

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;

pub use io::{Action, Commit, Effects, Input, Now, Purpose, Requester};

use super::State;
use crate::config::{Definitions, Settings};
use crate::gateway::{Gateway, Measured, Routes};
use crate::protocol::{
    AgentSpec, Answer, Cause, Changes, Delivery, Entry, Event, Frame, Message, Millis, Name, Order,
    Report, TaskId,
};
use crate::store::TeamDir;
use calls::OpenCall;
use slots::Slots;
use supervision::Process;

/// What stays the same while a coordinator runs.
pub struct TeamContext {
    pub team: TeamDir,
    pub workspace: PathBuf,
    pub definitions: Definitions,
    pub has_mcp: bool,
    /// There may be someone to answer a question.
    pub is_attended: bool,
}

pub struct Machine {
    state: State,
    settings: Settings,
    context: TeamContext,
    routes: Routes,
    gateway: Gateway,
    live: HashMap<Name, Live>,
    slots: Slots,
    /// Those who wait for one task; see also [`Live::waiters`].
    waiters: HashMap<TaskId, Vec<Requester>>,
    /// Those who wait for the user, by the question's id.
    questioners: HashMap<String, Requester>,
    /// The types of agent, as models are told of them.
    listing: String,
    timers: BTreeSet<(Millis, Timer)>,
    heartbeat_is_set: bool,
    processes: usize,
    wrap_ups: usize,
    lifecycle: Lifecycle,
    rng: fastrand::Rng,
    now: Now,
    effects: Effects,
}

/// Whether the coordinator lets agents work.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Lifecycle {
    /// Requests are served and tasks are made, but no agent starts.
    Paused,
    Active,
    /// Every process is being ended, and unfinished tasks are left for the next coordinator.
    Stopping,
}

/// What is known of an agent only while this coordinator runs.
#[derive(Default)]
struct Live {
    process: Process,
    /// When it crashed, within the last minute.
    crashes: Vec<Millis>,
    /// It gets a process although its last task failed or was killed.
    summoned: bool,
    /// Mail and prompts that it has not reported taking. A mailbox with no agent yet has this too.
    inbox: Vec<Delivery>,
    /// Those who wait for it to have nothing left to do.
    waiters: Vec<Requester>,
    last_call: Option<Measured>,
    /// The last number given to a namesake.
    namesakes: u32,
    run: Run,
}

/// The part of that which ends with the agent's task.
#[derive(Default)]
struct Run {
    /// Its current process has been told of the task.
    assigned: bool,
    resting: Option<Requester>,
    call: Option<OpenCall>,
    clock: slots::Clock,
    warning: Option<Delivery>,
    /// Once there is one, the task ends as soon as nothing of it is running.
    result: Option<String>,
    wrap_up: WrapUp,
}

#[derive(Default)]
enum WrapUp {
    #[default]
    NotBegun,
    UnderWay,
    Done(Option<Changes>),
}

/// A timer is only a reminder to look: what is due is decided from the state.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Timer {
    Heartbeat,
    Agent(Name),
}

impl Machine {
    pub fn new(
        state: State,
        settings: Settings,
        context: TeamContext,
        routes: Routes,
        seed: u64,
    ) -> Self {
        Self {
            listing: spawn::listing(&context.definitions, &settings),
            questioners: HashMap::new(),
            wrap_ups: 0,
            gateway: Gateway::new(settings.max_requests),
            state,
            settings,
            context,
            routes,
            live: HashMap::new(),
            slots: Slots::default(),
            waiters: HashMap::new(),
            timers: BTreeSet::new(),
            heartbeat_is_set: false,
            processes: 0,
            lifecycle: Lifecycle::Paused,
            rng: fastrand::Rng::with_seed(seed),
            now: Now { wall: 0, steady: 0 },
            effects: Effects::default(),
        }
    }

    pub fn handle(&mut self, input: Input, now: Now) -> Effects {
        self.now = now;
        match input {
            Input::Start { pid, mail } => self.start(pid, mail),
            Input::Pause => self.pause(),
            Input::Report { by, report } => self.record_report(by, report),
            Input::Stop => self.stop(),
            Input::Tick => self.tick(),
            Input::Command { requester, request } => self.serve_user(requester, request),
            Input::Frame {
                agent,
                connection,
                frame,
            } => self.hear(&agent, connection, frame),
            Input::Launched { agent, pid, node } => self.launched(&agent, pid, node),
            Input::Exited { agent, exit } => self.exited(&agent, exit),
            Input::OverMemory { agent, pid, bytes } => self.over_memory(&agent, pid, bytes),
            Input::CallBegan { agent } => self.gateway.began(&agent, now.steady),
            Input::CallEnded {
                agent,
                attempt_id,
                outcome,
            } => self.call_ended(&agent, attempt_id, outcome),
            Input::Mail { to, messages } => self.mail_arrived(&to, messages),
            Input::Posted { purpose, error } => self.posted(purpose, error),
            Input::WrappedUp {
                task,
                work,
                changes,
            } => self.wrapped_up(task, work, changes),
            Input::Unfit { agent, cause } => {
                self.halt(&agent, Cause::CannotStart { error: cause });
            }
            Input::Warning(text) => self.record(Event::Warning { text }),
        }
        // A refused call frees a slot, and a task that gets one may have a call waiting.
        while self.fill_slot() || self.dispatch_call() {}
        if self.is_stopping()
            && self.processes == 0
            && self.state.coordinator.is_some()
            && !self.awaits_the_driver()
        {
            self.record(Event::TeamStopped);
        }
        std::mem::take(&mut self.effects)
    }

    /// When the next [`Input::Tick`] is due, in steady time.
    pub fn deadline(&self) -> Option<Millis> {
        self.timers
            .first()
            .map(|(at, _)| *at)
            .into_iter()
            .chain(self.gateway.deadline())
            .min()
    }

    pub fn state(&self) -> &State {
        &self.state
    }

    pub fn into_state(self) -> State {
        self.state
    }

    /// The lead and the standing teammates listen.
    pub fn is_ready(&self) -> bool {
        self.state.agents.values().all(|agent| {
            !agent.spec.is_resident()
                || self.live.get(&agent.spec.name).is_none_or(|live| {
                    !matches!(live.process, Process::Starting | Process::Backoff { .. })
                })
        })
    }

    pub fn is_idle(&self) -> bool {
        !self.state.has_work()
    }

    pub fn has_stopped(&self) -> bool {
        self.is_stopping() && self.state.coordinator.is_none() && self.wrap_ups == 0
    }

    pub fn is_active(&self) -> bool {
        self.lifecycle == Lifecycle::Active
    }

    fn is_stopping(&self) -> bool {
        self.lifecycle == Lifecycle::Stopping
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    pub fn definitions(&self) -> &Definitions {
        &self.context.definitions
    }

    pub fn catalog(&self) -> &crate::config::Catalog {
        self.routes.catalog()
    }

    fn awaits_the_driver(&self) -> bool {
        self.wrap_ups > 0
            || self
                .effects
                .actions
                .iter()
                .any(|action| matches!(action, Action::Post { .. }))
    }

    fn start(&mut self, pid: u32, mail: Vec<(Name, Vec<Message>)>) {
        self.record(Event::TeamStarted { pid });
        self.record_settings();
        if !self.state.agents.contains_key(&Name::lead()) {
            self.record(Event::AgentCreated {
                agent: AgentSpec::lead().into(),
            });
        }
        self.live(&Name::lead()).summoned = true;
        for (name, agent) in &self.state.agents {
            let live = self.live.entry(name.clone()).or_default();
            live.inbox = agent.prompts.clone();
            live.run.call = agent.kept_answer.clone().map(OpenCall::kept);
        }
        for (to, messages) in mail {
            self.file_mail(&to, messages);
        }
        for task in self.open_tasks() {
            self.take_up(task);
        }
        self.settle_all();
    }

    /// The tasks whose end has not been announced, oldest first.
    fn open_tasks(&self) -> Vec<TaskId> {
        let mut open: Vec<TaskId> = self.state.open.iter().copied().collect();
        open.sort_by_key(|task| self.state.tasks.get_index_of(task));
        open
    }

    fn activate(&mut self) {
        if self.lifecycle != Lifecycle::Paused {
            return;
        }
        self.lifecycle = Lifecycle::Active;
        for task in self.open_tasks() {
            self.queue_unfinished(task);
        }
        self.settle_all();
    }

    fn pause(&mut self) {
        if self.is_active() {
            self.lifecycle = Lifecycle::Paused;
            self.settle_all();
        }
    }

    /// Puts the settings in the journal, unless it has them already.
    fn record_settings(&mut self) {
        let settings = self.settings.for_journal();
        if self.state.settings.as_ref() != Some(&settings) {
            self.record(Event::SettingsChanged {
                settings: Box::new(settings),
            });
        }
    }

    fn record_report(&mut self, by: Name, report: Report) {
        let event = match report {
            Report::ToolEnded { id, outcome } => {
                let is_open = self
                    .state
                    .agents
                    .get(&by)
                    .is_some_and(|agent| agent.open_tools.iter().any(|call| call.id == id));
                if !is_open {
                    return;
                }
                Event::ToolEnded {
                    agent: by,
                    id,
                    outcome,
                }
            }
            Report::CheckStarted { command } => Event::CheckStarted { by, command },
            Report::CheckEnded(check) => Event::CheckEnded { by, check },
            Report::MergeEnded(merge) => Event::MergeEnded { by, merge },
        };
        self.record(event);
    }

    fn stop(&mut self) {
        self.lifecycle = Lifecycle::Stopping;
        for name in self.state.agents.keys().cloned().collect::<Vec<_>>() {
            self.cancel_call(&name, "the team was stopped");
            self.settle(&name);
        }
    }

    fn tick(&mut self) {
        while self
            .timers
            .first()
            .is_some_and(|(at, _)| *at <= self.now.steady)
        {
            match self.timers.pop_first() {
                Some((_, Timer::Agent(name))) => self.settle(&name),
                _ => self.check_heartbeats(),
            }
        }
    }

    fn hear(&mut self, agent: &Name, connection: u64, frame: Frame) {
        let is_up = self.note_heartbeat(agent);
        match frame {
            Frame::Ask { id, request } if is_up => {
                self.serve_agent(agent, Requester { connection, id }, request)
            }
            Frame::Report(report) => self.record_report(agent.clone(), report),
            Frame::Taken(ids) => self.taken(agent, ids),
            Frame::Warning(text) => self.record(Event::Warning { text }),
            Frame::Ask { .. } | Frame::Call { .. } | Frame::Pong => {}
        }
    }

    /// Does whatever is due for one agent. It is safe to call at any time, and as often as one likes.
    fn settle(&mut self, name: &Name) {
        if !self.state.agents.contains_key(name) {
            return;
        }
        self.enforce_deadlines(name);
        self.wake(name);
        self.supervise(name);
        self.end_rest(name);
        self.conclude(name);
        self.answer_waiters(name);
    }

    fn settle_all(&mut self) {
        self.state
            .agents
            .keys()
            .cloned()
            .collect::<Vec<_>>()
            .iter()
            .for_each(|name| self.settle(name));
    }

    fn record(&mut self, event: Event) {
        let entry = Entry {
            at: self.now.wall,
            seq: self.state.seq + 1,
            event,
        };
        self.state.apply(&entry);
        self.effects.entries.push(entry);
    }

    fn act(&mut self, action: Action) {
        self.effects.actions.push(action);
    }

    fn answer(&mut self, to: Requester, answer: Answer) {
        self.act(Action::Answer { to, answer });
    }

    fn tell(&mut self, agent: &Name, order: Order) {
        if self.is_up(agent) {
            self.act(Action::Tell {
                agent: agent.clone(),
                order,
            });
        }
    }

    /// Returns when the reminder is due.
    fn remind(&mut self, agent: &Name, after: Millis) -> Millis {
        self.timers
            .insert((self.now.steady + after, Timer::Agent(agent.clone())));
        self.now.steady + after
    }

    fn live(&mut self, name: &Name) -> &mut Live {
        self.live.entry(name.clone()).or_default()
    }
}
