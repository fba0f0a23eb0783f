//! Stands where the driver does, with the disk, the processes and the service in memory.

use std::collections::{BTreeMap, VecDeque};

use fastrand::Rng;

use super::super::{Action, Effects, Input, Machine, Now, Purpose, Requester, TeamContext};
use super::service;
use super::worker::{Transcript, Worker};
use crate::agent::PartialWork;
use crate::config::{Catalog, Settings};
use crate::coordinator::State;
use crate::gateway::{Attempt, Routes};
use crate::model::Fault;
use crate::protocol::{
    AgentSpec, Budgets, Entry, Event, Frame, Message, Millis, Mode, Name, Order, Request, Response,
    SpawnRequest, TaskId, TeammateRequest,
};
use crate::store::TeamDir;

pub struct World {
    pub machine: Machine,
    pub journal: Vec<Entry>,
    pub mailboxes: BTreeMap<Name, Vec<Message>>,
    pub transcripts: BTreeMap<Name, Transcript>,
    pub workers: BTreeMap<Name, Worker>,
    /// Each with the length of its agent's transcript when it was sent.
    pub flights: Vec<(Attempt, usize)>,
    /// What the service would bill, by task.
    pub billed: Vec<(TaskId, u64)>,
    /// The letters that the user was told are stored.
    pub acknowledged: Vec<(Name, String)>,
    /// The transcript positions that have been paid for, since a coordinator last died.
    paid: Vec<(Name, usize)>,
    letters: Vec<Request>,
    catalog: Catalog,
    rng: Rng,
    now: Millis,
    serial: u64,
    faulty: bool,
}

enum Step {
    Announce(Name),
    Run(Name),
    Hear(Name),
    Bury(Name),
    Answer(usize),
}

fn name(word: &str) -> Name {
    word.parse().unwrap()
}

fn context() -> TeamContext {
    let (team, definitions) = (TeamDir::new(name("t"), "/t".into()), Default::default());
    TeamContext {
        team,
        workspace: "/w".into(),
        definitions,
        has_mcp: false,
        is_attended: false,
    }
}

impl World {
    pub fn new(seed: u64, catalog: Catalog) -> Self {
        let mut rng = Rng::with_seed(seed);
        let settings = Settings {
            model: Some("anthropic/claude-sonnet-5-6".into()),
            mode: if rng.bool() {
                Mode::Recursive
            } else {
                Mode::Coordinator
            },
            max_depth: rng.u32(1..4),
            max_turns: rng.u32(2..12),
            max_tasks: rng.u32(2..12),
            max_workers: rng.u32(1..4),
            max_requests: rng.u32(1..4),
            max_restarts: rng.u32(..6),
            max_tokens: (rng.u8(..3) == 0).then(|| rng.u64(5000..80_000)),
            max_cost: (rng.u8(..4) == 0).then(|| 0.02 + rng.f64() / 3.0),
            task_timeout: (rng.u8(..4) == 0).then(|| rng.u64(1000..60_000)),
            ..Settings::default()
        };
        let machine = Machine::new(
            State::default(),
            settings,
            context(),
            Routes::new(catalog.clone()),
            seed,
        );
        let (
            journal,
            mailboxes,
            transcripts,
            workers,
            flights,
            billed,
            acknowledged,
            paid,
            letters,
        ) = Default::default();
        let (now, serial, faulty) = (0, 0, false);
        let mut world = Self {
            machine,
            journal,
            mailboxes,
            transcripts,
            workers,
            flights,
            billed,
            acknowledged,
            paid,
            letters,
            catalog,
            rng,
            now,
            serial,
            faulty,
        };
        world.restart();
        world.command(Request::Prompt("go".into()));
        world.faulty = true;
        world
    }

    pub fn replay(&self) -> State {
        let mut state = State::default();
        for entry in &self.journal {
            state.apply(entry);
        }
        state
    }

    pub fn has_taken(&self, agent: &Name, id: &String) -> bool {
        self.transcripts.get(agent).is_some_and(|records| {
            records
                .borrow()
                .iter()
                .any(|record| record.mail().contains(id))
        })
    }

    pub fn calm_down(&mut self) {
        self.faulty = false;
        self.workers
            .values()
            .for_each(|worker| worker.process.borrow_mut().fuse = None);
    }

    pub fn is_finished(&self) -> bool {
        self.machine.is_idle() && !self.machine.is_stopping() && self.possible_steps().is_empty()
    }

    pub fn step(&mut self) {
        if self.machine.has_stopped() {
            return self.restart();
        }
        self.now += self.rng.u64(..20);
        let mut steps = self.possible_steps();
        if self.faulty && self.rng.u8(..if steps.is_empty() { 4 } else { 25 }) == 0 {
            return self.meddle();
        }
        if steps.is_empty() || self.machine.deadline().is_some_and(|at| at <= self.now) {
            self.now = self.now.max(self.machine.deadline().unwrap_or_default());
            return self.feed(Input::Tick);
        }
        match steps.swap_remove(self.rng.usize(..steps.len())) {
            Step::Announce(agent) => {
                self.worker(&agent).announced = true;
                self.feed(Input::Launched {
                    agent,
                    pid: 2,
                    node: None,
                });
            }
            Step::Run(agent) => self.worker(&agent).run(),
            Step::Hear(agent) => {
                let (connection, frame) = (
                    self.worker(&agent).connection,
                    self.worker(&agent)
                        .process
                        .borrow_mut()
                        .frames
                        .pop_front()
                        .unwrap(),
                );
                let may_repeat = matches!(frame, Frame::Taken(_) | Frame::Report(_) | Frame::Pong);
                self.feed_perhaps_twice(
                    Input::Frame {
                        agent,
                        connection,
                        frame,
                    },
                    may_repeat,
                );
            }
            Step::Bury(agent) => {
                let exit = self
                    .workers
                    .remove(&agent)
                    .unwrap()
                    .process
                    .borrow()
                    .exit
                    .clone()
                    .unwrap();
                self.feed(Input::Exited { agent, exit });
            }
            Step::Answer(index) => self.answer_call(index),
        }
    }

    fn possible_steps(&self) -> Vec<Step> {
        let mut steps: Vec<Step> = (0..self.flights.len()).map(Step::Answer).collect();
        for (agent, worker) in &self.workers {
            let process = worker.process.borrow();
            let (is_dead, has_frames) = (process.exit.is_some(), !process.frames.is_empty());
            steps.extend(match worker.announced {
                false => Some(Step::Announce(agent.clone())),
                true if has_frames => Some(Step::Hear(agent.clone())),
                true => is_dead.then(|| Step::Bury(agent.clone())),
            });
            steps.extend(
                (!is_dead && !process.frozen && !process.orders.is_empty())
                    .then(|| Step::Run(agent.clone())),
            );
        }
        steps
    }

    /// What users and bad luck do.
    fn meddle(&mut self) {
        let agent = name(service::NAMES[self.rng.usize(..service::NAMES.len())]);
        let process = self
            .rng
            .choice(
                self.workers
                    .values()
                    .map(|worker| worker.process.clone())
                    .collect::<Vec<_>>(),
            )
            .unwrap_or_default();
        self.serial += 1;
        match self.rng.u8(..32) {
            0..5 => process.borrow_mut().kill("SIGKILL"),
            5..11 => process.borrow_mut().fuse = Some(self.rng.u32(..6)),
            11 => process.borrow_mut().kill("SIGTERM"),
            12 => process.borrow_mut().frozen = true,
            13 => self.feed(Input::OverMemory {
                agent,
                pid: 2,
                bytes: 1,
            }),
            14 => self.restart(),
            15 => self.feed(Input::Stop),
            16 => self.command(Request::Kill(agent.into())),
            17..21 => self.command(Request::Resume {
                agent: agent.into(),
                budgets: Budgets::default(),
            }),
            21 | 22 => self.command(Request::Spawn(
                SpawnRequest {
                    prompt: "extra".into(),
                    name: Some(name("w")),
                    ..SpawnRequest::default()
                }
                .into(),
            )),
            23 => self.now += self.rng.u64(..30_000),
            _ => {
                let (id, text) = (
                    format!("u{}", self.serial),
                    format!("letter {}", self.serial),
                );
                self.letters.push(Request::Post {
                    id,
                    from: "user".into(),
                    to: agent.into(),
                    text,
                });
                // Sometimes an earlier one again, as after an answer that was lost.
                let index = if self.rng.u8(..4) == 0 {
                    self.rng.usize(..self.letters.len())
                } else {
                    self.letters.len() - 1
                };
                self.feed(Input::Command {
                    requester: Requester {
                        connection: 0,
                        id: index as u64 + 1,
                    },
                    request: self.letters[index].clone(),
                });
            }
        }
    }

    fn answer_call(&mut self, index: usize) {
        let (flight, position) = self.flights.swap_remove(index);
        let agent = flight.call.agent.clone();
        self.serial += 1;
        let outcome = if self.faulty && self.rng.u8(..8) == 0 {
            Err(service::failure(&mut self.rng))
        } else {
            assert!(
                !self.paid.contains(&(agent.clone(), position)),
                "{agent} pays twice at {position}"
            );
            self.paid.push((agent.clone(), position));
            let may_delegate = self.machine.state.latest_task(&agent).unwrap().tally.turns < 2;
            Ok(service::reply(
                &flight,
                self.serial,
                may_delegate,
                &mut self.rng,
            ))
        };
        if outcome
            .as_ref()
            .err()
            .is_none_or(|error| error.fault == Fault::Cut)
        {
            self.bill(&flight);
        }
        let (task, output) = (
            self.machine.state.agents[&agent].latest.unwrap(),
            outcome.as_ref().map_or(0, |reply| reply.usage.output),
        );
        let entries = self.journal.len();
        self.feed_perhaps_twice(
            Input::CallEnded {
                agent,
                attempt_id: flight.id,
                outcome,
            },
            true,
        );
        // A call whose coordinator died before it could write of the answer was cut off, and counts by its input alone.
        if matches!(
            self.journal.get(entries).map(|entry| &entry.event),
            Some(Event::CallAnswered { .. })
        ) {
            self.billed.push((task, output));
        }
    }

    fn bill(&mut self, flight: &Attempt) {
        let task = self.machine.state.agents[&flight.call.agent]
            .latest
            .unwrap();
        self.billed.push((task, service::prompt_tokens(flight)));
    }

    /// The coordinator is gone, with all its workers, and a new one starts from the files.
    fn restart(&mut self) {
        if !self.machine.has_stopped() {
            self.paid.clear();
        }
        std::mem::take(&mut self.flights)
            .iter()
            .for_each(|(flight, _)| self.bill(flight));
        self.workers.clear();
        let (settings, routes) = (
            self.machine.settings.clone(),
            Routes::new(self.catalog.clone()),
        );
        self.machine = Machine::new(self.replay(), settings, context(), routes, self.rng.u64(..));
        let unread = |owner: &Name| {
            self.mailboxes[owner]
                .iter()
                .filter(|message| !self.has_taken(owner, &message.id))
                .cloned()
                .collect()
        };
        let mail = self
            .mailboxes
            .keys()
            .map(|owner| (owner.clone(), unread(owner)))
            .collect();
        let teammates = vec![TeammateRequest {
            name: name("mate"),
            kind: AgentSpec::GENERAL.into(),
        }];
        let command = |request| Input::Command {
            requester: Requester {
                connection: 0,
                id: 0,
            },
            request,
        };
        self.feed_all(
            [
                Input::Start { pid: 1, mail },
                command(Request::AddTeammates(teammates)),
                command(Request::Activate),
            ]
            .into(),
        );
    }

    fn command(&mut self, request: Request) {
        self.feed(Input::Command {
            requester: Requester {
                connection: 0,
                id: 0,
            },
            request,
        });
    }

    fn feed_perhaps_twice(&mut self, input: Input, may_repeat: bool) {
        let again = (may_repeat && self.faulty && self.rng.u8(..10) == 0).then(|| input.clone());
        self.feed_all([input].into_iter().chain(again).collect());
    }

    fn feed(&mut self, input: Input) {
        self.feed_all([input].into());
    }

    fn feed_all(&mut self, mut inputs: VecDeque<Input>) {
        while let Some(input) = inputs.pop_front() {
            let Effects { entries, actions } = self.machine.handle(
                input,
                Now {
                    wall: self.now,
                    steady: self.now,
                },
            );
            let effects = entries.len() + actions.len();
            let done = if self.faulty && effects > 0 && self.rng.u8(..100) == 0 {
                self.rng.usize(..effects)
            } else {
                effects
            };
            let acted = done.saturating_sub(entries.len());
            self.journal.extend(entries.into_iter().take(done));
            actions
                .into_iter()
                .take(acted)
                .for_each(|action| self.act(action, &mut inputs));
            if done < effects {
                self.paid.clear();
                return self.restart();
            }
        }
    }

    fn act(&mut self, action: Action, inputs: &mut VecDeque<Input>) {
        match action {
            Action::Answer {
                to: Requester { connection: 0, id },
                answer,
            } => {
                if let (Some(Request::Post { id, to, .. }), Ok(Response::Sent(_))) =
                    (self.letters.get((id as usize).wrapping_sub(1)), answer)
                {
                    self.acknowledged.push((name(&to.to_string()), id.clone()));
                }
            }
            Action::Answer { to, answer } => {
                if let Some(worker) = self
                    .workers
                    .values()
                    .find(|worker| worker.connection == to.connection)
                {
                    worker
                        .process
                        .borrow_mut()
                        .orders
                        .push_back(Order::Answer { id: to.id, answer });
                }
            }
            Action::Tell { agent, order } => self
                .worker(&agent)
                .process
                .borrow_mut()
                .orders
                .push_back(order),
            Action::Launch { spec, setup } => {
                let agent = spec.name.clone();
                self.serial += 1;
                let worker = Worker::start(
                    self.serial,
                    *setup,
                    *spec,
                    self.transcripts.entry(agent.clone()).or_default().clone(),
                );
                assert!(
                    self.workers.insert(agent, worker).is_none(),
                    "an agent has two processes"
                );
            }
            Action::EndWorker { agent, .. } => {
                self.worker(&agent).process.borrow_mut().kill("SIGKILL")
            }
            Action::Send(flight) => {
                let position = self.transcripts[&flight.call.agent].borrow().len();
                self.flights.push((flight, position));
            }
            Action::Cancel { agent } => {
                let cancelled: Vec<_> = self
                    .flights
                    .extract_if(.., |(flight, _)| flight.call.agent == agent)
                    .collect();
                cancelled.iter().for_each(|(flight, _)| self.bill(flight));
            }
            Action::Post {
                to,
                message,
                purpose,
            } => {
                let is_disk_full = self.faulty
                    && matches!(purpose, Purpose::Message { .. })
                    && self.rng.u8(..20) == 0;
                for owner in to.into_iter().filter(|_| !is_disk_full) {
                    let mailbox = self.mailboxes.entry(owner.clone()).or_default();
                    if !mailbox.iter().any(|known| known.id == message.id) {
                        mailbox.push(message.clone());
                        inputs.push_back(Input::Mail {
                            to: owner,
                            messages: vec![message.clone()],
                        });
                    }
                }
                inputs.push_back(Input::Posted {
                    purpose,
                    error: is_disk_full.then(|| "disk full".into()),
                });
            }
            Action::WrapUp { agent, task, .. } => {
                let mut work = PartialWork::of(task);
                self.transcripts
                    .entry(agent)
                    .or_default()
                    .borrow()
                    .iter()
                    .for_each(|record| work.add(record));
                inputs.push_back(Input::WrappedUp {
                    task,
                    work: Some(work.into_text()),
                    changes: Ok(None),
                });
            }
            Action::Operate { .. }
            | Action::ReleaseConversation { .. }
            | Action::MarkRead { .. }
            | Action::Serve { .. }
            | Action::StoreSettings(_) => {}
        }
    }

    fn worker(&mut self, agent: &Name) -> &mut Worker {
        self.workers.get_mut(agent).unwrap()
    }
}

impl Drop for World {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.journal
                .iter()
                .for_each(|entry| eprintln!("{}", serde_json::to_string(entry).unwrap()));
        }
    }
}
