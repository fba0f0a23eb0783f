//! The messages that a session sends to the editor of its own accord.

use agent_client_protocol::v1::ConnectionTo;
use agent_client_protocol::v1::schema::{
    AvailableCommand, AvailableCommandInput, AvailableCommandsUpdate, ContentChunk,
    PermissionOption, PermissionOptionKind, RequestPermissionOutcome, RequestPermissionRequest,
    RequestPermissionResponse, SessionId, SessionNotification, SessionUpdate, ToolCall,
    ToolCallStatus, ToolCallUpdate, ToolCallUpdateFields, UnstructuredCommandInput,
};
use agent_client_protocol::{Client, Error};
use anyhow::Result;
use tracing::debug;

use crate::client::Team;
use crate::config::Skills;
use crate::protocol::{Question, Request, text};

/// The ids of the two choices that the user has about a question.
const ALLOW: &str = "allow";
const DENY: &str = "deny";
/// How many characters of a call stand in the title of its question. The content has all of it.
const MAX_TITLE_CHARS: usize = 200;

/// The editor's end of one session. No method waits for the editor, and any thread may call them.
pub struct Editor {
    connection: ConnectionTo<Client>,
    session_id: SessionId,
    /// The team that the session is with, which gets the answers to questions.
    team: Team,
}

impl Editor {
    pub fn new(connection: ConnectionTo<Client>, session_id: SessionId, team: Team) -> Self {
        Self {
            connection,
            session_id,
            team,
        }
    }

    pub fn session_id(&self) -> &SessionId {
        &self.session_id
    }

    pub fn team(&self) -> &Team {
        &self.team
    }

    /// Adds to the agent's answer.
    pub fn say(&self, text: &str) {
        let chunk = ContentChunk::new(text.to_owned().into());
        self.send(SessionUpdate::AgentMessageChunk(chunk));
    }

    /// Names the commands that the user can type after a slash.
    pub fn offer_commands(&self, skills: &Skills) {
        let mut commands = Vec::new();
        for skill in skills.all().filter(|skill| skill.is_for_user) {
            let hint = skill
                .argument_hint
                .clone()
                .map(UnstructuredCommandInput::new);
            let command = AvailableCommand::new(&skill.name, &skill.description);
            commands.push(command.input(hint.map(AvailableCommandInput::Unstructured)));
        }
        if !commands.is_empty() {
            self.send(SessionUpdate::AvailableCommandsUpdate(
                AvailableCommandsUpdate::new(commands),
            ));
        }
    }

    /// Shows a new tool call.
    pub fn add_call(&self, call: ToolCall) {
        self.send(SessionUpdate::ToolCall(call));
    }

    /// Changes a tool call that has been shown.
    pub fn update_call(&self, id: &str, fields: ToolCallUpdateFields) {
        let update = ToolCallUpdate::new(id.to_owned(), fields);
        self.send(SessionUpdate::ToolCallUpdate(update));
    }

    pub fn set_status(&self, id: &str, status: ToolCallStatus) {
        self.update_call(id, ToolCallUpdateFields::new().status(status));
    }

    /// Shows a question as a tool call that needs permission, and gives the team the answer.
    pub fn ask(&self, question: &Question) {
        let id = question.id.clone();
        let preview = text::preview(&question.what, MAX_TITLE_CHARS);
        let title = format!("{} asks to run: {preview}", question.agent);
        self.add_call(ToolCall::new(id.clone(), &title));

        let content = vec![question.what.clone().into()];
        let fields = ToolCallUpdateFields::new().title(title).content(content);
        let call = ToolCallUpdate::new(id.clone(), fields);
        let options = vec![
            PermissionOption::new(ALLOW, "Allow", PermissionOptionKind::AllowOnce),
            PermissionOption::new(DENY, "Deny", PermissionOptionKind::RejectOnce),
        ];
        let request = RequestPermissionRequest::new(self.session_id.clone(), call, options);

        let team = self.team.clone();
        let sent = self.connection.send_request(request);
        log_if_unsent(sent.on_receiving_result(async move |answer| {
            if let Err(error) = decide(&team, &id, is_approval(answer)) {
                // This is usual where the question was answered elsewhere first.
                debug!(question = id, %error, "the editor's answer is not taken");
            }
            Ok(())
        }));
    }

    fn send(&self, update: SessionUpdate) {
        let notification = SessionNotification::new(self.session_id.clone(), update);
        log_if_unsent(self.connection.send_notification(notification));
    }
}

/// Takes the outcome of sending something to the editor. Sending fails only when the editor has
/// left, and then the bridge is about to end.
pub fn log_if_unsent(sent: Result<(), Error>) {
    if let Err(error) = sent {
        debug!(%error, "a message has not reached the editor");
    }
}

/// Whether the user chose to allow a call. Any other end of the request denies it.
fn is_approval(answer: Result<RequestPermissionResponse, Error>) -> bool {
    match answer.map(|response| response.outcome) {
        Ok(RequestPermissionOutcome::Selected(choice)) => &*choice.option_id.0 == ALLOW,
        Ok(_) => false,
        Err(error) => {
            debug!(%error, "the editor has failed to answer a question");
            false
        }
    }
}

fn decide(team: &Team, question: &str, approved: bool) -> Result<()> {
    let about = Some(question.parse()?);
    team.ask_running(Request::Decide { about, approved })?;
    Ok(())
}
