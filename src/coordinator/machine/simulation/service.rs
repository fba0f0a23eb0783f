//! A model that delegates, writes and stops agents at random, behind a service that may fail.

use fastrand::Rng;
use serde_json::json;

use super::policies::{random_options, random_words};
use super::trouble::harmless_tool_call;
use super::world::{World, one_in};
use crate::coordinator::machine::{Input, fixtures};
use crate::gateway::Attempt;
use crate::model::{Fault, ModelError};
use crate::protocol::{Block, Event, Name, Reply, StopReason, TaskId, ToolCall, Usage};

/// The names that the user and the model address, whether or not an agent has them.
const NAMES: [&str; 5] = ["lead", "mate", "w", "w-2", "w-3"];
/// The model calls tools only in so many turns of a task, so that the job comes to an end.
const TURNS_WITH_TOOLS: u32 = 2;
/// A fault that is listed twice is twice as likely.
const FAULTS: [Fault; 7] = [
    Fault::Throttled,
    Fault::Throttled,
    Fault::Unavailable,
    Fault::Cut,
    Fault::Cut,
    Fault::Unreachable,
    Fault::Fatal,
];

/// An attempt that the service has received and has not answered.
pub struct InFlight {
    pub attempt: Attempt,
    /// The length of its agent's transcript when it was sent.
    position: usize,
}

/// An item on the service's bill.
pub struct Charge {
    pub task: TaskId,
    pub tokens: u64,
}

pub fn random_name(rng: &mut Rng) -> Name {
    fixtures::name(rng.choice(NAMES).unwrap())
}

impl World {
    pub fn begin_attempt(&mut self, attempt: Attempt) {
        let position = self.transcripts[&attempt.call.agent].borrow().len();
        self.attempts.push(InFlight { attempt, position });
    }

    pub fn end_attempt(&mut self, index: usize) {
        let in_flight = self.attempts.swap_remove(index);
        if let Some(error) = self.refusal_in_trouble(&in_flight.attempt) {
            self.fail_attempt(&in_flight.attempt, error);
        } else if self.trouble.is_none() && self.fault_strikes(8) {
            let fault = self.rng.choice(FAULTS).unwrap();
            self.fail_attempt(&in_flight.attempt, ModelError::new(fault, "simulated"));
        } else {
            self.answer_attempt(&in_flight);
        }
    }

    /// Drops an agent's attempt, whose input is billed all the same.
    pub fn cut_attempt(&mut self, agent: &Name) {
        let mut attempts = self.attempts.iter();
        if let Some(index) = attempts.position(|other| other.attempt.call.agent == *agent) {
            let in_flight = self.attempts.swap_remove(index);
            self.charge_input(&in_flight.attempt);
        }
    }

    pub fn cut_all_attempts(&mut self) {
        for in_flight in std::mem::take(&mut self.attempts) {
            self.charge_input(&in_flight.attempt);
        }
    }

    fn fail_attempt(&mut self, attempt: &Attempt, error: ModelError) {
        if error.fault == Fault::Cut {
            self.charge_input(attempt);
        }
        self.feed_perhaps_twice(Input::CallEnded {
            agent: attempt.call.agent.clone(),
            attempt_id: attempt.id,
            outcome: Err(error),
        });
    }

    fn answer_attempt(&mut self, InFlight { attempt, position }: &InFlight) {
        let agent = attempt.call.agent.clone();
        let is_first_payment = self.paid.insert((agent.clone(), *position));
        assert!(is_first_payment, "{agent} pays twice at {position}");
        self.charge_input(attempt);

        let mut reply = self.random_reply(attempt);
        self.spoil_in_trouble(&agent, &mut reply);
        let is_cut_by_budget =
            reply.stop == StopReason::Truncated && attempt.cap < attempt.call.full_cap();
        if is_cut_by_budget {
            // It may be asked for again, with a larger cap.
            self.paid.remove(&(agent.clone(), *position));
        }
        let output = Charge {
            task: self.machine.state.agents[&agent].latest.unwrap(),
            tokens: reply.usage.output,
        };
        let next_entry = self.journal.len();
        self.feed_perhaps_twice(Input::CallEnded {
            agent,
            attempt_id: attempt.id,
            outcome: Ok(reply),
        });

        // A call whose coordinator died before it could write of the answer was cut off, and counts
        // by its input alone.
        if let Some(entry) = self.journal.get(next_entry)
            && matches!(
                entry.event,
                Event::CallAnswered { .. } | Event::CallFailed { .. }
            )
        {
            self.charges.push(output);
        }
    }

    fn charge_input(&mut self, attempt: &Attempt) {
        let agent = &self.machine.state.agents[&attempt.call.agent];
        self.charges.push(Charge {
            task: agent.latest.unwrap(),
            tokens: input_tokens(attempt),
        });
    }

    /// Makes a reply, each text of which is unlike any other in the run.
    fn random_reply(&mut self, attempt: &Attempt) -> Reply {
        let serial = self.next_serial();
        let task = self.machine.state.latest_task(&attempt.call.agent).unwrap();

        let agent = &self.machine.state.agents[&attempt.call.agent].spec;
        let mut blocks = vec![Block::Text(random_words(agent, serial, &mut self.rng))];
        let is_judged = agent.profile.options.check.is_some() || agent.profile.schema.is_some();
        // An agent that is judged mostly just answers, or it would run out of turns first.
        if task.tally.turns < TURNS_WITH_TOOLS && (!is_judged || one_in(4, &mut self.rng)) {
            for index in 0..self.rng.usize(..4) {
                let text = format!("{serial}.{index}");
                blocks.push(Block::Call(match self.trouble {
                    Some(_) => harmless_tool_call(&text, &mut self.rng),
                    None => random_tool_call(&text, &mut self.rng),
                }));
            }
        }

        let mut stop = StopReason::Done;
        let mut output = self.rng.u64(..=attempt.cap.min(500));
        // A reply that fills its cap would not fit the small context of a service in trouble.
        if self.trouble.is_none() && one_in(10, &mut self.rng) {
            output = attempt.cap;
            if self.rng.bool() {
                stop = StopReason::Truncated;
                blocks.truncate(1);
            }
        }
        Reply {
            model: attempt.call.route.target.name.to_string(),
            blocks,
            stop,
            billed_usd: None,
            usage: Usage {
                input: input_tokens(attempt),
                output,
                ..Usage::default()
            },
        }
    }
}

fn input_tokens(attempt: &Attempt) -> u64 {
    attempt.call.conversation.bytes / 4
}

fn random_tool_call(text: &str, rng: &mut Rng) -> ToolCall {
    let name = random_name(rng);
    match rng.u8(..14) {
        0..6 => {
            let mut input = json!(random_options(rng));
            input["name"] = json!("w");
            input["prompt"] = json!(text);
            input["run_in_background"] = json!(rng.bool());
            if rng.bool() {
                input["budget_tokens"] = json!(rng.u64(2000..20_000));
            }
            ToolCall::new("", "Agent", input)
        }
        6..9 => ToolCall::new("", "SendMessage", json!({"to": name, "message": text})),
        9..11 => ToolCall::new("", "TaskCreate", json!({"subject": text})),
        11 => ToolCall::new("", "TaskClaim", json!({})),
        12 => ToolCall::new("", "TaskUpdate", json!({"id": 1, "status": "completed"})),
        _ => ToolCall::new("", "TaskStop", json!({"task_id": name})),
    }
}
