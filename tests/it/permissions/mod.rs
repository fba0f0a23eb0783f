//! What an agent may do: the modes, rules and approvals that decide, and the sandbox that enforces.

mod caches;
mod policy;
mod sandbox;
mod secrets;
