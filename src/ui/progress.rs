//! A line on standard error for each thing that happens in a team.

use std::collections::HashSet;
use std::sync::mpsc::{self, Sender};
use std::thread::JoinHandle;

use super::figures;
use crate::coordinator::State;
use crate::protocol::{Entry, Event, Millis, Name, text};

/// A rate limit meets every agent at once, and is worth one line.
const BETWEEN_RETRY_LINES: Millis = 5000;
const TOOLS_SHOWN: usize = 8;

enum Line {
    Note(String),
    Result(String),
}

pub struct Progress {
    /// A reader that has stopped reading must not stop the team, so a thread does the writing.
    writer: Option<(Sender<Line>, JoinHandle<()>)>,
    began: Option<Millis>,
    restarting: HashSet<Name>,
    last_retry_line: Millis,
}

impl Progress {
    pub fn start() -> std::io::Result<Self> {
        let (lines, unwritten) = mpsc::channel();
        let thread = std::thread::Builder::new().name("progress".into()).spawn(move || {
            for line in unwritten {
                match line {
                    Line::Note(note) => super::note(&note),
                    Line::Result(result) => super::print(&result).unwrap_or_else(super::warn),
                }
            }
        })?;
        Ok(Self { writer: Some((lines, thread)), began: None, restarting: HashSet::new(), last_retry_line: 0 })
    }

    pub fn note(&self, note: String) {
        self.write(Line::Note(note));
    }

    /// To standard output, in order with the progress lines.
    pub fn result(&self, result: String) {
        self.write(Line::Result(result));
    }

    fn write(&self, line: Line) {
        let _ = self.writer.as_ref().map(|(lines, _)| lines.send(line));
    }

    pub fn show(&mut self, entry: &Entry, state: &State) {
        let elapsed = entry.at.saturating_sub(*self.began.get_or_insert(entry.at));
        if let Event::Warning { text } = &entry.event {
            self.note(format!("swarm: warning: {text}"));
        } else if let Some((agent, lines)) = self.describe(entry, state) {
            let start = format!("{:>6}  {}", figures::span(elapsed), figures::padded(agent.as_str(), 12));
            lines.iter().for_each(|line| self.note(format!("{start}  {line}")));
        }
    }

    fn describe(&mut self, Entry { at, event }: &Entry, state: &State) -> Option<(Name, Vec<String>)> {
        let started = |agent: &Name| {
            let (task, pid) = (&state.unfinished_task(agent)?.spec, state.agents.get(agent)?.pid?);
            Some(format!("started {} (pid {pid}): {}", task.id, task.description))
        };
        let (agent, line) = match event {
            Event::WorkerStarted { agent, pid } if self.restarting.remove(agent) => {
                (agent, format!("restarted (pid {pid})"))
            }
            Event::WorkerStarted { agent, .. } => (agent, started(agent)?),
            Event::TaskStarted { task } => {
                state.tasks.get(task).and_then(|task| Some((&task.spec.agent, started(&task.spec.agent)?)))?
            }
            Event::WorkerExited { agent, death: Some(exit), restart } => {
                self.restarting.extend(restart.then(|| agent.clone()));
                (agent, exit.to_string())
            }
            Event::CallAnswered { agent, tools, .. } => {
                let more = tools
                    .len()
                    .checked_sub(TOOLS_SHOWN + 1)
                    .map(|more| format!("and {} more", text::count(more as u64 + 1, "call")));
                return Some((agent.clone(), tools.iter().take(TOOLS_SHOWN).cloned().chain(more).collect()));
            }
            Event::CallFailed { agent, error, retry_in_ms: Some(wait), .. }
                if *at >= self.last_retry_line + BETWEEN_RETRY_LINES =>
            {
                self.last_retry_line = *at;
                (agent, format!("{error}; trying again in {}", figures::span(*wait)))
            }
            Event::MailArrived { from, to, preview, .. } => {
                (to, format!("mail from {}: {}", text::preview(from, 64), text::preview(preview, 80)))
            }
            Event::TaskEnded { notification } => {
                let task = state.tasks.get(&notification.task_id)?;
                let (time, spend) = (
                    figures::span(notification.duration_ms),
                    figures::spend(task.tally.spent.tokens, task.tally.cost()),
                );
                let cause = notification.reason.map(|_| format!(": {}", notification.summary)).unwrap_or_default();
                (&task.spec.agent, format!("{} ({time}, {spend}){cause}", notification.status))
            }
            _ => return None,
        };
        Some((agent.clone(), vec![line]))
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if let Some((lines, thread)) = self.writer.take() {
            drop(lines);
            let _ = thread.join();
        }
    }
}
