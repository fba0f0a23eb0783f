//! A model's call of a tool, as an action.

use std::borrow::Cow;

use tracing::debug;

use super::{
    Action, ActionContext, ActionError, Authorization, Intent, Transcript, make_durable, perform,
};
use crate::protocol::{Cause, Content, Record, Report, ToolCall, ToolOutcome};
use crate::tools::{CallContext, Input, Output, Tool};
use crate::workspace::Secrets;

/// Judges and runs a call, and puts its result in the transcript.
///
/// A call that is refused or fails has a result too. The error means that the task cannot go on.
pub async fn run_call(
    tool: &dyn Tool,
    call: &ToolCall,
    context: &CallContext<'_>,
    transcript: &dyn Transcript,
) -> Result<(), Cause> {
    let action = CallAction {
        tool,
        call,
        context,
        transcript,
    };
    let authorization = Authorization::Unjudged {
        allow: context.caller.spec.profile.tools.as_deref().unwrap_or(&[]),
        key: &context.key,
    };

    let refusal = match perform(&action, authorization, context.for_action()).await {
        Ok(_) => return Ok(()),
        Err(ActionError::NotRecorded(cause)) => return Err(cause),
        Err(ActionError::Forbidden(refusal)) => refusal,
        Err(ActionError::NotApproved(refusal)) => format!("Not run: {refusal}."),
        Err(ActionError::NotPrepared(error)) => format!("Not run: {error:#}."),
    };
    fail_call(call, refusal, context, transcript)
}

/// Gives a call an error for its result, without running it.
pub fn fail_call(
    call: &ToolCall,
    error: String,
    context: &CallContext,
    transcript: &dyn Transcript,
) -> Result<(), Cause> {
    end_call(call, &Err(error), context, transcript)
}

struct CallAction<'a> {
    tool: &'a dyn Tool,
    call: &'a ToolCall,
    context: &'a CallContext<'a>,
    transcript: &'a dyn Transcript,
}

impl Action for CallAction<'_> {
    type Outcome = Result<Output, String>;

    fn intent(&self) -> Intent<'_> {
        Intent::new(self.tool, Cow::Borrowed(&self.call.input))
    }

    /// The journal needs no report of the start, since it got the call with the model's reply.
    async fn record_start(&self, context: ActionContext<'_>) -> Result<(), Cause> {
        let id = self.call.id.clone();
        self.transcript.append(Record::ToolStarted { id })?;
        make_durable(self.context.caller.spec, context.coordinator).await
    }

    async fn run(&self, _context: ActionContext<'_>) -> Self::Outcome {
        let input = Input::new(self.tool, &self.call.input);
        self.tool.run(&input, self.context).await
    }

    fn report(&self, outcome: &Self::Outcome, _context: ActionContext<'_>) -> Result<(), Cause> {
        end_call(self.call, outcome, self.context, self.transcript)
    }
}

/// The transcript comes first, so that the journal never tells of a result that could be lost.
fn end_call(
    call: &ToolCall,
    result: &Result<Output, String>,
    context: &CallContext,
    transcript: &dyn Transcript,
) -> Result<(), Cause> {
    let id = call.id.clone();
    let record = match result {
        Ok(output) => Record::ToolResult {
            id,
            content: without_secrets(output.content.clone()),
            is_error: false,
            mail: output.mail.clone(),
            file: output.file.clone(),
        },
        Err(error) => Record::ToolResult {
            id,
            content: without_secrets(error.as_str().into()),
            is_error: true,
            mail: None,
            file: None,
        },
    };
    transcript.append(record)?;

    let outcome = match result {
        Ok(_) => ToolOutcome::Succeeded,
        Err(_) => ToolOutcome::Failed,
    };
    debug!(key = context.key, ?outcome, "a tool call has ended");
    let id = context.key.clone();
    context
        .coordinator
        .report(Report::ToolEnded { id, outcome });
    Ok(())
}

/// A command's output is masked already, but a file or a server may hold a secret too.
fn without_secrets(mut content: Content) -> Content {
    content.change_texts(|text| Secrets::own().mask(text).into_owned());
    content
}
