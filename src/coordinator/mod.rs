//! The coordinator: one process for each team, which supervises, routes and meters.
//!
//! [`State`] is what the journal adds up to. The machine decides, from that state, an input and the
//! time, what to record and what to do. The driver does it.

mod directory;
mod driver;
mod machine;
mod overview;
mod snapshot;
mod state;

pub use driver::{Finished, Launch, Observer, Until, Unwatched, run};
pub use machine::TeamContext;
pub use snapshot::{Row, Snapshot};
pub use state::{Agent, State, Task};
