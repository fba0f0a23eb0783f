//! A stand-in for a model service, on loopback.
//!
//! It speaks Anthropic's Messages API, and refuses the conversations that the real one refuses.
//! With [`raw`] and [`http`] replies it can also play any other HTTP server.

mod anthropic;
mod call;
mod reply;
mod server;

use std::net::TcpListener;
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;

pub use call::{Call, ToolResult, which_were_told};
pub use reply::{Gate, Reply, http, raw, refuse, say, use_tools};

/// The variable that gives the tests' servers another address, in a private network namespace.
pub const HOST_VARIABLE: &str = "TEST_HOST";

/// Returns the address on which the tests' servers listen.
pub fn listen_host() -> String {
    std::env::var(HOST_VARIABLE).unwrap_or_else(|_| "127.0.0.1".to_owned())
}

/// An HTTP server that records each request as a [`Call`], and asks a *responder* for the reply.
///
/// The responder sees one call at a time, in the order of [`Call::index`]. It runs under the
/// service's lock, so it must not block: to delay a reply, it returns one that a [`Gate`] holds.
/// If it panics, the lock is poisoned, and the test fails when it next looks at the service.
///
/// A call is recorded before it is answered. The server runs until the test program ends.
pub struct Service {
    /// The base URL, with no slash at the end.
    pub url: String,
    state: Arc<Mutex<ServiceState>>,
}

/// What the test shares with the threads that serve the connections.
struct ServiceState {
    responder: Box<dyn Fn(&Call) -> Reply + Send>,
    calls: Vec<Call>,
    violations: Vec<String>,
    /// How many calls have been accepted and not yet answered.
    in_flight: usize,
    billed_tokens: u64,
}

impl Service {
    /// Starts a server on a free port.
    pub fn start(responder: impl Fn(&Call) -> Reply + Send + 'static) -> Self {
        let listener = TcpListener::bind((listen_host(), 0)).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let state = Arc::new(Mutex::new(ServiceState {
            responder: Box::new(responder),
            calls: Vec::new(),
            violations: Vec::new(),
            in_flight: 0,
            billed_tokens: 0,
        }));

        let server_state = Arc::clone(&state);
        thread::spawn(move || server::accept_forever(&listener, &server_state));
        Self { url, state }
    }

    /// Replaces the responder with a script of replies for each tag.
    ///
    /// An agent gets the reply for its turn, and the last one again after that. A tag counts up to
    /// its first `-`, so `w-1` and `w-2` both follow the script `w`. A tag with no script fails the
    /// test.
    pub fn follow<const N: usize>(&self, scripts: [(&'static str, Vec<Reply>); N]) {
        self.state().responder = Box::new(move |call| scripted_reply(&scripts, call));
    }

    /// Returns all calls so far, in the order in which they arrived.
    pub fn calls(&self) -> Vec<Call> {
        self.state().calls.clone()
    }

    /// Returns the calls of the agents with this tag, in the order in which they arrived.
    pub fn calls_of(&self, tag: &str) -> Vec<Call> {
        let mut calls = self.calls();
        calls.retain(|call| call.tag == tag);
        calls
    }

    /// Returns how many calls have arrived.
    pub fn call_count(&self) -> usize {
        self.state().calls.len()
    }

    /// Returns the latest call. Before the first it returns an empty one, so that a test can poll.
    pub fn last_call(&self) -> Call {
        self.state().calls.last().cloned().unwrap_or_default()
    }

    /// Returns the input and output tokens of all calls that were answered and not refused.
    pub fn billed_tokens(&self) -> u64 {
        self.state().billed_tokens
    }

    /// Returns the rule of Anthropic's API that each invalid call broke.
    pub fn violations(&self) -> Vec<String> {
        self.state().violations.clone()
    }

    fn state(&self) -> MutexGuard<'_, ServiceState> {
        self.state.lock().expect("the responder panicked")
    }
}

fn scripted_reply(scripts: &[(&str, Vec<Reply>)], call: &Call) -> Reply {
    let script_name = call.tag.split('-').next().unwrap();
    let Some((_, replies)) = scripts.iter().find(|(name, _)| *name == script_name) else {
        panic!("no script for {:?}", call.tag);
    };

    let last_turn = replies.len() - 1;
    replies[call.turn.min(last_turn)].clone()
}
