//! Model calls: each is admitted against the budgets, journalled, and paid for once.

use std::sync::Arc;

use super::requests::Served;
use super::{Action, Machine, Requester};
use crate::config::Settings;
use crate::coordinator::state::{Account, State};
use crate::gateway::{self, Allowance, Attempt, Call, Dispatch, Measured};
use crate::model::{Fault, ModelError};
use crate::protocol::{
    Block, Cause, ConversationHandle, Delivery, Event, Name, Payload, Reply, Response, Spend,
    StopReason, TaskId, ToolUse, Usage, text,
};

/// An agent is warned when its budget would pay for no more calls than this.
const CALLS_TO_WRAP_UP: u64 = 3;

/// It belongs to the agent, not to its process: a replacement asks at the same position and gets the same answer.
pub(super) struct OpenCall {
    pub position: u64,
    requester: Option<Requester>,
    stage: Stage,
}

enum Stage {
    /// Its task has no slot.
    Parked(Call),
    InGateway,
    Answered {
        reply: Arc<Reply>,
        journalled: bool,
    },
}

impl OpenCall {
    pub fn kept((position, reply): (u64, Arc<Reply>)) -> Self {
        Self {
            position,
            requester: None,
            stage: Stage::Answered {
                reply,
                journalled: true,
            },
        }
    }
}

#[derive(Clone, Copy, Debug)]
enum Budget {
    TeamTokens(u64),
    TeamCost(f64),
    Task(TaskId, u64),
}

impl Machine {
    pub(super) fn call(
        &mut self,
        name: &Name,
        task: TaskId,
        requester: Requester,
        conversation: ConversationHandle,
    ) -> Served {
        let position = conversation.position;
        if let Some(open) = self
            .live(name)
            .run
            .call
            .as_mut()
            .filter(|open| open.position == position)
        {
            open.requester = Some(requester);
            return Ok(if let Stage::Answered { reply, .. } = &open.stage {
                Some(Response::Reply(reply.clone()))
            } else {
                None
            });
        }
        self.cancel_call(name, "the conversation has moved on");
        self.live(name).run.call = None;
        let max_turns = self.max_turns(name);
        if self.state.tasks[&task].tally.turns >= max_turns {
            self.stop_task(task, Cause::TurnLimit { limit: max_turns });
            return Ok(None);
        }
        let route = self
            .routes
            .for_agent(&self.state.agents[name].spec, &self.settings)?;
        let live = self.live.entry(name.clone()).or_default();
        let stage = Stage::Parked(Call::new(name.clone(), route, conversation, live.last_call));
        live.run.call = Some(OpenCall {
            position,
            requester: Some(requester),
            stage,
        });
        if self.slots.holds(task) {
            self.submit_parked_call(name)
        } else {
            self.queue_for_slot(task)
        }
        Ok(None)
    }

    fn max_turns(&self, name: &Name) -> u32 {
        self.state.agents[name]
            .spec
            .profile
            .max_turns
            .unwrap_or(self.settings.max_turns)
    }

    pub(super) fn submit_parked_call(&mut self, name: &Name) {
        if let Some(open) = &mut self.live(name).run.call
            && matches!(open.stage, Stage::Parked(_))
            && let Stage::Parked(call) = std::mem::replace(&mut open.stage, Stage::InGateway)
        {
            self.gateway.submit(call);
        }
    }

    /// Sends or refuses one call, and says whether there was one.
    pub(super) fn dispatch_call(&mut self) -> bool {
        let (state, settings) = (&self.state, &self.settings);
        let admit = |call: &Call| {
            gateway::admit(
                call.estimate,
                call.full_cap(),
                call.route.price.unwrap_or_default(),
                allowances(state, settings, &call.agent),
            )
        };
        match self.gateway.next(self.now.steady, admit) {
            None => return false,
            Some(Dispatch::Send(flight)) => {
                let Call {
                    agent,
                    route,
                    estimate,
                    ..
                } = &flight.call;
                self.record(Event::CallStarted {
                    agent: agent.clone(),
                    model: route.target.name.clone(),
                    priced: route.price.is_some(),
                    reserved: route
                        .price
                        .unwrap_or_default()
                        .at_most(*estimate, flight.cap),
                    if_cut: cost_if_cut(&flight),
                });
                self.act(Action::Send(flight));
            }
            Some(Dispatch::Refuse { agent, budget }) => {
                let cause = match budget {
                    Budget::TeamTokens(limit) => Cause::TeamTokens { limit },
                    Budget::TeamCost(limit) => Cause::TeamCost { limit },
                    Budget::Task(task, limit) => Cause::TaskTokens {
                        agent: self.state.tasks[&task].spec.agent.clone(),
                        limit,
                    },
                };
                self.halt(&agent, cause);
            }
        }
        true
    }

    pub(super) fn call_ended(
        &mut self,
        name: &Name,
        flight: u64,
        outcome: Result<Reply, ModelError>,
    ) {
        let Some(flight) = self.gateway.take_attempt(name, flight) else {
            return;
        };
        let error = match outcome {
            Ok(reply) => return self.answered(name, &flight, reply),
            Err(error) => error,
        };
        let spent = if error.fault == Fault::Cut {
            cost_if_cut(&flight)
        } else {
            Spend::default()
        };
        let attempts = flight.call.attempt + 1;
        let retry_in_ms = self
            .gateway
            .failed(flight, &error, self.now.steady, &mut self.rng);
        self.record(Event::CallFailed {
            agent: name.clone(),
            spent,
            error: error.message.clone(),
            retry_in_ms,
        });
        if error.fault == Fault::Overflow {
            let requester = self
                .live(name)
                .run
                .call
                .take()
                .and_then(|open| open.requester);
            requester.into_iter().for_each(|requester| {
                self.answer(requester, Ok(Response::Overflow(error.message.clone())))
            });
        } else if retry_in_ms.is_none() {
            self.halt(
                name,
                Cause::CallFailed {
                    error: error.message,
                    attempts,
                },
            );
        }
    }

    fn answered(&mut self, name: &Name, flight: &Attempt, mut reply: Reply) {
        self.gateway.answered(flight);
        if reply.stop == StopReason::Truncated && flight.cap < flight.call.full_cap() {
            reply.stop = StopReason::OutOfBudget;
        }
        let (usage, price) = (reply.usage, flight.call.route.price.unwrap_or_default());
        // The worker records the reply at the call's position.
        let position = flight.call.conversation.position + 1;
        let mut calls = Vec::new();
        if let Some(task) = self.state.agents[name].latest {
            for (index, call) in Block::calls_of(&reply.blocks).enumerate() {
                calls.push(ToolUse::new(task, position, index, call));
            }
        }
        let tools = calls.iter().map(ToolUse::to_string).collect();
        self.record(Event::CallAnswered {
            agent: name.clone(),
            usage,
            spent: price.of(usage),
            tools,
            calls,
        });
        self.warn_if_nearly_out(name, price.at_most(usage.total(), 500));

        let (reply, is_up, live) = (Arc::new(reply), self.is_up(name), self.live(name));
        live.last_call = Some(Measured {
            bytes: flight.call.conversation.bytes,
            tokens: usage.prompt(),
        });
        let Some(open) = &mut live.run.call else {
            return;
        };
        open.stage = Stage::Answered {
            reply: reply.clone(),
            journalled: false,
        };
        match open.requester.take().filter(|_| is_up) {
            Some(requester) => self.answer(requester, Ok(Response::Reply(reply))),
            None => self.keep_answer(name),
        }
    }

    fn warn_if_nearly_out(&mut self, name: &Name, next_call: Spend) {
        let Some(task) = self
            .state
            .unfinished_task(name)
            .filter(|_| self.live[name].run.warning.is_none())
        else {
            return;
        };
        let turns_left = self.max_turns(name).saturating_sub(task.tally.turns);
        let is_low = |allowance: &Allowance<Budget>| {
            let spenders = if allowance.is_shared {
                self.slots.working().max(1)
            } else {
                1
            };
            allowance.calls_left(next_call) <= CALLS_TO_WRAP_UP * spenders as u64
        };
        let what = if u64::from(turns_left)
            <= u64::from(self.max_turns(name) / 4).clamp(1, CALLS_TO_WRAP_UP)
        {
            format!(
                "You have {} left in your budget, this one included.",
                text::count(turns_left.into(), "turn")
            )
        } else if allowances(&self.state, &self.settings, name)
            .iter()
            .any(is_low)
        {
            "Your token budget is nearly used up.".into()
        } else if self
            .time_left(name)
            .zip(self.settings.task_timeout)
            .is_some_and(|(left, limit)| left < limit / 5)
        {
            "Your time budget is nearly used up.".into()
        } else {
            return;
        };
        let payload = Payload::Notice(format!(
            "{what} Wrap up: reply with what you have found and what is left to do."
        ));
        let warning = Delivery {
            id: format!("{}-warning", task.spec.id),
            payload,
        };
        self.live(name).run.warning = Some(warning.clone());
        self.push_mail(name, vec![warning]);
    }

    /// The worker is gone, and may not have recorded its last answer; the journal will have it.
    pub(super) fn keep_answer(&mut self, name: &Name) {
        let Some(open) = &mut self.live(name).run.call else {
            return;
        };
        open.requester = None;
        if let Stage::Answered {
            reply,
            journalled: journalled @ false,
        } = &mut open.stage
        {
            *journalled = true;
            let event = Event::AnswerKept {
                agent: name.clone(),
                position: open.position,
                reply: reply.clone(),
            };
            self.record(event);
        }
    }

    /// The worker has acted on its last answer, so that is in its transcript.
    pub(super) fn forget_answer(&mut self, name: &Name) {
        self.live(name)
            .run
            .call
            .take_if(|open| matches!(open.stage, Stage::Answered { .. }));
    }

    /// Gives up a call that has no answer yet.
    pub(super) fn cancel_call(&mut self, name: &Name, why: &str) {
        let unanswered = self
            .live(name)
            .run
            .call
            .take_if(|open| !matches!(open.stage, Stage::Answered { .. }));
        if let Some(flight) = unanswered.and_then(|_| self.gateway.cancel(name)) {
            self.record(Event::CallFailed {
                agent: name.clone(),
                spent: cost_if_cut(&flight),
                error: why.into(),
                retry_in_ms: None,
            });
            self.act(Action::Cancel {
                agent: name.clone(),
            });
        }
    }
}

fn cost_if_cut(flight: &Attempt) -> Spend {
    flight.call.route.price.unwrap_or_default().of(Usage {
        input: flight.call.estimate,
        ..Usage::default()
    })
}

/// The budgets that an agent's calls fall under.
fn allowances(state: &State, settings: &Settings, agent: &Name) -> Vec<Allowance<Budget>> {
    let allowance = |owner: Budget, Account { spent, reserved }: Account| {
        let (max_tokens, max_usd) = match owner {
            Budget::TeamTokens(max) | Budget::Task(_, max) => (Some(max), None),
            Budget::TeamCost(max) => (None, Some(max)),
        };
        Allowance {
            owner,
            is_shared: !matches!(owner, Budget::Task(..)),
            max_tokens,
            max_usd,
            spent,
            reserved,
        }
    };
    let lineage = state.agents[agent]
        .latest
        .into_iter()
        .flat_map(|task| state.lineage(task));
    let of_tasks = lineage.filter_map(|task| {
        Some(allowance(
            Budget::Task(task.spec.id, task.spec.budget_tokens?),
            task.account,
        ))
    });
    let of_team = [
        settings.max_tokens.map(Budget::TeamTokens),
        settings.max_cost.map(Budget::TeamCost),
    ];
    of_tasks
        .chain(
            of_team
                .into_iter()
                .flatten()
                .map(|owner| allowance(owner, state.account)),
        )
        .collect()
}
