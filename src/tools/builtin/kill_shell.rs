//! `KillShell`: ends a background command. It is `TaskStop` for agents that direct no others.

use super::bash;
use super::task_stop::{self, Args};
use crate::protocol::AgentProfile;
use crate::tools::{CallContext, Caller, Effect, Field, Input, Tool, ToolFuture};

pub struct KillShell;

impl Tool for KillShell {
    fn name(&self) -> &str {
        "KillShell"
    }

    fn is_offered_to(&self, caller: &Caller) -> bool {
        caller.does_work()
    }

    fn is_granted_by(&self, profile: &AgentProfile) -> bool {
        bash::grants_companion(profile, self)
    }

    fn description(&self, _caller: &Caller) -> String {
        "End a command that you started in the background.".into()
    }

    fn fields(&self) -> Vec<Field> {
        vec![Field::string("task_id")]
    }

    fn effect(&self, _input: &Input) -> Effect {
        Effect::HARMLESS
    }

    fn run<'a>(&'a self, input: &'a Input, context: &'a CallContext) -> ToolFuture<'a> {
        Box::pin(async move {
            let Args { task_id } = input.parse()?;
            if bash::background_command(&task_id).is_none() {
                return Err(format!("{task_id} is not the id of a background command."));
            }
            task_stop::stop(task_id, context).await
        })
    }
}
