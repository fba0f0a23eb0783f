//! Running the tool calls of one reply.

use std::path::PathBuf;

use futures_util::future::try_join_all;
use indexmap::IndexMap;

use super::history::OpenCall;
use super::{Agent, Host, prompts, room_for_one_turn};
use crate::protocol::{Assignment, Ending, Record, text};
use crate::store::TeamDir;
use crate::tools::{Context, MAX_OUTPUT, Output, Place, Tool};

/// Calls in one lane run in order; lanes run side by side.
#[derive(PartialEq, Eq, Hash)]
enum Lane {
    File(PathBuf),
    Own(usize),
}

impl<H: Host> Agent<H> {
    pub(super) async fn run_tools(&self, assignment: &Assignment) -> Result<(), Ending> {
        let calls = self.history.borrow().calls.clone();
        let room = (room_for_one_turn(assignment) / calls.len()).clamp(200, MAX_OUTPUT);
        let mut lanes: IndexMap<Lane, Vec<(usize, OpenCall)>> = IndexMap::new();
        for (index, open) in calls.into_iter().enumerate().filter(|(_, open)| open.result.is_none()) {
            let file = Tool::named(&open.call.name).and_then(|tool| tool.file_of(&open.call, &self.setup.workspace));
            lanes.entry(file.map_or(Lane::Own(index), Lane::File)).or_default().push((index, open));
        }
        let run_lane = async |lane: Vec<(usize, OpenCall)>| {
            for (index, open) in lane {
                self.run_call(assignment, index, open, room).await?;
            }
            Ok(())
        };
        try_join_all(lanes.into_values().map(run_lane)).await.map(drop)
    }

    async fn run_call(&self, assignment: &Assignment, index: usize, open: OpenCall, room: usize) -> Result<(), Ending> {
        let OpenCall { call, started, .. } = open;
        let outcome = match self.permitted(&call.name) {
            _ if started => Err(prompts::INTERRUPTED.to_owned()),
            Err(refusal) => Err(refusal),
            Ok(tool) => {
                if !tool.is_repeatable() {
                    self.record(Record::ToolStarted { id: call.id.clone() })?;
                }
                let position = self.history.borrow().calls_position;
                let key = format!("{}-{position}-{index}", assignment.task);
                let spill =
                    TeamDir::new(self.setup.team.clone(), self.setup.team_dir.clone()).log(&format!("{key}.out"));
                let place = Place { workspace: self.setup.workspace.clone(), spill, room };
                let context = Context {
                    team: &self.host,
                    shell: &self.shell,
                    delegation: &self.delegation(),
                    place,
                    key,
                    position,
                };
                // Boxed, so that a thousand waiting calls do not each carry the largest tool's state.
                Box::pin(tool.run(&call.input, context)).await
            }
        };
        let is_error = outcome.is_err();
        let Output { text, mail } = outcome.unwrap_or_else(Output::from);
        self.record(Record::ToolResult { id: call.id, text, is_error, mail })
    }

    /// A tool must both have been offered and be allowed now.
    fn permitted(&self, name: &str) -> Result<Tool, String> {
        let mut tools = self.tools();
        tools.retain(|tool| self.history.borrow().conversation.tools.iter().any(|offered| offered.name == tool.name()));
        Tool::named(name).filter(|tool| tools.contains(tool)).ok_or_else(|| {
            let advice = match Tool::named(name) {
                Some(Tool::Agent) => " You cannot start agents from here: do the work yourself.",
                _ if tools.contains(&Tool::Agent) && !tools.contains(&Tool::Read) => " Have an agent do it.",
                _ => "",
            };
            let names = text::list(tools.iter().map(|tool| tool.name()));
            format!("You have no tool named {}. Yours are: {names}.{advice}", text::preview(name, 80))
        })
    }
}
