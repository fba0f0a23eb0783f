//! The conversations of local agents, and the attempts to send them to a model.
//!
//! A conversation is kept here, apart from any dialect. The machine and the gateway know it
//! only by its handle. Each attempt is encoded for its own route, so a call that waits can go to
//! another model.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use tokio::task::AbortHandle;
use tracing::{debug, info};

use super::stowed::StowedConversation;
use super::{Notice, Notifier};
use crate::coordinator::machine::Input;
use crate::gateway::Attempt;
use crate::model::{Client, EncodedRequest, Fault, ModelError, ReplyProgress};
use crate::protocol::{Cause, ConversationDelta, Frame, LatestPrefix, Name, Reply, Request};

/// Makes the model calls that the machine has admitted. Each agent has one at a time.
pub struct ModelCalls {
    client: Arc<Client>,
    notifier: Notifier,
    /// The conversation of each agent that is at work. It outlives the agent's process, since a
    /// call that waits must still be sent.
    conversations: HashMap<Name, StowedConversation>,
    latest_prefix: LatestPrefix,
    /// The folder for the files of long conversations.
    folder: PathBuf,
    in_flight: HashMap<Name, InFlight>,
}

struct InFlight {
    attempt_id: u64,
    task: AbortHandle,
}

impl ModelCalls {
    pub fn new(notifier: Notifier, folder: PathBuf) -> Self {
        Self {
            client: Arc::default(),
            notifier,
            conversations: HashMap::new(),
            latest_prefix: LatestPrefix::default(),
            folder,
            in_flight: HashMap::new(),
        }
    }

    /// Keeps the conversation that a worker's frame brings, and returns the machine's frame.
    pub fn hold_conversation(&mut self, agent: &Name, frame: Frame) -> Frame {
        match frame {
            Frame::Call {
                id,
                position,
                delta,
            } => {
                let request = self.update_conversation(agent, position, delta);
                Frame::Ask { id, request }
            }
            Frame::Ask { ref request, .. } if request.is_pause() => {
                self.release_conversation(agent);
                frame
            }
            other => other,
        }
    }

    pub fn release_conversation(&mut self, agent: &Name) {
        self.conversations.remove(agent);
    }

    /// Begins an attempt, which ends in an [`Input::CallEnded`] unless it is cancelled.
    ///
    /// With `is_watched`, the text of the reply is passed on as it arrives.
    pub fn send(&mut self, attempt: Attempt, effort: Option<&str>, is_watched: bool) {
        let agent = attempt.call.agent.clone();
        let attempt_id = attempt.id;
        let Some(conversation) = self.conversation_of(&attempt) else {
            let error = ModelError::new(Fault::Fatal, "the conversation of the call is gone");
            self.notifier.input(Input::CallEnded {
                agent,
                attempt_id,
                outcome: Err(error),
            });
            return;
        };

        let sending = Sending {
            client: self.client.clone(),
            notifier: self.notifier.clone(),
            attempt,
            conversation,
            effort: effort.map(str::to_owned),
            is_watched,
        };
        let task = tokio::spawn(sending.run()).abort_handle();
        self.in_flight.insert(agent, InFlight { attempt_id, task });
    }

    /// Gives up the agent's attempt, if one is in flight.
    pub fn cancel(&mut self, agent: &Name) {
        if let Some(InFlight { attempt_id, task }) = self.in_flight.remove(agent) {
            debug!(%agent, attempt_id, "cancelling a model call");
            task.abort();
        }
    }

    /// Forgets an attempt that is over. The agent may have a newer one by now, which stays.
    pub fn attempt_ended(&mut self, agent: &Name, attempt_id: u64) {
        let in_flight = self.in_flight.get(agent);
        if in_flight.is_some_and(|in_flight| in_flight.attempt_id == attempt_id) {
            self.in_flight.remove(agent);
        }
    }

    /// Applies a delta, and returns the request that stands for the call.
    fn update_conversation(
        &mut self,
        agent: &Name,
        position: u64,
        mut delta: ConversationDelta,
    ) -> Request {
        if let ConversationDelta::Whole(conversation) = &mut delta {
            self.latest_prefix.share_with(Arc::make_mut(conversation));
        }
        let earlier = self.conversations.remove(agent);
        let Some(held) = StowedConversation::updated(earlier, position, delta, &self.folder) else {
            let what = "the worker continued a conversation that it never sent";
            return Request::Fail(Cause::runtime_error(what));
        };

        let handle = held.handle();
        self.conversations.insert(agent.clone(), held);
        Request::Call(handle)
    }

    /// Returns `None` if the conversation that the attempt is for is not the one that is held.
    fn conversation_of(&self, attempt: &Attempt) -> Option<StowedConversation> {
        let held = self.conversations.get(&attempt.call.agent)?;
        if held.handle() != attempt.call.conversation {
            return None;
        }
        Some(held.clone())
    }
}

/// One attempt, as the task that makes it sees it.
struct Sending {
    client: Arc<Client>,
    notifier: Notifier,
    attempt: Attempt,
    conversation: StowedConversation,
    effort: Option<String>,
    is_watched: bool,
}

impl Sending {
    async fn run(self) {
        let outcome = self.call().await;
        let Attempt { id, call, .. } = &self.attempt;
        if let Err(error) = &outcome {
            info!(agent = %call.agent, attempt = call.attempt, %error, "a model call failed");
        }
        self.notifier.input(Input::CallEnded {
            agent: call.agent.clone(),
            attempt_id: *id,
            outcome,
        });
    }

    async fn call(&self) -> Result<Reply, ModelError> {
        let Attempt { call, cap, .. } = &self.attempt;
        let target = &call.route.target;
        let room = self.client.room_for(target, call.conversation.bytes).await;

        let encode =
            |whole: &_| EncodedRequest::new(target, &call.agent, whole, self.effort.as_deref());
        let request = self.conversation.read(encode).map_err(|error| {
            let message = format!("cannot read the conversation of the call: {error}");
            ModelError::new(Fault::Fatal, message)
        })?;

        // A summary is asked for with no tools, and is not for the user.
        let shows_text = self.is_watched && request.offers_tools();
        let on_progress = |progress: ReplyProgress<'_>| self.pass_on(progress, shows_text);
        let request = request.taking(room);
        self.client
            .call(target, request, *cap, call.attempt, on_progress)
            .await
    }

    fn pass_on(&self, progress: ReplyProgress<'_>, shows_text: bool) {
        match progress {
            ReplyProgress::Began(rate_limits) => self.notifier.input(Input::CallBegan {
                agent: self.attempt.call.agent.clone(),
                rate_limits: Box::new(rate_limits),
            }),
            ReplyProgress::Text(text) if shows_text => {
                self.notifier.notify(Notice::LeadText {
                    lead: self.attempt.call.agent.clone(),
                    text: text.to_owned(),
                });
            }
            ReplyProgress::Text(_) => {}
        }
    }
}
