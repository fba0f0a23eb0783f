//! Running the tool calls of one reply.

use std::path::PathBuf;

use futures_util::future::try_join_all;
use indexmap::IndexMap;

use super::history::OpenCall;
use super::kit::Kit;
use super::{Agent, Host, prompts, room_for_one_turn};
use crate::protocol::{Cause, Permission, Record, Report, Request, ToolCall, ToolOutcome, ToolUse};
use crate::tools::rules::Rules;
use crate::tools::{CallContext, Input, MAX_OUTPUT, Output, OutputLimits, Replay};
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
                let outcome = if started {
                    Err(prompts::INTERRUPTED.into())
                } else {
                    self.run_call(kit, index, &call, room).await?
                };
                let is_error = outcome.is_err();
                let Output { content, mail } = outcome.unwrap_or_else(Output::from);
                let position = self.history.borrow().calls_position;
                self.record(Record::ToolResult {
                    id: call.id,
                    content,
                    is_error,
                    mail,
                })?;
                self.host.report(Report::ToolEnded {
                    id: ToolUse::key(kit.assignment.task, position, index),
                    outcome: if is_error {
                        ToolOutcome::Failed
                    } else {
                        ToolOutcome::Succeeded
                    },
                });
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
        room: usize,
    ) -> Result<Result<Output, String>, Cause> {
        let position = self.history.borrow().calls_position;
        let key = ToolUse::key(kit.assignment.task, position, index);
        let caller = self.caller(kit);
        let found = kit.tools.find(&call.name);
        let Some(tool) = found.filter(|tool| self.history.borrow().was_offered(tool.name())) else {
            return Ok(Err(kit.tools.explain_missing(&call.name, &caller)));
        };
        let input = Input::new(tool, &call.input);
        let effect = tool.effect(&input);
        let rules = Rules {
            deny: &kit.access.policy.deny,
            allow: self.spec.profile.tools.as_deref().unwrap_or_default(),
        };
        if let Err(refusal) = rules.vet(tool, &effect.subjects, &kit.access) {
            return Ok(Err(refusal));
        }
        if kit.access.policy.permission == Permission::Ask
            && let Some(what) = effect.approval.question(tool.name(), &call.input)
            && let Err(refusal) = self
                .host
                .ask(Request::Permit {
                    id: key.clone(),
                    what,
                })
                .await
        {
            return Ok(Err(format!("Not run: {refusal}.")));
        }
        if effect.replay == Replay::Never {
            self.record(Record::ToolStarted {
                id: call.id.clone(),
            })?;
            super::make_durable(&self.spec, &self.host).await;
        }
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
        Ok(tool.run(&input, &context).await)
    }
}
