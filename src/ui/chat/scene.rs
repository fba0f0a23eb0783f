//! What a chat shows: lasting lines, and under them live lines that change. It does no I/O.

use std::mem;

use crate::client::Update;
use crate::coordinator::{Activity, CurrentActivity, State, Task};
use crate::protocol::{Entry, Event, Millis, Name, Notification, Question, Status, TaskId, text};
use crate::ui::{Narrator, columns, figures};

/// With more open tasks than this, their starts and ends get no lines. The live lines stand for
/// them.
const MAX_TASKS_NARRATED: usize = 12;
const NAME_COLUMNS: usize = 12;

/// A line of the chat, and how much it stands out.
#[derive(Debug, PartialEq)]
pub enum ChatLine {
    Plain(String),
    Faint(String),
    Strong(String),
}

/// The team as a chat shows it.
///
/// The chat passes each update of its feed to [`Scene::apply`], and prints the lines that come back
/// once. It asks for the [live lines](Scene::live_lines) whenever it draws.
pub struct Scene {
    state: State,
    narrator: Narrator,
    /// The end of the lead's reply, which has not filled a row yet.
    partial_row: String,
    /// Whether the lead's latest reply has been shown as it came.
    has_streamed: bool,
}

/// A running task, and what its agent is doing.
struct RunningTask<'a> {
    task: &'a Task,
    current: CurrentActivity,
}

impl Scene {
    pub fn new(team: &Name, state: State) -> Self {
        Self {
            state,
            narrator: Narrator::new(team),
            partial_row: String::new(),
            has_streamed: false,
        }
    }

    pub fn state(&self) -> &State {
        &self.state
    }

    /// The question that a "yes" or a "no" answers, which is the oldest.
    pub fn question(&self) -> Option<&Question> {
        self.state.questions.values().next()
    }

    /// What stands before the line that is being typed.
    pub fn prompt(&self) -> String {
        match self.question() {
            Some(question) => format!("Approve for {}? y/n > ", question.agent),
            None => "> ".into(),
        }
    }

    /// Takes in an update, and returns the lasting lines that it adds.
    pub fn apply(&mut self, update: Update, width: usize) -> Vec<ChatLine> {
        let entry = match update {
            Update::Text(text) => return self.extend_reply(&text, width),
            Update::Entry(entry) => entry,
        };
        // An entry that does not fit follows a damaged line, and the chat goes on without it.
        self.state.apply(&entry);

        let mut lines = self.follow_reply(&entry.event);
        lines.extend(self.narrate(&entry));
        if let Event::TaskEnded { notification } = &entry.event {
            lines.extend(self.result(notification));
        }
        lines
    }

    /// The lines that change: the unfinished row of the lead's reply, a line for each of up to
    /// `max_tasks` running tasks, and one that counts the rest.
    pub fn live_lines(&self, width: usize, max_tasks: usize, now: Millis) -> Vec<ChatLine> {
        let mut lines = Vec::new();
        if !self.partial_row.is_empty() {
            lines.push(ChatLine::Plain(columns::clip(&self.partial_row, width)));
        }

        let faint = |line: String| ChatLine::Faint(columns::clip(&text::printable(&line), width));
        let running = self.running_tasks();
        for task in running.iter().take(max_tasks) {
            lines.push(faint(task.line(now)));
        }
        if running.len() > max_tasks {
            let hidden = running.len() - max_tasks;
            let headline = figures::headline(&self.state);
            lines.push(faint(format!("  and {hidden} more; in all, {headline}")));
        }
        lines
    }

    /// Adds to the lead's reply, and returns the rows that are now full.
    fn extend_reply(&mut self, text: &str, width: usize) -> Vec<ChatLine> {
        self.has_streamed = true;
        self.partial_row += text;

        let mut rows = columns::wrap(&self.partial_row, width);
        if let Some(last) = rows.pop() {
            self.partial_row = last;
        }
        rows.into_iter().map(ChatLine::Plain).collect()
    }

    /// Notes where a reply of the lead begins and ends, and returns the lines that close it.
    fn follow_reply(&mut self, event: &Event) -> Vec<ChatLine> {
        let mut lines = Vec::new();
        match event {
            Event::CallStarted { agent, .. } if agent.is_lead() => self.has_streamed = false,
            Event::CallAnswered { agent, .. } if agent.is_lead() => self.close_row(&mut lines),
            Event::CallFailed { agent, .. } if agent.is_lead() => {
                self.close_row(&mut lines);
                if self.has_streamed {
                    let notice = "(That reply broke off, and does not count.)";
                    lines.push(ChatLine::Faint(notice.into()));
                }
            }
            _ => {}
        }
        lines
    }

    fn close_row(&mut self, lines: &mut Vec<ChatLine>) {
        if !self.partial_row.is_empty() {
            lines.push(ChatLine::Plain(mem::take(&mut self.partial_row)));
        }
    }

    fn narrate(&mut self, entry: &Entry) -> Vec<ChatLine> {
        let lines = if self.is_routine(&entry.event) {
            self.narrator.trouble(entry, &self.state)
        } else {
            self.narrator.lines(entry, &self.state)
        };

        if let Event::Asked { .. } = entry.event {
            // The second line names a command to answer with, and here the prompt asks instead.
            return lines.into_iter().take(1).map(ChatLine::Strong).collect();
        }
        lines.into_iter().map(ChatLine::Faint).collect()
    }

    /// Whether the chat shows an event in some other way, so that only trouble is worth a line.
    fn is_routine(&self, event: &Event) -> bool {
        let is_crowded = self.state.open.len() > MAX_TASKS_NARRATED;
        match event {
            Event::TaskStarted { task } => is_crowded || self.is_of_lead(*task),
            Event::TaskEnded { notification } => {
                is_crowded || self.is_of_lead(notification.task_id)
            }
            Event::WorkerStarted { agent, .. } => is_crowded || agent.is_lead(),
            Event::CallAnswered { .. } => true,
            Event::MailArrived { from, .. } => from == Name::user().as_str(),
            _ => false,
        }
    }

    fn is_of_lead(&self, id: TaskId) -> bool {
        let task = self.state.tasks.get(&id);
        task.is_some_and(|task| task.spec.agent.is_lead())
    }

    /// The result of a task that the user asked for and that has completed, and a blank line.
    fn result(&self, notification: &Notification) -> Vec<ChatLine> {
        let Some(task) = self.state.tasks.get(&notification.task_id) else {
            return Vec::new();
        };
        if task.spec.parent.is_some() || notification.status != Status::Completed {
            return Vec::new();
        }

        let agent = &task.spec.agent;
        let mut lines = Vec::new();
        if !agent.is_lead() {
            lines.push(ChatLine::Plain(format!("{agent}: {}", notification.result)));
        } else if !self.has_streamed {
            lines.push(ChatLine::Plain(notification.result.clone()));
        }
        lines.push(ChatLine::Plain(String::new()));
        lines
    }

    /// The tasks that get a live line: first those that need approval, and then the oldest.
    fn running_tasks(&self) -> Vec<RunningTask<'_>> {
        let mut running = Vec::new();
        for id in self.state.work() {
            let task = &self.state.tasks[id];
            // While the lead's reply is coming in, that shows what it is doing.
            let is_replying = task.spec.agent.is_lead() && !self.partial_row.is_empty();
            if task.status() == Status::Running
                && !is_replying
                && let Some(current) = self.state.activity(&task.spec.agent)
            {
                running.push(RunningTask { task, current });
            }
        }

        running.sort_by_key(|RunningTask { task, current }| {
            let needs_approval = matches!(current.activity, Activity::NeedsApproval(_));
            let age_rank = self.state.tasks.get_index_of(&task.spec.id);
            (!needs_approval, age_rank)
        });
        running
    }
}

impl RunningTask<'_> {
    fn line(&self, now: Millis) -> String {
        let name = columns::pad(self.task.spec.agent.as_str(), NAME_COLUMNS);
        let time = figures::span(now.saturating_sub(self.current.since));
        let tokens = figures::tokens(self.task.tally.spent.tokens);
        let activity = &self.current.activity;
        format!("  · {name} {time:>6} {tokens:>6}  {activity}")
    }
}
