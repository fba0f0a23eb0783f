//! Where an agent works: what it may touch there, its commands, and its worktree.
//!
//! [`Access`] says what one agent may read and write. [`Shell`] runs its commands within those
//! limits. [`Worktree`] gives it a checkout and a branch of its own, and [`Merger`] brings that
//! branch back. [`snapshots`] finds what the team changes, and takes it back.

mod access;
mod caches;
mod command_error;
mod confinement;
pub mod draft;
mod lock;
mod merge;
mod path;
mod protection;
mod repository;
mod rules;
mod sandbox_advice;
mod screen;
mod secrets;
mod shell;
pub mod snapshots;
pub mod surroundings;
mod team_sandbox;
#[cfg(test)]
mod test_repository;
mod tidy;
mod worktree;

pub use access::{Access, CheckoutPaths};
#[cfg(test)]
pub use command_error::CommandError;
pub use command_error::Failure;
pub use merge::{
    MergeServices, MergeTarget, Merger, is_merge_cut_off, move_branch, obstacle_to_move,
    reverse_merges, settle_merge,
};
pub use path::resolve;
pub use protection::{Differences, ProtectedFiles};
pub use repository::{LeftOut, stage_all};
pub use rules::{PathRule, PathUse, Reach, matches_text, matches_text_in_case};
pub use screen::Screen;
pub use secrets::Secrets;
pub use shell::{Exchange, ExchangeOutput, Shell};
pub use team_sandbox::TeamSandbox;
pub use tidy::tidy_up;
pub use worktree::{Origin, Worktree, bundle, unbundle};
