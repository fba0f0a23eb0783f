//! The vocabulary that every process shares: data only, no I/O.

mod address;
mod agent;
mod conversation;
mod event;
mod message;
mod name;
mod notification;
mod record;
mod task;
pub mod text;
mod usage;
mod wire;

pub use address::Address;
pub use agent::{AgentSpec, ForkPoint, Mode, Role};
pub use conversation::{Api, Block, Conversation, Reply, Stop, ToolCall, ToolResult, ToolSpec, Turn};
pub use event::{Entry, Event, Exit};
pub use message::{Acknowledgement, Delivery, Letter, MAX_TEXT_BYTES, Message, Parcel, check_text};
pub use name::Name;
pub use notification::Notification;
pub use record::Record;
pub use task::{Ending, Reason, Status, TaskId, TaskKind, TaskSpec};
pub use usage::{Spend, Usage};
pub use wire::{
    Answer, Assignment, Budgets, Frame, MAX_FRAME_BYTES, Order, Receipt, Refusal, Request, Response, Setup, Spawn,
};

/// Milliseconds: a span, or a time since the Unix epoch.
pub type Millis = u64;
