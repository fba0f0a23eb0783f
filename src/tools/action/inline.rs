//! A command in the text of a skill, as an action. Its output takes its place in that text.

use super::{Action, ActionContext, ActionError, Authorization, Intent, perform};
use crate::protocol::shell_script::ShellScript;
use crate::protocol::{Cause, Millis};
use crate::tools::hooks::{HookSite, Hooks, Verdict};
use crate::tools::{Capture, OutputLimits};
use crate::workspace::{Screen, Shell};

const TIMEOUT: Millis = 120_000;

/// Runs the `PreToolUse` hooks, since a model chooses the arguments of such a command.
pub async fn ask_hooks_about_inline(
    script: &ShellScript,
    id: &str,
    hooks: &Hooks,
    site: HookSite<'_>,
) -> Verdict {
    Intent::of_command(script.readable())
        .ask_hooks(id, hooks, site)
        .await
}

/// Runs a command in the sandbox, and returns what it printed. The inner error completes the
/// sentence "The command …".
pub async fn run_inline(
    script: &ShellScript,
    limits: &OutputLimits,
    authorization: Authorization<'_>,
    context: ActionContext<'_>,
) -> Result<Result<String, String>, ActionError> {
    perform(&InlineCommand { script, limits }, authorization, context).await
}

struct InlineCommand<'a> {
    script: &'a ShellScript,
    limits: &'a OutputLimits,
}

impl Action for InlineCommand<'_> {
    type Outcome = Result<String, String>;

    fn intent(&self) -> Intent<'_> {
        Intent::of_command(self.script.readable())
    }

    /// Such a command is there to gather facts, so one that a crash cut off is run again.
    async fn record_start(&self, _context: ActionContext<'_>) -> Result<(), Cause> {
        Ok(())
    }

    async fn run(&self, context: ActionContext<'_>) -> Self::Outcome {
        let mut capture = Capture::new(self.limits);
        let mut screen = Screen::default();
        let on_output = |bytes: &[u8]| capture.push(&screen.feed(bytes));
        let script = self.script.to_string();
        let ended = context
            .shell
            .run(&script, context.access, Some(TIMEOUT), None, on_output)
            .await;
        capture.push(&screen.finish());

        let output = capture.finish("");
        match ended {
            Ok(()) => Ok(output),
            Err(how) => Err(Shell::with_advice(
                format!("{how}:\n{output}"),
                context.access,
            )),
        }
    }

    /// The output is recorded as part of the skill's text.
    fn report(&self, _outcome: &Self::Outcome, _context: ActionContext<'_>) -> Result<(), Cause> {
        Ok(())
    }
}
