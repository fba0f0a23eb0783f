//! Reaching a team from outside: its files, its control socket, and running its coordinator if it is down.

mod feed;
mod hosted;
mod locked;
mod post;
mod team;

pub use feed::{Feed, Update};
pub use hosted::Hosted;
pub use locked::{Choices, Ended, Inherit, LockedTeam, choose_model, log_file};
pub use post::post;
pub use team::{Team, workspace};
