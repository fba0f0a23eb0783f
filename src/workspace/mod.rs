//! Where an agent works: what it may touch there, its commands, and its worktree.
//!
//! [`Access`] says what one agent may read and write. [`Shell`] runs its commands within those
//! limits. [`Worktree`] gives it a checkout and a branch of its own, and [`Merger`] brings that
//! branch back.

mod access;
mod caches;
mod command_error;
mod credentials;
mod merge;
mod path;
mod rules;
mod sandbox_advice;
mod screen;
mod shell;
pub mod surroundings;
#[cfg(test)]
mod test_repository;
mod worktree;

pub use access::{Access, CheckoutPaths};
pub use command_error::Failure;
pub use merge::{MergeServices, Merger};
pub use path::resolve;
pub use rules::{PathRule, PathUse, matches_text};
pub use screen::Screen;
pub use shell::Shell;
pub use worktree::{Origin, Worktree, bundle, unbundle};
