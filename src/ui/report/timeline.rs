//! When things happened, on a clock that skips the times when nothing was at work.

use std::collections::HashMap;

use crate::coordinator::State;
use crate::protocol::{Entry, Event, Exit, Millis, Name, TaskId};
use crate::ui::{figures, listing};

/// A time in which nothing was at work is drawn no longer than this.
const MAX_IDLE_GAP: Millis = 500;

/// The history that the state does not keep. A replay calls [`Timeline::add`] with each entry.
///
/// Times are on the timeline's own clock, which starts at 0, unless they say otherwise.
#[derive(Default)]
pub struct Timeline {
    /// The time of the last entry, which is also the length of the timeline.
    pub now: Millis,
    /// The time of the first entry, on the wall clock.
    pub began: Option<Millis>,
    /// A line about each crash, failure and warning.
    pub troubles: Vec<String>,
    tasks: HashMap<TaskId, TaskMarks>,
    deaths: HashMap<Name, Vec<Death>>,
    previous: Option<PreviousEntry>,
}

/// When a task first reached each stage, if it has.
#[derive(Default)]
struct TaskMarks {
    created: Option<Millis>,
    started: Option<Millis>,
    ended: Option<Millis>,
}

/// Where a task is drawn. A stage that it has not reached lies at its end, or else at the present.
pub struct TaskTimes {
    pub created: Millis,
    pub started: Millis,
    pub ended: Millis,
}

/// The end of a worker that the coordinator did not ask for.
pub struct Death {
    pub at: Millis,
    pub exit: Exit,
}

/// What held from the entry before until the one that is being added.
#[derive(Clone, Copy)]
struct PreviousEntry {
    /// The entry's time on the wall clock.
    at: Millis,
    had_work: bool,
    had_coordinator: bool,
}

impl Timeline {
    /// Adds the next entry. `state` is the state that the entry has led to.
    pub fn add(&mut self, entry: &Entry, state: &State) {
        match self.previous {
            Some(previous) => self.advance(previous, entry),
            None => self.began = Some(entry.at),
        }
        self.mark(entry, state);

        self.previous = Some(PreviousEntry {
            at: entry.at,
            had_work: state.has_work(),
            had_coordinator: state.coordinator.is_some(),
        });
    }

    pub fn times_of(&self, task: TaskId) -> TaskTimes {
        let no_marks = TaskMarks::default();
        let marks = self.tasks.get(&task).unwrap_or(&no_marks);

        let ended = marks.ended.unwrap_or(self.now);
        TaskTimes {
            created: marks.created.unwrap_or(0),
            started: marks.started.unwrap_or(ended),
            ended,
        }
    }

    pub fn deaths_of(&self, agent: &Name) -> &[Death] {
        self.deaths.get(agent).map_or(&[], Vec::as_slice)
    }

    /// A time as a percentage of the whole timeline, to two decimal places.
    pub fn percent(&self, time: Millis) -> f64 {
        let hundredths = time * 10_000 / self.now.max(1);
        hundredths as f64 / 100.0
    }

    /// Moves the clock over the gap between two entries.
    fn advance(&mut self, previous: PreviousEntry, entry: &Entry) {
        let gap = entry.at.saturating_sub(previous.at);
        let was_down = matches!(entry.event, Event::TeamStarted { .. });
        if previous.had_work && !was_down {
            self.now += gap;
        } else {
            self.now += gap.min(MAX_IDLE_GAP);
        }

        if was_down && previous.had_coordinator {
            let time = figures::time(entry.at);
            let trouble = format!("{time}  the coordinator had died, and a new one takes over");
            self.troubles.push(trouble);
        }
    }

    fn mark(&mut self, entry: &Entry, state: &State) {
        let now = self.now;
        match &entry.event {
            Event::TaskCreated { task, .. } => {
                self.marks_of(task.id).created.get_or_insert(now);
            }
            Event::TaskStarted { task } => {
                self.marks_of(*task).started.get_or_insert(now);
            }
            Event::TaskEnded { notification } => {
                self.marks_of(notification.task_id).ended.get_or_insert(now);
            }
            Event::WorkerExited {
                agent,
                death: Some(exit),
                ..
            } => {
                let death = Death {
                    at: now,
                    exit: exit.clone(),
                };
                self.deaths.entry(agent.clone()).or_default().push(death);
                self.troubles.push(listing::entry(entry, state));
            }
            Event::TaskStopping { .. } | Event::Warning { .. } => {
                self.troubles.push(listing::entry(entry, state));
            }
            _ => {}
        }
    }

    fn marks_of(&mut self, task: TaskId) -> &mut TaskMarks {
        self.tasks.entry(task).or_default()
    }
}
