//! What a team and a node share: their words to each other, and the NATS streams that carry them.
//!
//! A team puts a ticket on the work queue. The one node that it lets claim the ticket gets a wire of that
//! name, and is heard only as long as the team keeps that wire open: that is the fence.

mod broker;
mod objects;
mod wire;

use anyhow::Result;
use serde::{Deserialize, Serialize};

pub use broker::{Broker, Post};
pub use wire::Side;

use crate::model::ModelError;
use crate::protocol::{AgentSpec, Exit, Frame, Millis, Name, Order, Record, Reply, WorkerSetup};
use crate::store::{self, TeamDir};
use crate::workspace::Origin;

/// Both sides must be the same version of swarm, since their words are private.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// On the work queue.
#[derive(Clone, Serialize, Deserialize)]
pub struct Ticket {
    pub team: Id,
    /// Of this one run of the coordinator.
    pub coordinator: Id,
    pub id: Id,
    pub heartbeat_timeout: Millis,
}

#[derive(Serialize, Deserialize)]
pub struct Claim {
    pub ticket: Id,
    pub node: Name,
    pub version: String,
}

/// Random, and safe in a subject and in a path.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Id(u64);

impl Id {
    pub fn random() -> Self {
        Self(fastrand::u64(..))
    }
}

impl std::fmt::Display for Id {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

/// From the team to the node.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Down {
    Welcome(Box<Welcome>),
    /// The object that holds what the node lacks.
    Bundle(Id),
    Order(Order),
    /// The budgets allow one attempt of the call that the node holds.
    Send {
        flight: u64,
        cap: u64,
        attempt: u32,
    },
    End,
}

#[derive(Serialize, Deserialize)]
pub struct Welcome {
    pub spec: AgentSpec,
    pub setup: WorkerSetup,
    pub model: Option<String>,
    pub max_memory: Option<u64>,
    pub origin: Origin,
    pub transcript: Vec<Record>,
    pub memory: Option<String>,
}

/// From the node to the team.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Up {
    /// It lacks the commit to work on, and has these.
    Needs(Vec<String>),
    /// New records, and the object with the files as they are since.
    Checkpoint {
        records: Vec<Record>,
        bundle: Option<Id>,
    },
    Frame(Frame),
    Landed {
        flight: u64,
        outcome: Result<Reply, ModelError>,
    },
    OverMemory(u64),
    /// The task cannot be done here, for this reason.
    Unfit(String),
    Exited(Exit),
}

/// `remote.json`.
#[derive(Serialize, Deserialize)]
struct Registration {
    url: String,
    team: Id,
}

/// The team's streams on this server, made if need be.
pub async fn register(team: &TeamDir, url: &str) -> Result<Post> {
    let broker = Broker::connect(url).await?;
    let id = store::read_json::<Registration>(&team.remote())?
        .map_or_else(Id::random, |known| known.team);
    store::write_json(
        &team.remote(),
        &Registration {
            url: url.to_owned(),
            team: id,
        },
    )?;
    broker.create_post(id).await
}

pub async fn remove_streams(team: &TeamDir) -> Result<()> {
    let Some(Registration { url, team }) = store::read_json(&team.remote())? else {
        return Ok(());
    };
    Broker::connect(&url).await?.remove_post(team).await
}
