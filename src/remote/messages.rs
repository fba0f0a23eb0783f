//! What a team and a node say to each other. This is data only.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::model::ModelError;
use crate::protocol::{
    AgentSpec, Exit, Frame, Millis, ModelName, Name, Order, Record, Reply, WorkerSetup,
};
use crate::workspace::Origin;

/// A random identifier, which is safe to put in a NATS subject and in a path.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Id(u64);

impl Id {
    pub fn random() -> Self {
        Self(fastrand::u64(..))
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

/// An offer of one task, on the work queue. The task itself goes only to the node that wins it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Ticket {
    pub team: Id,
    /// Identifies one run of the team's coordinator, so that a node can tell when that is gone.
    pub coordinator: Id,
    /// Identifies the ticket, and names the wire of its session.
    pub id: Id,
    /// How long the team lets a node be silent before it gives the task to another.
    pub heartbeat_timeout: Millis,
}

/// A node's request to have a ticket that it has taken from the queue.
#[derive(Serialize, Deserialize)]
pub struct Claim {
    pub ticket: Id,
    pub node: Name,
    /// The node's [`VERSION`](super::VERSION).
    pub version: String,
}

/// A message from the team to the node.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Down {
    /// The task to run. This is the first message of a session.
    Welcome(Box<Welcome>),
    /// The answer to [`Up::Needs`]: the object that holds a git bundle of what the node lacks.
    Bundle(Id),
    /// An order for the node to pass on to the worker.
    Order(Order),
    /// The budgets allow one attempt of the model call that the node holds.
    Send {
        /// Identifies the attempt in [`Up::AttemptEnded`].
        #[serde(rename = "flight")]
        attempt_id: u64,
        /// The most tokens that the reply may have.
        cap: u64,
        /// How many attempts of this call came before.
        attempt: u32,
    },
    /// The session is over, and the node must end its worker.
    End,
}

/// All that a node needs in order to start a task, or to go on with one that another node began.
#[derive(Serialize, Deserialize)]
pub struct Welcome {
    pub spec: AgentSpec,
    /// The team's setup. The node replaces its paths, and narrows its permissions.
    pub setup: WorkerSetup,
    /// The agent's model, or else the team's. Without either, its first call fails.
    pub model: Option<ModelName>,
    /// The most bytes of memory that the worker and its commands may use.
    pub max_memory: Option<u64>,
    pub origin: Origin,
    /// The agent's transcript up to its last checkpoint.
    pub transcript: Vec<Record>,
    /// The text of the team's `MEMORY.md`.
    pub memory: Option<String>,
}

/// A message from the node to the team.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Up {
    /// The node lacks the commit to work on. It has these commits, which a bundle can leave out.
    Needs(Vec<String>),
    /// What the agent has done since the last checkpoint.
    Checkpoint {
        records: Vec<Record>,
        /// The object with a git bundle of the files as they are after these records.
        bundle: Option<Id>,
    },
    /// Something that the worker has said.
    Frame(Frame),
    /// The attempt that a [`Down::Send`] allowed has ended.
    #[serde(rename = "landed")]
    AttemptEnded {
        #[serde(rename = "flight")]
        attempt_id: u64,
        outcome: Result<Reply, ModelError>,
    },
    /// The worker and its commands use this many bytes, which is more than they may.
    OverMemory(u64),
    /// The task cannot be done on this node, for this reason, and trying again would not help.
    Unfit(String),
    /// The worker has ended. This is the last message of a session.
    Exited(Exit),
}
