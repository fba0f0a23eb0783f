//! Running the tool calls of one reply.

use std::path::PathBuf;

use futures_util::future::try_join_all;
use indexmap::IndexMap;

use super::history::OpenCall;
use super::kit::Kit;
use super::{Agent, Host, prompts, room_for_one_turn};
use crate::protocol::{
    Cause, McpTool, Record, Report, Request, Tool, ToolCall, ToolOutcome, ToolUse, text,
};
use crate::tools::{Context, MAX_OUTPUT, Outcome, Output, Place, mcp, rules};

/// Calls in one lane run in order; lanes run side by side.
#[derive(PartialEq, Eq, Hash)]
enum Lane {
    File(PathBuf),
    Own(usize),
}

enum Callee<'a> {
    BuiltIn(Tool),
    Mcp(&'a McpTool),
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
            let file = Tool::named(&open.call.name)
                .filter(|_| !is_alone)
                .and_then(|tool| tool.file_of(&open.call, kit.access.folder()));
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
                let Output { text, mail } = outcome.unwrap_or_else(Output::from);
                let position = self.history.borrow().calls_position;
                self.record(Record::ToolResult {
                    id: call.id,
                    content: text.into(),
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
    ) -> Result<Outcome<Output>, Cause> {
        let position = self.history.borrow().calls_position;
        let key = ToolUse::key(kit.assignment.task, position, index);
        let callee = match self.clear(kit, call, &key).await {
            Ok(callee) => callee,
            Err(refusal) => return Ok(Err(refusal)),
        };
        let is_repeatable = match callee {
            Callee::BuiltIn(tool) => tool.is_repeatable(&call.input),
            Callee::Mcp(tool) => tool.read_only,
        };
        if !is_repeatable {
            self.record(Record::ToolStarted {
                id: call.id.clone(),
            })?;
            super::make_durable(&self.spec, &self.host).await;
        }
        let place = Place {
            access: kit.access.clone(),
            spill: kit.access.team.log(&format!("{key}.out")),
            room,
        };
        let (team, setup, shell, delegation) =
            (&self.host, &self.setup, &self.shell, &self.delegation());
        let context = Context {
            team,
            setup,
            shell,
            delegation,
            place,
            key,
            position,
        };
        // Boxed, so that calls that wait in a lane do not each carry a tool's state.
        Ok(match callee {
            Callee::BuiltIn(tool) => Box::pin(tool.run(&call.input, context)).await,
            Callee::Mcp(tool) => Box::pin(mcp::run(
                tool.spec.name.clone(),
                call.input.clone(),
                &context,
            ))
            .await
            .map(Output::from),
        })
    }

    /// A tool must have been offered and be allowed now, and the call must pass the rules and, if need be, the user.
    async fn clear<'a>(&self, kit: &'a Kit, call: &ToolCall, key: &str) -> Outcome<Callee<'a>> {
        let was_offered = |name: &str| self.history.borrow().was_offered(name);
        let built_in = Tool::named(&call.name)
            .filter(|tool| kit.tools.contains(tool) && was_offered(tool.name()));
        let of_server = kit
            .mcp
            .iter()
            .find(|tool| tool.spec.name == call.name && was_offered(&call.name));
        let (callee, question) = match (built_in, of_server) {
            (Some(tool), _) => {
                rules::vet(
                    tool,
                    &call.input,
                    &kit.access.policy,
                    self.spec.profile.tools.as_deref(),
                )?;
                rules::vet_path(
                    tool,
                    &call.input,
                    &kit.access,
                    self.spec.profile.tools.as_deref(),
                )?;
                (
                    Callee::BuiltIn(tool),
                    rules::question(tool.name(), &call.input, &kit.access.policy, false),
                )
            }
            (_, Some(tool)) => (
                Callee::Mcp(tool),
                rules::question(&call.name, &call.input, &kit.access.policy, !tool.read_only),
            ),
            _ => return Err(no_such_tool(&call.name, kit)),
        };
        if let Some(what) = question {
            self.host
                .ask(Request::Permit {
                    id: key.to_owned(),
                    what,
                })
                .await
                .map_err(|refusal| format!("Not run: {refusal}."))?;
        }
        Ok(callee)
    }
}

fn no_such_tool(name: &str, kit: &Kit) -> String {
    let advice = match Tool::named(name) {
        Some(Tool::Agent) => " You cannot start agents from here: do the work yourself.",
        Some(Tool::WebFetch) if !kit.access.policy.allow_network => {
            " It comes with --allow-network."
        }
        _ if kit.tools.contains(&Tool::Agent) && !kit.tools.contains(&Tool::Read) => {
            " Have an agent do it."
        }
        _ => "",
    };
    let names = kit
        .tools
        .iter()
        .map(|tool| tool.name())
        .chain(kit.mcp.iter().map(|tool| &*tool.spec.name));
    format!(
        "You have no tool named {}. Yours are: {}.{advice}",
        text::preview(name, 80),
        text::list(names.filter(|own| *own != name))
    )
}
