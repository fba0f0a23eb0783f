//! What agents may do, and where they do it.

use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{Name, Rule};

/// From the least to the most.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    clap::ValueEnum,
)]
#[serde(rename_all = "snake_case")]
pub enum Permission {
    /// Read, and write only to a private $TMPDIR
    #[value(aliases = ["plan", "read-only", "read_only"])]
    Readonly,
    /// Read; anything else waits for you
    Ask,
    /// Also write in the workspace; no network
    #[default]
    #[value(alias = "acceptEdits")]
    Workspace,
    /// Whatever you may, with no sandbox
    #[value(alias = "bypassPermissions")]
    Full,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Policy {
    pub permission: Permission,
    pub allow_network: bool,
    pub allow_write: Vec<PathBuf>,
    pub deny: Vec<Rule>,
    /// Files that name programs to run outside the sandbox.
    pub guarded: Vec<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Isolation {
    /// In a checkout and on a branch of its own
    Worktree,
    /// Inside the coordinator: cheapest, and without fault isolation
    #[value(name = "in_process", alias = "in-process")]
    InProcess,
    /// On a machine that runs `swarm node`, and on a branch of its own
    Remote,
}

impl Isolation {
    pub fn has_branch(self) -> bool {
        self != Self::InProcess
    }
}

/// `[worktree]` in the settings: how to bring in what git does not.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct WorktreeSetup {
    pub copy: Vec<PathBuf>,
    pub setup: Option<String>,
}

/// A call that waits for the user's yes or no.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Question {
    pub id: String,
    pub agent: Name,
    /// The call, in full.
    pub what: String,
}

/// Where another process holds the namespaces in which its commands share a private network.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Loopback {
    pub user: PathBuf,
    pub net: PathBuf,
    pub net_inode: u64,
}

impl fmt::Display for Isolation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for Permission {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
