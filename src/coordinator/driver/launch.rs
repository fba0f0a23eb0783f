//! What the host of a coordinator gives it, and what the host gets back.
//!
//! The host is the command in whose process the coordinator runs, such as `swarm start`.

use std::collections::BTreeMap;

use anyhow::Result;

use crate::config::{Server, Settings};
use crate::coordinator::{State, TeamContext};
use crate::gateway::Routes;
use crate::os::process::StopSignal;
use crate::protocol::{Answer, Entry, Request};

/// All that a coordinator starts from. Whoever runs it holds the team's lock.
pub struct Launch {
    pub context: TeamContext,
    /// The MCP servers, by name.
    pub servers: BTreeMap<String, Server>,
    /// What the journal adds up to.
    pub state: State,
    pub settings: Settings,
    pub routes: Routes,
    /// Whether no agent may start until a client sends `Request::Activate`.
    pub starts_paused: bool,
    /// The requests that are made before any agent can start. Nobody waits for their answers.
    pub preface: Vec<Request>,
    /// The request that the coordinator is started for. If it is refused, the coordinator stops.
    pub opening: Option<Request>,
    pub until: Until,
}

/// When a coordinator stops by itself.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Until {
    /// It runs until it is told to stop.
    Stopped,
    /// It stops when no task is left.
    Idle,
    /// It starts no agent, and stops when it has answered the opening request. Without an opening
    /// request, it runs until it is told to stop.
    Answered,
}

/// How a coordinator's run has ended.
pub struct Finished {
    pub state: State,
    /// The answer to the opening request, unless a signal came first.
    pub opening: Option<Answer>,
    /// The answer to the observer's closing request, unless a signal came first.
    pub closing: Option<Answer>,
    /// The signal that stopped the coordinator, if one did.
    pub signal: Option<StopSignal>,
}

/// Lets the host follow a run. Its methods run on the coordinator's thread, so they must be quick.
pub trait Observer {
    /// Hears of an entry once it is in the journal and part of the state.
    fn entry(&mut self, entry: &Entry, state: &State);

    /// Hears, once, that every standing agent's socket listens. An error stops the coordinator.
    fn ready(&mut self, _state: &State) -> Result<()> {
        Ok(())
    }

    /// Under [`Until::Idle`], gives the last thing to ask once no task is left.
    ///
    /// The coordinator is paused meanwhile, and stops when it has answered.
    fn closing_request(&mut self, _state: &State) -> Option<Request> {
        None
    }
}

/// The observer of a coordinator that shows nothing.
pub struct Unwatched;

impl Observer for Unwatched {
    fn entry(&mut self, _entry: &Entry, _state: &State) {}
}
