//! `swarm dream`.

use anyhow::Result;

use super::Code;
use super::args::Hosting;
use super::plans::TargetTeam;
use crate::agent::MAX_MEMORY_BYTES;
use crate::client::Team;
use crate::coordinator::State;
use crate::protocol::{AgentSpec, Block, Record, SpawnRequest, Status, TaskKind, text};
use crate::store::{self, Reader, TeamDir};
use crate::ui::{self, Progress};

/// Less of a transcript than this teaches nothing.
const LEAST_SHARE: usize = 1000;

pub fn dream(team: &Team, hosting: &Hosting) -> Result<Code> {
    let state = team.snapshot()?.state;
    let mut target = TargetTeam::find(team, hosting)?;
    target.check_agent(None, None, None)?;
    let memory = store::read_text(&team.dir.memory(), 1 << 20)?.unwrap_or_default();
    let room = (target.context_window() as usize * 2)
        .min(1 << 20)
        .saturating_sub(MAX_MEMORY_BYTES);
    let (memory, transcripts) = (text::xml(&memory), transcripts(&team.dir, &state, room)?);
    let prompt = format!(
        "<memory>\n{memory}\n</memory>\n\n{transcripts}Write the new memory, in at most {} words.",
        MAX_MEMORY_BYTES / 10
    );
    let (kind, description) = (
        Some(AgentSpec::DREAM.into()),
        Some("update the team's memory".into()),
    );
    let spawn = SpawnRequest {
        prompt,
        kind,
        description,
        model: target.model.clone(),
        ..SpawnRequest::default()
    };
    let mut progress = Progress::start(team.name())?;
    let (_, ended) = target.see_through(spawn, |entry, state, _| progress.show(entry, state))?;
    drop(progress);
    ended.map_or_else(Ok, |ended| {
        ui::print(&ended.to_string())
            .map(|()| Code::of(&ended))
            .map_err(Into::into)
    })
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
        Reader::new(team.transcript(agent)).read(|record: Record| match record {
            Record::User { text, .. } => {
                lines.push(format!("[told] {}", text::preview(&text, 2000)))
            }
            Record::ToolResult { text, is_error, .. } => lines.push(format!(
                "[{}] {}",
                if is_error { "error" } else { "result" },
                text::preview(&text, 300)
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
