//! One direction of a session: messages in order and once each, through a restart of the server.
//!
//! The receiver asks the stream for the message after its last, so it holds no state on the server that
//! could be lost. A plain NATS message tells it when to ask.

use std::marker::PhantomData;
use std::time::Duration;

use anyhow::Result;
use async_nats::Subscriber;
use futures_util::{FutureExt, StreamExt};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc::UnboundedReceiver;

use super::broker::BETWEEN_TRIES;
use super::{Id, Post};

/// In case the bell was rung while the connection was down.
const LOOK_ANYWAY: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug)]
pub enum Side {
    Team,
    Node,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Envelope<T> {
    Inline(T),
    /// Too large for a message.
    Stored(Id),
}

pub struct Sender<T> {
    post: Post,
    subject: String,
    _carries: PhantomData<T>,
}

pub struct Receiver<T> {
    post: Post,
    subject: String,
    bell: Subscriber,
    next: u64,
    _carries: PhantomData<T>,
}

impl Post {
    pub fn sender<T>(&self, ticket: Id, from: Side) -> Sender<T> {
        Sender {
            post: self.clone(),
            subject: self.subject(ticket, from),
            _carries: PhantomData,
        }
    }

    pub async fn receiver<T>(&self, ticket: Id, from: Side) -> Result<Receiver<T>> {
        let subject = self.subject(ticket, from);
        let bell = self.broker.client.subscribe(bell_of(&subject)).await?;
        Ok(Receiver {
            post: self.clone(),
            subject,
            bell,
            next: 1,
            _carries: PhantomData,
        })
    }

    /// Voids all that was sent either way.
    pub async fn cut(&self, ticket: Id) -> Result<()> {
        Ok(self
            .stream
            .purge()
            .filter(format!("swarm.{}.wire.{ticket}.*", self.team))
            .await
            .map(drop)?)
    }

    fn subject(&self, ticket: Id, from: Side) -> String {
        format!("swarm.{}.wire.{ticket}.{from:?}", self.team)
    }
}

fn bell_of(subject: &str) -> String {
    subject.replace(".wire.", ".bell.")
}

impl<T: Serialize> Sender<T> {
    pub async fn send(&self, message: &T) -> Result<()> {
        let (broker, mut payload) = (
            &self.post.broker,
            serde_json::to_vec(&Envelope::Inline(message))?,
        );
        if payload.len() > broker.client.server_info().max_payload / 2 {
            payload =
                serde_json::to_vec(&Envelope::<T>::Stored(self.post.put_bytes(&payload).await?))?;
        }
        broker
            .publish(
                self.subject.clone(),
                Id::random().to_string(),
                payload.into(),
            )
            .await;
        Ok(broker
            .client
            .publish(bell_of(&self.subject), Default::default())
            .await?)
    }

    pub async fn send_all(&self, messages: &mut UnboundedReceiver<T>) -> Result<()> {
        while let Some(message) = messages.recv().await {
            self.send(&message).await?;
        }
        Ok(())
    }
}

impl<T: DeserializeOwned> Receiver<T> {
    pub async fn next(&mut self) -> Result<T> {
        loop {
            while let Some(Some(_)) = self.bell.next().now_or_never() {}
            let Ok(message) = self
                .post
                .stream
                .raw_message_builder()
                .sequence(self.next)
                .next_by_subject(&self.subject)
                .send()
                .await
            else {
                if let Ok(None) = tokio::time::timeout(LOOK_ANYWAY, self.bell.next()).await {
                    tokio::time::sleep(BETWEEN_TRIES).await;
                }
                continue;
            };
            self.next = message.sequence + 1;
            let mut envelope = serde_json::from_slice(&message.payload)?;
            loop {
                let id = match envelope {
                    Envelope::Inline(message) => return Ok(message),
                    Envelope::Stored(id) => id,
                };
                envelope = serde_json::from_slice(&self.post.take_bytes(id).await?)?;
            }
        }
    }
}
