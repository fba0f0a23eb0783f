//! `--stream`: a JSON object on a line for each thing that happens.
//!
//! Programs read these lines, so types and fields may be added, and none may change.

use std::io;

use serde_json::{Map, Value, json};
use tracing::debug;

use super::run_result::{CheckRow, RunResult};
use crate::client::doings::{Detail, DetailedFeed, Doing, DoingKind};
use crate::client::{Team, Update};
use crate::coordinator::State;
use crate::os::thread::QueueThread;
use crate::protocol::{Entry, Event, Name, TaskId};
use crate::ui;

/// Writes the lines of a run, apart from its result.
///
/// A reader that has stopped reading must not stop the team, so a thread does the writing. Dropping
/// this waits for that thread.
pub struct Stream {
    team: Team,
    /// Only this task and those below it get lines. With `None`, all do.
    top: Option<TaskId>,
    /// This is made at the first entry, from whose state it goes on.
    writer: Option<QueueThread<Update>>,
}

impl Stream {
    pub fn of_team(team: &Team) -> Self {
        Self {
            team: team.clone(),
            top: None,
            writer: None,
        }
    }

    pub fn of_task(team: &Team, top: TaskId) -> Self {
        let mut stream = Self::of_team(team);
        stream.top = Some(top);
        stream
    }

    /// `state` is the state that the entry has led to.
    pub fn show(&mut self, entry: &Entry, state: &State) {
        if self.writer.is_none()
            && let Err(error) = self.start_writer(state.clone())
        {
            ui::warn(format!("the stream lacks an event: {error}"));
            return;
        }

        let update = Update::Entry(Box::new(entry.clone()));
        if let Some(writer) = &self.writer
            && writer.send(update).is_err()
        {
            debug!("nobody reads the stream any more");
        }
    }

    fn start_writer(&mut self, state: State) -> io::Result<()> {
        let team = self.team.dir.clone();
        let top = self.top;
        let write = move |updates| write_lines(DetailedFeed::new(&team, updates), state, top);
        self.writer = Some(QueueThread::start("stream", write)?);
        Ok(())
    }
}

/// Writes the last line.
pub fn print_result(result: RunResult) -> io::Result<()> {
    ui::print_json(&line(json!({"type": "result"}), json!(result)))
}

fn write_lines(details: DetailedFeed, mut state: State, top: Option<TaskId>) {
    for detail in details {
        let news = match detail {
            Detail::Entry(entry) => {
                if entry.seq > state.seq {
                    state.follow(&entry);
                }
                News::of_event(&entry.event, &state)
            }
            Detail::Doing(doing) => News::of_doing(doing),
            Detail::Text { .. } => None,
        };
        let Some(News { kind, task, fields }) = news else {
            continue;
        };
        if let (Some(task), Some(top)) = (task, top)
            && !state.is_within(task, top)
        {
            continue;
        }

        let agent = task
            .and_then(|task| state.tasks.get(&task))
            .map(|task| &task.spec.agent);
        let start = json!({"type": kind, "agent": agent, "task": task});
        if let Err(error) = ui::print_json(&line(start, fields)) {
            ui::warn(error);
            return;
        }
    }
}

/// One object with the fields of two.
fn line(start: Value, rest: Value) -> Map<String, Value> {
    let mut line = Map::new();
    for object in [start, rest] {
        if let Value::Object(fields) = object {
            line.extend(fields);
        }
    }
    line
}

/// What a line says.
struct News {
    kind: &'static str,
    /// This is `None` for what is about the whole team.
    task: Option<TaskId>,
    fields: Value,
}

impl News {
    fn of_event(event: &Event, state: &State) -> Option<Self> {
        let task_of = |agent: &Name| state.latest_task(agent).map(|task| task.spec.id);
        let (kind, task, fields) = match event {
            Event::TaskStarted { task } => {
                let spec = &state.tasks.get(task)?.spec;
                let fields = json!({"description": spec.description, "parent": spec.parent});
                ("task_started", Some(*task), fields)
            }
            Event::TaskEnded { notification } => (
                "task_ended",
                Some(notification.task_id),
                notification.to_json(),
            ),
            Event::Asked { question } => {
                let fields =
                    json!({"id": question.id, "what": question.what, "always": question.always});
                ("question", task_of(&question.agent), fields)
            }
            Event::CheckEnded { by, check } => ("check", task_of(by), json!(CheckRow::from(check))),
            Event::Warning { text } => ("warning", None, json!({"text": text})),
            _ => return None,
        };
        Some(Self { kind, task, fields })
    }

    fn of_doing(doing: Doing) -> Option<Self> {
        let (kind, fields) = match doing.kind {
            DoingKind::Said(text) => ("text", json!({"text": text})),
            DoingKind::Called(made) => {
                let fields =
                    json!({"id": made.key, "name": made.call.name, "input": made.call.input});
                ("tool_call", fields)
            }
            DoingKind::Returned(result) => {
                let fields = json!({
                    "id": result.of.key,
                    "name": result.of.call.name,
                    "output": result.output,
                    "is_error": result.is_error,
                });
                ("tool_result", fields)
            }
            DoingKind::Prompted(_) | DoingKind::Cleared => return None,
        };
        let task = Some(doing.task);
        Some(Self { kind, task, fields })
    }
}
