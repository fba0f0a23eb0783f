//! What is put on the record about tool calls, checks and merges.
//!
//! These run outside the coordinator's thread. Whoever runs one sends a [`Report`], and the machine
//! turns it into an event of the journal.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{TaskId, ToolCall, text};

/// How many characters of a call's input the journal keeps.
const SHORT_INPUT_CHARS: usize = 100;
/// How many of a failed check's last lines go with a merge's verdict.
const CHECK_LINES_SHOWN: usize = 20;

/// News of an action. A report gets no answer, so it never holds up its sender.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Report {
    /// The call with this [key](ToolUse::key) has its result in the transcript. A repeat of this
    /// report is dropped, so a worker that has restarted may send it again.
    ToolEnded {
        id: String,
        outcome: ToolOutcome,
    },
    CheckStarted {
        command: String,
    },
    CheckEnded(CheckResult),
    MergeEnded(MergeResult),
    /// The sender has given up the step with this serial number, and waits for no answer.
    StepCutOff {
        serial: u64,
    },
    /// Whoever reads the notification of the sender's task should know this.
    Note(String),
    /// The sender's work has been reviewed, and these findings remain.
    Reviewed(Vec<String>),
    /// The user should know this, and is told once however many agents report it.
    Warning(String),
}

/// A tool call as the journal knows it. The whole call is in the agent's transcript.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolUse {
    /// The call's [key](Self::key).
    pub id: String,
    pub name: String,
    /// The start of the field that says most about the call, such as a path or a command.
    pub input: String,
    /// The transcript position just after the reply that made the call.
    pub position: u64,
}

/// What came of a tool call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ToolOutcome {
    Succeeded,
    /// The model was given an error: the call failed, was refused, or was cut off by a crash.
    Failed,
}

/// A check that has run to its end.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CheckResult {
    pub command: String,
    /// Completes "the check …", if it failed.
    pub failure: Option<String>,
    /// The end of what the check printed.
    pub output: String,
}

/// An attempt to merge one agent's work.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MergeResult {
    /// The agent or task whose work it is, as the requester named it.
    pub source: String,
    pub verdict: MergeVerdict,
    /// What the verdict must be read with, such as a doubt about the check.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
}

/// What came of a merge. The target has changed only if it is `Merged`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum MergeVerdict {
    Merged,
    /// The agent changed nothing, or the target has its work already.
    NothingNew,
    Conflict {
        files: String,
    },
    /// `how` completes "the check …".
    CheckFailed {
        how: String,
        output: String,
    },
    Refused {
        reason: String,
    },
}

impl ToolUse {
    /// Describes the call at `index` in the reply that ends at `position`.
    pub fn new(task: TaskId, position: u64, index: usize, call: &ToolCall) -> Self {
        Self {
            id: Self::key(task, position, index),
            name: text::preview(&call.name, SHORT_INPUT_CHARS),
            input: text::preview(call.subject(), SHORT_INPUT_CHARS),
            position,
        }
    }

    /// Names a call for good. It is the same after a restart, and unlike the id that a service
    /// gives it is never missing or repeated. Questions, messages and tasks that the call causes
    /// are stored under it.
    pub fn key(task: TaskId, position: u64, index: usize) -> String {
        format!("{task}-{position}-{index}")
    }

    /// The position that a [key](Self::key) has, or `None` for any other text.
    pub fn position_in(key: &str) -> Option<u64> {
        key.split('-').nth(1)?.parse().ok()
    }
}

impl MergeVerdict {
    /// Whether the agent has work that the target still lacks.
    pub fn is_left_out(&self) -> bool {
        !matches!(self, Self::Merged | Self::NothingNew)
    }
}

/// One short line for people, such as `Read src/main.rs`.
impl fmt::Display for ToolUse {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let line = format!("{} {}", self.name, self.input);
        f.write_str(&text::preview(&line, SHORT_INPUT_CHARS))
    }
}

/// One line, and under it the end of a failed check's output.
impl fmt::Display for MergeResult {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: ", self.source)?;
        match &self.verdict {
            MergeVerdict::Merged => f.write_str("merged"),
            MergeVerdict::NothingNew => f.write_str("nothing to merge"),
            MergeVerdict::Conflict { files } => write!(f, "left out, conflict in {files}"),
            MergeVerdict::Refused { reason } => write!(f, "left out, {reason}"),
            MergeVerdict::CheckFailed { how, output } => {
                write!(f, "left out, the check {how}")?;
                let earlier_lines = output.lines().count().saturating_sub(CHECK_LINES_SHOWN);
                for line in output.lines().skip(earlier_lines) {
                    write!(f, "\n    {line}")?;
                }
                Ok(())
            }
        }
    }
}
