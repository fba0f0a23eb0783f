//! What people see. Everything that a model or a tool wrote passes through `printable` on its way to a screen.

pub mod chat;
mod editor;
pub mod figures;
pub mod listing;
mod narrator;
mod progress;
pub mod report;
mod tally;
#[cfg(test)]
mod tests;
pub mod top;

pub use crate::os::output::{note, print, print_json, warn};
pub use narrator::Narrator;
pub use progress::Progress;
pub use tally::Bar;

/// Whether the user has asked for no colour.
fn is_plain() -> bool {
    std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty())
}
