//! What people see. Everything that a model or a tool wrote passes through `printable` on its way to a screen.

pub mod figures;
pub mod listing;
mod narrator;
mod progress;
mod tally;

pub use crate::os::output::{note, print, print_json, warn};
pub use narrator::Narrator;
pub use progress::Progress;
pub use tally::Bar;
