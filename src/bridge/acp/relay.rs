//! What the editor is told as the team works.

use std::collections::HashMap;
use std::path::Path;

use agent_client_protocol::v1::schema::{ToolCall, ToolCallStatus, ToolCallUpdateFields, ToolKind};

use super::calls;
use super::editor::{Editor, title_of};
use crate::client::doings::{Call, CallResult, Doing, DoingKind};
use crate::coordinator::State;
use crate::protocol::{Event, Name, Notification, Question, TaskId, text};
use crate::tools;

const MAX_SENDER_CHARS: usize = 64;

/// Turns a team's feed into the updates of one session.
///
/// The session's lead speaks. The editor sees as tool calls the tasks below that lead, the calls of
/// all those agents, and any question that is not about such a call.
pub struct Relay<'a> {
    editor: &'a Editor,
    lead: &'a Name,
    workspace: &'a Path,
    /// Whether the lead has said something that its next reply must be set apart from.
    is_mid_turn: bool,
    /// Whether the lead's latest reply has been passed on as it came.
    has_streamed: bool,
    /// What the editor shows as running, by id, apart from tasks.
    running: HashMap<String, Running>,
}

struct Running {
    agent: Name,
    /// Whether it stands only for a question, as that about a check, and so gets no result.
    is_only_question: bool,
}

impl<'a> Relay<'a> {
    pub fn new(editor: &'a Editor, lead: &'a Name, workspace: &'a Path) -> Self {
        Self {
            editor,
            lead,
            workspace,
            is_mid_turn: false,
            has_streamed: false,
            running: HashMap::new(),
        }
    }

    /// Shows the conversation so far, for a session that is loaded.
    pub fn recall(mut self, doings: &[Doing]) {
        for doing in doings {
            match &doing.kind {
                DoingKind::Prompted(prompt) => {
                    self.is_mid_turn = false;
                    self.editor.recall_prompt(prompt);
                }
                // No task is shown in place of such a call, as it is while the work goes on.
                DoingKind::Called(made) => self.show_call(doing, made),
                _ => self.show_doing(doing),
            }
            self.has_streamed = false;
        }
        self.fail_calls_of(self.lead);
    }

    /// Passes on more of a lead's reply.
    pub fn reply_text(&mut self, lead: &Name, text: &str) {
        if lead != self.lead {
            return;
        }
        if self.is_mid_turn && !self.has_streamed {
            self.editor.say("\n\n");
        }
        self.is_mid_turn = true;
        self.has_streamed = true;
        self.editor.say(text);
    }

    pub fn doing(&mut self, doing: &Doing, state: &State) {
        if self.is_in_session(&doing.agent, state) {
            self.show_doing(doing);
        }
    }

    /// Passes on an event. `state` is the state that the event has led to.
    pub fn event(&mut self, event: &Event, state: &State) {
        let editor = self.editor;
        match event {
            Event::CallStarted { agent, .. } if agent == self.lead => self.has_streamed = false,
            Event::CallFailed { agent, .. } if agent == self.lead && self.has_streamed => {
                editor.say("\n\n(That reply broke off.)");
            }

            Event::TaskCreated { task, .. } if self.is_shown_as_call(task.id, state) => {
                let title = format!("{}: {}", task.agent, task.description);
                editor.add_call(ToolCall::new(task.id.to_string(), title).kind(ToolKind::Think));
            }
            Event::TaskStarted { task } if self.is_shown_as_call(*task, state) => {
                editor.set_status(task.as_str(), ToolCallStatus::InProgress);
            }
            Event::TaskEnded { notification } => self.end_task(notification, state),

            Event::Asked { question } => self.question(question, state),
            Event::Decided { id, approved } => self.decided(id, *approved),
            Event::Bridged { from, text, .. } if self.lead.is_lead() => {
                let from = text::preview(from, MAX_SENDER_CHARS);
                editor.say(&format!("\n\n{from}: {text}\n\n"));
            }
            Event::SettingsChanged { settings } => {
                let mode = settings.get("permission_mode");
                if let Some(name) = mode.and_then(|mode| mode.as_str())
                    && mode != state.earlier_settings.get("permission_mode")
                {
                    editor.set_mode(name);
                }
            }
            _ => {}
        }
    }

    pub fn question(&mut self, question: &Question, state: &State) {
        if !self.is_in_session(&question.agent, state) {
            return;
        }
        if !self.running.contains_key(&question.id) {
            self.editor
                .add_call(ToolCall::new(question.id.clone(), title_of(question)));
            let running = Running {
                agent: question.agent.clone(),
                is_only_question: true,
            };
            self.running.insert(question.id.clone(), running);
        }
        self.editor.ask(question);
    }

    fn decided(&mut self, id: &str, is_approved: bool) {
        let Some(running) = self.running.get(id) else {
            return;
        };
        let status = match (is_approved, running.is_only_question) {
            (false, _) => ToolCallStatus::Failed,
            (true, true) => ToolCallStatus::Completed,
            (true, false) => ToolCallStatus::InProgress,
        };
        self.editor.set_status(id, status);
        if running.is_only_question {
            self.running.remove(id);
        }
    }

    fn show_doing(&mut self, doing: &Doing) {
        match &doing.kind {
            DoingKind::Said(words) if doing.agent == *self.lead && !self.has_streamed => {
                self.reply_text(self.lead, words);
            }
            // The task that such a call starts is shown in its place.
            DoingKind::Called(made) if tools::DELEGATION.answers_to(&made.call.name) => {}
            DoingKind::Called(made) => self.show_call(doing, made),
            DoingKind::Returned(result) => self.show_result(doing, result),
            _ => {}
        }
    }

    fn show_call(&mut self, doing: &Doing, made: &Call) {
        let mut title = made.call.headline();
        if doing.agent != *self.lead {
            title = format!("{}: {title}", doing.agent);
        }
        self.editor
            .add_call(calls::started(made, title, self.workspace));

        let running = Running {
            agent: doing.agent.clone(),
            is_only_question: false,
        };
        self.running.insert(made.key.clone(), running);
    }

    fn show_result(&mut self, doing: &Doing, result: &CallResult) {
        let key = &result.of.key;
        if result.is_error && !self.running.contains_key(key) {
            self.show_call(doing, &result.of);
        }
        if self.running.remove(key).is_some() {
            self.editor.update_call(key, calls::ended(result));
        }
    }

    fn end_task(&mut self, notification: &Notification, state: &State) {
        let id = notification.task_id;
        let Some(task) = state.tasks.get(&id) else {
            return;
        };
        self.fail_calls_of(&task.spec.agent);
        if task.spec.agent == *self.lead {
            self.is_mid_turn = false;
        }
        if !self.is_shown_as_call(id, state) {
            return;
        }

        let result = &notification.result;
        let (status, content) = match notification.reason {
            None => (ToolCallStatus::Completed, result.clone()),
            Some(_) => (
                ToolCallStatus::Failed,
                format!("{}\n\n{result}", notification.summary),
            ),
        };
        let fields = ToolCallUpdateFields::new().status(status);
        self.editor
            .update_call(id.as_str(), fields.content(vec![content.into()]));
    }

    /// Ends the calls of an agent that will have no result.
    fn fail_calls_of(&mut self, agent: &Name) {
        for (id, _) in self
            .running
            .extract_if(|_, running| running.agent == *agent)
        {
            self.editor.set_status(&id, ToolCallStatus::Failed);
        }
    }

    fn is_in_session(&self, agent: &Name, state: &State) -> bool {
        state.lead_over(agent) == *self.lead
    }

    fn is_shown_as_call(&self, id: TaskId, state: &State) -> bool {
        let agent = state.tasks.get(&id).map(|task| &task.spec.agent);
        agent.is_some_and(|agent| agent != self.lead && self.is_in_session(agent, state))
    }
}
