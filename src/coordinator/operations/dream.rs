//! Distilling finished transcripts into the team's memory.

use anyhow::Result;

use super::OperationContext;
use crate::agent::MAX_MEMORY_BYTES;
use crate::config::NO_MODEL;
use crate::coordinator::{Snapshot, State};
use crate::protocol::{
    AgentSpec, Answer, Block, ModelName, Record, Refusal, Request, SpawnRequest, Status, TaskKind,
    text,
};
use crate::store::{self, TeamDir, TranscriptReader};

/// Less of a transcript than this teaches nothing.
const LEAST_SHARE: usize = 1000;

pub async fn start(model: Option<ModelName>, context: &OperationContext) -> Answer {
    let reader = model
        .as_ref()
        .or(context.settings.model.as_ref())
        .ok_or_else(|| Refusal::mistake(NO_MODEL))?;
    let context_window = context.catalog.context_window(reader);
    let spawn = SpawnRequest {
        prompt: prompt(&context.team, context_window).map_err(Refusal::failed)?,
        kind: Some(AgentSpec::DREAM.into()),
        description: Some("update the team's memory".into()),
        model,
        ..SpawnRequest::default()
    };
    context.link.ask(Request::Spawn(spawn.into())).await
}

fn prompt(team: &TeamDir, context_window: u64) -> Result<String> {
    let state = Snapshot::read(team)?.state;
    let memory = text::xml(&store::read_text(&team.memory(), 1 << 20)?.unwrap_or_default());
    let room = (context_window as usize * 2)
        .min(1 << 20)
        .saturating_sub(MAX_MEMORY_BYTES);
    let transcripts = transcripts(team, &state, room)?;
    Ok(format!(
        "<memory>\n{memory}\n</memory>\n\n{transcripts}Write the new memory, in at most {} words.",
        MAX_MEMORY_BYTES / 10
    ))
}

/// Those that have ended since the last dream, or all if none has; the latest, if there are too many.
fn transcripts(team: &TeamDir, state: &State, room: usize) -> Result<String> {
    let last_dream = state
        .tasks
        .values()
        .rposition(|task| task.spec.id.is(TaskKind::Dream) && task.status() == Status::Completed);
    let since =
        |first: usize| {
            let ended =
                state.tasks.values().skip(first).rev().filter(|task| {
                    task.notification().is_some() && !task.spec.id.is(TaskKind::Dream)
                });
            let agents = ended.map(|task| &task.spec.agent).filter(|name| {
                state.agents[*name].spec.job.is_none() && state.unfinished_task(name).is_none()
            });
            agents.collect::<indexmap::IndexSet<_>>()
        };
    let mut agents = Some(since(last_dream.unwrap_or(0)))
        .filter(|agents| !agents.is_empty())
        .unwrap_or_else(|| since(0));
    agents.truncate(room / LEAST_SHARE);
    let mut all = String::new();
    for agent in agents.iter().rev() {
        let mut lines = Vec::new();
        TranscriptReader::new(team, agent).read(|record: Record| match record {
            Record::User { content, .. } => {
                lines.push(format!("[told] {}", text::preview(&content.text(), 2000)))
            }
            Record::ToolResult {
                content, is_error, ..
            } => lines.push(format!(
                "[{}] {}",
                if is_error { "error" } else { "result" },
                text::preview(&content.text(), 300)
            )),
            Record::Assistant(reply) => {
                lines.extend(
                    Some(Block::text_of(&reply.blocks))
                        .filter(|said| !said.is_empty())
                        .map(|said| format!("[said] {said}")),
                );
                lines.extend(
                    Block::calls_of(&reply.blocks)
                        .map(|call| format!("[call] {}", call.headline())),
                );
            }
            _ => {}
        })?;
        let words = text::xml(&lines.join("\n"));
        all += &format!(
            "<transcript of=\"{agent}\">\n{}\n</transcript>\n\n",
            text::keep_ends(&words, room / agents.len() - 150, "shortened")
        );
    }
    Ok(all)
}
