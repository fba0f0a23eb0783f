//! A model's call of a tool, as an action.

use std::borrow::Cow;
use std::time::{Duration, Instant};

use serde_json::Value;
use tracing::debug;

use super::{
    Action, ActionContext, ActionError, Authorization, Intent, Transcript, make_durable, perform,
};
use crate::os::stack::boxed;
use crate::protocol::{Cause, Content, HookEvent, Record, Report, ToolCall, ToolOutcome, markup};
use crate::tools::hooks::{Decision, Occurrence, Verdict};
use crate::tools::{CallContext, Input, Output, Subject, Tool};
use crate::workspace::Secrets;

/// The result of a call that is not run since the task has been ended, by a hook or by its model.
pub const HALTED: &str = "Not run: your task was ended before this call.";

/// How much of a change the transcript keeps for people to see.
const MAX_KEPT_EDIT_BYTES: usize = 32_000;

/// Judges and runs a call, and puts its result in the transcript.
///
/// A call that is refused or fails has a result too. The error means that the task cannot go on.
pub async fn run_call(
    tool: &dyn Tool,
    call: &ToolCall,
    context: &CallContext<'_>,
    transcript: &dyn Transcript,
) -> Result<(), Cause> {
    let mut verdict = Verdict::default();
    if context.hooks.has_any_for(HookEvent::PreToolUse) {
        // The future is boxed, so that an agent without hooks does not carry its state.
        verdict = boxed(|| ask_hooks_before(tool, call, context)).await;
    }
    if let Some(reason) = verdict.halt.clone() {
        halt(Cause::StoppedByHook { reason }, transcript)?;
        return fail_call(call, HALTED.into(), context, transcript);
    }
    if let Some(objection) = verdict.objection() {
        let refusal = format!("A hook blocks this call: {objection}");
        return fail_call(call, refusal, context, transcript);
    }

    let action = CallAction {
        tool,
        call,
        verdict: &verdict,
        context,
        transcript,
    };
    let authorization = Authorization::Unjudged {
        allow: context.caller.spec.profile.tools.as_deref().unwrap_or(&[]),
        skills: &context.caller.terms_of(&context.skills_in_use),
        hooks: &verdict,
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

/// Runs the `PreToolUse` hooks. Nothing records their verdict, so after a crash they run again.
async fn ask_hooks_before(tool: &dyn Tool, call: &ToolCall, context: &CallContext<'_>) -> Verdict {
    let intent = Intent::new(tool, Cow::Borrowed(&call.input));
    let mut verdict = intent
        .ask_hooks(&call.id, context.hooks, context.hook_site())
        .await;

    // A check is a command that the model has written, and must not be a way past their guards.
    for subject in &intent.effect.subjects {
        if let Subject::Check(command) = subject {
            let check = Intent::of_command(command);
            let mut about_check = check
                .ask_hooks(&call.id, context.hooks, context.hook_site())
                .await;
            // What a hook says of the check can neither rewrite nor approve the call as a whole.
            about_check.new_input = None;
            if about_check.decision == Some(Decision::Allow) {
                about_check.decision = None;
            }
            verdict = verdict.and(about_check);
        }
    }
    verdict
}

fn halt(cause: Cause, transcript: &dyn Transcript) -> Result<(), Cause> {
    transcript.append(Record::Halted {
        cause,
        mail: Vec::new(),
    })
}

/// Adds what hooks have to tell the model to a call's result.
fn with_notes(result: Result<Output, String>, notes: &[String]) -> Result<Output, String> {
    if notes.is_empty() {
        return result;
    }
    let notes = markup::reminder(&format!(
        "From a hook: {}",
        markup::inert(&notes.join("\n"))
    ));
    match result {
        Ok(output) => Ok(Output {
            content: Content::join([output.content, notes.into()]),
            ..output
        }),
        Err(error) => Err(format!("{error}\n\n{notes}")),
    }
}

/// What came of a call that has run.
struct CallOutcome {
    result: Result<Output, String>,
    /// Why the task must end, if the tool or a `PostToolUse` hook says so.
    halt: Option<Cause>,
}

struct CallAction<'a> {
    tool: &'a dyn Tool,
    call: &'a ToolCall,
    /// What the `PreToolUse` hooks have said.
    verdict: &'a Verdict,
    context: &'a CallContext<'a>,
    transcript: &'a dyn Transcript,
}

impl Action for CallAction<'_> {
    type Outcome = CallOutcome;

    fn intent(&self) -> Intent<'_> {
        Intent::new(self.tool, Cow::Borrowed(self.input()))
    }

    /// The journal needs no report of the start, since it got the call with the model's reply.
    async fn record_start(&self, context: ActionContext<'_>) -> Result<(), Cause> {
        let id = self.call.id.clone();
        self.transcript.append(Record::ToolStarted { id })?;
        make_durable(self.context.caller.spec, context.coordinator).await
    }

    async fn run(&self, _context: ActionContext<'_>) -> CallOutcome {
        let started = Instant::now();
        let input = Input::new(self.tool, self.input());
        let edit = self.tool.preview(&input, self.context.caller.access);
        let edit = edit.map(|edit| Box::new(edit.shortened(MAX_KEPT_EDIT_BYTES)));
        let result = self.tool.run(&input, self.context).await;
        let mut result = result.map(|output| Output { edit, ..output });

        let mut after = Verdict::default();
        if let Ok(output) = &mut result
            && self.context.hooks.has_any_for(HookEvent::PostToolUse)
        {
            after = boxed(|| self.ask_hooks_after(output, started.elapsed())).await;
            if let Some(text) = &after.new_output {
                output.content = self.context.fit(text, "(no output)").into();
            }
        }

        let mut notes = self.verdict.context.clone();
        notes.extend(after.objection());
        notes.extend(after.context);
        let halt = match &mut result {
            Ok(output) if output.halt.is_some() => output.halt.take(),
            _ => after.halt.map(|reason| Cause::StoppedByHook { reason }),
        };
        CallOutcome {
            result: with_notes(result, &notes),
            halt,
        }
    }

    fn report(&self, outcome: &CallOutcome, _context: ActionContext<'_>) -> Result<(), Cause> {
        if let Some(cause) = &outcome.halt {
            halt(cause.clone(), self.transcript)?;
        }
        end_call(self.call, &outcome.result, self.context, self.transcript)
    }
}

impl CallAction<'_> {
    /// The input that the call is judged on and runs with.
    fn input(&self) -> &Value {
        self.verdict.new_input.as_ref().unwrap_or(&self.call.input)
    }

    async fn ask_hooks_after(&self, output: &Output, duration: Duration) -> Verdict {
        let intent = self.intent();
        let input = intent.read_input();
        let call = intent.as_call(&input, self.context.caller.access);
        let occurrence =
            Occurrence::after_call(call, &self.call.id, &output.content.text(), duration);
        self.context
            .hooks
            .fire(occurrence, self.context.hook_site())
            .await
    }
}

/// The transcript comes first, so that the journal never tells of a result that could be lost.
fn end_call(
    call: &ToolCall,
    result: &Result<Output, String>,
    context: &CallContext,
    transcript: &dyn Transcript,
) -> Result<(), Cause> {
    if let Ok(Output {
        skill: Some(used), ..
    }) = result
    {
        transcript.append(used.record())?;
    }
    let id = call.id.clone();
    let record = match result {
        Ok(output) => Record::ToolResult {
            id,
            content: without_secrets(output.content.clone()),
            is_error: false,
            mail: output.mail.clone(),
            file: output.file.clone(),
            edit: output.edit.clone(),
        },
        Err(error) => Record::ToolResult {
            id,
            content: without_secrets(error.as_str().into()),
            is_error: true,
            mail: None,
            file: None,
            edit: None,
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
