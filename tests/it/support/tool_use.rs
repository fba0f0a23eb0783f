//! The tool calls that a test has the model make.

use std::path::Path;

use serde_json::{Value, json};

/// One call of a tool in a model's reply.
#[derive(Clone, Debug)]
pub struct ToolUse {
    pub name: &'static str,
    pub input: Value,
}

/// Calls any tool. The functions below are shorter for the common ones.
pub fn tool(name: &'static str, input: Value) -> ToolUse {
    ToolUse { name, input }
}

/// Starts an agent and waits for it. The agent's name is also its tag.
pub fn agent(name: &str) -> ToolUse {
    agent_with(name, json!({}))
}

/// Starts an agent like [`agent`], but does not wait for it.
pub fn background_agent(name: &str) -> ToolUse {
    agent_with(name, json!({"run_in_background": true}))
}

/// Starts an agent like [`agent`], with further fields of the `Agent` tool's input.
pub fn agent_with(name: &str, mut input: Value) -> ToolUse {
    input["name"] = json!(name);
    input["prompt"] = json!(format!("[[{name}]]"));
    input["description"] = json!("a part");
    tool("Agent", input)
}

/// Sends mail to an address.
pub fn send_message(to: &str, text: &str) -> ToolUse {
    tool("SendMessage", json!({"to": to, "message": text}))
}

/// Runs a shell command and waits for it.
pub fn bash(command: &str) -> ToolUse {
    tool("Bash", json!({"command": command}))
}

/// Starts a shell command as a task of its own.
pub fn background_bash(command: &str) -> ToolUse {
    tool(
        "Bash",
        json!({"command": command, "run_in_background": true}),
    )
}

/// Reads a file.
pub fn read(path: &str) -> ToolUse {
    tool("Read", json!({"file_path": path}))
}

/// Creates or replaces a file.
pub fn write(path: impl AsRef<Path>, content: &str) -> ToolUse {
    tool(
        "Write",
        json!({"file_path": path.as_ref(), "content": content}),
    )
}

pub fn edit(path: &str, old: &str, new: &str) -> ToolUse {
    tool(
        "Edit",
        json!({"file_path": path, "old_string": old, "new_string": new}),
    )
}

pub fn glob(pattern: &str) -> ToolUse {
    tool("Glob", json!({"pattern": pattern}))
}

pub fn grep(input: Value) -> ToolUse {
    tool("Grep", input)
}
