//! The state as every view shows it, so that no view has logic of its own about tasks.

use std::collections::HashMap;

use super::{Agent, State};
use crate::protocol::{Name, Status};

/// An agent in the tree of who started whom.
pub struct TreeNode<'a> {
    pub agent: &'a Agent,
    /// How many agents are above this one.
    pub level: usize,
}

/// What a team has spent over its whole life.
pub struct TotalSpend {
    pub tokens: u64,
    /// The cost in dollars, if every price is known.
    pub cost: Option<f64>,
}

impl State {
    /// The status of an agent's latest task. A remote task is not running until a node has it.
    pub fn status(&self, name: &Name) -> Option<Status> {
        let status = self.latest_task(name)?.status();
        let agent = &self.agents[name];

        let lacks_node = agent.spec.is_remote() && agent.pid.is_none();
        if status == Status::Running && lacks_node {
            return Some(Status::Pending);
        }
        Some(status)
    }

    /// How many agents have each [status](Self::status). A status that none has is left out.
    pub fn status_counts(&self) -> Vec<(Status, usize)> {
        let names = self.agents.keys();
        let statuses: Vec<Status> = names.filter_map(|name| self.status(name)).collect();

        let mut counts = Vec::new();
        for status in Status::ALL {
            let count = statuses.iter().filter(|other| **other == status).count();
            if count > 0 {
                counts.push((status, count));
            }
        }
        counts
    }

    /// What all the agents have spent, whether or not the budgets were renewed since.
    pub fn total(&self) -> TotalSpend {
        let tallies = self.agents.values().map(|agent| agent.tally);
        let tallies = tallies.chain([self.points.spent_by_forgotten]);
        TotalSpend {
            tokens: tallies.clone().map(|tally| tally.spent.tokens).sum(),
            cost: tallies.map(|tally| tally.cost()).sum(),
        }
    }

    /// All the agents. Each is followed by those below it, from the oldest to the youngest.
    pub fn tree(&self) -> Vec<TreeNode<'_>> {
        let mut stack = Vec::new();
        let mut children: HashMap<&Name, Vec<&Agent>> = HashMap::new();
        // The youngest go first, so that the oldest end up on top of the stack.
        for (index, agent) in self.agents.values().enumerate().rev() {
            match self.parent_in_tree(agent, index) {
                Some(parent) => children.entry(parent).or_default().push(agent),
                None => stack.push(TreeNode { agent, level: 0 }),
            }
        }

        let mut ordered = Vec::new();
        while let Some(node) = stack.pop() {
            let level = node.level + 1;
            if let Some(below) = children.remove(&node.agent.spec.name) {
                for agent in below {
                    stack.push(TreeNode { agent, level });
                }
            }
            ordered.push(node);
        }
        ordered
    }

    /// The parent of the agent at `index`, if it came first. The line that made it may have been
    /// damaged, and the agent then stands at the top.
    fn parent_in_tree<'a>(&self, agent: &'a Agent, index: usize) -> Option<&'a Name> {
        let parent = agent.spec.parent.as_ref()?;
        if self.agents.get_index_of(parent)? >= index {
            return None;
        }
        Some(parent)
    }
}

impl Agent {
    /// Where the agent runs, as `pid 123` or `on NODE`.
    pub fn location(&self) -> Option<String> {
        match &self.node {
            Some(node) => Some(format!("on {node}")),
            None => self.pid.map(|pid| format!("pid {pid}")),
        }
    }

    /// The pid of the agent's worker, unless that runs on a node or inside the coordinator.
    pub fn own_pid(&self, state: &State) -> Option<u32> {
        let pid = self.local_pid()?;
        if Some(pid) == state.coordinator {
            return None;
        }
        Some(pid)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::{AgentSpec, Role};

    fn add_agent(state: &mut State, name: &str, parent: Option<&str>) {
        let mut spec = AgentSpec::top_level(name.parse().unwrap(), "t", Role::Worker);
        spec.parent = parent.map(|parent| parent.parse().unwrap());
        state.add_agent(spec);
    }

    #[test]
    fn the_tree_has_each_agent_under_its_parent_or_else_at_the_top() {
        let mut state = State::default();
        add_agent(&mut state, "top", None);
        add_agent(&mut state, "older", Some("top"));
        add_agent(&mut state, "orphan", Some("lost"));
        add_agent(&mut state, "younger", Some("top"));
        add_agent(&mut state, "deep", Some("older"));

        let mut rows = Vec::new();
        for TreeNode { agent, level } in state.tree() {
            rows.push(format!("{level} {}", agent.spec.name));
        }

        let expected = ["0 top", "1 older", "2 deep", "1 younger", "0 orphan"];
        assert_eq!(rows, expected);
    }
}
