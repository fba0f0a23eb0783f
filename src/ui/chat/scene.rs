//! What a chat shows: lines that stay, and under them lines that change. No I/O.

use crate::client::Update;
use crate::coordinator::State;
use crate::protocol::{Entry, Event, Millis, Name, Status, text};
use crate::ui::{Narrator, figures};

const CROWD: usize = 12;

#[derive(Debug, PartialEq)]
pub enum Line {
    Plain(String),
    Faint(String),
    Strong(String),
}

pub struct Scene {
    pub state: State,
    narrator: Narrator,
    /// The end of the lead's reply, which has not filled a row yet.
    partial: String,
    /// Whether its latest reply has been shown as it came.
    streamed: bool,
}

impl Scene {
    pub fn new(team: &Name, state: State) -> Self {
        Self {
            state,
            narrator: Narrator::new(team),
            partial: String::new(),
            streamed: false,
        }
    }

    /// The lines that now stay.
    pub fn hear(&mut self, news: Update, columns: usize) -> Vec<Line> {
        match news {
            Update::Text(more) => {
                let mut rows =
                    figures::wrapped(&(std::mem::take(&mut self.partial) + &more), columns);
                (self.partial, self.streamed) = (rows.pop().unwrap_or_default(), true);
                rows.into_iter().map(Line::Plain).collect()
            }
            Update::Entry(entry) => {
                self.state.apply(&entry);
                self.lines_for(&entry)
            }
        }
    }

    fn lines_for(&mut self, entry: &Entry) -> Vec<Line> {
        let (state, mut lines) = (&self.state, Vec::new());
        let of_lead = |task| {
            state
                .tasks
                .get(task)
                .is_some_and(|task| task.spec.agent.is_lead())
        };
        let is_routine = match &entry.event {
            Event::CallStarted { agent, .. } if agent.is_lead() => {
                self.streamed = false;
                true
            }
            Event::CallAnswered { agent, .. } | Event::CallFailed { agent, .. }
                if agent.is_lead() =>
            {
                lines.extend(
                    Some(std::mem::take(&mut self.partial))
                        .filter(|rest| !rest.is_empty())
                        .map(Line::Plain),
                );
                let broke_off = self.streamed && matches!(entry.event, Event::CallFailed { .. });
                lines
                    .extend(broke_off.then(|| {
                        Line::Faint("(That reply broke off, and does not count.)".into())
                    }));
                true
            }
            // The live lines stand for a crowd.
            Event::TaskEnded { .. } | Event::TaskStarted { .. } | Event::WorkerStarted { .. }
                if state.open.len() > CROWD =>
            {
                true
            }
            Event::TaskEnded { notification } => of_lead(&notification.task_id),
            Event::TaskStarted { task } => of_lead(task),
            Event::WorkerStarted { agent, .. } => agent.is_lead(),
            Event::CallAnswered { .. } => true,
            Event::MailArrived { from, .. } => from == "user",
            _ => false,
        };
        let told = if is_routine {
            self.narrator.trouble(entry, state)
        } else {
            self.narrator.lines(entry, state)
        };
        let is_question = matches!(entry.event, Event::Asked { .. });
        lines.extend(
            told.into_iter()
                .take(if is_question { 1 } else { usize::MAX })
                .map(if is_question {
                    Line::Strong
                } else {
                    Line::Faint
                }),
        );
        if let Event::TaskEnded { notification } = &entry.event
            && let Some(task) = state
                .tasks
                .get(&notification.task_id)
                .filter(|task| task.spec.parent.is_none())
            && notification.status == Status::Completed
        {
            let shown = if task.spec.agent.is_lead() {
                (!self.streamed).then(String::new)
            } else {
                Some(format!("{}: ", task.spec.agent))
            };
            lines.extend(shown.map(|label| Line::Plain(label + &notification.result)));
            lines.push(Line::Plain(String::new()));
        }
        lines
    }

    /// The lines that change: the reply so far, and an agent at work on each of the others.
    pub fn live(&self, columns: usize, most: usize, now: Millis) -> Vec<Line> {
        let state = &self.state;
        let mut working: Vec<_> = state
            .work()
            .map(|task| &state.tasks[task])
            .filter(|task| task.status() == Status::Running)
            .collect();
        let asks = |agent: &Name| {
            state
                .questions
                .values()
                .any(|question| question.agent == *agent)
        };
        working.sort_by_key(|task| {
            (
                !asks(&task.spec.agent),
                state.tasks.get_index_of(&task.spec.id),
            )
        });
        working.retain(|task| self.partial.is_empty() || !task.spec.agent.is_lead());
        let lines = working.iter().take(most).filter_map(|task| {
            let current = state.activity(&task.spec.agent)?;
            let doing = current.activity;
            let since = current.since;
            let (name, tokens) = (
                figures::padded(task.spec.agent.as_str(), 12),
                figures::tokens(task.tally.spent.tokens),
            );
            Some(format!(
                "  · {name} {:>6} {tokens:>6}  {doing}",
                figures::span(now.saturating_sub(since))
            ))
        });
        let more = (working.len() > most).then(|| {
            format!(
                "  and {} more; in all, {}",
                working.len() - most,
                figures::headline(state)
            )
        });
        let lines = lines
            .chain(more)
            .map(|line| Line::Faint(figures::clipped(&text::printable(&line), columns)));
        (!self.partial.is_empty())
            .then(|| Line::Plain(figures::clipped(&self.partial, columns)))
            .into_iter()
            .chain(lines)
            .collect()
    }

    pub fn prompt(&self) -> String {
        self.state
            .questions
            .first()
            .map_or("> ".into(), |(_, question)| {
                format!("Approve for {}? y/n > ", question.agent)
            })
    }
}
