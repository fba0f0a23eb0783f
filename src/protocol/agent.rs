//! What an agent is, apart from its conversation.

use serde::{Deserialize, Serialize};

use super::Name;

/// Fixed when the agent is made; also the content of its meta file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AgentSpec {
    pub name: Name,
    #[serde(rename = "type")]
    pub kind: String,
    pub role: Role,
    pub parent: Option<Name>,
    /// From the top down to the parent.
    pub ancestors: Vec<Name>,
    pub depth: u32,
    /// `None` follows the team's model.
    pub model: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fork: Option<ForkPoint>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Lead,
    /// Started with `--agent`; has a process even when idle.
    Teammate,
    /// Has a process only while it has a task.
    Worker,
}

/// How much of its parent's transcript a fork starts from.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ForkPoint {
    pub position: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    /// The lead only delegates, and its agents only work
    #[default]
    Coordinator,
    /// Every agent can both work and delegate, down to --max-depth
    Recursive,
}

impl AgentSpec {
    pub const GENERAL: &str = "general-purpose";
    pub const FORK: &str = "fork";

    pub fn lead() -> Self {
        Self { depth: 0, ..Self::top_level(Name::lead(), "lead", Role::Lead) }
    }

    /// An agent that the user started.
    pub fn top_level(name: Name, kind: &str, role: Role) -> Self {
        Self { name, kind: kind.into(), role, parent: None, ancestors: Vec::new(), depth: 1, model: None, fork: None }
    }

    pub fn child(&self, name: Name, kind: &str) -> Self {
        Self {
            parent: Some(self.name.clone()),
            ancestors: self.ancestors.iter().chain([&self.name]).cloned().collect(),
            depth: self.depth + 1,
            model: self.model.clone(),
            ..Self::top_level(name, kind, Role::Worker)
        }
    }

    pub fn is_resident(&self) -> bool {
        self.role != Role::Worker
    }
}
