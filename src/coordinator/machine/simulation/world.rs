//! All that is around the machine, in memory, and the choice of what happens next.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;

use super::disk::{PendingPost, PendingWrapUp};
use super::service::{Charge, InFlight};
use super::trouble::{Trouble, roomy_settings};
use super::worker::{Transcript, Worker};
use crate::config::{Catalog, Settings};
use crate::coordinator::machine::{Input, Machine, fixtures};
use crate::protocol::{Entry, Frame, Message, Millis, Mode, Name, Request};

/// The process id of every simulated worker.
pub const WORKER_PID: u32 = 2;

/// One team with its disk, its processes, its model service and its user. The seed decides all.
pub struct World {
    pub machine: Machine,
    pub catalog: Catalog,
    pub rng: Rng,
    /// The time by both of the machine's clocks.
    pub now: Millis,
    pub has_faults: bool,
    /// With this, only what a team must get over goes wrong.
    pub trouble: Option<Trouble>,

    pub journal: Vec<Entry>,
    pub mailboxes: BTreeMap<Name, Vec<Message>>,
    pub transcripts: BTreeMap<Name, Transcript>,
    /// The posts that are under way, oldest first.
    pub posts: Vec<PendingPost>,
    pub wrap_ups: Vec<PendingWrapUp>,

    pub workers: BTreeMap<Name, Worker>,
    pub attempts: Vec<InFlight>,
    /// What the service would bill.
    pub charges: Vec<Charge>,
    /// The transcript positions that each agent has paid for, since a coordinator last died.
    pub paid: BTreeSet<(Name, usize)>,

    /// All that the user has asked for. A request's id is its index here.
    pub commands: Vec<Request>,
    /// The ids of those requests that the current coordinator has yet to answer.
    pub unanswered: BTreeSet<usize>,
    /// The mailbox and the id of each message that the user was told is stored.
    pub acknowledged: Vec<(Name, String)>,
    last_serial: u64,
}

/// Something that can happen next without a fault.
enum Step {
    ReportLaunch(Name),
    RunWorker(Name),
    ReadFrame(Name),
    ReportExit(Name),
    /// The indices are those in `attempts`, `posts` and `wrap_ups`.
    EndAttempt(usize),
    AdvancePost(usize),
    FinishWrapUp(usize),
}

impl World {
    /// Starts a team with tight limits, and gives its lead a prompt.
    pub fn new(seed: u64, catalog: Catalog) -> Self {
        let mut rng = Rng::with_seed(seed);
        let settings = random_settings(&mut rng);
        Self::start(settings, None, rng, catalog)
    }

    /// Starts a team with roomy limits and a service in trouble, and gives its lead a prompt.
    pub fn in_trouble(seed: u64, catalog: Catalog) -> Self {
        let mut rng = Rng::with_seed(seed);
        let settings = roomy_settings(&mut rng);
        let trouble = Trouble::new(&mut rng);
        Self::start(settings, Some(trouble), rng, catalog)
    }

    fn start(settings: Settings, trouble: Option<Trouble>, mut rng: Rng, catalog: Catalog) -> Self {
        let mut world = Self {
            machine: fixtures::machine(&[], settings, catalog.clone(), rng.u64(..)),
            trouble,
            catalog,
            rng,
            now: 0,
            has_faults: false,
            journal: Vec::new(),
            mailboxes: BTreeMap::new(),
            transcripts: BTreeMap::new(),
            posts: Vec::new(),
            wrap_ups: Vec::new(),
            workers: BTreeMap::new(),
            attempts: Vec::new(),
            charges: Vec::new(),
            paid: BTreeSet::new(),
            commands: Vec::new(),
            unanswered: BTreeSet::new(),
            acknowledged: Vec::new(),
            last_serial: 0,
        };

        world.restart();
        world.command(Request::Prompt("go".into()));
        world.has_faults = true;
        world
    }

    /// From now on nothing goes wrong, though things are still delayed.
    pub fn end_faults(&mut self) {
        self.has_faults = false;
        for worker in self.workers.values() {
            worker.process.borrow_mut().writes_until_killed = None;
        }
        self.command(Request::Activate);
    }

    pub fn is_finished(&self) -> bool {
        self.machine.is_idle() && !self.machine.is_stopping() && self.possible_steps().is_empty()
    }

    /// Lets a little time pass, and one thing happen.
    pub fn step(&mut self) {
        if self.machine.has_stopped() {
            self.restart();
            return;
        }
        self.now += self.rng.u64(..20);
        let mut steps = self.possible_steps();

        let odds = if steps.is_empty() { 4 } else { 25 };
        if self.fault_strikes(odds) {
            self.disturb();
        } else if self.machine.deadline().is_some_and(|due| due <= self.now) {
            self.feed(Input::Tick);
        } else if steps.is_empty() {
            self.skip_to_next_deadline();
        } else {
            let step = steps.swap_remove(self.rng.usize(..steps.len()));
            self.take(step);
        }
    }

    /// Draws whether something goes wrong, which it does once in `odds` times while faults last.
    pub fn fault_strikes(&mut self, odds: u32) -> bool {
        self.has_faults && one_in(odds, &mut self.rng)
    }

    /// A number that has not been given out before.
    pub fn next_serial(&mut self) -> u64 {
        self.last_serial += 1;
        self.last_serial
    }

    pub fn worker(&mut self, agent: &Name) -> &mut Worker {
        self.workers.get_mut(agent).unwrap()
    }

    fn skip_to_next_deadline(&mut self) {
        let posts = self.posts.iter().map(|post| post.due);
        let wrap_ups = self.wrap_ups.iter().map(|wrap_up| wrap_up.due);
        let mut deadlines: Vec<Millis> = posts.chain(wrap_ups).collect();
        if let Some(due) = self.machine.deadline() {
            deadlines.push(due);
        }

        if let Some(next) = deadlines.into_iter().filter(|due| *due > self.now).min() {
            self.now = next;
        }
        self.feed(Input::Tick);
    }

    fn possible_steps(&self) -> Vec<Step> {
        let mut steps: Vec<Step> = (0..self.attempts.len()).map(Step::EndAttempt).collect();
        for (index, post) in self.posts.iter().enumerate() {
            if post.due <= self.now && self.is_first_in_line(index) {
                steps.push(Step::AdvancePost(index));
            }
        }
        for (index, wrap_up) in self.wrap_ups.iter().enumerate() {
            if wrap_up.due <= self.now {
                steps.push(Step::FinishWrapUp(index));
            }
        }

        for (agent, worker) in &self.workers {
            let process = worker.process.borrow();
            let is_dead = process.exit.is_some();

            // The machine hears of a worker in this order: its launch, its frames, its exit.
            if !worker.is_launch_reported {
                steps.push(Step::ReportLaunch(agent.clone()));
            } else if !process.frames.is_empty() {
                steps.push(Step::ReadFrame(agent.clone()));
            } else if is_dead {
                steps.push(Step::ReportExit(agent.clone()));
            }

            if !is_dead && !process.is_frozen && !process.orders.is_empty() {
                steps.push(Step::RunWorker(agent.clone()));
            }
        }
        steps
    }

    fn take(&mut self, step: Step) {
        match step {
            Step::ReportLaunch(agent) => {
                self.worker(&agent).is_launch_reported = true;
                self.feed(Input::Launched {
                    agent,
                    pid: WORKER_PID,
                    node: None,
                });
            }
            Step::RunWorker(agent) => self.worker(&agent).run(),
            Step::ReadFrame(agent) => self.read_frame(agent),
            Step::ReportExit(agent) => {
                let worker = self.workers.remove(&agent).unwrap();
                let exit = worker.process.borrow().exit.clone().unwrap();
                self.feed(Input::Exited { agent, exit });
            }
            Step::EndAttempt(index) => self.end_attempt(index),
            Step::AdvancePost(index) => self.advance_post(index),
            Step::FinishWrapUp(index) => self.finish_wrap_up(index),
        }
    }

    fn read_frame(&mut self, agent: Name) {
        let worker = self.worker(&agent);
        let frame = worker.process.borrow_mut().frames.pop_front().unwrap();
        let may_repeat = matches!(frame, Frame::Taken(_) | Frame::Report(_) | Frame::Pong);

        let input = Input::Frame {
            agent,
            connection: worker.connection,
            frame,
        };
        if may_repeat {
            self.feed_perhaps_twice(input);
        } else {
            self.feed(input);
        }
    }
}

impl Drop for World {
    fn drop(&mut self) {
        if std::thread::panicking() {
            for entry in &self.journal {
                eprintln!("{}", serde_json::to_string(entry).unwrap());
            }
        }
    }
}

/// Draws `true` once in `odds` times.
pub fn one_in(odds: u32, rng: &mut Rng) -> bool {
    rng.u32(..odds) == 0
}

fn random_settings(rng: &mut Rng) -> Settings {
    let mut settings = Settings {
        mode: rng.choice([Mode::Recursive, Mode::Coordinator]).unwrap(),
        max_depth: rng.u32(1..4),
        max_turns: rng.u32(2..12),
        max_tasks: rng.u32(2..12),
        max_workers: rng.u32(1..4),
        max_requests: rng.u32(1..4),
        max_restarts: rng.u32(..6),
        ..fixtures::settings()
    };
    if one_in(3, rng) {
        settings.max_tokens = Some(rng.u64(5000..80_000));
    }
    if one_in(4, rng) {
        settings.max_cost = Some(0.02 + rng.f64() / 3.0);
    }
    if one_in(4, rng) {
        settings.task_timeout = Some(rng.u64(1000..60_000));
    }
    settings
}
