//! Reaching a team from outside: its files, its control socket, and running its coordinator if it is down.

mod feed;
mod hosted;
mod post;
mod session;
mod team;

pub use feed::{Feed, News};
pub use hosted::Hosted;
pub use post::post;
pub use session::{Choices, Ended, Inherit, Session, anchor_script, choose_model, log_file};
pub use team::{Team, workspace};
