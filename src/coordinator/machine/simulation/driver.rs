//! Stands where the driver does: it feeds the machine, and carries out its effects.

use std::collections::VecDeque;

use super::policies;
use super::worker::Worker;
use super::world::World;
use crate::coordinator::machine::{Action, Effects, Input, LookOccasion, Now, Requester, fixtures};
use crate::protocol::{AgentSpec, Answer, Order, Request, TeammateRequest, WorkerSetup};

/// The connection of the user's commands. Workers have higher numbers.
const USER_CONNECTION: u64 = 0;

impl World {
    /// Has the user ask for something.
    pub fn command(&mut self, request: Request) {
        let input = self.command_input(request);
        self.feed(input);
    }

    pub fn feed(&mut self, input: Input) {
        self.feed_all(vec![input]);
    }

    /// Feeds an input that the machine must be able to hear twice.
    pub fn feed_perhaps_twice(&mut self, input: Input) {
        if self.fault_strikes(10) {
            self.feed_all(vec![input.clone(), input]);
        } else {
            self.feed(input);
        }
    }

    /// Feeds inputs with nothing between them, and then the outcomes of actions that end at once.
    /// The coordinator may die between any two of its writes.
    pub fn feed_all(&mut self, inputs: Vec<Input>) {
        let mut inputs = VecDeque::from(inputs);
        while let Some(input) = inputs.pop_front() {
            let now = Now {
                wall: self.now,
                steady: self.now,
            };
            let mut effects = self.machine.handle(input, now);

            let count = effects.entries.len() + effects.actions.len();
            let dies = count > 0 && self.fault_strikes(100);
            if dies {
                keep_first(&mut effects, self.rng.usize(..count));
            }

            self.journal.extend(effects.entries);
            for action in effects.actions {
                inputs.extend(self.act(action));
            }

            if dies {
                // The machine may have stopped in this step, but the journal does not say so.
                self.paid.clear();
                self.restart();
                return;
            }
        }
    }

    /// Ends the coordinator with all its workers, and starts a new one from the files.
    pub fn restart(&mut self) {
        if !self.machine.has_stopped() {
            // An answer that only the dead coordinator held must be paid for again.
            self.paid.clear();
        }
        self.cut_all_attempts();
        self.abandon_disk_work();
        self.workers.clear();
        self.unanswered.clear();

        let settings = self.machine.settings.clone();
        let seed = self.rng.u64(..);
        self.machine = fixtures::machine(&self.journal, settings, self.catalog.clone(), seed);

        let teammate = TeammateRequest {
            name: fixtures::name("mate"),
            agent_type: AgentSpec::GENERAL.into(),
        };
        let inputs = vec![
            Input::Start {
                pid: 1,
                mail: self.unread_mail(),
            },
            self.command_input(Request::AddTeammates(vec![teammate])),
            self.command_input(Request::Activate),
        ];
        self.feed_all(inputs);
    }

    fn command_input(&mut self, request: Request) -> Input {
        let id = self.commands.len();
        self.commands.push(request.clone());
        self.unanswered.insert(id);

        let requester = Requester {
            connection: USER_CONNECTION,
            id: id as u64,
        };
        Input::Command { requester, request }
    }

    /// Takes an action, and returns the inputs that follow from it at once.
    fn act(&mut self, action: Action) -> Vec<Input> {
        match action {
            Action::Post {
                to,
                message,
                purpose,
            } => return self.begin_post(to, message, purpose),
            Action::Look { occasion, .. } => match occasion {
                LookOccasion::Begin(_, _, requester) => {
                    return vec![Input::StepBegun { requester }];
                }
                LookOccasion::End(point, _) => return vec![Input::StepEnded { point, gap: None }],
                LookOccasion::Prompt => {}
            },
            Action::WrapUp { agent, task, .. } => self.begin_wrap_up(agent, task),

            Action::Answer { to, answer } => self.answer(to, answer),
            Action::Tell { agent, mut order } => {
                policies::stand_in_for_check(&self.machine.state.agents[&agent].spec, &mut order);
                self.worker(&agent).send(order);
            }
            Action::Launch { spec, setup } => self.launch(*spec, *setup),
            Action::EndWorker { agent, .. } => {
                self.worker(&agent).process.borrow_mut().kill("SIGKILL");
            }
            Action::Send(attempt) => self.begin_attempt(attempt),
            Action::Cancel { agent } => self.cut_attempt(&agent),

            Action::Operate { .. }
            | Action::ReleaseConversation { .. }
            | Action::MarkRead { .. }
            | Action::Serve { .. }
            | Action::StoreSettings(_)
            | Action::KeepRules(_) => {}
        }
        Vec::new()
    }

    fn answer(&mut self, to: Requester, answer: Answer) {
        if to.connection == USER_CONNECTION {
            self.check_answer_to_user(to.id as usize, answer);
            return;
        }

        // An answer to a worker that has gone goes nowhere.
        let mut workers = self.workers.values();
        if let Some(worker) = workers.find(|worker| worker.connection == to.connection) {
            worker.send(Order::Answer { id: to.id, answer });
        }
    }

    fn launch(&mut self, mut spec: AgentSpec, mut setup: WorkerSetup) {
        policies::do_without_files(&mut spec, &mut setup);
        let agent = spec.name.clone();
        let transcript = self.transcripts.entry(agent.clone()).or_default().clone();
        let others = self.transcripts.clone();
        let worker = Worker::start(self.next_serial(), setup, spec, transcript, others);

        let earlier = self.workers.insert(agent, worker);
        assert!(earlier.is_none(), "an agent has two processes");
    }
}

/// Drops all but the first `count` effects. The entries come before the actions.
fn keep_first(effects: &mut Effects, count: usize) {
    let actions = count.saturating_sub(effects.entries.len());
    effects.entries.truncate(count);
    effects.actions.truncate(actions);
}
