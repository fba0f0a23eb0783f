//! The work queue, on which teams offer tickets and from which nodes take them.
//!
//! The queue only finds a node that has room. Whether that node gets the task is the team's
//! decision, since the queue may deliver a ticket twice, or after the team has given it up.

use std::time::Duration;

use anyhow::Result;
use async_nats::jetstream::consumer::{PullConsumer, pull};
use async_nats::jetstream::stream::{self, RetentionPolicy, Stream};
use async_nats::jetstream::{self, AckKind, Message};
use async_nats::{Request, Subscriber};
use futures_util::StreamExt;
use tracing::{debug, info};

use super::{Broker, Claim, Id, Ticket, VERSION, subjects};
use crate::protocol::Name;

const QUEUE_NAME: &str = "SWARM_TASKS";
/// All nodes share one consumer, so that each ticket goes to one of them.
const CONSUMER_NAME: &str = "nodes";

/// How long one request for a ticket waits.
const PULL_TIMEOUT: Duration = Duration::from_secs(2);
/// How long a node waits for the team to answer its claim.
const CLAIM_TIMEOUT: Duration = Duration::from_secs(2);
/// How long a node may hold a ticket before the server gives it to another. It outlasts a claim.
const ACK_TIMEOUT: Duration = Duration::from_secs(6);
const MAX_WAITING_NODES: i64 = 10_000;
/// This is JetStream's way to write "no limit".
const UNLIMITED: i64 = -1;
const MAX_REDELIVERY_SECONDS: i64 = 60;

/// Returns the work queue, which is made if it is not there.
pub(super) async fn open(jetstream: &jetstream::Context) -> Result<Stream> {
    let config = stream::Config {
        name: QUEUE_NAME.into(),
        subjects: vec![subjects::ALL_TICKETS.into()],
        retention: RetentionPolicy::WorkQueue,
        ..Default::default()
    };
    let create_error = match jetstream.get_or_create_stream(config).await {
        Ok(queue) => return Ok(queue),
        Err(error) => error,
    };

    // Another team or node may have made it in the same moment. If not, the first error says why.
    let queue = jetstream.get_stream(QUEUE_NAME).await;
    queue.map_err(|_| create_error.into())
}

/// The team's side of the queue.
impl Broker {
    /// Puts a ticket on the queue, and waits for as long as the server is down.
    pub async fn offer(&self, ticket: &Ticket) -> Result<()> {
        let payload = serde_json::to_vec(ticket)?;
        self.publish(&subjects::tickets(ticket.team), ticket.id, payload.into())
            .await;
        debug!(ticket = %ticket.id, "offered a ticket");
        Ok(())
    }

    /// Takes all of a team's tickets off the queue.
    pub async fn withdraw(&self, team: Id) -> Result<()> {
        let purged = self.queue.purge().filter(subjects::tickets(team)).await?;
        debug!(%team, tickets = purged.purged, "withdrew the team's tickets");
        Ok(())
    }

    /// Subscribes to the [`Claim`]s on a team's tickets. Each is answered with [`Broker::reply`],
    /// or not at all in order to leave the ticket for another node.
    pub async fn claims(&self, team: Id) -> Result<Subscriber> {
        Ok(self.client.subscribe(subjects::claims(team)).await?)
    }
}

/// A team's answer to a claim.
#[derive(Debug)]
enum ClaimAnswer {
    Granted,
    /// The ticket is void, or another node has it.
    Refused,
    Unanswered,
}

/// The node's side of the queue.
impl Broker {
    /// Returns the consumer to take tickets with. It and the queue are made if they are not there.
    pub async fn ticket_consumer(&self) -> Result<PullConsumer> {
        let config = pull::Config {
            durable_name: Some(CONSUMER_NAME.into()),
            ack_wait: ACK_TIMEOUT,
            max_waiting: MAX_WAITING_NODES,
            max_ack_pending: UNLIMITED,
            ..Default::default()
        };
        let queue = open(&self.jetstream).await?;
        Ok(queue.get_or_create_consumer(CONSUMER_NAME, config).await?)
    }

    /// Waits a while for a ticket, and returns it if its team lets this node have it.
    pub async fn take_ticket(
        &self,
        consumer: &PullConsumer,
        node: &Name,
    ) -> Result<Option<Ticket>, async_nats::Error> {
        let Some(message) = pull_one(consumer).await? else {
            return Ok(None);
        };
        let ticket: Ticket = match serde_json::from_slice(&message.payload) {
            Ok(ticket) => ticket,
            Err(error) => {
                info!(%error, "discarding a message on the work queue that is not a ticket");
                message.ack_with(AckKind::Term).await?;
                return Ok(None);
            }
        };

        let answer = self.claim(&ticket, node).await?;
        debug!(ticket = %ticket.id, team = %ticket.team, ?answer, "claimed a ticket");
        match answer {
            ClaimAnswer::Granted => {
                message.ack().await?;
                Ok(Some(ticket))
            }
            ClaimAnswer::Refused => {
                message.ack().await?;
                Ok(None)
            }
            // The team may be on its way back. If it has died, its next coordinator voids the
            // ticket.
            ClaimAnswer::Unanswered => {
                let delay = redelivery_delay(&message);
                message.ack_with(AckKind::Nak(Some(delay))).await?;
                Ok(None)
            }
        }
    }

    async fn claim(&self, ticket: &Ticket, node: &Name) -> serde_json::Result<ClaimAnswer> {
        let claim = Claim {
            ticket: ticket.id,
            node: node.clone(),
            version: VERSION.into(),
        };
        let request = Request::new()
            .payload(serde_json::to_vec(&claim)?.into())
            .timeout(Some(CLAIM_TIMEOUT));

        let subject = subjects::claims(ticket.team);
        let answer = match self.client.send_request(subject, request).await {
            Ok(reply) if reply.payload == "true" => ClaimAnswer::Granted,
            Ok(reply) if reply.payload == "false" => ClaimAnswer::Refused,
            Ok(_) => ClaimAnswer::Unanswered,
            Err(error) => {
                debug!(%error, team = %ticket.team, "the team did not answer a claim");
                ClaimAnswer::Unanswered
            }
        };
        Ok(answer)
    }
}

async fn pull_one(consumer: &PullConsumer) -> Result<Option<Message>, async_nats::Error> {
    let batch = consumer.batch().max_messages(1).expires(PULL_TIMEOUT);
    let mut messages = batch.messages().await?;
    messages.next().await.transpose()
}

/// A ticket stays away a second longer each time that it is put back, so that those of a dead team
/// do not keep the nodes busy.
fn redelivery_delay(message: &Message) -> Duration {
    // A message that does not say how often it was delivered is treated as new.
    let deliveries = message.info().map_or(1, |info| info.delivered);
    Duration::from_secs(deliveries.clamp(1, MAX_REDELIVERY_SECONDS).unsigned_abs())
}
