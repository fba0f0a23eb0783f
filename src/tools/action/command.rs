//! A command that is a task of its own, as an action: one in the background, or a workflow's step.
//!
//! The task's end tells the journal how the command went, so nothing is reported from here.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use tempfile::NamedTempFile;
use tokio::sync::Notify;
use tracing::{debug, warn};

use super::{
    Action, ActionContext, ActionError, Authorization, Intent, Transcript, make_durable, perform,
};
use crate::protocol::{AgentSpec, Cause, MAX_TEXT_BYTES, Millis, Record, TaskId, text};
use crate::store;
use crate::tools::{Capture, CommandLog, MAX_OUTPUT, OutputLimits};
use crate::workspace::{Access, Screen, Secrets, Shell};

/// The largest log of standard error that is read for the cause of a failure.
const MAX_STDERR_LOG_BYTES: u64 = 1 << 20;
/// How much of that log the cause repeats.
const STDERR_BYTES_SHOWN: usize = 1000;

/// A command, and the task that stands for it.
pub struct CommandTask<'a> {
    pub id: TaskId,
    /// The agent without a model whose task this is.
    pub agent: &'a AgentSpec,
    pub transcript: &'a dyn Transcript,
    pub command: &'a str,
    pub timeout: Option<Millis>,
    /// Whether the result is all of the standard output and nothing else, for a later step.
    pub only_stdout: bool,
}

/// What a command printed, and why it failed if it did.
pub struct CommandOutcome {
    pub output: String,
    pub failure: Option<Cause>,
}

/// Runs a command, and records its start and, if it succeeds, its output.
pub async fn run_command(
    task: &CommandTask<'_>,
    authorization: Authorization<'_>,
    context: ActionContext<'_>,
) -> Result<CommandOutcome, Cause> {
    match perform(task, authorization, context).await {
        Ok(outcome) => Ok(outcome),
        Err(ActionError::NotRecorded(cause)) => Err(cause),
        Err(refusal) => Err(Cause::RequestRefused {
            error: refusal.to_string(),
        }),
    }
}

impl Action for CommandTask<'_> {
    type Outcome = CommandOutcome;

    fn intent(&self) -> Intent<'_> {
        Intent::of_command(self.command)
    }

    async fn record_start(&self, context: ActionContext<'_>) -> Result<(), Cause> {
        self.transcript
            .append(Record::message(self.command, Vec::new()))?;
        let id = self.id.into();
        self.transcript.append(Record::ToolStarted { id })?;
        make_durable(self.agent, context.coordinator).await
    }

    async fn run(&self, context: ActionContext<'_>) -> CommandOutcome {
        let access = context.access;
        let stderr = match self.redirect_stderr(access) {
            Ok(stderr) => stderr,
            Err(error) => {
                return CommandOutcome {
                    output: String::new(),
                    failure: Some(Cause::runtime_error(error)),
                };
            }
        };

        let limits = self.output_limits(access);
        let mut capture = Capture::new(&limits);
        let ended = self.run_into(&mut capture, stderr, context).await;
        let output = capture.finish("");
        if self.only_stdout {
            mask_secrets_in(&self.log("err", access));
        }
        let Err(how) = ended else {
            return CommandOutcome {
                output,
                failure: None,
            };
        };

        let stderr = Shell::with_advice(summarise_stderr(&self.log("err", access)), access);
        CommandOutcome {
            output: Shell::with_advice(output, access),
            failure: Some(Cause::CommandFailed { how, stderr }),
        }
    }

    fn report(&self, outcome: &CommandOutcome, _context: ActionContext<'_>) -> Result<(), Cause> {
        if outcome.failure.is_some() {
            return Ok(());
        }
        self.transcript.append(Record::ToolResult {
            id: self.id.into(),
            content: outcome.output.as_str().into(),
            is_error: false,
            mail: None,
            file: None,
            edit: None,
        })
    }
}

impl CommandTask<'_> {
    /// Runs the command to its end. The error completes "The command …".
    async fn run_into(
        &self,
        capture: &mut Capture<'_>,
        stderr: Option<Stdio>,
        context: ActionContext<'_>,
    ) -> Result<(), String> {
        // A later step must get all of the output or none, so too much of it ends the command.
        let is_too_long = |capture: &Capture| self.only_stdout && capture.is_cut();
        let ActionContext { shell, access, .. } = context;
        let mut log = CommandLog::create(&access.team, self.id);
        let mut screen = Screen::default();
        let overflow = Notify::new();
        let on_output = |bytes: &[u8]| {
            log.append(bytes);
            if self.only_stdout {
                capture.push(bytes);
            } else {
                capture.push(&screen.feed(bytes));
            }
            if is_too_long(capture) {
                overflow.notify_one();
            }
        };

        let ended = tokio::select! {
            ended = shell.run(self.command, access, self.timeout, stderr, on_output) => ended,
            () = overflow.notified() => {
                debug!("a command is ended for printing too much");
                Ok(())
            }
        };
        capture.push(&screen.finish());
        ended?;

        if is_too_long(capture) {
            let limit = MAX_TEXT_BYTES >> 20;
            return Err(format!(
                "printed more than {limit} MiB; have it write to a file"
            ));
        }
        Ok(())
    }

    fn output_limits(&self, access: &Access) -> OutputLimits {
        let max_bytes = if self.only_stdout {
            MAX_TEXT_BYTES
        } else {
            MAX_OUTPUT
        };
        OutputLimits {
            max_bytes,
            spill_path: self.log("txt", access),
        }
    }

    /// Where standard error goes, unless it is part of the output.
    fn redirect_stderr(&self, access: &Access) -> std::io::Result<Option<Stdio>> {
        if !self.only_stdout {
            return Ok(None);
        }
        let file = File::create(self.log("err", access))?;
        Ok(Some(file.into()))
    }

    fn log(&self, extension: &str, access: &Access) -> PathBuf {
        access.team.log(&format!("{}.{extension}", self.id))
    }
}

/// A command writes its log of standard error itself, so that is masked afterwards.
fn mask_secrets_in(log: &Path) {
    let mask = || -> std::io::Result<()> {
        let mut filter = Secrets::own().filter();
        let mut original = BufReader::new(File::open(log)?);
        let mut masked = NamedTempFile::new_in(log.parent().unwrap_or(log))?;
        while let piece @ [_, ..] = original.fill_buf()? {
            masked.write_all(&filter.feed(piece))?;
            let length = piece.len();
            original.consume(length);
        }
        masked.write_all(&filter.finish())?;
        masked.persist(log)?;
        Ok(())
    };
    if !Secrets::own().is_empty()
        && let Err(error) = mask()
    {
        warn!(%error, "a command's log may hold a secret");
    }
}

/// Both ends of what a command wrote to its log of standard error, if it has one.
fn summarise_stderr(log: &Path) -> String {
    match store::read_text(log, MAX_STDERR_LOG_BYTES) {
        Ok(Some(stderr)) => {
            text::keep_ends(stderr.trim(), STDERR_BYTES_SHOWN, "see the team's logs").into_owned()
        }
        Ok(None) => String::new(),
        Err(error) => format!("(its standard error is not shown: {error})"),
    }
}
