//! A wire is one direction of a session. It delivers messages in order and once each, also through
//! a restart of the server.
//!
//! The sender stores each message in the team's stream. The receiver asks the stream for the
//! message after its last, so it holds no state on the server that could be lost. A plain NATS
//! message, the bell, tells it when to ask.

use std::marker::PhantomData;
use std::time::Duration;

use anyhow::Result;
use async_nats::Subscriber;
use async_nats::jetstream::stream::RawMessageErrorKind;
use bytes::Bytes;
use futures_util::{FutureExt, StreamExt};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc::UnboundedReceiver;
use tracing::debug;

use super::retry::RETRY_DELAY;
use super::{Id, Post, subjects};

/// The receiver asks this often even without a bell, which may have rung while the connection was
/// down.
const POLL_INTERVAL: Duration = Duration::from_secs(1);

/// The side that sends on a wire.
#[derive(Clone, Copy, Debug)]
pub enum Side {
    Team,
    Node,
}

impl Side {
    /// Returns the side's name in a subject.
    pub(super) fn as_str(self) -> &'static str {
        match self {
            Self::Team => "Team",
            Self::Node => "Node",
        }
    }
}

/// What the stream holds for one message.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Envelope<T> {
    Inline(T),
    /// The message is too large for the stream, and its envelope is in this object.
    Stored(Id),
}

/// The sending end of a wire that carries messages of type `T`.
pub struct Sender<T> {
    post: Post,
    subject: String,
    bell_subject: String,
    message_type: PhantomData<T>,
}

/// The receiving end of a wire. It starts at the wire's first message, whenever that was sent.
pub struct Receiver<T> {
    post: Post,
    subject: String,
    bell: Subscriber,
    /// The place in the team's stream from which to look for the next message.
    next_sequence: u64,
    message_type: PhantomData<T>,
}

impl Post {
    /// Opens the wire on which the side `from` speaks in this ticket's session, to send on it.
    pub fn sender<T>(&self, ticket: Id, from: Side) -> Sender<T> {
        Sender {
            post: self.clone(),
            subject: subjects::wire(self.team, ticket, from),
            bell_subject: subjects::bell(self.team, ticket, from),
            message_type: PhantomData,
        }
    }

    /// Opens the wire on which the side `from` speaks in this ticket's session, to listen to it.
    pub async fn receiver<T>(&self, ticket: Id, from: Side) -> Result<Receiver<T>> {
        let bell_subject = subjects::bell(self.team, ticket, from);
        let bell = self.broker.client.subscribe(bell_subject).await?;

        Ok(Receiver {
            post: self.clone(),
            subject: subjects::wire(self.team, ticket, from),
            bell,
            next_sequence: 1,
            message_type: PhantomData,
        })
    }

    /// Voids all that was sent in this ticket's session, in both directions.
    pub async fn cut(&self, ticket: Id) -> Result<()> {
        let both_wires = subjects::both_wires(self.team, ticket);
        self.stream.purge().filter(both_wires).await?;
        debug!(%ticket, "purged a session's messages");
        Ok(())
    }
}

impl<T: Serialize> Sender<T> {
    /// Sends a message, and waits until the server has stored it, however long the server is down.
    pub async fn send(&self, message: &T) -> Result<()> {
        let payload = self.pack(message).await?;

        let broker = &self.post.broker;
        broker.publish(&self.subject, Id::random(), payload).await;

        let bell_subject = self.bell_subject.clone();
        broker.client.publish(bell_subject, Bytes::new()).await?;
        Ok(())
    }

    /// Sends each message from the channel, until that is closed.
    pub async fn send_all(&self, messages: &mut UnboundedReceiver<T>) -> Result<()> {
        while let Some(message) = messages.recv().await {
            self.send(&message).await?;
        }
        Ok(())
    }

    /// Encodes a message in an envelope that is small enough for the stream.
    async fn pack(&self, message: &T) -> Result<Bytes> {
        let inline = serde_json::to_vec(&Envelope::Inline(message))?;
        if inline.len() <= self.post.broker.max_message_bytes() {
            return Ok(inline.into());
        }

        debug!(bytes = inline.len(), "sending a message as an object");
        let object = self.post.put_bytes(&inline).await?;
        let stored = serde_json::to_vec(&Envelope::<T>::Stored(object))?;
        Ok(stored.into())
    }
}

impl<T: DeserializeOwned> Receiver<T> {
    /// Waits for the next message. A call that is cancelled may lose one.
    pub async fn next(&mut self) -> Result<T> {
        loop {
            self.discard_pending_bells();
            if let Some(payload) = self.fetch_next().await {
                return self.unpack(&payload).await;
            }
            self.wait_for_bell().await;
        }
    }

    /// The look that follows covers all bells so far, so they need not wake the receiver again.
    fn discard_pending_bells(&mut self) {
        while let Some(Some(_)) = self.bell.next().now_or_never() {}
    }

    /// Asks the stream for the next message. `None` means that the caller must ask again later:
    /// there is none yet, or the server is down, and a wire waits for both in the same way.
    async fn fetch_next(&mut self) -> Option<Bytes> {
        let request = self
            .post
            .stream
            .raw_message_builder()
            .sequence(self.next_sequence)
            .next_by_subject(&self.subject);

        match request.send().await {
            Ok(message) => {
                self.next_sequence = message.sequence + 1;
                Some(message.payload)
            }
            Err(error) if error.kind() == RawMessageErrorKind::NoMessageFound => None,
            Err(error) => {
                debug!(%error, subject = self.subject, "cannot read the stream yet");
                None
            }
        }
    }

    async fn wait_for_bell(&mut self) {
        let rung = tokio::time::timeout(POLL_INTERVAL, self.bell.next()).await;

        // A subscription that has ended returns at once, which must not make the receiver spin.
        if matches!(rung, Ok(None)) {
            tokio::time::sleep(RETRY_DELAY).await;
        }
    }

    async fn unpack(&self, payload: &[u8]) -> Result<T> {
        let mut envelope = serde_json::from_slice(payload)?;
        loop {
            let object = match envelope {
                Envelope::Inline(message) => return Ok(message),
                Envelope::Stored(object) => object,
            };
            let stored = self.post.take_bytes(object).await?;
            envelope = serde_json::from_slice(&stored)?;
        }
    }
}
