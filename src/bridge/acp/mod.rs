//! `swarm acp`: the team as an agent for editors, over the Agent Client Protocol.
//!
//! The lead's words are the agent's answer, and each task below the lead is a tool call.
//!
//! - This module takes the editor's requests.
//! - `session` gives prompts to the lead, and answers each when its task ends.
//! - `relay` turns what the team does into updates, and `editor` sends them.
//! - `convert` translates between the protocol's types and ours.

mod convert;
mod editor;
mod relay;
mod session;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::thread;

use agent_client_protocol::schema::ProtocolVersion;
use agent_client_protocol::v1::schema::{
    AgentCapabilities, CancelNotification, Implementation, InitializeRequest, InitializeResponse,
    McpCapabilities, NewSessionRequest, NewSessionResponse, PromptCapabilities, PromptRequest,
    PromptResponse, SessionId,
};
use agent_client_protocol::v1::{ConnectionTo, Responder};
use agent_client_protocol::{
    Agent, Client, Error, Stdio, on_receive_notification, on_receive_request,
};
use anyhow::{Context, Result};
use tracing::debug;

use super::{TeamHost, lock};
use editor::{Editor, log_if_unsent};
use session::{ActiveSessions, Session};

/// What the handlers of the editor's requests share.
///
/// The handlers all run on the connection's one thread. Starting a team takes long, so that gets a
/// thread of its own.
struct Bridge {
    host: TeamHost,
    sessions: Mutex<HashMap<SessionId, Arc<Session>>>,
    active: Arc<ActiveSessions>,
}

/// Serves an editor on standard input and output, until it leaves or a signal comes.
pub fn serve(host: TeamHost) -> Result<()> {
    let bridge = Arc::new(Bridge {
        host,
        sessions: Mutex::default(),
        active: Arc::default(),
    });
    let for_sessions = Arc::clone(&bridge);
    let for_prompts = Arc::clone(&bridge);
    let for_cancels = Arc::clone(&bridge);

    let agent = Agent
        .v1()
        .on_receive_request(
            async |_: InitializeRequest, responder, _| responder.respond(introduction()),
            on_receive_request!(),
        )
        .on_receive_request(
            async move |request: NewSessionRequest, responder, connection| {
                Arc::clone(&for_sessions).handle_new_session(request, responder, connection);
                Ok(())
            },
            on_receive_request!(),
        )
        .on_receive_request(
            async move |request: PromptRequest, responder, _| {
                Arc::clone(&for_prompts).handle_prompt(request, responder)
            },
            on_receive_request!(),
        )
        .on_receive_notification(
            async move |request: CancelNotification, _| {
                for_cancels.handle_cancel(&request);
                Ok(())
            },
            on_receive_notification!(),
        );
    let connection = async { Ok(agent.connect_to(Stdio::new()).await?) };
    bridge.host.serve(connection)
}

fn introduction() -> InitializeResponse {
    let capabilities = AgentCapabilities::new()
        .prompt_capabilities(PromptCapabilities::new().embedded_context(true))
        .mcp_capabilities(McpCapabilities::new().http(true));
    InitializeResponse::new(ProtocolVersion::V1)
        .agent_capabilities(capabilities)
        .agent_info(Implementation::new("swarm", env!("CARGO_PKG_VERSION")))
}

impl Bridge {
    fn handle_new_session(
        self: Arc<Self>,
        request: NewSessionRequest,
        responder: Responder<NewSessionResponse>,
        connection: ConnectionTo<Client>,
    ) {
        thread::spawn(move || {
            let id = match self.open_session(request, connection) {
                Ok(id) => id,
                Err(error) => {
                    return log_if_unsent(responder.respond_with_error(convert::error(error)));
                }
            };
            log_if_unsent(responder.respond(NewSessionResponse::new(id.clone())));
            // The editor takes updates only for a session that it knows.
            if let Some(session) = self.session(&id) {
                session.offer_commands();
            }
        });
    }

    fn handle_prompt(
        self: Arc<Self>,
        request: PromptRequest,
        responder: Responder<PromptResponse>,
    ) -> Result<(), Error> {
        let Some(session) = self.session(&request.session_id) else {
            let error = Error::invalid_params().data("there is no such session");
            return responder.respond_with_error(error);
        };
        let prompt = convert::prompt_text(request.prompt);

        match session.team().coordinator_pid() {
            Ok(Some(_)) => session.prompt(prompt, responder),
            Ok(None) => {
                thread::spawn(move || {
                    let sent = match session.restart_team(&self.host) {
                        Ok(()) => session.prompt(prompt, responder),
                        Err(error) => responder.respond_with_error(convert::error(error)),
                    };
                    log_if_unsent(sent);
                });
                Ok(())
            }
            Err(error) => responder.respond_with_error(convert::error(error)),
        }
    }

    fn handle_cancel(&self, request: &CancelNotification) {
        match self.session(&request.session_id) {
            Some(session) => session.cancel(),
            None => debug!(session = %request.session_id, "there is no such session to cancel"),
        }
    }

    fn open_session(
        &self,
        request: NewSessionRequest,
        connection: ConnectionTo<Client>,
    ) -> Result<SessionId> {
        let folder = request.cwd;
        let workspace = folder
            .canonicalize()
            .with_context(|| format!("cannot work in {}", folder.display()))?;
        let servers = convert::servers(request.mcp_servers);
        let team = self.host.running_team(workspace.clone(), servers.clone())?;

        let id = SessionId::new(format!("{}-{:016x}", team.name(), fastrand::u64(..)));
        debug!(session = %id, "the editor opens a session");
        let editor = Editor::new(connection, id.clone(), team);
        let session = Session::open(editor, workspace, servers, Arc::clone(&self.active))?;
        lock(&self.sessions).insert(id.clone(), session);
        Ok(id)
    }

    fn session(&self, id: &SessionId) -> Option<Arc<Session>> {
        lock(&self.sessions).get(id).cloned()
    }
}
