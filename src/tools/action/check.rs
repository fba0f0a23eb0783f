//! A check, as an action: a command that must pass for some work to count.

use tracing::debug;

use super::{Action, ActionContext, ActionError, Authorization, Intent, perform};
use crate::protocol::{Cause, CheckResult, Report};
use crate::workspace::{Failure, Worktree};

/// Runs a check in the context's working folder, and reports its start and its end.
///
/// A check that fails is a result. The error means that the check was not run.
pub async fn run_check(
    command: &str,
    authorization: Authorization<'_>,
    context: ActionContext<'_>,
) -> Result<CheckResult, ActionError> {
    perform(&Check { command }, authorization, context).await
}

struct Check<'a> {
    command: &'a str,
}

impl Check<'_> {
    async fn run_on_own_code(&self, context: ActionContext<'_>) -> Result<String, Failure> {
        // The future is boxed, so that an agent without a worktree does not carry its state.
        if let Some(worktree) = Worktree::used_by(context.access)
            && let Err(error) = Box::pin(worktree.prepare_for_check(context.access)).await
        {
            return Err(Failure {
                how: format!("could not be started: {error:#}"),
                output: String::new(),
            });
        }
        context.shell.check(self.command, context.access).await
    }
}

impl Action for Check<'_> {
    type Outcome = CheckResult;

    fn intent(&self) -> Intent<'_> {
        Intent::of_command(self.command)
    }

    /// Only the journal hears of the start, since a check that a crash cut off is run again.
    async fn record_start(&self, context: ActionContext<'_>) -> Result<(), Cause> {
        let command = self.command.to_owned();
        context.coordinator.report(Report::CheckStarted { command });
        Ok(())
    }

    async fn run(&self, context: ActionContext<'_>) -> CheckResult {
        let command = self.command.to_owned();
        match self.run_on_own_code(context).await {
            Ok(output) => CheckResult {
                command,
                failure: None,
                output,
            },
            Err(Failure { how, output }) => CheckResult {
                command,
                failure: Some(how),
                output,
            },
        }
    }

    fn report(&self, result: &CheckResult, context: ActionContext<'_>) -> Result<(), Cause> {
        debug!(failure = result.failure, "a check has ended");
        context
            .coordinator
            .report(Report::CheckEnded(result.clone()));
        Ok(())
    }
}
