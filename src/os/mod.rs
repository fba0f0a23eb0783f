//! What is particular to Linux: processes, signals, sockets, locks and the sandbox; and git. All `unsafe` code is here.

pub mod command;
pub mod duplex;
pub mod git;
pub mod http;
pub mod keeper;
pub mod lock;
pub mod namespaces;
pub mod output;
pub mod process;
pub mod sandbox;
pub mod socket;
pub mod template;
pub mod tree;
pub mod watch;

use std::time::{SystemTime, UNIX_EPOCH};

use crate::protocol::Millis;

pub fn wall_clock() -> Millis {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as Millis)
}
