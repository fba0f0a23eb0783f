//! What agents get of the team's instructions, hooks and skills.

use super::requests::Served;
use super::{Machine, TeamContext};
use crate::config::{Definition, Settings, Skills};
use crate::protocol::{
    AgentSpec, ConventionSetup, HookEvent, Invoker, Permission, Policy, Refusal, Response, Role,
    Rule, TaskKind, WorktreeSetup,
};
use crate::tools::SKILL;
use crate::tools::rules::rule_against;

/// The part of the conventions that is the same for all agents.
pub(super) fn shared_setup(context: &TeamContext, settings: &Settings) -> ConventionSetup {
    let conventions = &context.conventions;
    let deny = for_all_names(&settings.deny, &conventions.skills);
    let is_allowed = |skill: &str| rule_against(SKILL, skill, &deny).is_none();
    ConventionSetup {
        instructions: conventions.instructions.clone(),
        hooks: conventions.hooks.clone(),
        session_id: context.session_id.clone(),
        skills: conventions.skills.listings(is_allowed),
        skill_terms: conventions.skill_terms(),
    }
}

/// Deny or ask rules, where one about either name of a skill holds for the other too.
fn for_all_names(rules: &[Rule], skills: &Skills) -> Vec<Rule> {
    let mut extended = rules.to_vec();
    for names in skills.name_pairs() {
        if let Some(rule) = names
            .iter()
            .find_map(|name| rule_against(SKILL, name, rules))
        {
            extended.extend(names.map(|name| rule.with_pattern(name)));
        }
    }
    extended
}

impl Machine {
    /// What an agent with this ceiling on its permissions may do.
    pub fn policy(&self, ceiling: Option<Permission>) -> Policy {
        let TeamContext {
            conventions,
            namespaces,
            team,
            ..
        } = &self.context;
        let mut policy = conventions.complete(self.settings.policy(ceiling, namespaces.clone()));
        policy.allow.extend_from_slice(&self.context.kept_rules);
        policy.deny = for_all_names(&policy.deny, &conventions.skills);
        policy.ask = for_all_names(&policy.ask, &conventions.skills);
        if conventions
            .hooks
            .iter()
            .any(|hook| hook.event == HookEvent::SessionStart)
        {
            // Bash reads this script before each command.
            let script = team.session_variables().display().to_string();
            policy.environment.push(("BASH_ENV".into(), script));
        }
        policy
    }

    pub(super) fn worktree_setup(&self) -> WorktreeSetup {
        let mut setup = self.settings.worktree.clone();
        setup
            .copy
            .extend_from_slice(&self.context.conventions.needed_in_worktrees);
        setup
    }

    pub(super) fn convention_setup(&self, agent: &AgentSpec) -> ConventionSetup {
        if agent.job.is_some() || agent.task_kind() == TaskKind::Dream {
            return ConventionSetup::default();
        }
        let mut setup = self.shared_conventions.clone();

        // A fork has its parent's tools, and so needs its parent's guards.
        let parent = agent
            .parent
            .as_ref()
            .and_then(|name| self.state.agents.get(name));
        let with_type = match parent {
            Some(parent) if agent.fork.is_some() => &parent.spec,
            _ => agent,
        };
        if let Some(definition) = self.definition_of(with_type) {
            setup.hooks.extend_from_slice(&definition.hooks);
        }
        setup
    }

    /// The file that defines an agent's type. The lead and the jobs have none, even if one happens
    /// to bear their type's name.
    pub(super) fn definition_of(&self, agent: &AgentSpec) -> Option<&Definition> {
        if agent.role == Role::Lead || agent.job.is_some() {
            return None;
        }
        self.context.definitions.named(&agent.agent_type)
    }

    pub(super) fn serve_skill(&self, name: &str, invoker: Invoker) -> Result<Served, Refusal> {
        let skills = &self.context.conventions.skills;
        if invoker == Invoker::User && !skills.has(name) {
            return Ok(Served::DONE);
        }
        let skill = skills.get(name, invoker).map_err(Refusal::Mistake)?;

        // Rules are about what models do.
        let deny = for_all_names(&self.settings.deny, skills);
        if invoker == Invoker::Model
            && let Some(rule) = rule_against(SKILL, &skill.name, &deny)
        {
            return Err(Refusal::Mistake(format!(
                "the rule {rule} forbids that skill"
            )));
        }
        Ok(Served::Now(Response::Skill(Box::new(skill.clone()))))
    }
}
