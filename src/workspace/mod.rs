//! Where an agent works: what it may touch there, its commands, and its worktree.

mod access;
mod caches;
mod merge;
mod path;
mod rules;
mod shell;
mod worktree;

pub use access::{Access, CheckoutPaths};
pub use merge::{Merger, Verdict};
pub use path::resolve;
pub use rules::{PathRule, PathUse, matches_text};
pub use shell::{Failure, Shell};
pub use worktree::{Origin, Worktree, bundle, unbundle};
