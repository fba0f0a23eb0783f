//! `swarm acp`: the team as an agent for editors. The lead's words are the answer, and each task is a tool call.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use agent_client_protocol::schema::ProtocolVersion;
use agent_client_protocol::v1::schema::{
    AgentCapabilities, CancelNotification, ContentBlock, ContentChunk, EmbeddedResourceResource,
    Implementation, InitializeRequest, InitializeResponse, McpCapabilities, McpServer,
    NewSessionRequest, NewSessionResponse, PermissionOption, PermissionOptionKind,
    PromptCapabilities, PromptRequest, PromptResponse, RequestPermissionOutcome,
    RequestPermissionRequest, SessionId, SessionNotification, SessionUpdate, StopReason, ToolCall,
    ToolCallStatus, ToolCallUpdate, ToolCallUpdateFields,
};
use agent_client_protocol::v1::{ConnectionTo, Responder};
use agent_client_protocol::{
    Agent, Client, Error, Stdio, on_receive_notification, on_receive_request,
};
use anyhow::{Context, Result};

use super::{TeamHost, lock};
use crate::client::{Feed, Team, Update};
use crate::config::{Server, Transport};
use crate::coordinator::State;
use crate::protocol::{
    Event, Name, Notification, Question, Reason, Request, Response, TaskId, text,
};

/// One of the editor's conversations. All those of a workspace are with the same lead.
struct Session {
    id: SessionId,
    team: Team,
    /// With which to start the team again.
    workspace: PathBuf,
    servers: BTreeMap<String, Server>,
    editor: ConnectionTo<Client>,
    /// The prompts that await an answer, by the lead's task.
    prompts: Mutex<Vec<(TaskId, Responder<PromptResponse>)>>,
    /// False once the team has stopped. It changes only under the lock of `prompts`.
    is_following: AtomicBool,
}

/// Only the session that was last spoken to is told what its team does.
#[derive(Default)]
struct Sessions {
    all: HashMap<SessionId, Arc<Session>>,
    current: HashMap<Name, SessionId>,
}

/// What the editor was last told of the lead.
#[derive(Default)]
struct Shown {
    is_mid_reply: bool,
    running_calls: Vec<String>,
}

type Shared = Arc<Mutex<Sessions>>;

pub fn serve(team_host: TeamHost) -> Result<()> {
    let (team_host, sessions) = (Arc::new(team_host), Shared::default());
    let [(own_porter, opened), (reviver, prompted)] =
        [(); 2].map(|()| (team_host.clone(), sessions.clone()));
    let agent = Agent
        .v1()
        .on_receive_request(
            async |_: InitializeRequest, responder, _| responder.respond(introduction()),
            on_receive_request!(),
        )
        .on_receive_request(
            async move |request: NewSessionRequest, responder, editor| {
                let (team_host, sessions) = (own_porter.clone(), opened.clone());
                // Starting a team blocks.
                std::thread::spawn(move || {
                    responder.respond_with_result(
                        open(&team_host, &sessions, request, editor)
                            .map(NewSessionResponse::new)
                            .map_err(failure),
                    )
                });
                Ok(())
            },
            on_receive_request!(),
        )
        .on_receive_request(
            async move |request: PromptRequest, responder, _| {
                let Some(session) = lock(&prompted).all.get(&request.session_id).cloned() else {
                    return responder.respond_with_error(
                        Error::invalid_params().data("there is no such session"),
                    );
                };
                if matches!(session.team.running(), Ok(Some(_))) {
                    return prompt(&prompted, &session, request, responder);
                }
                let (team_host, sessions) = (reviver.clone(), prompted.clone());
                std::thread::spawn(move || {
                    match team_host.team_in(session.workspace.clone(), session.servers.clone()) {
                        Ok(_) => prompt(&sessions, &session, request, responder),
                        Err(error) => responder.respond_with_error(failure(error)),
                    }
                });
                Ok(())
            },
            on_receive_request!(),
        )
        .on_receive_notification(
            async move |request: CancelNotification, _| {
                lock(&sessions)
                    .all
                    .get(&request.session_id)
                    .into_iter()
                    .for_each(|session| session.cancel());
                Ok(())
            },
            on_receive_notification!(),
        );
    team_host.serve(async { Ok(agent.connect_to(Stdio::new()).await?) })
}

fn introduction() -> InitializeResponse {
    let can = AgentCapabilities::new()
        .prompt_capabilities(PromptCapabilities::new().embedded_context(true))
        .mcp_capabilities(McpCapabilities::new().http(true));
    InitializeResponse::new(ProtocolVersion::V1)
        .agent_capabilities(can)
        .agent_info(Implementation::new("swarm", env!("CARGO_PKG_VERSION")))
}

fn failure(error: anyhow::Error) -> Error {
    Error::new(
        i32::from(Error::internal_error().code),
        format!("{error:#}"),
    )
}

fn open(
    team_host: &TeamHost,
    sessions: &Shared,
    request: NewSessionRequest,
    editor: ConnectionTo<Client>,
) -> Result<SessionId> {
    let workspace = request
        .cwd
        .canonicalize()
        .with_context(|| format!("cannot work in {}", request.cwd.display()))?;
    let servers = servers_of(request.mcp_servers);
    let team = team_host.team_in(workspace.clone(), servers.clone())?;
    let id = SessionId::new(format!("{}-{:016x}", team.name(), fastrand::u64(..)));
    let session = Arc::new(Session {
        id: id.clone(),
        team,
        workspace,
        servers,
        editor,
        prompts: Mutex::default(),
        is_following: false.into(),
    });
    follow(session.clone(), sessions.clone())?;
    lock(sessions).all.insert(id.clone(), session);
    Ok(id)
}

/// Passes on what the team does, until it stops.
fn follow(session: Arc<Session>, sessions: Shared) -> Result<()> {
    let (mut state, feed) = Feed::open(&session.team)?;
    session.is_following.store(true, Ordering::Relaxed);
    std::thread::spawn(move || {
        let mut shown = Shown::default();
        for news in feed {
            if let Update::Entry(entry) = &news {
                state.apply(entry);
            }
            if lock(&sessions).current.get(session.team.name()) == Some(&session.id) {
                session.pass_on(&news, &state, &mut shown);
            }
            if let Update::Entry(entry) = &news
                && let Event::TaskEnded { notification } = &entry.event
            {
                session.answer(notification);
            }
        }
        let mut prompts = lock(&session.prompts);
        session.is_following.store(false, Ordering::Relaxed);
        prompts.drain(..).for_each(|(_, responder)| {
            _ = responder.respond_with_error(failure(session.team.is_down()))
        });
    });
    Ok(())
}

fn servers_of(given: Vec<McpServer>) -> BTreeMap<String, Server> {
    let server = |given| match given {
        McpServer::Stdio(program) => {
            let words = [program.command.display().to_string()]
                .into_iter()
                .chain(program.args)
                .collect();
            let environment = program
                .env
                .into_iter()
                .map(|variable| (variable.name, variable.value))
                .collect();
            Some((
                program.name,
                Server::new(Transport::Stdio { words, environment }),
            ))
        }
        McpServer::Http(service) => {
            let headers = service
                .headers
                .into_iter()
                .map(|header| (header.name, header.value))
                .collect();
            Some((
                service.name,
                Server::new(Transport::Http {
                    url: service.url,
                    headers,
                }),
            ))
        }
        _ => None,
    };
    given.into_iter().filter_map(server).collect()
}

fn prompt(
    sessions: &Shared,
    session: &Arc<Session>,
    request: PromptRequest,
    responder: Responder<PromptResponse>,
) -> Result<(), Error> {
    let before = lock(sessions)
        .current
        .insert(session.team.name().clone(), session.id.clone());
    let words = request.prompt.into_iter().filter_map(|block| match block {
        ContentBlock::Text(text) => Some(text.text),
        ContentBlock::ResourceLink(link) => Some(link.uri),
        ContentBlock::Resource(embedded) => match embedded.resource {
            EmbeddedResourceResource::TextResourceContents(file) => {
                Some(format!("{}:\n{}", file.uri, file.text))
            }
            _ => None,
        },
        _ => None,
    });
    // Held while asking, so that the task cannot end before it is listed.
    let mut prompts = lock(&session.prompts);
    let was_following = session.is_following.load(Ordering::Relaxed);
    if !was_following && let Err(error) = follow(session.clone(), sessions.clone()) {
        return responder.respond_with_error(failure(error));
    }
    // These were asked while nobody here was listening.
    if !was_following || before.as_ref() != Some(&session.id) {
        let snapshot = session.team.snapshot();
        snapshot
            .iter()
            .flat_map(|now| now.state.questions.values())
            .for_each(|question| session.ask(question));
    }
    match session
        .team
        .demand(Request::Prompt(words.collect::<Vec<_>>().join("\n").into()))
    {
        Ok(Response::Started { task, .. }) => prompts.push((task, responder)),
        other => responder.respond_with_error(failure(
            other.err().unwrap_or_else(|| session.team.is_down()),
        ))?,
    }
    Ok(())
}

impl Session {
    fn cancel(&self) {
        for (task, team) in lock(&self.prompts)
            .iter()
            .map(|(task, _)| (*task, self.team.clone()))
        {
            std::thread::spawn(move || team.demand(Request::Kill(task.into())));
        }
    }

    fn answer(&self, ended: &Notification) {
        for (_, responder) in lock(&self.prompts).extract_if(.., |(task, _)| *task == ended.task_id)
        {
            let stop = match ended.reason {
                None => Ok(StopReason::EndTurn),
                Some(Reason::Stopped) => Ok(StopReason::Cancelled),
                Some(Reason::BudgetExceeded)
                    if matches!(ended.cause, Some(crate::protocol::Cause::TurnLimit { .. })) =>
                {
                    Ok(StopReason::MaxTurnRequests)
                }
                Some(Reason::BudgetExceeded) => Ok(StopReason::MaxTokens),
                Some(_) => Err(failure(anyhow::anyhow!("{}", ended.summary))),
            };
            let _ = responder.respond_with_result(stop.map(PromptResponse::new));
        }
    }

    fn pass_on(
        &self,
        news: &Update,
        state: &State,
        Shown {
            is_mid_reply,
            running_calls,
        }: &mut Shown,
    ) {
        let event = match news {
            Update::Entry(entry) => &entry.event,
            Update::Text(words) => {
                *is_mid_reply = true;
                return self.say(words);
            }
        };
        let is_below = |task: &TaskId| {
            state
                .tasks
                .get(task)
                .is_some_and(|task| !task.spec.agent.is_lead())
        };
        let showing =
            |words: &str| ToolCallUpdateFields::new().content(vec![words.to_owned().into()]);
        let lead_goes_on = matches!(event, Event::CallStarted { agent, .. } if agent.is_lead())
            || matches!(event, Event::TaskEnded { notification } if !is_below(&notification.task_id));
        for call in running_calls.extract_if(.., |_| lead_goes_on) {
            self.update(
                call,
                ToolCallUpdateFields::new().status(ToolCallStatus::Completed),
            );
        }
        match event {
            Event::CallStarted { agent, .. } if agent.is_lead() && std::mem::take(is_mid_reply) => {
                self.say("\n\n")
            }
            Event::CallFailed {
                agent,
                retry_in_ms: Some(_),
                ..
            } if agent.is_lead() && *is_mid_reply => self.say("\n\n(That reply broke off.)"),
            Event::CallAnswered { agent, tools, .. } if agent.is_lead() => {
                let own = tools
                    .iter()
                    .enumerate()
                    .filter(|(_, tool)| !tool.starts_with("Agent"));
                let id = |index| format!("lead-{}-{index}", state.agents[agent].tally.turns);
                for (index, tool) in own {
                    self.tell(SessionUpdate::ToolCall(
                        ToolCall::new(id(index), tool).status(ToolCallStatus::InProgress),
                    ));
                    running_calls.push(id(index));
                }
            }
            Event::CallAnswered { agent, tools, .. } if !tools.is_empty() => {
                state
                    .latest_task(agent)
                    .into_iter()
                    .for_each(|task| self.update(task.spec.id, showing(&tools.join("\n"))));
            }
            Event::TaskCreated { task, .. } if is_below(&task.id) => {
                self.tell(SessionUpdate::ToolCall(ToolCall::new(
                    task.id.to_string(),
                    format!("{}: {}", task.agent, task.description),
                )));
            }
            Event::TaskStarted { task } if is_below(task) => self.update(
                *task,
                ToolCallUpdateFields::new().status(ToolCallStatus::InProgress),
            ),
            Event::TaskEnded {
                notification: ended,
            } if is_below(&ended.task_id) => self.update(
                ended.task_id,
                match ended.reason {
                    None => showing(&ended.result).status(ToolCallStatus::Completed),
                    Some(_) => showing(&format!("{}\n\n{}", ended.summary, ended.result))
                        .status(ToolCallStatus::Failed),
                },
            ),
            Event::TaskEnded { .. } => *is_mid_reply = false,
            Event::Bridged { from, text, .. } => {
                self.say(&format!("\n\n{}: {text}\n\n", text::preview(from, 64)))
            }
            Event::Asked { question } => self.ask(question),
            Event::Decided { id, approved } => {
                self.update(
                    id,
                    ToolCallUpdateFields::new().status(if *approved {
                        ToolCallStatus::Completed
                    } else {
                        ToolCallStatus::Failed
                    }),
                );
            }
            _ => {}
        }
    }

    fn ask(&self, Question { id, agent, what }: &Question) {
        let title = format!("{agent} asks to run: {}", text::preview(what, 200));
        self.tell(SessionUpdate::ToolCall(ToolCall::new(id.clone(), &title)));
        let call = ToolCallUpdate::new(
            id.clone(),
            ToolCallUpdateFields::new()
                .title(title)
                .content(vec![what.clone().into()]),
        );
        let options = vec![
            PermissionOption::new("allow", "Allow", PermissionOptionKind::AllowOnce),
            PermissionOption::new("deny", "Deny", PermissionOptionKind::RejectOnce),
        ];
        let (team, about) = (self.team.clone(), id.parse().ok());
        let asked = self.editor.send_request(RequestPermissionRequest::new(
            self.id.clone(),
            call,
            options,
        ));
        let _ = asked.on_receiving_result(async move |answer| {
            let allows = |outcome| matches!(outcome, RequestPermissionOutcome::Selected(chosen) if &*chosen.option_id.0 == "allow");
            // It fails where the question was answered elsewhere first.
            let _ = team.demand(Request::Decide { about, approved: answer.is_ok_and(|answer| allows(answer.outcome)) });
            Ok(())
        });
    }

    fn say(&self, words: &str) {
        self.tell(SessionUpdate::AgentMessageChunk(ContentChunk::new(
            words.to_owned().into(),
        )));
    }

    fn update(&self, call: impl ToString, fields: ToolCallUpdateFields) {
        self.tell(SessionUpdate::ToolCallUpdate(ToolCallUpdate::new(
            call.to_string(),
            fields,
        )));
    }

    fn tell(&self, update: SessionUpdate) {
        // If this fails the editor has left, and the bridge is about to end.
        let _ = self
            .editor
            .send_notification(SessionNotification::new(self.id.clone(), update));
    }
}
