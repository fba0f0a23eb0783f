//! The vocabulary that every process shares: data only, no I/O.

mod address;
mod agent;
mod board;
mod cause;
mod content;
mod conversation;
mod delta;
mod event;
mod mcp_name;
mod message;
mod model_name;
mod model_profile;
mod name;
mod notification;
mod operation;
mod permission;
mod record;
mod report;
mod request;
mod response;
mod rule;
mod stored_cause;
mod task;
mod task_options;
pub mod text;
mod usage;
mod wire;

pub use address::Address;
pub use agent::{AgentProfile, AgentSpec, ForkPoint, Job, Mode, MonitorSource, Role};
pub use board::{BoardItem, BoardRequest, ItemStatus};
pub use cause::{Cause, MapProgress, StepFailure, TeamBudget};
pub use content::{Content, Part};
pub use conversation::{
    Api, Block, Conversation, Reply, Schema, StopReason, ToolCall, ToolResult, ToolSpec, Turn,
};
pub use delta::{ConversationDelta, ConversationHandle, DeltaEncoder, HeldConversation};
pub use event::{Entry, Event, Exit};
pub use mcp_name::{MCP_PREFIX, hashed_mcp_name, mcp_name, plain_mcp_name};
pub use message::{
    Acknowledgement, Delivery, Letter, MAX_TEXT_BYTES, Message, Payload, check_text,
};
pub use model_name::ModelName;
pub use model_profile::{ModelClass, ModelProfile};
pub use name::Name;
pub use notification::{Changes, Notification};
pub use operation::Operation;
pub use permission::{Isolation, Loopback, Permission, Policy, Question, WorktreeSetup};
pub use record::Record;
pub use report::{CheckResult, MergeResult, MergeVerdict, Report, ToolOutcome, ToolUse};
pub use request::{Budgets, Request, Service, SpawnRequest, TeammateRequest};
pub use response::{Answer, McpTool, Receipt, Refusal, Response};
pub use rule::Rule;
pub use task::{Reason, Status, TaskId, TaskKind, TaskSpec};
pub use task_options::{InvalidOption, OptionField, OptionSyntax, TaskOptions};
pub use usage::{Spend, Usage};
pub use wire::{Assignment, Frame, MAX_FRAME_BYTES, Order, WorkerSetup};

/// Milliseconds: a span, or a time since the Unix epoch.
pub type Millis = u64;

/// Keeps a field out of the files while it says nothing.
fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
