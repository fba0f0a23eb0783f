//! A team's `remote.json`, which says where its streams are, so that they can be used again and
//! removed with the team.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tracing::debug;

use super::{Broker, Id, Post};
use crate::store::{self, TeamDir};

#[derive(Serialize, Deserialize)]
struct Registration {
    url: String,
    /// Identifies the team on the server, where teams of the same name may meet.
    team: Id,
}

/// Connects to the server at `url`, and returns the team's streams there, which are made if need
/// be. Tickets and messages of an earlier coordinator are void after this.
pub async fn register(dir: &TeamDir, url: &str) -> Result<Post> {
    let broker = Broker::connect(url).await?;

    let team = match read(dir)? {
        Some(earlier) => earlier.team,
        None => Id::random(),
    };
    // The file comes first, so that no stream exists that `remove_streams` would not find.
    let registration = Registration {
        url: url.to_owned(),
        team,
    };
    store::write_json(&dir.remote(), &registration)?;

    debug!(%team, "registering the team on the NATS server");
    broker.create_post(team).await
}

/// Removes what the team has on the server that it last used, if it has ever used one.
pub async fn remove_streams(dir: &TeamDir) -> Result<()> {
    let Some(registration) = read(dir)? else {
        return Ok(());
    };
    let broker = Broker::connect(&registration.url).await?;
    broker.remove_post(registration.team).await
}

fn read(dir: &TeamDir) -> Result<Option<Registration>> {
    Ok(store::read_json(&dir.remote())?)
}
