//! What a team and a node share: their messages to each other, and the NATS streams that carry
//! them.
//!
//! A remote task goes through these steps:
//!
//! 1. The coordinator [`register`]s its team, which gives it a [`Post`]: a stream and an object
//!    store of its own.
//! 2. It puts a [`Ticket`] on the work queue that all teams and nodes share.
//! 3. A node takes the ticket and sends a [`Claim`]. The team grants only the first.
//! 4. The two exchange [`Down`] and [`Up`] messages over a wire that is named after the ticket.
//!
//! A node is heard only as long as the team reads that wire. That is the fence: once the team has
//! given the task to another node, nothing that the first one says has any effect.

mod broker;
mod credentials;
mod messages;
mod objects;
mod post;
mod presence;
mod queue;
mod registration;
mod retry;
mod subjects;
mod wire;

pub use broker::Broker;
pub use messages::{Claim, Down, Id, Ticket, Up, Welcome};
pub use post::Post;
pub use registration::{register, remove_streams};
pub use wire::{Receiver, Sender, Side};

/// Both sides must be the same version of swarm, since their messages are a private format.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");
