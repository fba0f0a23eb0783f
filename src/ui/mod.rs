//! What people see: listings, progress lines, the chat, the dashboard and the report.
//!
//! A view makes its words from the coordinator's `State` and from the entry that led to it. It
//! remembers only what it has shown, and never works out for itself what a team is doing.
//!
//! Everything that a model or a tool wrote passes through `text::printable` on its way to a screen.

mod bar;
pub mod chat;
mod columns;
mod editor;
pub mod figures;
pub mod listing;
mod narrator;
mod progress;
pub mod report;
mod rich;
#[cfg(test)]
mod tests;
pub mod top;

pub use crate::os::output::{note, print, print_json, warn};
pub use bar::Bar;
pub use narrator::{Heading, Narrator};
pub use progress::Progress;

/// Whether a view may use colour and other styles. The user turns them off with `NO_COLOR`.
fn uses_colour() -> bool {
    std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

/// What an interactive view does after an input.
#[derive(Clone, Copy, PartialEq)]
enum Flow {
    Continue,
    Leave,
}
