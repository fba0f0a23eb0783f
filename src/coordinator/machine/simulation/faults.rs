//! What the user and bad luck do to a team.

use std::cell::RefCell;
use std::rc::Rc;

use super::policies::random_options;
use super::service;
use super::worker::Process;
use super::world::{WORKER_PID, World, one_in};
use crate::coordinator::machine::{Input, Purpose, fixtures};
use crate::protocol::{Budgets, Name, Permission, Request, SpawnRequest};

impl World {
    /// Has one thing happen that the team did not ask for.
    pub fn disturb(&mut self) {
        if self.has_open_escalation() && self.rng.bool() {
            self.restart();
            return;
        }
        if self.trouble.is_some() {
            self.cause_trouble();
            return;
        }
        if !self.machine.is_active() && self.rng.bool() {
            self.command(Request::Activate);
            return;
        }
        let agent = service::random_name(&mut self.rng);
        let process = self.random_process();

        // The width of a range is the weight of its case.
        match self.rng.u8(..40) {
            0..5 => process.borrow_mut().kill("SIGKILL"),
            5..11 => process.borrow_mut().writes_until_killed = Some(self.rng.u32(..6)),
            11 => process.borrow_mut().kill("SIGTERM"),
            12 => process.borrow_mut().is_frozen = true,
            13 => self.feed(Input::OverMemory {
                agent,
                pid: WORKER_PID,
                bytes: 1,
            }),
            14 => self.restart(),
            15 => self.feed(Input::Stop),
            16 => self.feed(Input::Pause),
            17 => self.now += self.rng.u64(..30_000),
            18 => self.command(Request::Kill(agent.into())),
            19..22 => self.strike_at_a_post(),
            22..24 => self.command(Request::Wait(agent.into())),
            24..28 => self.command(Request::Resume {
                agent: agent.into(),
                budgets: Budgets::default(),
            }),
            28..30 => {
                let options = random_options(&mut self.rng);
                self.command(Request::Spawn(Box::new(SpawnRequest {
                    prompt: "extra".into(),
                    name: Some(fixtures::name("w")),
                    options,
                    ..SpawnRequest::default()
                })));
            }
            30 => self.rewind(),
            31 => {
                let permission = self.rng.choice([Permission::Workspace, Permission::Full]);
                self.command(Request::Configure {
                    model: None,
                    permission,
                });
            }
            _ => self.send_message(agent),
        }
    }

    /// A worker's process. Where there is none, it is one that nothing runs in.
    pub fn random_process(&mut self) -> Rc<RefCell<Process>> {
        match self.rng.choice(self.workers.values()) {
            Some(worker) => worker.process.clone(),
            None => Rc::default(),
        }
    }

    /// Disturbs the sender or the recipient of a message that an agent is posting, which chance
    /// alone would seldom do.
    fn strike_at_a_post(&mut self) {
        let Some(post) = self.rng.choice(&self.posts) else {
            return;
        };
        let Purpose::Message {
            sender: Some(sender),
            to,
            ..
        } = &post.purpose
        else {
            return;
        };
        let sender = sender.clone();
        let recipient = to[0].clone();

        match self.rng.u8(..4) {
            0 => self.command(Request::Kill(sender.into())),
            1 => self.command(Request::Kill(recipient.into())),
            2 => self.command(Request::Wait(recipient.into())),
            _ => {
                if let Some(worker) = self.workers.get(&sender) {
                    worker.process.borrow_mut().kill("SIGKILL");
                }
            }
        }
    }

    /// Has the user send a new message, or an earlier one again, as after an answer that was lost.
    fn send_message(&mut self, to: Name) {
        let is_post = |request: &&Request| matches!(request, Request::Post { .. });
        let earlier: Vec<&Request> = self.commands.iter().filter(is_post).collect();
        if one_in(4, &mut self.rng)
            && let Some(request) = self.rng.choice(earlier)
        {
            self.command(request.clone());
            return;
        }

        let serial = self.next_serial();
        self.command(Request::Post {
            id: format!("u{serial}"),
            from: "user".into(),
            to: to.into(),
            text: format!("message {serial}"),
        });
    }
}
