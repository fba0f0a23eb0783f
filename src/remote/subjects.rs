//! The names of all NATS subjects that swarm uses.

use super::{Id, Side};

/// Matches the tickets of all teams.
pub const ALL_TICKETS: &str = "swarm.tasks.*";

/// Carries a team's tickets into the work queue.
pub fn tickets(team: Id) -> String {
    format!("swarm.tasks.{team}")
}

/// Carries the claims of nodes to a team's coordinator.
pub fn claims(team: Id) -> String {
    format!("swarm.{team}.claim")
}

/// Asks whether this coordinator is there or, without one, whether any node is.
pub fn roll_call(coordinator: Option<Id>) -> String {
    match coordinator {
        Some(coordinator) => format!("swarm.coordinators.{coordinator}"),
        None => "swarm.nodes".into(),
    }
}

/// Carries one side's messages in one session.
pub fn wire(team: Id, ticket: Id, from: Side) -> String {
    format!("swarm.{team}.wire.{ticket}.{}", from.as_str())
}

/// Matches both directions of one session.
pub fn both_wires(team: Id, ticket: Id) -> String {
    format!("swarm.{team}.wire.{ticket}.*")
}

/// Matches all sessions of a team. This is what the team's stream stores.
pub fn all_wires(team: Id) -> String {
    format!("swarm.{team}.wire.>")
}

/// Tells the receiver of a wire that there is a new message. No stream stores it.
pub fn bell(team: Id, ticket: Id, from: Side) -> String {
    format!("swarm.{team}.bell.{ticket}.{}", from.as_str())
}
