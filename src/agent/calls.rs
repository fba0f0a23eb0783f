//! Running the tool calls of one reply.
//!
//! Calls run side by side, except that those about one file keep their order. Each goes through
//! `tools::run_call`, which judges it and records its result.

use std::path::PathBuf;

use futures_util::future::try_join_all;
use indexmap::IndexMap;
use tracing::debug;

use super::history::OpenToolCall;
use super::{Agent, Host, TaskRun, prompts};
use crate::protocol::{Cause, Report, TaskId, ToolCall, ToolUse};
use crate::tools::{self, CallContext, Input, MAX_OUTPUT, OutputLimits};
use crate::workspace::resolve;

/// How much of its output each call may show, however many calls share the turn.
const MIN_OUTPUT_BYTES: usize = 200;

/// Calls in one sequence run in order, and sequences run side by side.
#[derive(PartialEq, Eq, Hash)]
enum CallSequence {
    /// The calls that are about the file with this real path.
    File(PathBuf),
    /// A sequence for only the call with this index.
    Own(usize),
}

impl<H: Host> Agent<H> {
    /// Reports the results that the task's latest calls have in the transcript.
    ///
    /// An earlier process may have died between recording a result and reporting it. The
    /// coordinator drops the reports that it has had.
    pub(super) fn repeat_tool_reports(&self, task: TaskId) {
        let history = self.history.borrow();
        if history.task != Some(task) {
            return;
        }
        for (index, outcome) in history.call_outcomes.iter().enumerate() {
            if let Some(outcome) = *outcome {
                let id = ToolUse::key(task, history.calls_position, index);
                self.host.report(Report::ToolEnded { id, outcome });
            }
        }
    }
}

impl<H: Host> TaskRun<'_, H> {
    /// Gives a result to each call of the latest reply that has none.
    pub(super) async fn run_tools(&self) -> Result<(), Cause> {
        let calls = self.history().calls.clone();
        let max_output = (self.max_turn_bytes() / calls.len()).clamp(MIN_OUTPUT_BYTES, MAX_OUTPUT);

        let sequences = self.sort_into_sequences(calls);
        let runs = sequences.into_values().map(async |sequence| {
            for open in sequence {
                self.run_call(&open, max_output).await?;
            }
            Ok::<(), Cause>(())
        });
        try_join_all(runs).await?;
        Ok(())
    }

    fn sort_into_sequences(
        &self,
        calls: Vec<OpenToolCall>,
    ) -> IndexMap<CallSequence, Vec<OpenToolCall>> {
        // A single call has no order to keep, which spares the look at the disk.
        let has_order = calls.len() > 1;
        let mut sequences: IndexMap<CallSequence, Vec<OpenToolCall>> = IndexMap::new();
        for open in calls {
            if open.result.is_some() {
                continue;
            }
            let mut sequence = CallSequence::Own(open.index);
            if has_order && let Some(file) = self.file_of(&open.call) {
                sequence = CallSequence::File(file);
            }
            sequences.entry(sequence).or_default().push(open);
        }
        sequences
    }

    /// The real path of the one file that a call is about, if there is one.
    fn file_of(&self, call: &ToolCall) -> Option<PathBuf> {
        let tool = self.tools.find(&call.name)?;
        let effect = tool.effect(&Input::new(tool, &call.input));
        Some(resolve(self.access.folder(), effect.file()?))
    }

    async fn run_call(&self, open: &OpenToolCall, max_output: usize) -> Result<(), Cause> {
        let call = &open.call;
        let context = self.call_context(open.index, max_output);
        if open.has_started {
            debug!(
                key = context.key,
                "a crash cut a call off; it is not repeated"
            );
            return tools::fail_call(call, prompts::INTERRUPTED.into(), &context, self.agent);
        }

        match self.tools.find(&call.name) {
            Some(tool) if self.history().was_offered(tool.name()) => {
                tools::run_call(tool, call, &context, self.agent).await
            }
            _ => {
                debug!(key = context.key, "a call names a tool that is not offered");
                let explanation = self.tools.explain_missing(&call.name, &context.caller);
                tools::fail_call(call, explanation, &context, self.agent)
            }
        }
    }

    fn call_context(&self, index: usize, max_output: usize) -> CallContext<'_> {
        let history = self.history();
        let key = ToolUse::key(self.assignment.task, history.calls_position, index);
        let limits = OutputLimits {
            max_bytes: max_output,
            spill_path: self.access.team.log(&format!("{key}.out")),
        };
        CallContext {
            caller: self.caller(),
            coordinator: &self.agent.host,
            shell: &self.agent.shell,
            limits,
            key,
            position: history.calls_position,
            is_fork: history.is_fork,
        }
    }
}
