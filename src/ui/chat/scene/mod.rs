//! What a chat shows: lasting lines, and under them live lines that change. It does no I/O.
//!
//! This file decides what gets lasting lines. `reply`, `steps`, `question` and `recap` each word
//! one kind of them, and `live` has the lines that change.

mod live;
mod question;
mod recap;
mod reply;
mod steps;
#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::mem;
use std::path::PathBuf;

use crate::client::doings::{Detail, Doing, DoingKind, Recollection};
use crate::coordinator::{State, Task, TotalSpend};
use crate::protocol::{
    Cause, Entry, Event, Millis, Name, Notification, Question, Status, TaskId, Terms, Upkeep,
    Usage, text,
};
use crate::ui::rich::{self, BAD, FAINT, Line};
use crate::ui::{Heading, Narrator, figures};
use reply::Reply;

/// With more open tasks than this, the steps of agents are hidden unless the user asks for them.
const MAX_TASKS_IN_DETAIL: usize = 5;
/// With more than this, their starts get no lines either. The live lines stand for them.
const MAX_TASKS_NARRATED: usize = 12;
/// How long the next question waits after one has closed. An answer of "always", or an
/// interruption, closes several in a row. And a second `y` that was typed in haste must find none.
const SETTLING_TIME: Millis = 600;
/// A turn that takes this long ends with the bell.
const LONG_TURN: Millis = 10_000;

/// The team as a chat shows it.
///
/// The chat passes each detail of its feed to [`Scene::apply`], and prints the lines that come back
/// once. Whenever it draws, it asks for a [new question](Scene::new_question) and for the
/// [live lines](Scene::live_lines).
pub struct Scene {
    state: State,
    pub terms: Terms,
    workspace: PathBuf,
    narrator: Narrator,
    /// What the team had spent before the chat.
    spent_before: TotalSpend,
    /// How many tokens the lead's conversation has.
    context_tokens: u64,
    /// What the lead's latest call has used.
    last_usage: Usage,

    reply: Reply,
    /// Whether the last lasting line is part of a reply, so that the next of another kind needs a
    /// gap.
    is_after_reply: bool,

    /// The user's own choice of whether to see each step.
    wants_steps: Option<bool>,
    /// The most tasks that have been open at once since the team was last idle.
    most_tasks: usize,
    /// The id of the question that was last shown.
    shown_question: Option<String>,
    last_question_closed_at: Millis,
    /// The steps of agents since the question was shown, which would have pushed it off the screen.
    held_steps: Vec<Line>,
    /// The keys of the running calls whose edits have been shown with their questions.
    shown_edits: HashSet<String>,
    /// The agents that are being stopped along with the lead.
    interrupted: Vec<Name>,
    /// Whether the team waits for the user's word to go on, as it does after an undo.
    pub is_paused: bool,
    rings_bell: bool,
}

impl Scene {
    pub fn new(team: &Name, workspace: PathBuf, state: State, terms: Terms) -> Self {
        Self {
            spent_before: state.total(),
            state,
            terms,
            workspace,
            narrator: Narrator::new(team, Heading::Untimed),
            context_tokens: 0,
            last_usage: Usage::default(),
            reply: Reply::default(),
            is_after_reply: false,
            wants_steps: None,
            most_tasks: 0,
            shown_question: None,
            last_question_closed_at: 0,
            held_steps: Vec::new(),
            shown_edits: HashSet::new(),
            interrupted: Vec::new(),
            is_paused: false,
            rings_bell: false,
        }
    }

    /// Becomes the scene of the team after an undo, with what the user has chosen and spent.
    pub fn go_on_as(&mut self, next: Self, recollection: &Recollection) {
        let earlier = mem::replace(self, next);
        self.wants_steps = earlier.wants_steps;
        self.spent_before = earlier.spent_before;
        self.context_tokens = recollection.tokens;
        self.is_paused = self.state.has_work();
    }

    pub fn state(&self) -> &State {
        &self.state
    }

    /// The question that is up for an answer, which is one that has been shown.
    pub fn question(&self) -> Option<&Question> {
        self.state.questions.get(self.shown_question.as_ref()?)
    }

    /// The lasting lines of the oldest question, if it is time to show one.
    pub fn new_question(&mut self, now: Millis) -> Vec<Line> {
        let is_settling = now.abs_diff(self.last_question_closed_at) < SETTLING_TIME;
        if self.question().is_some() || is_settling {
            return Vec::new();
        }
        let mut waiting = self.state.questions.values();
        let Some(question) = waiting.find(|it| self.state.halted(&it.agent).is_none()) else {
            return Vec::new();
        };

        self.shown_question = Some(question.id.clone());
        self.rings_bell = true;
        self.is_after_reply = false;
        if question.edit.is_some() {
            self.shown_edits.insert(question.id.clone());
        }
        question::in_full(question, &self.state, &self.workspace)
    }

    /// What the user has seen of a reply that they have interrupted, which the lead does not have.
    pub fn interrupted_reply(&self) -> Option<&str> {
        let seen = self.reply.unrecorded().trim();
        let is_lead_idle = self.state.unfinished_task(&Name::lead()).is_none();
        if !is_lead_idle || seen.is_empty() {
            return None;
        }
        Some(seen)
    }

    pub fn switch_view(&mut self) {
        self.wants_steps = Some(!self.shows_steps());
    }

    pub fn take_bell(&mut self) -> bool {
        mem::take(&mut self.rings_bell)
    }

    /// Takes in a detail, and returns the lasting lines that it adds.
    pub fn apply(&mut self, detail: Detail, columns: usize) -> Vec<Line> {
        match detail {
            Detail::Text { lead, text } if lead.is_lead() => self.extend_reply(&text, columns),
            Detail::Text { .. } => Vec::new(),
            Detail::Doing(doing) => self.apply_doing(&doing, columns),
            Detail::Entry(entry) => self.apply_entry(&entry, columns),
        }
    }

    fn shows_steps(&self) -> bool {
        self.wants_steps
            .unwrap_or(self.most_tasks <= MAX_TASKS_IN_DETAIL)
    }

    fn extend_reply(&mut self, text: &str, columns: usize) -> Vec<Line> {
        self.is_after_reply = true;
        self.reply.extend(text, columns)
    }

    fn apply_doing(&mut self, doing: &Doing, columns: usize) -> Vec<Line> {
        let is_shown = doing.agent.is_lead() || self.shows_steps();
        let lines = match &doing.kind {
            DoingKind::Said(_) if doing.agent.is_lead() && self.reply.has_streamed() => Vec::new(),
            DoingKind::Said(words) if doing.agent.is_lead() => {
                let mut lines = self.extend_reply(words, columns);
                lines.extend(self.reply.finish(columns));
                return lines;
            }
            DoingKind::Said(words) if is_shown => steps::remark(&doing.agent, words, columns),
            DoingKind::Returned(result) => {
                let has_shown_edit = self.shown_edits.remove(&result.of.key);
                if is_shown {
                    steps::call(&doing.agent, result, has_shown_edit, columns)
                } else {
                    Vec::new()
                }
            }
            _ => Vec::new(),
        };
        if self.question().is_some() && !doing.agent.is_lead() {
            self.held_steps.extend(lines);
            return Vec::new();
        }
        self.set_apart(lines)
    }

    fn apply_entry(&mut self, entry: &Entry, columns: usize) -> Vec<Line> {
        let questions_before = self.state.questions.len();
        self.state.follow(entry);
        if self.state.questions.len() < questions_before {
            self.last_question_closed_at = entry.at;
        }
        let open_tasks = self.state.work().count();
        self.most_tasks = if open_tasks == 0 {
            0
        } else {
            self.most_tasks.max(open_tasks)
        };

        let mut reply = self.follow_reply(&entry.event, columns);
        let mut lines = Vec::new();
        if self.question().is_none() {
            lines = mem::take(&mut self.held_steps);
        }
        lines.extend(match &entry.event {
            Event::TaskEnded { notification } => self.task_end(entry, notification, columns),
            Event::Asked { .. } => Vec::new(),
            _ => self.narrate(entry, columns),
        });
        reply.extend(self.set_apart(lines));
        reply
    }

    fn set_apart(&mut self, mut lines: Vec<Line>) -> Vec<Line> {
        if !lines.is_empty() && mem::take(&mut self.is_after_reply) {
            lines.insert(0, Line::default());
        }
        lines
    }

    /// Notes where a reply of the lead begins and ends, and returns the lines that close it.
    fn follow_reply(&mut self, event: &Event, columns: usize) -> Vec<Line> {
        let mut lines = Vec::new();
        match event {
            Event::CallStarted { agent, .. } if agent.is_lead() => self.reply.begin(),
            Event::CallAnswered { agent, usage, .. } if agent.is_lead() => {
                self.context_tokens = usage.total();
                self.last_usage = *usage;
                lines = self.reply.finish(columns);
            }
            Event::CallFailed { agent, .. } if agent.is_lead() && self.reply.has_streamed() => {
                lines = self.reply.break_off(columns);
                lines.push(rich::line("(That reply broke off.)", FAINT));
            }
            _ => {}
        }
        lines
    }

    fn narrate(&mut self, entry: &Entry, columns: usize) -> Vec<Line> {
        let lines = if self.is_routine(&entry.event) {
            self.narrator.trouble(entry, &self.state)
        } else {
            self.narrator.lines(entry, &self.state)
        };
        let style = match &entry.event {
            Event::TaskEnded { notification } if notification.status == Status::Failed => BAD,
            _ => FAINT,
        };
        rich::wrapped(&lines.join("\n"), style, columns)
    }

    /// Whether the chat shows an event in some other way, so that only trouble is worth a line.
    fn is_routine(&self, event: &Event) -> bool {
        let is_crowded = self.most_tasks > MAX_TASKS_NARRATED && !self.shows_steps();
        match event {
            Event::TaskStarted { task } => is_crowded || self.is_of_lead(*task),
            Event::TaskEnded { notification } => self.is_of_lead(notification.task_id),
            Event::WorkerStarted { agent, .. } => {
                is_crowded || agent.is_lead() || self.has_begun(agent)
            }
            Event::CallAnswered { .. } => true,
            Event::MailArrived { from, .. } => from == Name::user().as_str(),
            _ => false,
        }
    }

    fn is_of_lead(&self, id: TaskId) -> bool {
        let task = self.state.tasks.get(&id);
        task.is_some_and(|task| task.spec.agent.is_lead())
    }

    /// Whether an agent's task has had a worker before, as when the settings have changed.
    fn has_begun(&self, agent: &Name) -> bool {
        self.state
            .unfinished_task(agent)
            .is_some_and(|task| task.tally.turns > 0)
    }

    fn task_end(&mut self, entry: &Entry, ended: &Notification, columns: usize) -> Vec<Line> {
        let Some(task) = self.state.tasks.get(&ended.task_id) else {
            return Vec::new();
        };
        let agent = task.spec.agent.clone();
        if task.was_stopped_with_parent() && self.is_lead_interrupted() {
            self.interrupted.push(agent);
            return Vec::new();
        }
        if agent.is_lead() {
            self.rings_bell |= ended.duration_ms >= LONG_TURN && ended.status != Status::Killed;
            if ended.status != Status::Killed {
                self.reply.forget();
            }
            let interrupted = mem::take(&mut self.interrupted);
            if let Some(note) = note_on_leads_end(task, &interrupted, self.last_usage) {
                if Upkeep::of(&task.spec.description).is_some() && ended.reason.is_none() {
                    self.context_tokens = 0;
                }
                return rich::wrapped(&note, FAINT, columns);
            }
        }

        let is_for_user =
            task.spec.parent.is_none() && task.spec.errand.is_none() && !agent.is_lead();
        let mut lines = self.narrate(entry, columns);
        if is_for_user && ended.status == Status::Completed {
            lines.push(rich::line(format!("{agent} says:"), rich::ACCENT));
            lines.extend(rich::markdown(&ended.result, columns));
        }
        lines
    }

    fn is_lead_interrupted(&self) -> bool {
        self.state.unfinished_task(&Name::lead()).is_some()
            && self.state.halted(&Name::lead()) == Some(Status::Killed)
    }
}

/// What is said of the end of a task of the lead's that the user has interrupted, or that was
/// upkeep.
fn note_on_leads_end(task: &Task, interrupted: &[Name], last_usage: Usage) -> Option<String> {
    let upkeep = Upkeep::of(&task.spec.description);
    match (&task.notification()?.cause, upkeep) {
        (Some(Cause::StoppedBy { .. }), _) => {
            let who = match interrupted.len() {
                0 => String::new(),
                1..=3 => format!(", with {}", text::list(interrupted)),
                count => format!(", with {count} agents"),
            };
            Some(format!(
                "Interrupted{who}. Nothing is lost: say \"carry on\", or what to do instead."
            ))
        }
        (None, Some((Upkeep::Clear, _))) => {
            Some("The conversation starts anew; /undo brings it back.".into())
        }
        (None, Some((Upkeep::Compact, _))) if task.tally.turns == 0 => {
            Some("There is nothing to compact.".into())
        }
        (None, Some((Upkeep::Compact, _))) => {
            let size = figures::tokens(last_usage.output);
            Some(format!(
                "The conversation is replaced with a summary of {size} tokens."
            ))
        }
        _ => None,
    }
}
