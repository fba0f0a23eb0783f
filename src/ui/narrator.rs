//! A line for each thing that happens in a team.

use std::collections::HashSet;

use super::figures;
use crate::coordinator::State;
use crate::protocol::{Entry, Event, Millis, Name, text};

/// A rate limit meets every agent at once, and is worth one line.
const BETWEEN_RETRY_LINES: Millis = 5000;
const TOOLS_SHOWN: usize = 8;

pub struct Narrator {
    team: Name,
    began: Option<Millis>,
    restarting: HashSet<Name>,
    warned: HashSet<String>,
    last_retry_line: Millis,
}

impl Narrator {
    pub fn new(team: &Name) -> Self {
        Self {
            team: team.clone(),
            began: None,
            restarting: HashSet::new(),
            warned: HashSet::new(),
            last_retry_line: 0,
        }
    }

    /// The entry must be part of the state.
    pub fn lines(&mut self, entry: &Entry, state: &State) -> Vec<String> {
        let elapsed = entry.at.saturating_sub(*self.began.get_or_insert(entry.at));
        if let Event::Warning { text } = &entry.event {
            return Vec::from_iter(
                self.warned
                    .insert(text.clone())
                    .then(|| format!("swarm: warning: {text}")),
            );
        }
        let Some((agent, lines)) = self.describe(entry, state) else {
            return Vec::new();
        };
        let start = format!(
            "{:>6}  {}",
            figures::span(elapsed),
            figures::padded(agent.as_str(), 12)
        );
        lines
            .iter()
            .map(|line| format!("{start}  {line}"))
            .collect()
    }

    /// Only for what is not going to plan.
    pub fn trouble(&mut self, entry: &Entry, state: &State) -> Vec<String> {
        let is_trouble = match &entry.event {
            Event::TaskEnded { notification } => notification.reason.is_some(),
            Event::WorkerStarted { agent, .. } => self.restarting.contains(agent),
            Event::TaskStarted { .. } | Event::CallAnswered { .. } | Event::MailArrived { .. } => {
                false
            }
            _ => true,
        };
        if is_trouble {
            self.lines(entry, state)
        } else {
            Vec::new()
        }
    }

    fn describe(
        &mut self,
        Entry { at, event, .. }: &Entry,
        state: &State,
    ) -> Option<(Name, Vec<String>)> {
        let started = |agent: &Name| {
            let (task, agent) = (
                &state.unfinished_task(agent)?.spec,
                state.agents.get(agent)?,
            );
            Some(format!(
                "started {} ({}): {}",
                task.id,
                agent.pid.and(agent.location())?,
                task.description
            ))
        };
        let (agent, line) = match event {
            Event::WorkerStarted { agent, .. } if self.restarting.remove(agent) => (
                agent,
                format!("restarted ({})", state.agents.get(agent)?.location()?),
            ),
            Event::WorkerStarted { agent, .. } => (agent, started(agent)?),
            Event::TaskStarted { task } => state
                .tasks
                .get(task)
                .and_then(|task| Some((&task.spec.agent, started(&task.spec.agent)?)))?,
            Event::WorkerExited {
                agent,
                death: Some(exit),
                restart,
            } => {
                self.restarting.extend(restart.then(|| agent.clone()));
                (agent, exit.to_string())
            }
            Event::CallAnswered { agent, tools, .. } => {
                let more = tools
                    .len()
                    .checked_sub(TOOLS_SHOWN + 1)
                    .map(|more| format!("and {} more", text::count(more as u64 + 1, "call")));
                return Some((
                    agent.clone(),
                    tools
                        .iter()
                        .take(TOOLS_SHOWN)
                        .cloned()
                        .chain(more)
                        .collect(),
                ));
            }
            Event::CallFailed {
                agent,
                error,
                retry_in_ms: Some(wait),
                ..
            } if *at >= self.last_retry_line + BETWEEN_RETRY_LINES => {
                self.last_retry_line = *at;
                (
                    agent,
                    format!("{error}; trying again in {}", figures::span(*wait)),
                )
            }
            Event::MailArrived {
                from, to, preview, ..
            } => (
                to,
                format!(
                    "mail from {}: {}",
                    text::preview(from, 64),
                    text::preview(preview, 80)
                ),
            ),
            Event::TaskEnded { notification } => {
                let task = state.tasks.get(&notification.task_id)?;
                let (time, spend) = (
                    figures::span(notification.duration_ms),
                    figures::spend(task.tally.spent.tokens, task.tally.cost()),
                );
                let cause = notification
                    .reason
                    .map(|_| format!(": {}", notification.summary))
                    .unwrap_or_default();
                let branch = notification
                    .changes
                    .as_ref()
                    .map(|changes| format!("; its changes are on {}", changes.branch));
                (
                    &task.spec.agent,
                    format!(
                        "{} ({time}, {spend}){cause}{}",
                        notification.status,
                        branch.unwrap_or_default()
                    ),
                )
            }
            Event::Asked { question } => {
                // All of it, indented, so that nothing is approved unseen and no line can pose as ours.
                let (what, team, id) = (
                    question.what.replace('\n', "\n    | "),
                    &self.team,
                    &question.id,
                );
                let how = format!("waits for `swarm approve --team {team} {id}`, or `deny`");
                return Some((
                    question.agent.clone(),
                    vec![format!("asks to run: {what}"), how],
                ));
            }
            Event::Bridged { from, to, text, .. } => {
                return Some((
                    Name::nearest(from, "someone"),
                    vec![format!("to bridge:{to}: {}", text::preview(text, 200))],
                ));
            }
            Event::BoardChanged { item, .. } => {
                let line = format!(
                    "board: item {} is {}: {}",
                    item.id,
                    item.status,
                    text::preview(&item.subject, 80)
                );
                return Some((
                    item.owner
                        .clone()
                        .unwrap_or_else(|| Name::nearest("board", "")),
                    vec![line],
                ));
            }
            _ => return None,
        };
        Some((agent.clone(), vec![line]))
    }
}
