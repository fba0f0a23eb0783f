//! The coordinator: one process for each team, which supervises, routes and meters.
//!
//! [`State`] is what the journal adds up to. The machine decides, from that state, an input and the
//! time, what to record and what to do. The driver does it.

mod board;
mod directory;
mod driver;
mod machine;
mod migration;
mod moment;
mod operations;
mod overview;
mod replay;
mod snapshot;
mod state;
mod state_cache;
mod teammates;

pub use driver::{Finished, Launch, Observer, Until, Unwatched, run, run_cache_helper};
pub use machine::TeamContext;
pub use migration::migrate;
pub use moment::Moment;
pub use operations::{StagedItems, check_operation};
pub use overview::{Listing, TotalSpend, TreeNode};
pub use replay::Replay;
pub use snapshot::{AgentRow, Snapshot};
pub use state::{Activity, Agent, CurrentActivity, State, Task};
pub use teammates::new_teammates;
