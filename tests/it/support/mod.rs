//! What the tests stand on: a scratch world, a stand-in for the model, and ways to watch both.
//!
//! A test makes a [`Scene`], which says what the model answers, runs `swarm` in it, and then looks
//! at the output, the files, or the calls that the model received:
//!
//! ```ignore
//! let scene = Scene::scripted([
//!     ("lead", vec![use_tools([agent("w")]), say("all done")]),
//!     ("w", vec![say("my part")]),
//! ]);
//!
//! let answer = scene.run_ok(&["start", "[[lead]]"]);
//!
//! assert_eq!(answer, "all done");
//! assert_eq!(elements(&scene.service.last_call().new_input, "result"), ["my part"]);
//! ```
//!
//! The service tells agents apart by their *tag*: the first `[[tag]]` in their conversation.
//!
//! Tests wait on conditions and never on time. [`wait_for`] polls for something that the program
//! does, and a [`Gate`] holds a model's reply back until the test is ready for it.
//!
//! A helper panics when it cannot do its job, which fails the test that called it.

mod command;
mod kernel;
mod process;
mod rpc;
mod scene;
mod service;
mod source;
mod team;
mod text;
mod tool_use;
mod wait;

pub use command::{
    EXIT_BUDGET, EXIT_FAILED, EXIT_INTERRUPTED, EXIT_OK, EXIT_USAGE, Finished, Running, SWARM,
};
pub use kernel::remove_system_call;
pub use nix::sys::signal::Signal;
pub use process::{Process, signal, signal_if_alive};
pub use rpc::RpcClient;
pub use scene::{API_KEY, Scene, project_path};
pub use serde_json::{Value, json};
pub use service::{
    Call, Gate, HOST_VARIABLE, Reply, Service, ToolResult, http, listen_host, raw, refuse, say,
    use_tools, which_were_told,
};
pub use source::{SourceFile, source_files};
pub use text::{
    PNG, assert_contains, assert_lacks, assert_tool_error, assert_tool_output, elements,
    occurrences, parse_json, parse_json_lines,
};
pub use tool_use::{
    ToolUse, agent, agent_with, background_agent, background_bash, bash, edit, glob, grep, read,
    send_message, tool, write,
};
pub use wait::wait_for;
