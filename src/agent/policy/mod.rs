//! Getting better work than one try gives: attempts, escalation and review.
//!
//! Each is a policy over ordinary tasks. The agent's worker asks for them as errands, waits for
//! them, and decides from their notifications. An errand is started once however often it is asked
//! for, so a worker that replaces another only has to ask again.
//!
//! - [`tries`] runs the attempts and the escalation, and chooses one of them.
//! - [`takeover`] makes the chosen one's conversation the agent's own.
//! - [`review`] has the agent's work reviewed, wherever it came from.

mod review;
mod takeover;
mod tries;

use std::sync::Arc;

use super::{Agent, Host, unexpected_response};
use crate::protocol::{Cause, ErrandRequest, Notification, Request, Response, TaskId};

impl<H: Host> Agent<H> {
    async fn start_errand(&self, errand: ErrandRequest) -> Result<TaskId, Cause> {
        match self.host.ask(Request::Errand(errand)).await {
            Ok(Response::Started { task, .. }) => Ok(task),
            Ok(_) => Err(unexpected_response()),
            Err(refusal) => Err(Cause::SubtaskRefused {
                error: refusal.to_string(),
            }),
        }
    }

    async fn wait_for(&self, task: TaskId) -> Result<Arc<Notification>, Cause> {
        match self.ask_or_fail(Request::Wait(task.into())).await? {
            Response::Ended(ended) => Ok(ended),
            _ => Err(unexpected_response()),
        }
    }
}
