//! One of the editor's conversations, and the prompts in it that await their answers.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use agent_client_protocol::Error;
use agent_client_protocol::v1::Responder;
use agent_client_protocol::v1::schema::PromptResponse;
use anyhow::Result;
use tracing::{debug, warn};

use super::convert;
use super::editor::{Editor, log_if_unsent};
use super::relay::Relay;
use crate::bridge::TeamHost;
use crate::client::doings::{Detail, DetailedFeed, Recollection};
use crate::client::{Feed, Team};
use crate::config::Server;
use crate::coordinator::{State, Task};
use crate::os;
use crate::os::thread::lock;
use crate::protocol::{Event, Name, Notification, Prompt, Request, Response, TaskId};

/// A conversation with one of a team's leads.
///
/// A thread follows the team's feed, and answers each prompt when the lead's task ends. If the team
/// stops, that thread fails the prompts that are left and ends. The next prompt starts another.
pub struct Session {
    editor: Editor,
    pub lead: Name,
    /// Where the team is started again, if a prompt finds it down.
    workspace: PathBuf,
    /// The editor's MCP servers, for that same start.
    servers: BTreeMap<String, Server>,
    prompts: Mutex<Prompts>,
}

/// The prompts and their follower share a lock, so that no prompt waits with nobody to answer it.
#[derive(Default)]
struct Prompts {
    pending: Vec<PendingPrompt>,
    /// Whether a thread follows the team's feed.
    has_follower: bool,
    /// Whether another session has been given this one's lead, so that this one is told nothing.
    is_replaced: bool,
}

struct PendingPrompt {
    /// The lead's task. Prompts that come while it is under way share it.
    task: TaskId,
    responder: Responder<PromptResponse>,
}

impl Session {
    pub fn new(
        editor: Editor,
        lead: Name,
        workspace: PathBuf,
        servers: BTreeMap<String, Server>,
    ) -> Arc<Self> {
        Arc::new(Self {
            editor,
            lead,
            workspace,
            servers,
            prompts: Mutex::default(),
        })
    }

    /// Shows the editor the conversation so far.
    pub fn recall(&self) -> Result<()> {
        let recollection = Recollection::read(self.team(), &self.lead)?;
        Relay::new(&self.editor, &self.lead, &self.workspace).recall(&recollection.doings);
        Ok(())
    }

    pub fn shares_lead_with(&self, other: &Self) -> bool {
        self.lead == other.lead && self.team().name() == other.team().name()
    }

    pub fn set_replaced(&self, is_replaced: bool) {
        lock(&self.prompts).is_replaced = is_replaced;
    }

    pub fn team(&self) -> &Team {
        self.editor.team()
    }

    /// Tells the editor of the workspace's commands.
    fn offer_commands(&self) {
        match self.team().config(&self.workspace) {
            Ok(config) => self.editor.offer_commands(&config.conventions.skills),
            Err(error) => warn!(%error, "the editor is told of no commands"),
        }
    }

    /// Starts the team as it was started for this session, unless it is running. This blocks.
    pub fn restart_team(&self, host: &TeamHost) -> Result<()> {
        host.running_team(self.workspace.clone(), self.servers.clone())?;
        Ok(())
    }

    /// Gives the lead a prompt. `responder` gets the outcome, now or when the lead's task ends.
    pub fn prompt(
        self: &Arc<Self>,
        prompt: Prompt,
        responder: Responder<PromptResponse>,
    ) -> Result<(), Error> {
        // The lock is held from here on, so that the task cannot end before it is listed.
        let mut prompts = lock(&self.prompts);
        if let Err(error) = self.ensure_follower(&mut prompts) {
            return responder.respond_with_error(convert::error(error));
        }

        match self.start_task(prompt) {
            Ok(task) => {
                debug!(%task, "the lead has the editor's prompt");
                prompts.pending.push(PendingPrompt { task, responder });
                Ok(())
            }
            Err(error) => responder.respond_with_error(convert::error(error)),
        }
    }

    /// Begins to pass on what the team does. The editor must know the session by now.
    pub fn begin(self: &Arc<Self>) {
        self.offer_commands();
        let mut prompts = lock(&self.prompts);
        if let Err(error) = self.ensure_follower(&mut prompts) {
            debug!(%error, "the team is followed only from the next prompt on");
        }
    }

    /// Kills the lead's task, be it that of a prompt or one that was resumed. Its end then answers
    /// the pending prompts.
    pub fn cancel(&self) {
        let team = self.team().clone();
        let lead = self.lead.clone();
        let pending = lock(&self.prompts).pending.last().map(|prompt| prompt.task);

        // The team answers only once the task has ended.
        let started = os::thread::start("cancel", move || {
            if let Err(error) = kill_task(&team, &lead, pending) {
                warn!(%lead, %error, "cannot cancel the work of a session");
            }
        });
        if let Err(error) = started {
            warn!(%error, "cannot begin to cancel the work of a session");
        }
    }

    fn start_task(&self, prompt: Prompt) -> Result<TaskId> {
        match self.team().ask_running(Request::Prompt(prompt))? {
            Response::Started { task, .. } => Ok(task),
            _ => Err(self.team().down_error()),
        }
    }

    /// Starts the thread that follows the team's feed, unless there is one.
    fn ensure_follower(self: &Arc<Self>, prompts: &mut Prompts) -> Result<()> {
        if prompts.has_follower {
            return Ok(());
        }
        let (state, feed) = Feed::open(self.team())?;
        let details = DetailedFeed::of(&self.team().dir, feed)?;

        let session = Arc::clone(self);
        os::thread::start("follower", move || {
            let service_error = session.follow(state, details);
            session.fail_pending_prompts(service_error);
        })?;
        prompts.has_follower = true;
        Ok(())
    }

    /// Passes on what the team does, until it stops. Returns the error of a model service, if that
    /// is why it stopped.
    fn follow(&self, mut state: State, details: DetailedFeed) -> Option<String> {
        let mut relay = Relay::new(&self.editor, &self.lead, &self.workspace);
        for question in state.questions.values() {
            relay.question(question, &state);
        }

        for detail in details {
            if let Detail::Entry(entry) = &detail {
                state.follow(entry);
            }
            let is_replaced = lock(&self.prompts).is_replaced;
            match &detail {
                _ if is_replaced => {}
                Detail::Text { lead, text } => relay.reply_text(lead, text),
                Detail::Doing(doing) => relay.doing(doing, &state),
                Detail::Entry(entry) => relay.event(&entry.event, &state),
            }

            if let Detail::Entry(entry) = &detail
                && let Event::TaskEnded { notification } = &entry.event
            {
                // The state's copy has the task's cause, which the entry may lack.
                let task = state.tasks.get(&notification.task_id);
                self.answer(task.and_then(Task::notification).unwrap_or(notification));
            }
        }
        state.models.lost
    }

    /// Answers the prompts of a task that has ended.
    fn answer(&self, notification: &Notification) {
        let is_answered = |prompt: &mut PendingPrompt| prompt.task == notification.task_id;

        let mut prompts = lock(&self.prompts);
        for prompt in prompts.pending.extract_if(.., is_answered) {
            let response = convert::stop_reason(notification).map(PromptResponse::new);
            log_if_unsent(prompt.responder.respond_with_result(response));
        }
    }

    fn fail_pending_prompts(&self, service_error: Option<String>) {
        debug!(team = %self.team().name(), "the team of a session has stopped");

        let mut error = self.team().down_error();
        if let Some(service_error) = service_error {
            error = error.context(service_error);
        }

        let mut prompts = lock(&self.prompts);
        prompts.has_follower = false;
        for prompt in prompts.pending.drain(..) {
            let error = convert::error(&error);
            log_if_unsent(prompt.responder.respond_with_error(error));
        }
    }
}

fn kill_task(team: &Team, lead: &Name, known: Option<TaskId>) -> Result<()> {
    let task = match known {
        Some(task) => Some(task),
        None => team
            .snapshot()?
            .state
            .unfinished_task(lead)
            .map(|task| task.spec.id),
    };
    if let Some(task) = task {
        debug!(%task, "the editor cancels a task");
        team.ask_running(Request::Kill(task.into()))?;
    }
    Ok(())
}
