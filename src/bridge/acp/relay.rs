//! What the editor is told as the team works.

use agent_client_protocol::v1::schema::{ToolCall, ToolCallStatus, ToolCallUpdateFields};

use super::editor::Editor;
use crate::coordinator::State;
use crate::protocol::{Event, Name, Notification, TaskId, text};
use crate::tools;

const MAX_SENDER_CHARS: usize = 64;

/// Turns a team's feed into the updates of one session.
///
/// The editor sees three kinds of tool call: the lead's own calls, the tasks of the other agents,
/// and questions. The relay remembers only what it has told the editor of the lead.
pub struct Relay<'a> {
    editor: &'a Editor,
    /// Whether the lead has said something that its next reply must be set apart from.
    is_mid_reply: bool,
    /// The ids of the lead's own calls that the editor shows as running.
    running_calls: Vec<String>,
}

impl<'a> Relay<'a> {
    pub fn new(editor: &'a Editor) -> Self {
        Self {
            editor,
            is_mid_reply: false,
            running_calls: Vec::new(),
        }
    }

    /// Passes on more of the lead's reply.
    pub fn reply_text(&mut self, text: &str) {
        self.is_mid_reply = true;
        self.editor.say(text);
    }

    /// Passes on an event. `state` is the state that the event has led to.
    pub fn event(&mut self, event: &Event, state: &State) {
        let editor = self.editor;
        match event {
            Event::CallStarted { agent, .. } if agent.is_lead() => self.begin_reply(),
            Event::CallFailed {
                agent,
                retry_in_ms: Some(_),
                ..
            } if agent.is_lead() && self.is_mid_reply => editor.say("\n\n(That reply broke off.)"),
            Event::CallAnswered { agent, .. } if agent.is_lead() => self.show_lead_calls(state),
            Event::CallAnswered { agent, .. } => self.show_activity(agent, state),

            Event::TaskCreated { task, .. } if is_shown_as_call(task.id, state) => {
                let title = format!("{}: {}", task.agent, task.description);
                editor.add_call(ToolCall::new(task.id.to_string(), title));
            }
            Event::TaskStarted { task } if is_shown_as_call(*task, state) => {
                editor.set_status(task.as_str(), ToolCallStatus::InProgress);
            }
            Event::TaskEnded { notification } if is_shown_as_call(notification.task_id, state) => {
                self.show_result(notification);
            }
            Event::TaskEnded { .. } => {
                self.complete_lead_calls();
                self.is_mid_reply = false;
            }

            Event::Bridged { from, text, .. } => {
                let from = text::preview(from, MAX_SENDER_CHARS);
                editor.say(&format!("\n\n{from}: {text}\n\n"));
            }
            Event::Asked { question } => editor.ask(question),
            Event::Decided { id, approved: true } => {
                editor.set_status(id, ToolCallStatus::Completed);
            }
            Event::Decided { id, .. } => editor.set_status(id, ToolCallStatus::Failed),
            _ => {}
        }
    }

    fn begin_reply(&mut self) {
        self.complete_lead_calls();
        if self.is_mid_reply {
            self.editor.say("\n\n");
            self.is_mid_reply = false;
        }
    }

    fn show_lead_calls(&mut self, state: &State) {
        let Some(lead) = state.agents.get(&Name::lead()) else {
            return;
        };
        for (index, call) in lead.open_tools.iter().enumerate() {
            // The task that such a call starts is shown in its place.
            if call.name == tools::DELEGATION.name() {
                continue;
            }
            let id = format!("lead-{}-{index}", lead.tally.turns);
            let shown = ToolCall::new(id.clone(), call.to_string());
            self.editor
                .add_call(shown.status(ToolCallStatus::InProgress));
            self.running_calls.push(id);
        }
    }

    fn complete_lead_calls(&mut self) {
        for id in self.running_calls.drain(..) {
            self.editor.set_status(&id, ToolCallStatus::Completed);
        }
    }

    /// Shows the tools that an agent is running, as the content of its task.
    fn show_activity(&self, agent: &Name, state: &State) {
        let lines = state.running_tools(agent);
        if let Some(task) = state.latest_task(agent)
            && !lines.is_empty()
        {
            let fields = with_content(lines.join("\n"));
            self.editor.update_call(task.spec.id.as_str(), fields);
        }
    }

    fn show_result(&self, notification: &Notification) {
        let result = &notification.result;
        let fields = if notification.reason.is_none() {
            with_content(result.clone()).status(ToolCallStatus::Completed)
        } else {
            let content = format!("{}\n\n{result}", notification.summary);
            with_content(content).status(ToolCallStatus::Failed)
        };
        let id = notification.task_id;
        self.editor.update_call(id.as_str(), fields);
    }
}

/// Whether the editor sees a task as a tool call, as it does all but the lead's.
fn is_shown_as_call(id: TaskId, state: &State) -> bool {
    let task = state.tasks.get(&id);
    task.is_some_and(|task| !task.spec.agent.is_lead())
}

fn with_content(text: String) -> ToolCallUpdateFields {
    ToolCallUpdateFields::new().content(vec![text.into()])
}
