//! What a worker is told: its setup when it is launched, and an assignment for each task.

use tracing::debug;

use super::Machine;
use crate::config::{Definitions, Settings};
use crate::coordinator::Task;
use crate::protocol::{
    AgentSpec, Assignment, Job, Mode, ModelClass, Name, Order, Role, WorkerSetup,
};
use crate::tools::DELEGATION;
use crate::tools::rules::rule_against;

/// The context window that a worker reckons with when its model cannot be used.
const FALLBACK_CONTEXT_WINDOW: u64 = 128_000;

/// The types that the team's agents may start, as their models are told of them.
pub(super) fn type_listing(definitions: &Definitions, settings: &Settings) -> String {
    let is_allowed =
        |agent_type: &str| rule_against(DELEGATION, agent_type, &settings.deny).is_none();

    let mut listing = definitions.listing(is_allowed);
    if settings.mode == Mode::Recursive && is_allowed(AgentSpec::FORK) {
        listing.push_str("\n- fork: a copy of you that has seen this conversation");
    }
    if settings.nats.is_some() {
        listing.push_str("\nThe isolation remote is like worktree, on another machine.");
    }
    listing
}

impl Machine {
    pub(super) fn worker_setup(&self, agent: &AgentSpec) -> WorkerSetup {
        let may_delegate = agent.role == Role::Lead || self.settings.mode == Mode::Recursive;
        let types = if may_delegate {
            self.type_listing.clone()
        } else {
            String::new()
        };
        let check_rounds = agent.profile.options.check_rounds;

        WorkerSetup {
            team: self.context.team.name().clone(),
            team_dir: self.context.team.root().to_owned(),
            workspace: self.context.workspace.clone(),
            name: agent.name.clone(),
            mode: self.settings.mode,
            max_depth: self.settings.max_depth,
            max_repeats: self.settings.max_repeats,
            check: self.check_of(agent).cloned(),
            check_rounds: check_rounds.unwrap_or(self.settings.check_rounds).get(),
            policy: self.policy(agent.profile.permission),
            worktree_setup: self.worktree_setup(),
            prompt: self
                .definition_of(agent)
                .and_then(|definition| definition.prompt.clone()),
            types,
            has_mcp: self.context.has_mcp,
            max_workers: self.settings.max_workers,
            conventions: self.convention_setup(agent),
        }
    }

    /// Tells an agent's worker of the agent's unfinished task.
    pub(super) fn assign(&mut self, name: &Name) {
        let Some(task) = self.state.unfinished_task(name) else {
            return;
        };
        let agent = &self.state.agents[name].spec;
        let root = self.state.lineage(task.spec.id).last();

        let mut assignment = Assignment {
            task: task.spec.id,
            root_task: root.map(|root| root.spec.id),
            takes_up_work: task.takes_up_work,
            tries: self.state_of_tries(name),
            budget_tokens: task.spec.budget_tokens,
            schema: task.spec.schema.clone().or(agent.profile.schema.clone()),
            model_class: ModelClass::default(),
            context_window: FALLBACK_CONTEXT_WINDOW,
            teammates: Vec::new(),
            open_call: None,
            background_pids: self.background_pids(task),
        };
        // Without a model the task fails at its first call, and says why. A job needs no model.
        if let Ok(route) = self.routes.for_agent(agent, &self.settings) {
            assignment.model_class = route.target.class;
            assignment.context_window = route.target.context_window;
        }
        if agent.is_resident() {
            assignment.teammates = self.standing_teammates();
        }

        let live = self.live(name);
        live.task.is_assigned = true;
        assignment.open_call = live.task.call.as_ref().map(|call| call.position);

        debug!(agent = %name, task = %assignment.task, "assigning the task to its worker");
        self.tell(name, Order::Assign(Box::new(assignment)));
    }

    /// The command that must pass for an agent's work to count as done.
    pub(super) fn check_of<'a>(&'a self, agent: &'a AgentSpec) -> Option<&'a String> {
        if agent.name.is_lead() && self.context.checks_lead {
            return self.settings.check.as_ref();
        }
        agent.profile.options.check.as_ref()
    }

    /// The processes of those of a task's background commands that hold its private network.
    fn background_pids(&self, task: &Task) -> Vec<u32> {
        let mut pids = Vec::new();
        for child in &task.children {
            let agent = &self.state.agents[&self.state.tasks[child].spec.agent];
            if let Some(Job::Bash { loopback, .. }) = agent.spec.job.as_deref()
                && loopback.is_some()
                && let Some(pid) = agent.local_pid()
            {
                pids.push(pid);
            }
        }
        pids
    }
}
