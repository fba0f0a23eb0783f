//! Requests that need slow work, such as reading many files or running git, before the machine
//! can decide anything.
//!
//! The coordinator runs each on a thread of its own. See `coordinator::operations`.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Address, ModelName, TaskOptions};

/// A piece of slow work that a client or an agent asks of the coordinator.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Operation {
    /// Starts a task that runs an agent for each item, or finds that task under way.
    /// The answer is `Response::PlanStarted`.
    Map(Box<MapRequest>),
    /// Starts a task that runs a workflow, or finds that task under way.
    /// The answer is `Response::PlanStarted`.
    Workflow(WorkflowRequest),
    /// Starts a task that distils finished transcripts into the team's memory.
    /// The answer is `Response::Started`.
    Dream(RunOptions),
    /// Merges one agent's branch into the workspace. The answer is `Response::Merged`.
    Merge(MergeRequest),
    /// Runs a check in the workspace. The answer is `Response::Checked`.
    Check { command: String },
}

/// What a map, a workflow and a dream are all asked with.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct RunOptions {
    /// The model for the run's agents. `None` leaves the choice to their types and to the team.
    pub model: Option<ModelName>,
    /// Whether the user set the team's budget for this run. If the team was started paused for a
    /// new job, what earlier jobs have spent then does not count against it.
    pub has_own_budget: bool,
    /// Whether this is a dream that has come due, for which the user has not asked.
    pub is_due_dream: bool,
}

/// An agent for each of many items.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MapRequest {
    /// The task, with `{}` where the item goes.
    pub prompt: String,
    pub items: MapItems,
    /// The type of each item's agent.
    pub agent_type: Option<String>,
    #[serde(default)]
    pub options: TaskOptions,
    /// The text of a JSON Schema that each result must fit.
    pub schema: Option<Arc<str>>,
    /// The prompt of the agents that combine the results.
    pub reduce: Option<String>,
    /// Whether no earlier result may be reused.
    #[serde(default)]
    pub fresh: bool,
    #[serde(flatten)]
    pub run: RunOptions,
    /// The tool call that asks, if a model does.
    #[serde(default)]
    pub call: Option<MapCall>,
}

/// A model's call for a map.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MapCall {
    /// The call's key, under which one map is started however often it is made.
    pub key: String,
    /// The skills whose terms hold for the map's agents.
    pub skills_in_use: Vec<String>,
}

/// The items of a map. A path among them is relative to the team's workspace.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MapItems {
    /// Each word takes the place of `{}` in the prompt.
    Words(Vec<String>),
    /// The items, each with its prompt, are a JSON list in the team's `plans/items-ID.json`, where
    /// they may be larger than a frame. The coordinator deletes the file as it reads it.
    Staged(u64),
}

/// A run of a workflow.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WorkflowRequest {
    /// Names the workflow's file in the task's description and in mistakes.
    pub source: String,
    /// The text of that file.
    pub yaml: String,
    /// The name and the value of each input that is given.
    #[serde(default)]
    pub inputs: Vec<(String, String)>,
    /// Whether to start from the top, even if the last run did not complete.
    #[serde(default)]
    pub fresh: bool,
    #[serde(flatten)]
    pub run: RunOptions,
}

/// A merge of what an agent has in its worktree, with whatever the user has mended there by hand.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MergeRequest {
    pub agent: Address,
    /// A command that must pass on the result, or else the branch is left out.
    pub check: Option<String>,
    /// Whether a new agent is asked to settle a conflict.
    #[serde(default)]
    pub resolve: bool,
    /// Whether the same command has asked for a merge before, so that one undo takes back both.
    #[serde(default)]
    pub follows_another: bool,
    /// What the check and the worktree's setup command run with. `None` is the coordinator's own.
    pub environment: Option<CheckEnvironment>,
}

/// The name and the value of each of a requester's environment variables.
#[derive(Clone, Serialize, Deserialize)]
pub struct CheckEnvironment(pub Vec<(String, String)>);

/// Shows no variable, since any of them may be a secret.
impl fmt::Debug for CheckEnvironment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("CheckEnvironment").finish_non_exhaustive()
    }
}

impl Operation {
    /// Whether the operation acts with the user's own permissions, so that no agent may ask for it.
    pub fn is_users_only(&self) -> bool {
        match self {
            Self::Map(_) | Self::Workflow(_) => false,
            Self::Dream(_) | Self::Merge(_) | Self::Check { .. } => true,
        }
    }
}
