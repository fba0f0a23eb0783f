//! The state as every view shows it, so that none has logic of its own about tasks.

use std::collections::HashMap;

use super::State;
use super::state::{Agent, Tally};
use crate::protocol::{Millis, Name, Status, text};

impl State {
    /// Of its latest task. A remote one is not running until a node has it.
    pub fn status(&self, agent: &Name) -> Option<Status> {
        let (status, agent) = (self.latest_task(agent)?.status(), &self.agents[agent]);
        let has_no_node = agent.spec.is_remote() && agent.pid.is_none();
        Some(if status == Status::Running && has_no_node {
            Status::Pending
        } else {
            status
        })
    }

    /// What an agent at work is busy with, and since when.
    pub fn activity(&self, agent: &Name) -> Option<(String, Millis)> {
        let task = self.unfinished_task(agent)?;
        let (doing, since) = task.activity.clone().unzip();
        let doing = match self
            .questions
            .values()
            .find(|question| question.agent == *agent)
        {
            Some(question) => format!("needs approval: {}", text::preview(&question.what, 200)),
            None if self.status(agent) == Some(Status::Pending) => "waiting for a node".into(),
            None if !task.children.is_empty()
                && doing
                    .as_ref()
                    .is_none_or(|doing| doing.starts_with("Agent")) =>
            {
                format!(
                    "waiting for {}",
                    text::count(task.children.len() as u64, "task")
                )
            }
            None => doing.unwrap_or_else(|| task.spec.description.clone()),
        };
        Some((doing, task.working_since.and(since.or(task.working_since))?))
    }

    /// The agents, each after its parent and with how far down the tree it is.
    pub fn tree(&self) -> Vec<(&Agent, usize)> {
        let mut children: HashMap<Option<&Name>, Vec<&Agent>> = HashMap::new();
        for (index, agent) in self.agents.values().enumerate().rev() {
            // The line that made a parent may have been damaged.
            let parent = agent.spec.parent.as_ref().filter(|parent| {
                self.agents
                    .get_index_of(*parent)
                    .is_some_and(|at| at < index)
            });
            children.entry(parent).or_default().push(agent);
        }
        let mut ordered = Vec::new();
        let mut stack = Vec::from_iter(
            children
                .remove(&None)
                .into_iter()
                .flatten()
                .map(|agent| (agent, 0)),
        );
        while let Some((agent, level)) = stack.pop() {
            stack.extend(
                children
                    .remove(&Some(&agent.spec.name))
                    .into_iter()
                    .flatten()
                    .map(|child| (child, level + 1)),
            );
            ordered.push((agent, level));
        }
        ordered
    }

    /// Tokens, and dollars if every price is known, over the team's whole life.
    pub fn total(&self) -> (u64, Option<f64>) {
        let tallies = || self.agents.values().map(|agent| &agent.tally);
        (
            tallies().map(|tally| tally.spent.tokens).sum(),
            tallies().map(Tally::cost).sum(),
        )
    }

    /// How many agents' latest tasks have each status, leaving out those that none has.
    pub fn census(&self) -> Vec<(Status, usize)> {
        let statuses: Vec<Status> = self
            .agents
            .keys()
            .filter_map(|name| self.status(name))
            .collect();
        let counted = Status::ALL.map(|status| {
            (
                status,
                statuses.iter().filter(|other| **other == status).count(),
            )
        });
        counted
            .into_iter()
            .filter(|(_, count)| *count > 0)
            .collect()
    }
}

impl Agent {
    pub fn local_pid(&self) -> Option<u32> {
        self.pid.filter(|_| !self.spec.is_remote())
    }

    /// `pid 123`, or `on NODE`.
    pub fn whereabouts(&self) -> Option<String> {
        self.node
            .as_ref()
            .map(|node| format!("on {node}"))
            .or(self.pid.map(|pid| format!("pid {pid}")))
    }

    /// Its pid, unless it runs inside the coordinator.
    pub fn own_pid(&self, state: &State) -> Option<u32> {
        self.local_pid()
            .filter(|pid| Some(*pid) != state.coordinator)
    }
}
