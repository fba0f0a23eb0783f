//! The connection to the NATS server.

use std::time::Duration;

use anyhow::{Result, anyhow};
use async_nats::header::NATS_MESSAGE_ID;
use async_nats::jetstream::context::PublishError;
use async_nats::jetstream::stream::Stream;
use async_nats::{Client, ConnectOptions, HeaderMap, Message, ServerAddr, jetstream};
use bytes::Bytes;
use tracing::{debug, info};

use super::retry::RETRY_DELAY;
use super::{Id, credentials, queue};
use crate::protocol::Refusal;

const PING_INTERVAL: Duration = Duration::from_secs(5);
const MAX_RECONNECT_DELAY: Duration = Duration::from_secs(2);

/// A connection to a NATS server that has JetStream. Clones share the connection.
///
/// A coordinator has one, and so has a node. Once it is connected, it reconnects for ever. The
/// methods for the work queue are in `queue.rs`, those for roll calls in `presence.rs`, and those
/// for a team's streams in `post.rs`.
#[derive(Clone)]
pub struct Broker {
    pub(super) client: Client,
    pub(super) jetstream: jetstream::Context,
    /// The work queue, which all teams and nodes on this server share.
    pub(super) queue: Stream,
}

impl Broker {
    /// Connects to one of the servers in `url`, which may list several with commas between, and
    /// makes the work queue if it is not there.
    pub async fn connect(url: &str) -> Result<Self> {
        let servers = parse_servers(url)?;
        // The URL may hold a password, so messages name only hosts and ports.
        let addresses = hosts_and_ports(&servers);

        let options = credentials::add_to(connect_options(), &servers).await?;
        let client = options.connect(servers).await.map_err(|error| {
            anyhow!(
                "cannot use the NATS server at {addresses}: {error}; check that it is running, \
                 its address and the credentials"
            )
        })?;

        let jetstream = jetstream::new(client.clone());
        let queue = queue::open(&jetstream).await.map_err(|error| {
            anyhow!(
                "the NATS server at {addresses} offers no JetStream to this user ({error}); start \
                 it with `nats-server -js`, on an account that may make streams with no size limit"
            )
        })?;

        debug!(%addresses, "connected to the NATS server");
        Ok(Self {
            client,
            jetstream,
            queue,
        })
    }

    /// Answers a claim or a roll call with yes or no.
    pub async fn reply(&self, request: &Message, yes: bool) {
        let Some(inbox) = request.reply.clone() else {
            return;
        };
        // Nothing is lost with a reply: a node that hears none puts the ticket back.
        if let Err(error) = self.client.publish(inbox, yes.to_string().into()).await {
            debug!(%error, subject = %request.subject, "cannot reply");
        }
    }

    /// Publishes a message to a stream, and returns once the server has stored it, however long the
    /// server is down. `id` keeps it from being stored twice.
    pub(super) async fn publish(&self, subject: &str, id: Id, payload: Bytes) {
        while let Err(error) = self.try_publish(subject, id, payload.clone()).await {
            info!(%error, subject, "cannot publish yet");
            tokio::time::sleep(RETRY_DELAY).await;
        }
    }

    async fn try_publish(&self, subject: &str, id: Id, payload: Bytes) -> Result<(), PublishError> {
        let mut headers = HeaderMap::new();
        headers.insert(NATS_MESSAGE_ID, id.to_string());

        let acknowledgement = self
            .jetstream
            .publish_with_headers(subject.to_owned(), headers, payload)
            .await?;
        acknowledgement.await?;
        Ok(())
    }

    /// Returns the most bytes to put in one message. Half of the server's limit leaves room for
    /// headers, and for the base64 in which a stream hands a message back.
    pub(super) fn max_message_bytes(&self) -> usize {
        self.client.server_info().max_payload / 2
    }
}

fn parse_servers(url: &str) -> Result<Vec<ServerAddr>, Refusal> {
    let servers: Result<_, _> = url.split(',').map(|one| one.trim().parse()).collect();
    // The parser's error is left out, since it could quote a password.
    servers.map_err(|_| {
        Refusal::mistake(
            "--nats takes a URL such as nats://host:4222, or several with commas between",
        )
    })
}

fn hosts_and_ports(servers: &[ServerAddr]) -> String {
    let addresses: Vec<String> = servers
        .iter()
        .map(|server| format!("{}:{}", server.host(), server.port()))
        .collect();
    addresses.join(", ")
}

fn connect_options() -> ConnectOptions {
    ConnectOptions::new()
        .name("swarm")
        .ping_interval(PING_INTERVAL)
        .max_reconnects(None)
        .reconnect_delay_callback(reconnect_delay)
}

/// The first try is made at once, and each further one waits a little longer.
fn reconnect_delay(try_number: usize) -> Duration {
    let failed_tries = (try_number as u32).saturating_sub(1);
    (RETRY_DELAY * failed_tries).min(MAX_RECONNECT_DELAY)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn servers_are_named_without_their_credentials() {
        let servers = parse_servers("nats://ann:secret@one:1, two").unwrap();

        assert_eq!(hosts_and_ports(&servers), "one:1, two:4222");
    }
}
