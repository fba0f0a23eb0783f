//! Roll calls, which tell a team whether there is any node, and a node whether a coordinator lives.
//!
//! They rest on the server's own knowledge: it answers "no responders" at once when nobody is
//! subscribed to a subject, and a process that dies loses its subscriptions.

use std::time::Duration;

use anyhow::Result;
use async_nats::RequestErrorKind;
use bytes::Bytes;
use futures_util::StreamExt;
use tracing::debug;

use super::{Broker, Id, subjects};

const ROLL_CALL_INTERVAL: Duration = Duration::from_secs(1);
/// A coordinator that is only reconnecting has no subscription either, so it is given some time.
const MISSES_UNTIL_ABSENT: u32 = 4;
/// Of the subscribers in one queue group, only one gets each request.
const QUEUE_GROUP: &str = "any";

impl Broker {
    /// Subscribes to the roll calls for one coordinator or, without one, to those for any node.
    /// The future that is returned answers them, and ends when the connection is closed.
    pub async fn answer_roll_calls(
        &self,
        coordinator: Option<Id>,
    ) -> Result<impl Future<Output = ()> + use<>> {
        let subject = subjects::roll_call(coordinator);
        let mut roll_calls = self
            .client
            .queue_subscribe(subject, QUEUE_GROUP.into())
            .await?;

        let broker = self.clone();
        Ok(async move {
            while let Some(roll_call) = roll_calls.next().await {
                broker.reply(&roll_call, true).await;
            }
        })
    }

    /// Whether a node may be listening. This is `false` only if the server says that none is.
    pub async fn has_nodes(&self) -> bool {
        !self.is_known_absent(subjects::roll_call(None)).await
    }

    /// Returns once this coordinator has missed several roll calls in a row.
    pub async fn until_absent(&self, coordinator: Id) {
        let mut misses = 0;
        while misses < MISSES_UNTIL_ABSENT {
            tokio::time::sleep(ROLL_CALL_INTERVAL).await;

            let subject = subjects::roll_call(Some(coordinator));
            if self.is_known_absent(subject).await {
                misses += 1;
                debug!(%coordinator, misses, "the coordinator missed a roll call");
            } else {
                misses = 0;
            }
        }
    }

    /// Whether the server says that nobody listens. Any other failure proves nothing, since it may
    /// be the server that is down.
    async fn is_known_absent(&self, subject: String) -> bool {
        let reply = self.client.request(subject, Bytes::new()).await;
        reply.is_err_and(|error| error.kind() == RequestErrorKind::NoResponders)
    }
}
