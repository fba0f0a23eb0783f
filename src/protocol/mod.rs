//! The vocabulary that every process shares. It is data only, and does no I/O.
//!
//! | to learn of | start with |
//! |---|---|
//! | agents and their tasks | [`AgentSpec`], [`TaskSpec`], [`Notification`] |
//! | what is asked of a coordinator | [`Request`], [`Response`] |
//! | the link to a worker | [`Order`], [`Frame`] |
//! | the lines of stored logs | [`Event`], [`Record`], [`Message`] |
//! | what a model is sent, and what it answers | [`Conversation`], [`Reply`] |
//! | what a repository is set up with | [`Hook`], [`Skill`], [`ConventionSetup`] |
//!
//! Many of these types are stored in a team's files, or printed by `--json`. Their serialized names
//! are therefore a format: a field that is added needs a default, and none may be renamed.

mod address;
mod agent;
pub mod any_path;
mod approval;
mod board;
mod cause;
mod content;
mod conventions;
mod conversation;
mod delta;
mod errand;
mod event;
mod file_edit;
mod hook;
pub mod markup;
mod mcp_name;
mod message;
mod model_name;
mod model_profile;
mod name;
mod notification;
mod operation;
mod option_values;
mod permission;
mod point;
mod prompt;
mod prompt_id;
mod record;
mod report;
mod request;
mod response;
mod result_schema;
mod rule;
pub mod shell_script;
mod skill;
mod stored_cause;
mod task;
mod task_options;
pub mod text;
mod usage;
mod wire;

pub use address::Address;
pub use agent::{AgentProfile, AgentSpec, ForkPoint, Job, Mode, MonitorSource, Role};
pub use approval::{Decision, Grounds, Question};
pub use board::{BoardItem, BoardRequest, ItemStatus};
pub use cause::{Cause, MapProgress, StepFailure};
pub use content::{Content, Image};
pub use conventions::{ConventionSetup, InstructionSetup};
pub use conversation::{
    Api, Block, Conversation, MAX_REPLY_BYTES, Reply, Schema, StopReason, ToolCall, ToolResult,
    ToolSpec, Turn,
};
pub use delta::{
    ConversationDelta, ConversationHandle, DeltaEncoder, HeldConversation, LatestPrefix,
};
pub use errand::{Errand, ErrandRequest, Takeover, Tries, TriesFailure};
pub use event::{Entry, Event, Exit};
pub use file_edit::{FileEdit, Hunk};
pub use hook::{Hook, HookEvent, Matcher};
pub use mcp_name::{MCP_PREFIX, hashed_mcp_name, mcp_name, plain_mcp_name};
pub use message::{
    Acknowledgement, Delivery, Letter, MAX_TEXT_BYTES, Message, Payload, check_text,
};
pub use model_name::ModelName;
pub use model_profile::{ModelClass, ModelProfile};
pub use name::Name;
pub use notification::{Changes, Notification};
pub use operation::{
    CheckEnvironment, MapCall, MapItems, MapRequest, MergeRequest, Operation, RunOptions,
    WorkflowRequest,
};
pub use option_values::{Count, PathGlob, Protected, Reviewer};
pub use permission::{Isolation, Loopback, Permission, Policy, TeamNamespaces, WorktreeSetup};
pub use point::{
    BranchMove, ChangedFiles, FileChanges, Point, PointNumber, Rewind, RewindKind, Scope, Step,
    WorktreePosition,
};
pub use prompt::{Prompt, Upkeep, attachment};
pub use prompt_id::PromptId;
pub use record::{FileUse, Record, TakenOver};
pub use report::{CheckResult, MergeResult, MergeVerdict, Report, ToolOutcome, ToolUse};
pub use request::{Budgets, Request, Service, SpawnRequest, TeammateRequest};
pub use response::{Answer, McpOffer, McpOutput, McpTool, Receipt, Refusal, Response, Terms};
pub use result_schema::parse_schema;
pub use rule::{Rule, matches_wildcards, matches_wildcards_in_case};
pub use skill::{Invoker, Skill, SkillKind, SkillListings, SkillTerms, split_command};
pub use task::{Reason, Status, TaskId, TaskKind, TaskSpec};
pub use task_options::{InvalidOption, OptionField, OptionSyntax, TaskOptions};
pub use usage::{ModelLimits, Spend, Usage};
pub use wire::{Assignment, Frame, MAX_FRAME_BYTES, ONLY_REQUEST_ID, Order, WorkerSetup};

/// A number of milliseconds, which is either a duration or a time since the Unix epoch.
pub type Millis = u64;

/// With `skip_serializing_if`, this keeps a field out of the files while it has its default.
pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
