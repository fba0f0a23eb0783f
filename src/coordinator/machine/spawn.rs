//! Starting a new agent or job, and the guards on that.

use super::Machine;
use super::requests::Served;
use crate::config::{Definition, Definitions, Settings};
use crate::protocol::{
    AgentProfile, AgentSpec, Event, ForkPoint, Isolation, Job, Mode, ModelName, Name, Refusal,
    Response, Role, SpawnRequest, Status, TaskId, TaskOptions, TaskSpec, check_text,
};

use crate::tools::rules::{rule_against_agent_type, vet_command};

/// The types that the team's agents may start, as their models are told of them.
pub(super) fn listing(definitions: &Definitions, settings: &Settings) -> String {
    let is_allowed = |kind: &str| rule_against_agent_type(kind, &settings.deny).is_none();
    let forks = settings.mode == Mode::Recursive && is_allowed(AgentSpec::FORK);
    definitions.listing(is_allowed)
        + if forks {
            "\n- fork: a copy of you that has seen this conversation"
        } else {
            ""
        }
        + if settings.nats.is_some() {
            "\nThe isolation remote is like worktree, on another machine."
        } else {
            ""
        }
}

/// The caller's options over those of the agent's type, except where the type sets a limit.
fn combine_options(of_type: &TaskOptions, given: &TaskOptions, by_agent: bool) -> TaskOptions {
    let mut options = given.clone().or(of_type.clone());
    // An agent cannot let another out of the worktree that its type asks for.
    if by_agent && of_type.isolation.is_some_and(Isolation::has_branch) {
        options.isolation = of_type.isolation;
    }
    // A caller's check adds to the type's, and cannot lift it.
    if let (Some(own), Some(more)) = (&of_type.check, &given.check) {
        options.check = Some(format!("(\n{own}\n) && (\n{more}\n)"));
    }
    options
}

impl Machine {
    /// `by` is the task that asks, or `None` for the user.
    pub(super) fn spawn(&mut self, by: Option<TaskId>, mut spawn: SpawnRequest) -> Served {
        // A monitor outlives the task that asked for it.
        let parent = by.filter(|_| !matches!(spawn.job, Some(Job::Monitor { .. })));
        if let Some(TaskSpec {
            id,
            agent,
            background,
            ..
        }) = self.already_started(parent, &spawn)
        {
            return Ok(Some(Response::Started {
                task: *id,
                agent: agent.clone(),
                background: *background,
            }));
        }
        check_text("prompt", &spawn.prompt)?;
        let above = parent.map(|task| {
            self.state.agents[&self.state.tasks[&task].spec.agent]
                .spec
                .clone()
        });
        let by_agent = by.is_some() && above.as_ref().is_none_or(|above| above.job.is_none());
        if above.as_ref().is_some_and(AgentSpec::is_remote) {
            return Err(Refusal::failed(
                "a remote agent starts no tasks; end a command with & to leave it running",
            ));
        }
        if by_agent && self.is_out_of_tasks() {
            let limit = self.settings.max_tasks;
            return Err(Refusal::Failed(format!(
                "the team has started all its {limit} tasks (--max-tasks); finish with what you have"
            )));
        }
        let (id, agent) = match spawn.job.take() {
            Some(job) => self.job_for(above.as_ref(), job, &spawn)?,
            None => {
                let agent = self.agent_for(parent.zip(above.as_ref()), by_agent, &mut spawn)?;
                (self.free_id(agent.task_kind()), agent)
            }
        };
        let (name, prompt) = (
            agent.name.clone(),
            agent.job.is_none().then(|| spawn.prompt.clone().into()),
        );
        self.record(Event::AgentCreated {
            agent: agent.into(),
        });
        let SpawnRequest {
            call,
            attempt,
            background,
            budget_tokens,
            description,
            ..
        } = spawn;
        let description =
            crate::protocol::text::preview(description.as_ref().unwrap_or(&spawn.prompt), 60);
        let call = call.map(|(key, _)| key);
        let task = TaskSpec {
            id,
            agent: name.clone(),
            description,
            parent,
            call,
            attempt,
            background,
            by_agent,
            budget_tokens,
        };
        Ok(Some(Response::Started {
            task: self.create_task(task, prompt),
            agent: name,
            background,
        }))
    }

    /// The task that this same request started before a crash; or, with `reuse`, any that did its work.
    fn already_started(&self, parent: Option<TaskId>, spawn: &SpawnRequest) -> Option<&TaskSpec> {
        let task = self
            .state
            .tasks
            .get(self.state.by_call.get(&spawn.call.as_ref()?.0)?)?;
        let is_own = match parent {
            Some(_) => task.spec.parent == parent && task.spec.attempt >= spawn.attempt,
            None => self.state.halted(&task.spec.agent).is_none() && task.notification().is_none(),
        };
        (is_own || spawn.reuse && task.status() == Status::Completed).then_some(&task.spec)
    }

    fn job_for(
        &mut self,
        above: Option<&AgentSpec>,
        job: Job,
        spawn: &SpawnRequest,
    ) -> Result<(TaskId, AgentSpec), Refusal> {
        if let Job::Monitor { to, .. } = &job {
            self.state
                .recipients(&to.clone().into(), None, &self.context.team)?;
        }
        if let Job::Bash { command, .. } = &job {
            let policy = self.settings.policy(None);
            vet_command(command, &policy).map_err(Refusal::Mistake)?;
        }
        let id = self.free_id(job.kind());
        let (name, kind) = (Name::nearest(id.as_str(), ""), job.kind().to_string());
        let spec = above.map_or_else(
            || AgentSpec::top_level(name.clone(), &kind, Role::Worker),
            |above| above.child(name.clone(), &kind),
        );
        let (depth, isolation) = match job {
            Job::Bash { .. } => (spec.depth, spawn.options.isolation),
            // Its steps stand where the lead's agents do.
            Job::Workflow(_) => (0, None),
            Job::Monitor { .. } => (spec.depth, Some(Isolation::InProcess)),
        };
        let profile = self.placed(
            AgentProfile {
                options: TaskOptions {
                    isolation,
                    base: spawn.options.base.clone(),
                    ..TaskOptions::default()
                },
                ..AgentProfile::default()
            },
            None,
        )?;
        Ok((
            id,
            AgentSpec {
                depth,
                job: Some(job.into()),
                ..spec.with(profile)
            },
        ))
    }

    fn agent_for(
        &mut self,
        above: Option<(TaskId, &AgentSpec)>,
        by_agent: bool,
        spawn: &mut SpawnRequest,
    ) -> Result<AgentSpec, Refusal> {
        let definition = self.definition(
            spawn.kind.as_deref(),
            above.filter(|_| by_agent).map(|(_, above)| above),
        )?;
        let is_fork = definition.name == AgentSpec::FORK;
        if let Some((task, above)) = above.filter(|_| by_agent) {
            let is_background = self.state.tasks[&task].spec.background;
            self.guard(above, is_fork, is_background && spawn.background)?;
            spawn.background |= definition.background && !is_background;
        }
        if is_fork && spawn.options.isolation == Some(Isolation::Remote) {
            return Err(Refusal::mistake("a fork cannot be remote"));
        }
        let above = above.map(|(_, above)| above);
        // A fork is worth having only on its parent's model, whose cache it shares.
        let wanted = spawn
            .model
            .as_ref()
            .or(definition.model.as_ref())
            .filter(|_| !is_fork);
        let check_is_users = !by_agent
            && !spawn.is_relayed
            && spawn.options.check.is_some()
            && definition.profile.options.check.is_none();
        let options = combine_options(&definition.profile.options, &spawn.options, by_agent);
        let profile = AgentProfile {
            options,
            check_is_users,
            merging: spawn.merging.take(),
            schema: spawn.schema.take(),
            ..definition.profile
        };
        let profile = self.placed(profile, above)?;
        profile
            .options
            .check
            .iter()
            .try_for_each(|check| vet_command(check, &self.settings.policy(None)))
            .map_err(Refusal::Mistake)?;
        if by_agent
            && profile.options.isolation == Some(Isolation::InProcess)
            && self.settings.max_memory.is_some()
        {
            return Err(Refusal::mistake(
                "--max-memory cannot hold an agent in_process; leave out isolation",
            ));
        }
        let model = self.choose_model(
            above.and_then(|above| above.model.clone()),
            wanted,
            by_agent,
        )?;
        let (name, kind) = (
            self.free_name(spawn.name.take(), &definition.name)?,
            &definition.name,
        );
        let spec = above.map_or_else(
            || AgentSpec::top_level(name.clone(), kind, Role::Worker),
            |above| above.child(name.clone(), kind),
        );
        let fork = spawn
            .call
            .as_ref()
            .filter(|_| is_fork)
            .map(|(_, position)| ForkPoint {
                position: *position,
            });
        let agent = AgentSpec {
            model,
            fork,
            ..spec.with(profile)
        };
        self.routes.for_agent(&agent, &self.settings).map(|_| agent)
    }

    /// `agent` is who asks, unless it is the user or a workflow.
    fn definition(
        &self,
        kind: Option<&str>,
        agent: Option<&AgentSpec>,
    ) -> Result<Definition, Refusal> {
        let unlisted = |name: &str, profile| Definition {
            name: name.into(),
            profile,
            ..Definition::default()
        };
        let definition = match (kind.unwrap_or(AgentSpec::GENERAL), agent) {
            (AgentSpec::FORK, Some(agent)) if self.settings.mode == Mode::Recursive => {
                let AgentProfile {
                    tools,
                    disallowed_tools,
                    mcp_servers,
                    effort,
                    ..
                } = agent.profile.clone();
                unlisted(
                    AgentSpec::FORK,
                    AgentProfile {
                        tools,
                        disallowed_tools,
                        mcp_servers,
                        effort,
                        ..AgentProfile::default()
                    },
                )
            }
            (AgentSpec::DREAM, None) => unlisted(
                AgentSpec::DREAM,
                AgentProfile {
                    tools: Some(Vec::new()),
                    one_shot: true,
                    ..AgentProfile::default()
                },
            ),
            (kind, _) => self.context.definitions.get(kind)?.clone(),
        };
        match rule_against_agent_type(&definition.name, &self.settings.deny) {
            Some(rule) => Err(Refusal::Mistake(format!(
                "the rule {rule} forbids that type of agent"
            ))),
            None => Ok(definition),
        }
    }

    /// Settles what a worktree starts from.
    fn placed(
        &self,
        profile: AgentProfile,
        above: Option<&AgentSpec>,
    ) -> Result<AgentProfile, Refusal> {
        let has_checkout = profile.options.isolation.is_some_and(Isolation::has_branch);
        let base_agent = profile
            .options
            .base
            .as_ref()
            .and_then(|base| self.state.agents.get(base.as_str()));
        match base_agent.map(|agent| &agent.spec.name) {
            _ if profile.options.base.is_some() && !has_checkout => {
                Err(Refusal::mistake("a base needs isolation: worktree"))
            }
            _ if profile.options.isolation == Some(Isolation::Remote)
                && self.settings.nats.is_none() =>
            {
                Err(Refusal::mistake(
                    "isolation: remote needs a team that was started with --nats URL",
                ))
            }
            Some(name) if self.state.unfinished_task(name).is_some() => Err(Refusal::Failed(
                format!("{name} is still at work; wait for it before building on it"),
            )),
            _ => {
                let own = above
                    .and_then(|above| above.checkout.as_ref())
                    .filter(|_| has_checkout);
                let mut profile = profile;
                profile.options.base = profile.options.base.or(own.map(Name::to_string));
                Ok(profile)
            }
        }
    }

    fn guard(
        &self,
        agent: &AgentSpec,
        is_fork: bool,
        is_background_of_background: bool,
    ) -> Result<(), Refusal> {
        let refusal = if agent.depth >= self.settings.max_depth {
            format!(
                "agents nest at most {} deep (--max-depth); do the work yourself",
                self.settings.max_depth
            )
        } else if self.settings.mode == Mode::Coordinator && agent.role != Role::Lead {
            "only the lead starts agents in this team; do the work yourself".into()
        } else if agent.fork.is_some() && is_fork {
            "a fork cannot fork; do the work yourself".into()
        } else if is_background_of_background {
            "a background agent cannot start background agents; leave out run_in_background".into()
        } else {
            return Ok(());
        };
        Err(Refusal::Failed(refusal))
    }

    pub(super) fn is_out_of_tasks(&self) -> bool {
        self.state.tasks_by_agents >= self.settings.max_tasks
    }

    /// `None` follows the team's model.
    fn choose_model(
        &self,
        inherited: Option<ModelName>,
        wanted: Option<&ModelName>,
        by_agent: bool,
    ) -> Result<Option<ModelName>, Refusal> {
        let current = inherited.as_ref().or(self.settings.model.as_ref());
        let chosen = wanted
            .map(|wanted| self.routes.catalog().full_name(wanted, current))
            .filter(|name| Some(name) != current);
        if by_agent && wanted.is_some_and(ModelName::is_script) && chosen.is_some() {
            return Err(Refusal::mistake(
                "only the user can choose a script as a model; leave out model",
            ));
        }
        Ok(chosen.or(inherited))
    }

    fn free_name(&mut self, wanted: Option<Name>, kind: &str) -> Result<Name, Refusal> {
        let by_kind = || {
            Some(Name::nearest(kind, "worker"))
                .filter(|name| kind != AgentSpec::GENERAL && !name.is_reserved())
        };
        let base = wanted
            .or_else(by_kind)
            .unwrap_or_else(|| Name::nearest("worker", ""));
        if base.is_reserved() {
            return Err(Refusal::Mistake(format!(
                "the name {base} is reserved; choose another"
            )));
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
