//! Making, opening and removing a team's stream and object store.

use std::time::Duration;

use anyhow::{Context, Result};
use async_nats::jetstream::ErrorCode;
use async_nats::jetstream::context::{GetStreamError, GetStreamErrorKind};
use async_nats::jetstream::object_store::{self, ObjectStore};
use async_nats::jetstream::stream::{self, Stream};
use tracing::debug;

use super::{Broker, Id, retry, subjects};

/// What nobody has read within this time belongs to a session that is over.
const MAX_AGE: Duration = Duration::from_secs(24 * 3600);

/// One team's stream and object store, through which all of its sessions run.
///
/// The team's coordinator makes them, and a node opens them for each ticket. The methods for
/// messages are in `wire.rs`, and those for large objects in `objects.rs`.
#[derive(Clone)]
pub struct Post {
    pub broker: Broker,
    pub team: Id,
    pub(super) stream: Stream<()>,
    pub(super) objects: ObjectStore,
}

impl Broker {
    /// Makes a team's stream and object store if they are not there, and voids the tickets and
    /// messages of its earlier coordinators.
    pub(super) async fn create_post(self, team: Id) -> Result<Post> {
        let stream_config = stream::Config {
            name: stream_name(team),
            subjects: vec![subjects::all_wires(team)],
            max_age: MAX_AGE,
            ..Default::default()
        };
        let stream = self
            .jetstream
            .get_or_create_stream(stream_config)
            .await
            .context("cannot make the team's stream")?;
        stream.purge().await?;

        if !self.has_stream(&object_stream_name(team)).await? {
            debug!(%team, "making the team's object store");
            let store_config = object_store::Config {
                bucket: stream_name(team),
                max_age: MAX_AGE,
                ..Default::default()
            };
            self.jetstream.create_object_store(store_config).await?;
        }

        self.withdraw(team).await?;
        self.post(team).await
    }

    /// Opens the stream and the object store that a team has made.
    pub async fn post(self, team: Id) -> Result<Post> {
        retry::through_restart(async || self.try_open_post(team).await).await
    }

    async fn try_open_post(&self, team: Id) -> Result<Post> {
        let stream = self.jetstream.get_stream_no_info(stream_name(team)).await?;
        let objects = self.jetstream.get_object_store(stream_name(team)).await?;
        Ok(Post {
            broker: self.clone(),
            team,
            stream,
            objects,
        })
    }

    /// Removes all that a team has on the server.
    pub(super) async fn remove_post(&self, team: Id) -> Result<()> {
        self.withdraw(team).await?;

        for name in [stream_name(team), object_stream_name(team)] {
            if self.has_stream(&name).await? {
                debug!(stream = name, "deleting a stream");
                self.jetstream.delete_stream(&name).await?;
            }
        }
        Ok(())
    }

    async fn has_stream(&self, name: &str) -> Result<bool> {
        match self.jetstream.get_stream(name).await {
            Ok(_) => Ok(true),
            Err(error) if is_not_found(&error) => Ok(false),
            Err(error) => Err(error.into()),
        }
    }
}

fn is_not_found(error: &GetStreamError) -> bool {
    match error.kind() {
        GetStreamErrorKind::JetStream(error) => error.error_code() == ErrorCode::STREAM_NOT_FOUND,
        _ => false,
    }
}

/// Names both the team's stream and its object store.
fn stream_name(team: Id) -> String {
    format!("SWARM_{team}")
}

/// Names the stream in which JetStream keeps the team's object store.
fn object_stream_name(team: Id) -> String {
    format!("OBJ_{}", stream_name(team))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn server_error(code: ErrorCode) -> GetStreamError {
        let error = serde_json::from_value(json!({"code": 400, "err_code": code})).unwrap();
        GetStreamErrorKind::JetStream(error).into()
    }

    #[test]
    fn a_failure_is_not_taken_for_a_missing_stream() {
        assert!(is_not_found(&server_error(ErrorCode::STREAM_NOT_FOUND)));

        assert!(!is_not_found(&server_error(ErrorCode::STREAM_OFFLINE)));
        assert!(!is_not_found(&GetStreamErrorKind::Request.into()));
    }
}
