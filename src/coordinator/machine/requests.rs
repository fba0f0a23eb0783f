//! What users and agents may ask for. `None` in place of a response means that it comes later.

use super::{Action, Machine, Requester};
use crate::coordinator::directory::Found;
use crate::coordinator::state::Phase;

use crate::coordinator::new_teammates;
use crate::protocol::{
    Address, Budgets, Cause, Content, Event, Name, Operation, Question, Refusal, Request, Response,
    Service, TaskId, TeammateRequest, check_text, text,
};

pub(super) type Served = Result<Option<Response>, Refusal>;

impl Machine {
    pub(super) fn serve_user(&mut self, requester: Requester, request: Request) {
        let served = match request {
            Request::Post { id, from, to, text } => {
                self.post_letter(requester, None, &to, id, &from, text)
            }
            Request::Wait(address) => self.wait(requester, &address),
            Request::Output(address) => self.output(&address),
            Request::Kill(address) => self.kill(requester, None, &address),
            _ if self.is_stopping() => Err(Refusal::Stopping),
            Request::Prompt(prompt) => self.prompt(prompt),
            Request::Activate => {
                self.activate();
                Ok(Some(Response::Done))
            }
            Request::AddTeammates(teammates) => self.add_teammates(&teammates),
            Request::Operation(operation) => self.operate(requester, None, operation),
            Request::RenewBudget => {
                self.record(Event::BudgetRenewed);
                Ok(Some(Response::Done))
            }
            Request::Spawn(spawn) => self.spawn(None, *spawn),
            Request::Decide { about, approved } => self.decide(about, approved),
            Request::Service(service) => self.serve(requester, service),
            Request::Resume { agent, budgets } => self.resume(&agent, budgets),
            _ => Err(Refusal::mistake("only an agent can ask for that")),
        };
        self.reply(requester, served);
    }

    pub(super) fn serve_agent(&mut self, agent: &Name, requester: Requester, request: Request) {
        let running = self
            .state
            .unfinished_task(agent)
            .filter(|task| task.phase == Phase::Running)
            .map(|task| task.spec.id);
        // These can come before the worker has recorded its answer.
        if !matches!(
            request,
            Request::Call(_) | Request::Post { .. } | Request::Service(Service::McpTools)
        ) {
            self.forget_answer(agent);
        }
        let served = match (request, running) {
            (Request::Post { id, from, to, text }, _) => {
                self.post_letter(requester, None, &to, id, &from, text)
            }
            (_, None) => Err(Refusal::failed("this agent has no task")),
            (Request::Call(conversation), Some(task)) => {
                self.call(agent, task, requester, conversation)
            }
            (Request::Operation(operation), _) => self.operate(requester, Some(agent), operation),
            (Request::AddTeammates(teammates), _) if agent.is_lead() => {
                self.add_teammates(&teammates)
            }
            (Request::Sync, _) => Ok(Some(Response::Done)),
            (Request::Spawn(spawn), Some(task)) => self.spawn(Some(task), *spawn),
            (Request::Permit { id, what }, Some(task)) => {
                self.question(agent, task, requester, id, what)
            }
            (Request::Board { call, request }, _) => self.board(agent, call, request),
            (Request::Service(service), _) => self.serve(requester, service),
            (Request::Children, Some(task)) => {
                let children = self.state.tasks[&task]
                    .children
                    .iter()
                    .map(|child| &self.state.tasks[child].spec);
                let described = children.map(|child| {
                    format!(
                        "{} (task {}: {})",
                        child.agent,
                        child.id,
                        text::xml(&child.description)
                    )
                });
                Ok(Some(Response::Text(text::list(described))))
            }
            (Request::Send { id, to, text }, _) => {
                self.post_letter(requester, Some(agent), &to, id, agent.as_str(), text)
            }
            (Request::Output(address), _) => self.output(&address),
            (Request::Kill(address), Some(task)) => self.kill(requester, Some(task), &address),
            (Request::Wait(address), Some(task)) => {
                self.wait(requester, &address).inspect(|response| {
                    if response.is_none() {
                        self.release_slot(task);
                    }
                })
            }
            (Request::Rest, _) => {
                self.live(agent).run.resting = Some(requester);
                self.settle(agent);
                Ok(None)
            }
            (Request::Complete(result), Some(task)) => Ok(Some(self.complete(task, result))),
            (Request::Fail(ending), Some(task)) => {
                self.stop_task(task, ending);
                Ok(None)
            }
            (
                Request::Prompt(_)
                | Request::Activate
                | Request::AddTeammates(_)
                | Request::RenewBudget
                | Request::Resume { .. }
                | Request::Decide { .. }
                | Request::Watch,
                _,
            ) => Err(Refusal::mistake("only the user can ask for that")),
        };
        self.reply(requester, served);
    }

    fn serve(&mut self, requester: Requester, service: Service) -> Served {
        self.act(Action::Serve { requester, service });
        Ok(None)
    }

    fn operate(
        &mut self,
        requester: Requester,
        agent: Option<&Name>,
        operation: Box<Operation>,
    ) -> Served {
        if agent.is_some() && operation.is_users_only() {
            return Err(Refusal::mistake("only the user can ask for that"));
        }
        self.act(Action::Operate {
            requester,
            agent: agent.cloned(),
            operation,
        });
        Ok(None)
    }

    fn add_teammates(&mut self, requests: &[TeammateRequest]) -> Served {
        let teammates = new_teammates(
            requests,
            &self.state,
            &self.context.definitions,
            self.routes.catalog(),
            &self.settings,
        )?;
        for agent in teammates {
            let name = agent.name.clone();
            self.record(Event::AgentCreated {
                agent: agent.into(),
            });
            self.settle(&name);
        }
        Ok(Some(Response::Done))
    }

    fn reply(&mut self, requester: Requester, served: Served) {
        if let Some(answer) = served.transpose() {
            self.answer(requester, answer);
        }
    }

    /// A new prompt revives the lead and renews the team's budgets.
    fn prompt(&mut self, prompt: Content) -> Served {
        let lead = Name::lead();
        check_text("prompt", &prompt.text())?;
        self.routes.local(None, &self.settings)?;
        let unfinished = self.state.unfinished_task(&lead).map(|task| task.spec.id);
        if unfinished.is_some() && self.state.halted(&lead).is_some() {
            return Err(Refusal::failed("the lead is being stopped; try again"));
        }
        self.record(Event::BudgetRenewed);
        let task = match unfinished {
            Some(task) => {
                self.record(Event::PromptAdded { task, prompt });
                self.deliver_latest_prompt(&lead);
                task
            }
            None => {
                let spec = self.next_task_of(&lead, &prompt.text());
                self.create_task(spec, Some(prompt))
            }
        };
        self.settle_all();
        Ok(Some(Response::Started {
            task,
            agent: lead,
            background: false,
        }))
    }

    fn resume(&mut self, address: &Address, budgets: Budgets) -> Served {
        let agent = self
            .state
            .find(address, &self.context.team)?
            .agent()
            .clone();
        let mut settings = self.settings.clone();
        settings.set_budgets(budgets);
        let spec = &self.state.agents[&agent].spec;
        if spec.job.is_some() && self.state.unfinished_task(&agent).is_none() {
            return Err(Refusal::Failed(format!(
                "{agent} is no agent; to take it up, give the command that started it again"
            )));
        }
        self.routes.for_agent(spec, &settings)?;
        let task = match self
            .state
            .latest_task(&agent)
            .map(|task| (&task.phase, &task.spec))
        {
            Some((Phase::Pending | Phase::Running, spec)) => spec.id,
            Some((Phase::Ended(ended), spec)) if ended.reason.is_some() => {
                let prompt = format!(
                    "Your work was cut short: {}. You may go on now, from where you stopped.",
                    ended.summary
                );
                let spec = self.next_task_of(&agent, &spec.description.clone());
                self.create_task(spec, Some(prompt.into()))
            }
            Some((Phase::Stopping(_), _)) => {
                return Err(Refusal::Failed(format!(
                    "{agent} is being stopped; try again"
                )));
            }
            _ => {
                return Err(Refusal::Failed(format!(
                    "{agent} has nothing to resume; give it more work with `swarm send {agent} TEXT`"
                )));
            }
        };
        if settings != self.settings {
            self.settings = settings.clone();
            self.record_settings();
            self.act(Action::StoreSettings(settings));
        }
        self.settle_all();
        Ok(Some(Response::Started {
            task,
            agent,
            background: false,
        }))
    }

    fn wait(&mut self, requester: Requester, address: &Address) -> Served {
        match self.state.find(address, &self.context.team)? {
            Found::Task(task) => Ok(self.wait_for_task(requester, task.spec.id)),
            Found::Agent(name) => {
                self.live(&name).waiters.push(requester);
                self.answer_waiters(&name);
                Ok(None)
            }
        }
    }

    fn wait_for_task(&mut self, requester: Requester, task: TaskId) -> Option<Response> {
        if self.state.open.contains(&task) {
            self.waiters.entry(task).or_default().push(requester);
            return None;
        }
        self.state.tasks[&task]
            .notification()
            .cloned()
            .map(Response::Ended)
    }

    /// Mail makes a task as soon as it arrives, so an agent whose latest task is announced has no more to do.
    pub(super) fn answer_waiters(&mut self, agent: &Name) {
        let announced = self
            .state
            .latest_task(agent)
            .filter(|task| !self.state.open.contains(&task.spec.id));
        if let Some(notification) = announced.and_then(|task| task.notification()).cloned() {
            for requester in std::mem::take(&mut self.live(agent).waiters) {
                self.answer(requester, Ok(Response::Ended(notification.clone())));
            }
        }
    }

    fn output(&self, address: &Address) -> Served {
        let task = self.state.find_task(address, &self.context.team)?;
        let so_far = || {
            let turns = text::count(task.tally.turns.into(), "turn");
            let asked = self
                .state
                .questions
                .values()
                .find(|question| question.agent == task.spec.agent);
            let waiting = asked.map(|Question { id, what, .. }| {
                format!(
                    ", and waits for the user to run `swarm approve {id}` for: {}",
                    text::preview(what, 200)
                )
            });
            format!(
                "Task {} is {}, after {turns}{}",
                task.spec.id,
                task.status(),
                waiting.unwrap_or_default()
            )
        };
        Ok(Some(task.notification().cloned().map_or_else(
            || Response::Unfinished(so_far()),
            Response::Ended,
        )))
    }

    /// The user and the lead may stop anything; another agent, only what is below it.
    fn kill(&mut self, requester: Requester, by: Option<TaskId>, address: &Address) -> Served {
        let killer = by.map_or_else(Name::user, |task| {
            self.state.tasks[&task].spec.agent.clone()
        });
        let ending = Cause::StoppedBy {
            name: killer.clone(),
        };
        let task = match self.state.find(address, &self.context.team)? {
            Found::Agent(name) if by.is_none() && self.state.agents[&name].spec.is_resident() => {
                self.halt(&name, ending.clone())
            }
            _ => None,
        };
        let task = task.map_or_else(
            || {
                self.state
                    .find_task(address, &self.context.team)
                    .map(|task| task.spec.id)
            },
            Ok,
        )?;
        let is_above = |by: TaskId| self.state.lineage(task).any(|above| above.spec.id == by);
        if by.is_some_and(|by| by == task || !(killer.is_lead() || is_above(by))) {
            return Err(Refusal::failed(
                "you can stop only the tasks that you started",
            ));
        }
        self.stop_task(task, ending);
        Ok(self.wait_for_task(requester, task))
    }
}
