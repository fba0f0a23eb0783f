//! Starting a new agent, and the guards on that.

use super::Machine;
use super::requests::Served;
use crate::protocol::{
    AgentSpec, Event, ForkPoint, Mode, Name, Refusal, Response, Role, Spawn, TaskId, TaskSpec, check_text,
};

impl Machine {
    /// `parent` is the task that asks, or `None` for the user.
    pub(super) fn spawn(&mut self, parent: Option<TaskId>, spawn: Spawn) -> Served {
        if let Some(task) = spawn.call.as_ref().and_then(|(key, _)| self.state.by_call.get(key)) {
            return Ok(Some(Response::Started { task: *task, agent: self.state.tasks[task].spec.agent.clone() }));
        }
        check_text("prompt", &spawn.prompt)?;
        let kind = spawn.kind.as_deref().unwrap_or(AgentSpec::GENERAL);
        let above = parent.map(|task| self.state.agents[&self.state.tasks[&task].spec.agent].spec.clone());
        if let Some((task, above)) = parent.zip(above.as_ref()) {
            self.guard(task, above, &spawn)?;
        }
        let may_fork = above.is_some() && self.settings.mode == Mode::Recursive;
        let is_fork = kind == AgentSpec::FORK && may_fork;
        if kind != AgentSpec::GENERAL && !is_fork {
            let types = if may_fork { "general-purpose, fork" } else { "general-purpose" };
            return Err(Refusal::Mistake(format!("there is no agent type {kind:?}; use one of: {types}")));
        }
        // A fork is worth having only on its parent's model, whose cache it shares.
        let model = self.choose_model(above.as_ref(), spawn.model.as_deref().filter(|_| !is_fork))?;
        let name = self.free_name(spawn.name, kind)?;
        let spec = above.map_or_else(
            || AgentSpec::top_level(name.clone(), kind, Role::Worker),
            |above| above.child(name.clone(), kind),
        );
        let fork = spawn.call.as_ref().filter(|_| is_fork).map(|(_, position)| ForkPoint { position: *position });
        self.record(Event::AgentCreated { agent: AgentSpec { model, fork, ..spec } });
        let task = TaskSpec {
            parent,
            call: spawn.call.map(|(key, _)| key),
            background: spawn.background,
            by_agent: parent.is_some(),
            budget_tokens: spawn.budget_tokens,
            ..self.next_task_of(&name, spawn.description.as_ref().unwrap_or(&spawn.prompt))
        };
        let task = self.create_task(task, Some(spawn.prompt));
        Ok(Some(Response::Started { task, agent: name }))
    }

    fn guard(&self, task: TaskId, agent: &AgentSpec, spawn: &Spawn) -> Result<(), Refusal> {
        let refusal = if agent.depth >= self.settings.max_depth {
            format!("agents nest at most {} deep (--max-depth); do the work yourself", self.settings.max_depth)
        } else if self.settings.mode == Mode::Coordinator && agent.role != Role::Lead {
            "only the lead starts agents in this team; do the work yourself".into()
        } else if agent.fork.is_some() && spawn.kind.as_deref() == Some(AgentSpec::FORK) {
            "a fork cannot fork; do the work yourself".into()
        } else if spawn.background && self.state.tasks[&task].spec.background {
            "a background agent cannot start background agents; leave out run_in_background".into()
        } else if self.is_out_of_tasks() {
            format!(
                "the team has started all its {} tasks (--max-tasks); finish with what you have",
                self.settings.max_tasks
            )
        } else {
            return Ok(());
        };
        Err(Refusal::Failed(refusal))
    }

    pub(super) fn is_out_of_tasks(&self) -> bool {
        self.state.tasks_by_agents >= self.settings.max_tasks
    }

    /// `None` follows the team's model.
    fn choose_model(&mut self, above: Option<&AgentSpec>, wanted: Option<&str>) -> Result<Option<String>, Refusal> {
        let inherited = above.and_then(|above| above.model.clone());
        let current = inherited.as_deref().or(self.settings.model.as_deref());
        let chosen = wanted
            .map(|wanted| self.routes.catalog().full_name(wanted, current))
            .filter(|name| Some(&**name) != current);
        if above.is_some() && wanted.is_some_and(|wanted| wanted.starts_with("script/")) && chosen.is_some() {
            return Err(Refusal::mistake("only the user can choose a script as a model; leave out model"));
        }
        let model = chosen.or(inherited);
        self.routes.to(model.as_deref(), &self.settings)?;
        Ok(model)
    }

    fn free_name(&mut self, wanted: Option<Name>, kind: &str) -> Result<Name, Refusal> {
        let by_kind =
            || Some(Name::nearest(kind, "worker")).filter(|name| kind != AgentSpec::GENERAL && !name.is_reserved());
        let base = wanted.or_else(by_kind).unwrap_or_else(|| Name::nearest("worker", ""));
        if base.is_reserved() {
            return Err(Refusal::Mistake(format!("the name {base} is reserved; choose another")));
        }
        let mut name = base.clone();
        while self.state.agents.contains_key(&name) {
            let last = &mut self.live(&base).namesakes;
            *last = (*last + 1).max(2);
            name = base.numbered(*last);
        }
        Ok(name)
    }
}
