//! Why a task ended without completing.
//!
//! Code decides by matching on a [`Cause`]. Its `Display` writes the sentence that people and
//! models read, and nothing reads that sentence back.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Exit, MAX_REPLY_BYTES, Millis, Name, Reason, text};

/// Why a task ended early, with the figures that explain it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Cause {
    /// The task made as many model calls as it may.
    TurnLimit { limit: u32 },
    /// The task ran for as long as it may.
    TimeLimit { limit_ms: Millis },
    /// The team's tokens would not pay for another call.
    TeamTokens { limit: u64 },
    /// The team's dollars would not pay for another call.
    TeamCost { limit: f64 },
    /// The budget that `agent`'s task shares with those below it would not pay for another call.
    TaskTokens { agent: Name, limit: u64 },
    /// A reply or a summary was cut off at an output cap that a budget had lowered.
    ReplyOverBudget {
        /// The budget, if it was one of the team's. The coordinator fills this in.
        team_budget: Option<TeamBudget>,
    },

    /// The model's replies kept being cut off at its output limit.
    ReplyTruncated,
    /// The service withheld the reply, and gave this explanation.
    ReplyRefused { explanation: String },
    /// A reply was too large to be stored.
    ReplyTooLarge,
    /// The model's replies kept ending for a reason that is not known to be a proper end.
    RepliesUnfinished { finish_reason: String },
    /// The model kept replying with nothing.
    EmptyReplies,
    /// The model kept writing tool calls as text, where they do nothing.
    CallsWrittenAsText,
    /// The model made the same calls with the same results as often as it may.
    Stuck { times: u32 },
    /// A prompt does not fit the model's context by itself. `error` is how the service put it.
    PromptTooLong { bytes: u64, error: String },
    /// A model call failed, and trying again would not help.
    CallFailed { error: String, attempts: u32 },
    /// The conversation does not fit the model's context, even after compaction.
    ContextOverflow { error: String },
    /// The coordinator refused something that the agent cannot go on without.
    RequestRefused { error: String },
    /// The prompt of a map's reducer fills the model's context by itself.
    NoRoomToReduce,

    /// The worker died more often in a minute than `limit` restarts allow.
    RestartLimit { exit: Exit, limit: u32 },
    /// A command was running when its worker died, so it is not known how far it got.
    CommandInterrupted,
    /// The runtime could not read or write its own files, or met a bug.
    RuntimeError { error: String },
    /// The journal's line that said how the task ended is damaged.
    RecordDamaged,
    /// The worker and its commands used more memory than they may.
    MemoryLimit { used_mib: u64, limit_mib: u64 },

    /// The result still failed its check or its schema after the last chance to mend it.
    CheckFailed { objection: String },
    /// The check was not allowed to run.
    CheckNotRun { command: String, error: String },
    /// The model has said that it cannot do the task honestly.
    GaveUp { reason: String },
    /// The reviewer has given no findings, not even an empty list.
    ReviewFailed { cause: Box<Cause> },
    /// No attempt and no escalation has passed. `cause` is the failure that matters most.
    TriesFailed { cause: Box<Cause> },

    /// The task's command failed. `how` completes "the command …".
    CommandFailed { how: String, stderr: String },
    /// The agent's worktree could not be made.
    WorktreeNotMade { error: String },
    /// The agent's changes could not be committed.
    WorkNotCommitted { error: String },
    /// The agent cannot work at all, and starting it again would not help.
    CannotStart { error: String },
    /// A hook has blocked the task's prompt, or the command that it names could not be prepared.
    PromptRefused { error: String },

    /// The user, or another agent, stopped the task.
    StoppedBy { name: Name },
    /// The task above it ended early.
    ParentStopped { agent: Name },
    /// The task is a try, and another was chosen as its parent's work.
    Superseded { by: Name },
    /// Someone sent the worker SIGTERM or SIGINT.
    Signalled { exit: Exit },
    /// A hook has said that the agent must not go on.
    StoppedByHook { reason: String },

    /// A template or a list in a workflow file could not be filled in.
    WorkflowMistake { line: u64, error: String },
    /// The coordinator would not start a task for a workflow or a map.
    SubtaskRefused { error: String },
    /// Someone stopped a task of a workflow or a map, which fails rather than counts as killed.
    SubtaskStopped { cause: Box<Cause> },
    /// Steps of a workflow failed. The first one gives the reason.
    StepsFailed { failures: Vec<StepFailure> },
    /// Items of a map failed. `cause` is the one that matters most.
    ItemsFailed {
        cause: Box<Cause>,
        /// The item that has failed for that cause, unless the cause is about the whole team.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        item: Option<String>,
        progress: MapProgress,
    },
    /// A map's reducer failed.
    ReduceFailed {
        cause: Box<Cause>,
        progress: MapProgress,
    },

    /// A cause of which only the sentence is stored, as in a journal of format 1.
    Described { reason: Reason, sentence: String },
}

/// One step of a workflow that failed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StepFailure {
    pub step: String,
    pub cause: Cause,
}

/// How many of a map's items have completed.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct MapProgress {
    pub completed: u64,
    pub total: u64,
}

/// A budget that the whole team shares. When one is spent, no other task can go on either.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TeamBudget {
    Tokens,
    Cost,
}

impl Cause {
    /// Wraps an error of the runtime's own.
    pub fn runtime_error(error: impl fmt::Display) -> Self {
        Self::RuntimeError {
            error: format!("{error:#}"),
        }
    }

    /// The broad class that notifications and `--json` output name.
    pub fn reason(&self) -> Reason {
        match self {
            Self::TurnLimit { .. }
            | Self::TimeLimit { .. }
            | Self::TeamTokens { .. }
            | Self::TeamCost { .. }
            | Self::TaskTokens { .. }
            | Self::ReplyOverBudget { .. } => Reason::BudgetExceeded,
            Self::ReplyTruncated
            | Self::ReplyRefused { .. }
            | Self::ReplyTooLarge
            | Self::RepliesUnfinished { .. }
            | Self::EmptyReplies
            | Self::CallsWrittenAsText
            | Self::PromptTooLong { .. }
            | Self::CallFailed { .. }
            | Self::ContextOverflow { .. }
            | Self::RequestRefused { .. }
            | Self::NoRoomToReduce => Reason::ModelError,
            Self::RestartLimit { .. }
            | Self::CommandInterrupted
            | Self::RuntimeError { .. }
            | Self::RecordDamaged => Reason::Crashed,
            Self::Stuck { .. } => Reason::Stuck,
            Self::GaveUp { .. } => Reason::GaveUp,
            Self::ReviewFailed { cause } if cause.spent_team_budget().is_some() => cause.reason(),
            Self::ReviewFailed { .. } => Reason::ReviewFailed,
            Self::MemoryLimit { .. } => Reason::OutOfMemory,
            Self::CheckFailed { .. } | Self::CheckNotRun { .. } => Reason::CheckFailed,
            Self::CommandFailed { .. }
            | Self::WorktreeNotMade { .. }
            | Self::WorkNotCommitted { .. }
            | Self::CannotStart { .. }
            | Self::PromptRefused { .. }
            | Self::WorkflowMistake { .. }
            | Self::SubtaskRefused { .. }
            | Self::SubtaskStopped { .. } => Reason::ExitStatus,
            Self::StoppedBy { .. }
            | Self::ParentStopped { .. }
            | Self::Superseded { .. }
            | Self::Signalled { .. }
            | Self::StoppedByHook { .. } => Reason::Stopped,
            Self::StepsFailed { failures } => match failures.first() {
                Some(first) => first.cause.reason(),
                None => Reason::ExitStatus,
            },
            Self::ItemsFailed { cause, .. }
            | Self::ReduceFailed { cause, .. }
            | Self::TriesFailed { cause } => cause.reason(),
            Self::Described { reason, .. } => *reason,
        }
    }

    /// Whether the model had its chance and did not manage the task, as opposed to being cut short.
    pub fn is_defeat(&self) -> bool {
        matches!(
            self,
            Self::CheckFailed { .. } | Self::GaveUp { .. } | Self::Stuck { .. }
        )
    }

    /// The team's budget whose end is behind this, in the task itself or in one that it started.
    pub fn spent_team_budget(&self) -> Option<TeamBudget> {
        match self {
            Self::TeamTokens { .. } => Some(TeamBudget::Tokens),
            Self::TeamCost { .. } => Some(TeamBudget::Cost),
            Self::ReplyOverBudget { team_budget } => *team_budget,
            Self::ItemsFailed { cause, .. }
            | Self::ReduceFailed { cause, .. }
            | Self::ReviewFailed { cause }
            | Self::TriesFailed { cause } => cause.spent_team_budget(),
            Self::StepsFailed { failures } if self.reason() == Reason::BudgetExceeded => failures
                .iter()
                .find_map(|failure| failure.cause.spent_team_budget()),
            _ => None,
        }
    }
}

impl TeamBudget {
    /// The flag that raises the budget.
    pub fn flag(self) -> &'static str {
        match self {
            Self::Tokens => "--max-tokens",
            Self::Cost => "--max-cost",
        }
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::TurnLimit { limit } => {
                let turns = text::count(u64::from(*limit), "turn");
                write!(f, "it used all its {turns} (--max-turns)")
            }
            Self::TimeLimit { limit_ms } => {
                let limit = humantime::format_duration(Duration::from_millis(*limit_ms));
                write!(f, "it used up its {limit} (--task-timeout)")
            }
            Self::TeamTokens { limit } => write!(
                f,
                "the team's {limit} tokens (--max-tokens) leave no room for another call"
            ),
            Self::TeamCost { limit } => write!(
                f,
                "the team's ${limit} (--max-cost) leaves no room for another call"
            ),
            Self::TaskTokens { agent, limit } => write!(
                f,
                "the {limit} tokens of {agent}'s budget leave no room for another call"
            ),
            Self::ReplyOverBudget { .. } => {
                f.write_str("the budget ran out in the middle of a reply")
            }

            Self::ReplyTruncated => {
                f.write_str("the model's reply was cut off at its output limit, again and again")
            }
            Self::ReplyRefused { explanation } => {
                write!(f, "the model gave no answer ({explanation})")
            }
            Self::ReplyTooLarge => {
                let limit_mib = MAX_REPLY_BYTES >> 20;
                write!(f, "the model's reply is larger than {limit_mib} MiB")
            }
            Self::RepliesUnfinished { finish_reason } => {
                write!(f, "the model's replies kept breaking off ({finish_reason})")
            }
            Self::EmptyReplies => f.write_str("the model's replies were empty"),
            Self::CallsWrittenAsText => {
                f.write_str("the model kept writing tool calls as text, so they did not run")
            }
            Self::Stuck { times } => write!(
                f,
                "it made the same calls with the same results {times} times (--max-repeats)"
            ),
            Self::PromptTooLong { bytes, error } => write!(
                f,
                "the prompt, of {bytes} bytes, does not fit the model's context and was dropped; \
                 shorten it, or put it in a file and name that ({error})"
            ),
            Self::CallFailed {
                error,
                attempts: 0 | 1,
            } => f.write_str(error),
            Self::CallFailed { error, attempts } => write!(f, "{error} (tried {attempts} times)"),
            Self::NoRoomToReduce => f.write_str("the prompt leaves the model no room for results"),

            Self::RestartLimit { exit, limit } => {
                let restarts = text::count(u64::from(*limit), "restart");
                write!(
                    f,
                    "its process {exit}, and --max-restarts allows {restarts} a minute"
                )
            }
            Self::CommandInterrupted => f.write_str(
                "the command was interrupted and may have partly run; it was not repeated",
            ),
            Self::RecordDamaged => f.write_str("the record of how it ended is damaged"),
            Self::MemoryLimit {
                used_mib,
                limit_mib,
            } => write!(
                f,
                "it used {used_mib} MiB, and --max-memory allows {limit_mib} MiB"
            ),

            Self::CheckFailed { objection } => f.write_str(objection),
            Self::CheckNotRun { command, error } => {
                write!(f, "the check `{command}` was not run: {error}")
            }
            Self::GaveUp { reason } => write!(f, "it gave up: {reason}"),
            Self::ReviewFailed { cause } => {
                write!(
                    f,
                    "its work is done but not reviewed, since the reviewer failed: {cause}"
                )
            }
            Self::TriesFailed { cause } => write!(f, "no try has passed: {cause}"),

            Self::CommandFailed { how, stderr } if stderr.is_empty() => {
                write!(f, "the command {how}")
            }
            Self::CommandFailed { how, stderr } => write!(f, "the command {how}: {stderr}"),
            Self::WorktreeNotMade { error } => write!(f, "its worktree could not be made: {error}"),

            Self::StoppedBy { name } => write!(f, "stopped by {name}"),
            Self::ParentStopped { agent } => write!(f, "stopped along with {agent}"),
            Self::Superseded { by } => write!(f, "the work of {by} was chosen"),
            Self::Signalled { exit } => write!(f, "its process {exit}"),
            Self::StoppedByHook { reason } => write!(f, "stopped by a hook: {reason}"),

            Self::WorkflowMistake { line, error } => write!(f, "line {line}: {error}"),
            Self::SubtaskStopped { cause } => cause.fmt(f),
            Self::StepsFailed { failures } => {
                let sentences: Vec<String> = failures.iter().map(ToString::to_string).collect();
                f.write_str(&sentences.join("; "))
            }
            Self::ItemsFailed {
                cause,
                item,
                progress,
            } => match item {
                Some(item) => write!(f, "{item}: {cause}; {progress}"),
                None => write!(f, "{cause}; {progress}"),
            },
            Self::ReduceFailed { cause, progress } => {
                write!(f, "{cause}; that was in --reduce, after {progress}")
            }

            Self::ContextOverflow { error }
            | Self::RequestRefused { error }
            | Self::RuntimeError { error }
            | Self::WorkNotCommitted { error }
            | Self::CannotStart { error }
            | Self::PromptRefused { error }
            | Self::SubtaskRefused { error } => f.write_str(error),
            Self::Described { sentence, .. } => f.write_str(sentence),
        }
    }
}

impl fmt::Display for StepFailure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "step {}: {}", self.step, self.cause)
    }
}

impl fmt::Display for MapProgress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let total = text::count(self.total, "item");
        write!(f, "{} of {total} completed", self.completed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_map_that_ran_out_of_money_says_which_budget_to_raise() {
        let cause = Cause::ItemsFailed {
            cause: Box::new(Cause::TeamCost { limit: 2.5 }),
            item: None,
            progress: MapProgress {
                completed: 1,
                total: 3,
            },
        };

        assert_eq!(cause.reason(), Reason::BudgetExceeded);
        assert_eq!(cause.spent_team_budget(), Some(TeamBudget::Cost));
        assert_eq!(
            cause.to_string(),
            "the team's $2.5 (--max-cost) leaves no room for another call; 1 of 3 items completed"
        );
    }

    #[test]
    fn words_that_only_look_like_a_budget_decide_nothing() {
        let cause = Cause::CommandFailed {
            how: "exited with status 1".into(),
            stderr: Cause::TeamCost { limit: 1.0 }.to_string(),
        };

        assert_eq!(cause.spent_team_budget(), None);
    }
}
