//! The vocabulary that every process shares: data only, no I/O.

mod address;
mod agent;
mod board;
mod conversation;
mod event;
mod message;
mod name;
mod notification;
mod permission;
mod record;
mod task;
pub mod text;
mod thrift;
mod tool;
mod usage;
mod wire;

pub use address::Address;
pub use agent::{AgentProfile, AgentSpec, ForkPoint, Job, Mode, MonitorSource, Role};
pub use board::{BoardItem, BoardRequest, ItemStatus};
pub use conversation::{
    Api, Block, Conversation, Reply, Schema, StopReason, ToolCall, ToolResult, ToolSpec, Turn,
};
pub use event::{Entry, Event, Exit};
pub use message::{
    Acknowledgement, Delivery, Letter, MAX_TEXT_BYTES, Message, Payload, check_text,
};
pub use name::Name;
pub use notification::{Changes, Notification};
pub use permission::{Isolation, Loopback, Permission, Policy, Question, WorktreeSetup};
pub use record::Record;
pub use task::{Ending, Reason, Status, TaskId, TaskKind, TaskSpec};
pub use thrift::{Abridger, Restorer};
pub use tool::{MCP_PREFIX, Rule, Tool, mcp_name};
pub use usage::{Spend, Usage};
pub use wire::{
    Answer, Assignment, Budgets, Frame, MAX_FRAME_BYTES, McpTool, Order, Receipt, Refusal, Request,
    Response, Service, SpawnRequest, WorkerSetup,
};

/// Milliseconds: a span, or a time since the Unix epoch.
pub type Millis = u64;

/// Keeps a field out of the files while it says nothing.
fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
