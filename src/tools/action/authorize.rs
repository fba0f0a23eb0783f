//! Judging an action: by the rules, and then by asking the user.

use tracing::debug;

use super::{ActionContext, ActionError, Authorization, Intent};
use crate::protocol::{Permission, Request};
use crate::tools::Approval;
use crate::tools::rules::{Rules, is_approved_in_advance};
use crate::workspace::{Access, Shell};

/// Applies the rules and then asks the user, as far as neither has happened yet.
pub(super) async fn authorize(
    intent: &Intent<'_>,
    authorization: Authorization<'_>,
    context: ActionContext<'_>,
) -> Result<(), ActionError> {
    match authorization {
        Authorization::Unjudged { allow, key } => {
            let deny = &context.access.policy.deny;
            Rules { deny, allow }
                .vet(intent.tool, &intent.effect.subjects, context.access)
                .map_err(ActionError::Forbidden)?;
            ask_for_approval(intent, key, context).await
        }
        Authorization::Vetted { key } => ask_for_approval(intent, key, context).await,
        Authorization::Approved | Authorization::User => Ok(()),
    }
}

/// Waits for the user's yes, if the permission mode and the action's effect call for one.
async fn ask_for_approval(
    intent: &Intent<'_>,
    key: &str,
    context: ActionContext<'_>,
) -> Result<(), ActionError> {
    let tool = intent.tool.name();
    let approval = &intent.effect.approval;
    let leaves_sandbox = matches!(approval, Approval::ToLeaveSandbox { .. });
    let must_ask = match context.access.policy.permission {
        Permission::Readonly if leaves_sandbox => {
            let refusal = "You are read-only, so no command of yours can leave the sandbox.";
            return Err(ActionError::Forbidden(refusal.into()));
        }
        Permission::Readonly | Permission::Full => false,
        Permission::Workspace => leaves_sandbox,
        Permission::Ask => !is_answered_by_rules(intent, context.access),
    };
    if !must_ask {
        return Ok(());
    }
    let Some(what) = approval.question(tool, &intent.input) else {
        return Ok(());
    };

    debug!(tool, key, "an action waits for approval");
    let question = Request::Permit {
        id: key.to_owned(),
        what,
        leaves_sandbox,
    };
    match context.coordinator.ask(question).await {
        Ok(_) => Ok(()),
        Err(refusal) => Err(ActionError::NotApproved(refusal)),
    }
}

/// No allow rule answers for a command that would run without the sandbox.
fn is_answered_by_rules(intent: &Intent<'_>, access: &Access) -> bool {
    let is_confined = match intent.effect.approval {
        Approval::ToLeaveSandbox { .. } => false,
        Approval::OfCommand(_) => Shell::has_sandbox(),
        Approval::NotNeeded | Approval::OfInput => true,
    };
    is_confined && is_approved_in_advance(intent.tool, &intent.effect.subjects, access)
}
