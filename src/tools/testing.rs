//! What the unit tests of the tools share.

use std::path::Path;
use std::sync::Arc;

use super::{Caller, parse_rule};
use crate::protocol::{AgentSpec, Assignment, Mode, Policy, Role, Rule, WorkerSetup};
use crate::store::TeamDir;
use crate::workspace::{Access, CheckoutPaths};

/// Checks rules as a user would write them.
pub fn rules(written: &[&str]) -> Vec<Rule> {
    let parsed = written.iter().map(|rule| parse_rule(rule).unwrap());
    parsed.collect()
}

/// The owner of all that a [`Caller`] borrows. Its folders do not exist.
pub struct TestAgent {
    pub spec: AgentSpec,
    pub setup: WorkerSetup,
    pub assignment: Assignment,
    pub access: Arc<Access>,
}

impl TestAgent {
    pub fn lead() -> Self {
        Self::new(AgentSpec::lead(), Policy::default())
    }

    /// A worker under these deny rules.
    pub fn worker(deny: &[&str]) -> Self {
        Self::worker_under(Policy {
            deny: rules(deny),
            ..Policy::default()
        })
    }

    pub fn worker_under(policy: Policy) -> Self {
        let name = "worker".parse().unwrap();
        let spec = AgentSpec::top_level(name, AgentSpec::GENERAL, Role::Worker);
        Self::new(spec, policy)
    }

    fn new(spec: AgentSpec, policy: Policy) -> Self {
        let workspace = Path::new("/no-such-project");
        let setup = WorkerSetup {
            team: "team".parse().unwrap(),
            team_dir: "/no-such-home/teams/team".into(),
            workspace: workspace.to_owned(),
            name: spec.name.clone(),
            mode: Mode::Coordinator,
            max_depth: 3,
            max_repeats: 15,
            check: None,
            check_rounds: 3,
            policy: policy.clone(),
            worktree_setup: Default::default(),
            prompt: None,
            types: String::new(),
            has_mcp: false,
            max_workers: 1,
            conventions: Default::default(),
        };
        let assignment = Assignment {
            task: "a00000000".parse().unwrap(),
            root_task: None,
            takes_up_work: false,
            tries: Default::default(),
            budget_tokens: None,
            schema: None,
            context_window: 100_000,
            model_class: Default::default(),
            teammates: Vec::new(),
            open_call: None,
            background_pids: Vec::new(),
        };

        let team = TeamDir::new(setup.team.clone(), setup.team_dir.clone());
        let paths = CheckoutPaths::shared(workspace);
        let path_rules = super::rules::path_rules(&policy.deny);
        let access = Access::new(team, workspace, &spec.name, paths, policy);
        Self {
            spec,
            setup,
            assignment,
            access: Arc::new(access.with_path_rules(path_rules)),
        }
    }

    pub fn caller(&self) -> Caller<'_> {
        Caller {
            has_teammates: !self.assignment.teammates.is_empty(),
            spec: &self.spec,
            setup: &self.setup,
            assignment: &self.assignment,
            access: &self.access,
        }
    }
}
