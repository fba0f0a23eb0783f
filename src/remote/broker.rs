//! The NATS server: connecting to it, the work queue, and each team's stream and object store.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use async_nats::jetstream::consumer::{PullConsumer, pull};
use async_nats::jetstream::object_store::{self, ObjectStore};
use async_nats::jetstream::stream::{self, RetentionPolicy, Stream};
use async_nats::jetstream::{self, AckKind};
use async_nats::{Client, ConnectOptions, HeaderMap, ServerAddr, Subscriber};
use bytes::Bytes;
use futures_util::StreamExt;

use super::{Claim, Id, Ticket};
use crate::protocol::Refusal;

const QUEUE: &str = "SWARM_TASKS";

/// What nobody has read by then belongs to a session that is over.
const LIFE: Duration = Duration::from_secs(24 * 3600);
const RESTART: Duration = Duration::from_secs(30);
const PULL: Duration = Duration::from_secs(2);
pub(super) const BETWEEN_TRIES: Duration = Duration::from_millis(200);

#[derive(Clone)]
pub struct Broker {
    pub(super) client: Client,
    pub(super) jetstream: jetstream::Context,
    queue: Stream,
}

/// One team's stream and object store.
#[derive(Clone)]
pub struct Post {
    pub broker: Broker,
    pub team: Id,
    pub(super) stream: Stream<()>,
    pub(super) objects: ObjectStore,
}

impl Broker {
    /// Once connected, it reconnects for ever.
    pub async fn connect(url: &str) -> Result<Self> {
        let servers: Vec<ServerAddr> = (url
            .split(',')
            .map(|one| one.trim().parse())
            .collect::<Result<_, _>>())
        .map_err(|_| {
            Refusal::mistake(
                "--nats takes a URL such as nats://host:4222, or several with commas between",
            )
        })?;
        let at = servers
            .iter()
            .map(|server| format!("{}:{}", server.host(), server.port()))
            .collect::<Vec<_>>()
            .join(", ");
        let client = options(&servers).await?.connect(servers).await.map_err(|error| {
            anyhow!(
                "cannot use the NATS server at {at}: {error}; check that it is running, its address and the credentials"
            )
        })?;
        let jetstream = jetstream::new(client.clone());
        let queue = queue_of(&jetstream).await.map_err(|error| {
            anyhow!("the NATS server at {at} offers no JetStream to this user ({error}); start it with `nats-server -js`, on an account that may make streams with no size limit")
        })?;
        Ok(Self {
            client,
            jetstream,
            queue,
        })
    }

    /// Tickets and messages of an earlier coordinator are void.
    pub(super) async fn create_post(self, team: Id) -> Result<Post> {
        let config = stream::Config {
            name: stream_of(team),
            subjects: vec![format!("swarm.{team}.wire.>")],
            max_age: LIFE,
            ..Default::default()
        };
        self.jetstream
            .get_or_create_stream(config)
            .await
            .context("cannot make the team's stream")?
            .purge()
            .await?;
        if self
            .jetstream
            .get_object_store(stream_of(team))
            .await
            .is_err()
        {
            self.jetstream
                .create_object_store(object_store::Config {
                    bucket: stream_of(team),
                    max_age: LIFE,
                    ..Default::default()
                })
                .await?;
        }
        self.withdraw(team).await?;
        self.post(team).await
    }

    pub async fn post(self, team: Id) -> Result<Post> {
        let open = async || {
            let stream = self.jetstream.get_stream_no_info(stream_of(team)).await?;
            Ok((
                stream,
                self.jetstream.get_object_store(stream_of(team)).await?,
            ))
        };
        let (stream, objects) = patiently(open).await?;
        Ok(Post {
            broker: self,
            team,
            stream,
            objects,
        })
    }

    pub(super) async fn remove_post(&self, team: Id) -> Result<()> {
        self.withdraw(team).await?;
        for name in [stream_of(team), format!("OBJ_{}", stream_of(team))] {
            if self.jetstream.get_stream(&name).await.is_ok() {
                self.jetstream.delete_stream(&name).await?;
            }
        }
        Ok(())
    }

    pub async fn withdraw(&self, team: Id) -> Result<()> {
        Ok(self
            .queue
            .purge()
            .filter(format!("swarm.tasks.{team}"))
            .await
            .map(drop)?)
    }

    pub async fn offer(&self, ticket: &Ticket) -> Result<()> {
        self.publish(
            format!("swarm.tasks.{}", ticket.team),
            ticket.id.to_string(),
            serde_json::to_vec(ticket)?.into(),
        )
        .await;
        Ok(())
    }

    /// Returns once the server has stored it, however long that is down. `id` keeps it from being stored twice.
    pub(super) async fn publish(&self, subject: String, id: String, payload: Bytes) {
        let mut headers = HeaderMap::new();
        headers.insert(async_nats::header::NATS_MESSAGE_ID, id);
        loop {
            match async {
                self.jetstream
                    .publish_with_headers(subject.clone(), headers.clone(), payload.clone())
                    .await?
                    .await
            }
            .await
            {
                Ok(_) => return,
                Err(error) => tracing::info!(%error, subject, "cannot publish yet"),
            }
            tokio::time::sleep(BETWEEN_TRIES).await;
        }
    }

    pub async fn claims(&self, team: Id) -> Result<Subscriber> {
        Ok(self.client.subscribe(format!("swarm.{team}.claim")).await?)
    }

    pub async fn reply(&self, to: &async_nats::Message, yes: bool) {
        if let Some(inbox) = to.reply.clone() {
            // A node that hears nothing puts the ticket back.
            let _ = self.client.publish(inbox, yes.to_string().into()).await;
        }
    }

    pub async fn has_nodes(&self) -> bool {
        self.may_be_there(None).await
    }

    async fn may_be_there(&self, coordinator: Option<Id>) -> bool {
        !self
            .client
            .request(roll_call(coordinator), Bytes::new())
            .await
            .is_err_and(|error| error.kind() == async_nats::RequestErrorKind::NoResponders)
    }

    /// Says "here" for any node, or for one coordinator, until the connection is closed.
    pub async fn answer_roll_calls(
        &self,
        coordinator: Option<Id>,
    ) -> Result<impl Future<Output = ()> + use<>> {
        let (mut calls, broker) = (
            self.client
                .queue_subscribe(roll_call(coordinator), "any".into())
                .await?,
            self.clone(),
        );
        Ok(async move {
            while let Some(call) = calls.next().await {
                broker.reply(&call, true).await;
            }
        })
    }

    /// The server knows at once of a process that has died. One that is only reconnecting is given time.
    pub async fn until_absent(&self, coordinator: Id) {
        let mut misses = 0;
        while misses < 4 {
            tokio::time::sleep(Duration::from_secs(1)).await;
            misses = if self.may_be_there(Some(coordinator)).await {
                0
            } else {
                misses + 1
            };
        }
    }

    pub async fn consumer(&self) -> Result<PullConsumer> {
        let config = pull::Config {
            durable_name: Some("nodes".into()),
            ack_wait: 3 * PULL,
            max_waiting: 10_000,
            max_ack_pending: -1,
            ..Default::default()
        };
        Ok(queue_of(&self.jetstream)
            .await?
            .get_or_create_consumer("nodes", config)
            .await?)
    }

    /// Waits a while for a ticket, and returns it if its team lets this node have it.
    pub async fn take(
        &self,
        consumer: &PullConsumer,
        node: &crate::protocol::Name,
    ) -> Result<Option<Ticket>, async_nats::Error> {
        let Some(message) = consumer
            .batch()
            .max_messages(1)
            .expires(PULL)
            .messages()
            .await?
            .next()
            .await
            .transpose()?
        else {
            return Ok(None);
        };
        let Ok(ticket) = serde_json::from_slice::<Ticket>(&message.payload) else {
            return message.ack_with(AckKind::Term).await.map(|()| None);
        };
        let claim = serde_json::to_vec(&Claim {
            ticket: ticket.id,
            node: node.clone(),
            version: super::VERSION.into(),
        })?;
        let request = async_nats::Request::new()
            .payload(claim.into())
            .timeout(Some(PULL));
        match self
            .client
            .send_request(format!("swarm.{}.claim", ticket.team), request)
            .await
        {
            Ok(answer) if answer.payload == "true" => message.ack().await.map(|()| Some(ticket)),
            Ok(answer) if answer.payload == "false" => message.ack().await.map(|()| None),
            // The team may be on its way back. If it has died, its next coordinator voids the ticket.
            _ => {
                let tries = message.info().map_or(1, |info| info.delivered.clamp(1, 60)) as u32;
                message
                    .ack_with(AckKind::Nak(Some(tries * PULL / 2)))
                    .await
                    .map(|()| None)
            }
        }
    }
}

async fn queue_of(jetstream: &jetstream::Context) -> Result<Stream> {
    let (name, subjects) = (QUEUE.into(), vec!["swarm.tasks.*".into()]);
    let config = stream::Config {
        name,
        subjects,
        retention: RetentionPolicy::WorkQueue,
        ..Default::default()
    };
    match jetstream.get_or_create_stream(config).await {
        Ok(queue) => Ok(queue),
        // Another team or node may be making it in the same moment.
        Err(error) => jetstream.get_stream(QUEUE).await.map_err(|_| error.into()),
    }
}

fn roll_call(coordinator: Option<Id>) -> String {
    coordinator.map_or("swarm.nodes".into(), |id| {
        format!("swarm.coordinators.{id}")
    })
}

/// Tries again for long enough to see the server through a restart.
pub(super) async fn patiently<T>(attempt: impl AsyncFn() -> Result<T>) -> Result<T> {
    let deadline = Instant::now() + RESTART;
    loop {
        match attempt().await {
            Err(error) if Instant::now() < deadline => tracing::info!("{error:#}; trying again"),
            outcome => return outcome,
        }
        tokio::time::sleep(BETWEEN_TRIES).await;
    }
}

fn stream_of(team: Id) -> String {
    format!("SWARM_{team}")
}

/// From the URL, and from the variables that the `nats` program reads.
async fn options(servers: &[ServerAddr]) -> Result<ConnectOptions> {
    let variable = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
    let decoded = |part: Option<&str>| {
        part.map(|part| {
            percent_encoding::percent_decode_str(part)
                .decode_utf8_lossy()
                .into_owned()
        })
    };
    let in_url = servers.iter().find(|server| server.username().is_some());
    let user = decoded(in_url.and_then(ServerAddr::username)).or_else(|| variable("NATS_USER"));
    let password =
        decoded(in_url.and_then(ServerAddr::password)).or_else(|| variable("NATS_PASSWORD"));
    let mut options = ConnectOptions::new()
        .name("swarm")
        .max_reconnects(None)
        .ping_interval(Duration::from_secs(5));
    options = options.reconnect_delay_callback(|tries| {
        (BETWEEN_TRIES * (tries as u32).saturating_sub(1)).min(PULL)
    });
    options = match (user.or_else(|| variable("NATS_TOKEN")), password) {
        (Some(user), Some(password)) => options.user_and_password(user, password),
        (Some(token), None) => options.token(token),
        (None, _) => options,
    };
    if let Some(file) = variable("NATS_CREDS") {
        options = options
            .credentials_file(&file)
            .await
            .with_context(|| format!("NATS_CREDS: cannot use {file}"))?;
    }
    if let Some(file) = variable("NATS_NKEY") {
        options = options.nkey(
            std::fs::read_to_string(&file)
                .with_context(|| format!("NATS_NKEY: cannot read {file}"))?
                .trim()
                .into(),
        );
    }
    if let Some(file) = variable("NATS_CA") {
        options = options.add_root_certificates(file.into()).require_tls(true);
    }
    if let (Some(certificate), Some(key)) = (variable("NATS_CERT"), variable("NATS_KEY")) {
        options = options
            .add_client_certificate(certificate.into(), key.into())
            .require_tls(true);
    }
    Ok(options)
}
