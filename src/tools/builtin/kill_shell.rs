//! `KillShell`: ends a background command. It is `TaskStop` for agents that direct no others.

use super::bash::Bash;
use super::task_stop::{self, Args};
use crate::protocol::{Address, AgentProfile, Rule, TaskId, TaskKind};
use crate::tools::{
    Approval, CallContext, Caller, Effect, Field, Files, Input, Replay, Tool, ToolFuture,
};

pub struct KillShell;

impl Tool for KillShell {
    fn name(&self) -> &str {
        "KillShell"
    }

    fn is_offered_to(&self, caller: &Caller) -> bool {
        caller.does_work()
    }

    /// The tool comes with `Bash`, whose background commands it ends.
    fn is_granted_by(&self, profile: &AgentProfile) -> bool {
        let grants = |rule: &Rule| self.is_named_by(rule) || Bash.is_covered_by(rule);
        match &profile.tools {
            Some(allowed) => allowed.iter().any(grants),
            None => true,
        }
    }

    fn description(&self, _caller: &Caller) -> String {
        "End a command that you started in the background.".into()
    }

    fn fields(&self) -> Vec<Field> {
        vec![Field::string("task_id")]
    }

    fn effect(&self, _input: &Input) -> Effect {
        Effect {
            replay: Replay::Safe,
            approval: Approval::NotNeeded,
            reads: Files::None,
            writes: Files::None,
            subjects: Vec::new(),
        }
    }

    fn run<'a>(&'a self, input: &'a Input, context: &'a CallContext) -> ToolFuture<'a> {
        Box::pin(async move {
            let Args { task_id } = input.parse()?;
            if !is_background_command(&task_id) {
                return Err(format!("{task_id} is not the id of a background command."));
            }
            task_stop::stop(task_id, context).await
        })
    }
}

fn is_background_command(address: &Address) -> bool {
    let task = address.to_string().parse::<TaskId>();
    task.is_ok_and(|task| task.is(TaskKind::LocalBash))
}
