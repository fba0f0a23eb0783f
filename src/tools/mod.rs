//! The tools that agents call.
//!
//! - A tool implements [`Tool`]. Each built-in one is a file under `builtin/`, whose `mod.rs` is
//!   the registry; the tools of MCP servers implement the same trait.
//! - A [`Toolset`] holds the tools that one agent has for one task.
//! - Before a call runs, its tool declares its [`Effect`]. Rules, approval, ordering and recovery
//!   after a crash all go by the effect, and never by which tool it is.
//! - A call, and all else that can change files, takes the one path in [`action`].
//! - The user's [`hooks`] run before and after a call, and at other points of an agent's work.
//!
//! A tool's failure is a result for the model to read, and never the end of the agent.

mod action;
mod board;
mod builtin;
mod capture;
mod command_log;
mod context;
mod effect;
mod files;
pub mod hooks;
pub mod image;
mod input;
mod mcp;
pub mod rules;
mod skills;
pub mod task_options;
#[cfg(test)]
mod testing;
mod tool;
mod toolset;

pub use action::{
    ActionContext, Authorization, CommandTask, HALTED, MergeBatch, MergeSource, Transcript,
    fail_call, merge_agents, run_call, run_check, run_command,
};
pub use builtin::{CLAIM, DELEGATION, READ, SHELL, SKILL, TEAM_CREATE};
pub use capture::{Capture, MAX_OUTPUT, OutputLimits};
pub use command_log::CommandLog;
pub use context::{CallContext, Caller, Coordinator};
pub use effect::{Approval, Effect, Files, Replay, Subject};
pub use files::{Baseline, FilesSeen, MAX_HASHED_BYTES, version_of};
pub use input::{Field, Input, schema_of};
pub use rules::parse_rule;
pub use skills::{SkillRequest, UsedSkill};
pub use tool::{Output, PatternKind, Tool, ToolFuture};
pub use toolset::{Toolset, describe_changes};
