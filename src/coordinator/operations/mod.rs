//! Requests that need slow work, run beside the coordinator's thread.
//!
//! The machine admits an [`Operation`], and the driver runs it here on a thread of its own. An
//! operation may block and may read the team's files. It changes the team only as any client does,
//! by asking the machine through its [`Link`].

mod dream;

use std::collections::BTreeSet;
use std::path::PathBuf;

pub use super::driver::OperationLink as Link;
use crate::config::{Catalog, Definitions, Settings};
use crate::protocol::{Answer, Operation};
use crate::store::TeamDir;

/// The team as it was when an operation began.
pub struct OperationContext {
    pub team: TeamDir,
    pub workspace: PathBuf,
    pub settings: Settings,
    pub definitions: Definitions,
    pub catalog: Catalog,
    /// The environment variables that no command may get.
    pub secrets: BTreeSet<String>,
    /// Whether the coordinator starts no agents yet, as when it was started for this operation.
    pub is_paused: bool,
    pub link: Link,
}

/// Runs an operation to its end. The future is dropped if the team stops or the requester leaves.
pub async fn run(operation: Operation, context: &OperationContext) -> Answer {
    match operation {
        Operation::Dream { model } => dream::start(model, context).await,
    }
}
