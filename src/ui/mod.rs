//! What people see. Everything that a model or a tool wrote passes through `printable` on its way to a screen.

pub mod figures;
pub mod listing;
mod output;
mod progress;

pub use output::{note, print, print_json, warn};
pub use progress::Progress;
