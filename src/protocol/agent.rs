//! What an agent is, apart from its conversation.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{
    Isolation, Loopback, Millis, ModelName, Name, Permission, Protected, Rule, Takeover, TaskKind,
    TaskOptions, is_default,
};

/// What is fixed about an agent when it is made. The journal and the agent's meta file hold it.
///
/// Only a [`Takeover`] changes it, once at most.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AgentSpec {
    pub name: Name,
    /// The type of agent, such as `general-purpose`.
    #[serde(rename = "type")]
    pub agent_type: String,
    pub role: Role,
    /// The agent that started this one. `None` is the user.
    pub parent: Option<Name>,
    /// The agents above this one, from the top down to the parent.
    pub ancestors: Vec<Name>,
    /// The lead is at 0, and the agents that it or the user starts are at 1.
    pub depth: u32,
    /// `None` follows the team's model.
    pub model: Option<ModelName>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fork: Option<ForkPoint>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub profile: AgentProfile,
    /// The agent in whose worktree this one works, which may be itself.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub checkout: Option<Name>,
    /// What the agent does in place of talking to a model.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub job: Option<Box<Job>>,
    /// The try whose work has become this agent's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub takeover: Option<Box<Takeover>>,
}

/// What an agent's type, and whoever started the agent, have laid down for it.
///
/// Its JSON is part of the key of a map's results, so the fields keep their order.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct AgentProfile {
    /// The most that the agent may do, where that is less than the team may.
    #[serde(skip_serializing_if = "is_default")]
    pub permission: Option<Permission>,
    /// The tools that the agent may use. `None` is all that its role has.
    #[serde(skip_serializing_if = "is_default")]
    pub tools: Option<Vec<Rule>>,
    #[serde(skip_serializing_if = "is_default")]
    pub disallowed_tools: Vec<Rule>,
    /// The MCP servers whose tools the agent gets. `None` is all of the team's.
    #[serde(skip_serializing_if = "is_default")]
    pub mcp_servers: Option<Vec<String>>,
    #[serde(skip_serializing_if = "is_default")]
    pub max_turns: Option<u32>,
    /// How hard the model is asked to think, from `low` to `max`.
    #[serde(skip_serializing_if = "is_default")]
    pub effort: Option<String>,
    /// The colour in which views show the agent.
    #[serde(skip_serializing_if = "is_default")]
    pub color: Option<String>,
    /// Whether the agent does one task and takes no mail.
    #[serde(skip_serializing_if = "is_default")]
    pub one_shot: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub omit_project_instructions: bool,
    #[serde(flatten)]
    pub options: TaskOptions,
    /// A branch whose merge into its worktree the agent is to finish.
    #[serde(skip_serializing_if = "is_default")]
    pub merging: Option<String>,
    /// Whether the user named the check, so that nobody is asked about it.
    #[serde(skip_serializing_if = "is_default")]
    pub check_is_users: bool,
    /// A JSON Schema that the agent's result must fit.
    #[serde(skip_serializing_if = "is_default")]
    pub schema: Option<Arc<str>>,
    /// The skills that the agent is given at its start.
    #[serde(skip_serializing_if = "is_default")]
    pub skills: Vec<String>,
    /// The skills that its parent had in use, whose terms hold for this agent too.
    #[serde(skip_serializing_if = "is_default")]
    pub parents_skills: Vec<String>,
    /// How the tries before this agent's have failed, if it is an escalation.
    #[serde(skip_serializing_if = "is_default")]
    pub earlier_failures: Option<String>,
}

/// The work of a task that has no model. It is supervised like an agent, and named by its task id.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Job {
    /// Runs a shell command.
    Bash {
        command: String,
        timeout_ms: Option<Millis>,
        /// Whether the result is all of the standard output and nothing else, for a later step.
        only_stdout: bool,
        /// The private network of the agent that started the command.
        loopback: Option<Loopback>,
    },
    /// Runs a map or a workflow. The text is the name of its file under `plans/`.
    Workflow(String),
    /// Turns news from a source into mail.
    Monitor {
        source: MonitorSource,
        to: Name,
        /// The cursor that stands for what was there when the monitor began.
        since: String,
    },
}

/// What a monitor watches.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MonitorSource {
    /// A resource of an MCP server.
    Resource { server: String, uri: String },
    /// A pull request on GitHub. `repo` is `owner/name`.
    PullRequest { repo: String, number: u64 },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// An agent that the user talks to.
    Lead,
    /// A standing member of the team, which has a process even when it is idle.
    Teammate,
    /// An agent that has a process only while it has a task.
    Worker,
}

/// How much of its parent's transcript a fork starts from.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ForkPoint {
    pub position: u64,
}

/// Who in a team may delegate.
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
    /// The type of an agent for which none is named.
    pub const GENERAL: &str = "general-purpose";
    /// The type of an agent that starts from its parent's conversation.
    pub const FORK: &str = "fork";
    /// The type of the agent that writes the team's memory.
    pub const DREAM: &str = "dream";

    /// The lead that every team has.
    pub fn lead() -> Self {
        Self::lead_named(Name::lead())
    }

    pub fn lead_named(name: Name) -> Self {
        Self {
            depth: 0,
            ..Self::top_level(name, "lead", Role::Lead)
        }
    }

    /// Describes an agent that the user starts.
    pub fn top_level(name: Name, agent_type: &str, role: Role) -> Self {
        Self {
            name,
            agent_type: agent_type.to_owned(),
            role,
            parent: None,
            ancestors: Vec::new(),
            depth: 1,
            model: None,
            fork: None,
            profile: AgentProfile::default(),
            checkout: None,
            job: None,
            takeover: None,
        }
    }

    /// Describes an agent that this one starts. It inherits the model, the worktree, the
    /// ceiling on permissions and the protected paths.
    pub fn child(&self, name: Name, agent_type: &str) -> Self {
        let mut child = Self::top_level(name, agent_type, Role::Worker);
        child.parent = Some(self.name.clone());
        child.ancestors = self.ancestors.clone();
        child.ancestors.push(self.name.clone());
        child.depth = self.depth + 1;
        child.model = self.model.clone();
        child.profile.permission = self.profile.permission;
        child.profile.options.protect = self.profile.options.protect.clone();
        child.checkout = self.checkout.clone();
        child
    }

    /// Gives the agent a profile, but never more permission than it has.
    pub fn with(mut self, mut profile: AgentProfile) -> Self {
        if let Some(ceiling) = self.profile.permission {
            let wanted = profile.permission.unwrap_or(ceiling);
            profile.permission = Some(wanted.min(ceiling));
        }
        let inherited = self.profile.options.protect.take();
        profile.options.protect = Protected::join(inherited, profile.options.protect);
        if profile.options.isolation.is_some_and(Isolation::has_branch) {
            self.checkout = Some(self.name.clone());
        }
        self.profile = profile;
        self
    }

    /// What runs this agent's tasks, which is the same for all of them.
    pub fn task_kind(&self) -> TaskKind {
        if let Some(job) = &self.job {
            return job.kind();
        }
        if self.agent_type == Self::DREAM {
            return TaskKind::Dream;
        }
        match self.profile.options.isolation {
            Some(Isolation::InProcess) => TaskKind::InProcessTeammate,
            Some(Isolation::Remote) => TaskKind::RemoteAgent,
            Some(Isolation::Worktree) | None => TaskKind::LocalAgent,
        }
    }

    /// The agent after whom the worktree is named that holds this one's work. One that works in the
    /// worktree of an agent above it has no work of its own there.
    pub fn own_worktree(&self) -> &Name {
        match &self.checkout {
            Some(owner) if !self.ancestors.contains(owner) => owner,
            _ => &self.name,
        }
    }

    /// Whether the agent's worker runs on a node.
    pub fn is_remote(&self) -> bool {
        self.profile.options.isolation == Some(Isolation::Remote)
    }

    pub fn takes_mail(&self) -> bool {
        self.job.is_none() && !self.profile.one_shot
    }

    /// Whether the agent keeps its process between tasks.
    pub fn is_resident(&self) -> bool {
        self.role == Role::Teammate || self.name.is_lead()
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

impl fmt::Display for MonitorSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Resource { server, uri } => write!(f, "{uri} on {server}"),
            Self::PullRequest { repo, number } => write!(f, "{repo}#{number}"),
        }
    }
}
