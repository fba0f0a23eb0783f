//! The settings that a team runs with.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::Options;
use crate::protocol::{Budgets, Millis, Mode, ModelName, Permission, Policy, Rule, WorktreeSetup};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Settings {
    pub model: Option<ModelName>,
    pub mode: Mode,
    pub permission_mode: Permission,
    pub allow_network: bool,
    pub allow_write: Vec<PathBuf>,
    pub deny: Vec<Rule>,
    pub mcp_config: Vec<PathBuf>,
    pub worktree: WorktreeSetup,
    pub nats: Option<String>,
    pub max_depth: u32,
    pub max_turns: u32,
    #[serde(rename = "task_timeout_ms")]
    pub task_timeout: Option<Millis>,
    pub max_tokens: Option<u64>,
    pub max_cost: Option<f64>,
    pub max_tasks: u32,
    pub max_workers: u32,
    pub max_requests: u32,
    pub max_memory: Option<u64>,
    pub max_restarts: u32,
    #[serde(rename = "heartbeat_timeout_ms")]
    pub heartbeat_timeout: Millis,
    /// Must pass for the work that a prompt began to count as done.
    pub check: Option<String>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            model: None,
            mode: Mode::default(),
            permission_mode: Permission::default(),
            allow_network: false,
            allow_write: Vec::new(),
            deny: Vec::new(),
            mcp_config: Vec::new(),
            worktree: WorktreeSetup::default(),
            nats: None,
            max_depth: 3,
            max_turns: 100,
            task_timeout: None,
            max_tokens: None,
            max_cost: None,
            max_tasks: 500,
            max_workers: 64,
            max_requests: 32,
            max_memory: None,
            max_restarts: 3,
            heartbeat_timeout: 30_000,
            check: None,
        }
    }
}

impl Settings {
    /// Lists add up; anything else is replaced.
    pub fn apply(&mut self, options: &Options) {
        macro_rules! take {
            ($($field:ident),*; $($list:ident),*) => {
                let Options { $($field,)* $($list),* } = options.clone();
                $(for item in $list {
                    if !self.$list.contains(&item) {
                        self.$list.push(item);
                    }
                })*
                $(if let Some(value) = $field {
                    self.$field = value.into();
                })*
            };
        }
        take!(
            model,
            mode,
            max_depth,
            max_turns,
            task_timeout,
            max_tokens,
            max_cost,
            max_tasks,
            max_workers,
            max_requests,
            max_memory,
            max_restarts,
            heartbeat_timeout,
            permission_mode,
            nats,
            allow_network;
            allow_write,
            deny,
            mcp_config
        );
    }

    /// The settings as the journal has them. Agents can read the journal, so the address of the
    /// NATS server, which may hold a password, is left out.
    pub fn for_journal(&self) -> serde_json::Map<String, serde_json::Value> {
        let serde_json::Value::Object(mut fields) = serde_json::json!(self) else {
            return serde_json::Map::new();
        };
        fields.shift_remove("nats");
        fields
    }

    /// Makes its paths mean the same from any folder.
    pub fn anchor(&mut self, resolve: impl Fn(&PathBuf) -> PathBuf) {
        for paths in [&mut self.allow_write, &mut self.mcp_config] {
            *paths = paths
                .iter()
                .map(&resolve)
                .collect::<indexmap::IndexSet<_>>()
                .into_iter()
                .collect();
        }
    }

    /// The team's, under an agent's own ceiling.
    pub fn policy(&self, ceiling: Option<Permission>) -> Policy {
        Policy {
            permission: self
                .permission_mode
                .min(ceiling.unwrap_or(Permission::Full)),
            allow_network: self.allow_network,
            allow_write: self.allow_write.clone(),
            deny: self.deny.clone(),
            guarded: self.mcp_config.clone(),
        }
    }

    pub fn set_budgets(
        &mut self,
        Budgets {
            max_tokens,
            max_cost,
            max_tasks,
        }: Budgets,
    ) {
        self.apply(&Options {
            max_tokens,
            max_cost,
            max_tasks,
            ..Options::default()
        });
    }

    pub fn permits_more_than(&self, earlier: &Self) -> bool {
        self.permission_mode > earlier.permission_mode
            || self.allow_network && !earlier.allow_network
            || self.allow_write.len() > earlier.allow_write.len()
            || earlier.deny.iter().any(|rule| !self.deny.contains(rule))
    }

    /// Whether these settings allow more spending than `earlier` did.
    pub fn spends_more_than(&self, earlier: &Self) -> bool {
        fn higher<T: PartialOrd>(now: Option<T>, before: Option<T>) -> bool {
            now.zip(before).is_some_and(|(now, before)| now > before)
        }
        higher(self.max_tokens, earlier.max_tokens) || higher(self.max_cost, earlier.max_cost)
    }
}
