//! Running the tool calls of one reply.

use std::path::PathBuf;

use futures_util::future::try_join_all;
use indexmap::IndexMap;

use super::history::OpenCall;
use super::kit::Kit;
use super::{Agent, Host, prompts, room_for_one_turn};
use crate::protocol::{Cause, Record, ToolCall, ToolUse};
use crate::tools::{self, CallContext, Input, MAX_OUTPUT, OutputLimits, Transcript};
use crate::workspace::resolve;

/// Calls in one lane run in order; lanes run side by side.
#[derive(PartialEq, Eq, Hash)]
enum Lane {
    File(PathBuf),
    Own(usize),
}

impl<H: Host> Agent<H> {
    pub(super) async fn run_tools(&self, kit: &Kit) -> Result<(), Cause> {
        let calls = self.history.borrow().calls.clone();
        let room = (room_for_one_turn(&kit.assignment) / calls.len()).clamp(200, MAX_OUTPUT);
        let is_alone = calls.len() == 1;
        let mut lanes: IndexMap<Lane, Vec<(usize, OpenCall)>> = IndexMap::new();
        for (index, open) in calls
            .into_iter()
            .enumerate()
            .filter(|(_, open)| open.result.is_none())
        {
            let file = kit
                .tools
                .find(&open.call.name)
                .filter(|_| !is_alone)
                .and_then(|tool| {
                    let effect = tool.effect(&Input::new(tool, &open.call.input));
                    Some(resolve(kit.access.folder(), effect.file()?))
                });
            lanes
                .entry(file.map_or(Lane::Own(index), Lane::File))
                .or_default()
                .push((index, open));
        }
        let run_lane = async |lane: Vec<(usize, OpenCall)>| {
            for (index, OpenCall { call, started, .. }) in lane {
                self.run_call(kit, index, &call, started, room).await?;
            }
            Ok(())
        };
        try_join_all(lanes.into_values().map(run_lane))
            .await
            .map(drop)
    }

    async fn run_call(
        &self,
        kit: &Kit,
        index: usize,
        call: &ToolCall,
        started: bool,
        room: usize,
    ) -> Result<(), Cause> {
        let position = self.history.borrow().calls_position;
        let key = ToolUse::key(kit.assignment.task, position, index);
        let caller = self.caller(kit);
        let context = CallContext {
            caller,
            coordinator: &self.host,
            shell: &self.shell,
            limits: OutputLimits {
                max_bytes: room,
                spill_path: kit.access.team.log(&format!("{key}.out")),
            },
            key,
            position,
            is_fork: self.history.borrow().is_fork,
        };
        if started {
            return tools::fail_call(call, prompts::INTERRUPTED.into(), &context, self);
        }
        let found = kit.tools.find(&call.name);
        let Some(tool) = found.filter(|tool| self.history.borrow().was_offered(tool.name())) else {
            let explanation = kit.tools.explain_missing(&call.name, &caller);
            return tools::fail_call(call, explanation, &context, self);
        };
        tools::run_call(tool, call, &context, self).await
    }
}

impl<H: Host> Transcript for Agent<H> {
    fn append(&self, record: Record) -> Result<(), Cause> {
        self.record(record)
    }
}
