//! What an agent is, apart from its conversation.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Isolation, Loopback, Millis, Name, Permission, Rule, TaskKind, is_default};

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
    #[serde(default, skip_serializing_if = "is_default")]
    pub profile: AgentProfile,
    /// The agent in whose worktree it works: itself, or one above it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub checkout: Option<Name>,
    /// What it does in place of talking to a model.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub job: Option<Box<Job>>,
}

/// What an agent's definition, and whoever started it, have laid down.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct AgentProfile {
    /// A ceiling, below the team's own.
    #[serde(skip_serializing_if = "is_default")]
    pub permission: Option<Permission>,
    /// `None` is all that its role has.
    #[serde(skip_serializing_if = "is_default")]
    pub tools: Option<Vec<Rule>>,
    #[serde(skip_serializing_if = "is_default")]
    pub disallowed_tools: Vec<Rule>,
    /// `None` is all of the team's.
    #[serde(skip_serializing_if = "is_default")]
    pub mcp_servers: Option<Vec<String>>,
    #[serde(skip_serializing_if = "is_default")]
    pub max_turns: Option<u32>,
    #[serde(skip_serializing_if = "is_default")]
    pub effort: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub color: Option<String>,
    /// It cannot be messaged.
    #[serde(skip_serializing_if = "is_default")]
    pub one_shot: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub omit_project_instructions: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub isolation: Option<Isolation>,
    /// What its worktree starts from: a git ref, or an agent's name.
    #[serde(skip_serializing_if = "is_default")]
    pub base: Option<String>,
    /// A branch whose merge into its worktree it is to finish.
    #[serde(skip_serializing_if = "is_default")]
    pub merging: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub check: Option<String>,
    /// The user named the check, so nobody is asked about it.
    #[serde(skip_serializing_if = "is_default")]
    pub check_is_users: bool,
    /// A JSON Schema that its result must fit.
    #[serde(skip_serializing_if = "is_default")]
    pub schema: Option<Arc<str>>,
}

/// The work of a task that has no model. It is supervised like an agent, and named by its task's id.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Job {
    Bash {
        command: String,
        timeout_ms: Option<Millis>,
        /// Its result is all of its standard output and nothing else, for a later step to use.
        only_stdout: bool,
        loopback: Option<Loopback>,
    },
    /// The name of a file under `plans/`.
    Workflow(String),
    Monitor {
        source: MonitorSource,
        to: Name,
        /// Stands for what was there when it began.
        since: String,
    },
}

/// What a monitor watches.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MonitorSource {
    Resource { server: String, uri: String },
    PullRequest { repo: String, number: u64 },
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
    pub const DREAM: &str = "dream";

    pub fn lead() -> Self {
        Self {
            depth: 0,
            ..Self::top_level(Name::lead(), "lead", Role::Lead)
        }
    }

    /// An agent that the user started.
    pub fn top_level(name: Name, kind: &str, role: Role) -> Self {
        let (parent, ancestors, model, fork, profile, checkout, job) = Default::default();
        Self {
            name,
            kind: kind.into(),
            role,
            parent,
            ancestors,
            depth: 1,
            model,
            fork,
            profile,
            checkout,
            job,
        }
    }

    pub fn child(&self, name: Name, kind: &str) -> Self {
        Self {
            parent: Some(self.name.clone()),
            ancestors: self.ancestors.iter().chain([&self.name]).cloned().collect(),
            depth: self.depth + 1,
            model: self.model.clone(),
            profile: AgentProfile {
                permission: self.profile.permission,
                ..AgentProfile::default()
            },
            checkout: self.checkout.clone(),
            ..Self::top_level(name, kind, Role::Worker)
        }
    }

    /// Takes on a profile, but never more permission than it has.
    pub fn with(self, profile: AgentProfile) -> Self {
        let permission = self
            .profile
            .permission
            .into_iter()
            .chain(profile.permission)
            .min();
        let own = profile
            .isolation
            .is_some_and(Isolation::has_branch)
            .then(|| self.name.clone());
        Self {
            checkout: own.or(self.checkout),
            profile: AgentProfile {
                permission,
                ..profile
            },
            ..self
        }
    }

    pub fn task_kind(&self) -> TaskKind {
        match (self.job.as_deref(), self.profile.isolation) {
            (Some(job), _) => job.kind(),
            _ if self.kind == Self::DREAM => TaskKind::Dream,
            (_, Some(Isolation::InProcess)) => TaskKind::InProcessTeammate,
            (_, Some(Isolation::Remote)) => TaskKind::RemoteAgent,
            _ => TaskKind::LocalAgent,
        }
    }

    pub fn is_remote(&self) -> bool {
        self.profile.isolation == Some(Isolation::Remote)
    }

    pub fn takes_mail(&self) -> bool {
        self.job.is_none() && !self.profile.one_shot
    }

    pub fn is_resident(&self) -> bool {
        self.role != Role::Worker
    }
}

impl Job {
    pub fn kind(&self) -> TaskKind {
        match self {
            Self::Bash { .. } => TaskKind::LocalBash,
            Self::Workflow(_) => TaskKind::LocalWorkflow,
            Self::Monitor { .. } => TaskKind::MonitorMcp,
        }
    }
}

impl std::fmt::Display for MonitorSource {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Resource { server, uri } => write!(f, "{uri} on {server}"),
            Self::PullRequest { repo, number } => write!(f, "{repo}#{number}"),
        }
    }
}
