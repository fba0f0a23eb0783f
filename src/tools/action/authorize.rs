//! Judging an action: by the rules, and then by asking the user.

use tracing::debug;

use super::{ActionContext, ActionError, Authorization, Intent};
use crate::protocol::{Grounds, Permission, Request};
use crate::tools::rules::Call;
use crate::tools::{Approval, Input};
use crate::workspace::Shell;

/// Applies the rules and then asks the user, as far as neither has happened yet.
pub(super) async fn authorize(
    intent: &Intent<'_>,
    authorization: Authorization<'_>,
    context: ActionContext<'_>,
) -> Result<(), ActionError> {
    let call = Call {
        tool: intent.tool,
        input: &Input::new(intent.tool, &intent.input),
        subjects: &intent.effect.subjects,
        access: context.access,
    };
    let key = match authorization {
        Authorization::Unjudged { allow, key } => {
            call.vet_against_deny(&context.access.policy.deny)
                .and_then(|()| call.vet_against_allow(allow))
                .map_err(ActionError::Forbidden)?;
            key
        }
        Authorization::Vetted { key } => key,
        Authorization::Approved | Authorization::User => return Ok(()),
    };

    let Some(grounds) = grounds_to_ask(call, &intent.effect.approval)? else {
        return Ok(());
    };
    let tool = intent.tool.name();
    debug!(tool, key, ?grounds, "an action waits for approval");
    let question = Request::Permit {
        id: key.to_owned(),
        what: intent.effect.approval.question(tool, &intent.input),
        grounds,
    };
    match context.coordinator.ask(question).await {
        Ok(_) => Ok(()),
        Err(refusal) => Err(ActionError::NotApproved(refusal)),
    }
}

/// Says why the call must wait for the user's yes, if it must.
fn grounds_to_ask(call: Call, approval: &Approval) -> Result<Option<Grounds>, ActionError> {
    let policy = &call.access.policy;
    if matches!(approval, Approval::ToLeaveSandbox { .. }) {
        match policy.permission {
            Permission::Readonly => {
                let refusal = "You are read-only, so no command of yours can leave the sandbox.";
                return Err(ActionError::Forbidden(refusal.into()));
            }
            Permission::Ask | Permission::Workspace => return Ok(Some(Grounds::LeavesSandbox)),
            Permission::Full => {}
        }
    }
    if let Some(rule) = call.first_match(&policy.ask) {
        return Ok(Some(Grounds::Rule(rule.clone())));
    }

    let is_asked_by_mode = policy.permission == Permission::Ask && *approval != Approval::NotNeeded;
    if !is_asked_by_mode {
        return Ok(None);
    }
    // Nothing answers in advance for a command that would run without the sandbox.
    let is_confined = !matches!(approval, Approval::OfCommand(_)) || Shell::has_sandbox();
    let is_approved = is_confined && call.is_approved_in_advance(&Vec::from_iter(&policy.allow));
    Ok((!is_approved).then_some(Grounds::Mode))
}
