//! The hooks that are about the team as a whole: `SessionStart`, `Notification` and `SessionEnd`.
//!
//! They run in a task beside the driver's loop, which never waits for one while the team is up.

use std::time::Duration;

use anyhow::Result;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::JoinHandle;
use tokio::time::Instant;
use tracing::{debug, warn};

use super::OperationLink;
use crate::coordinator::State;
use crate::os::command::ProcessOwner;
use crate::os::output;
use crate::protocol::{AgentSpec, Event, Hook, HookEvent, text};
use crate::store;
use crate::tools::hooks::{HookSite, Hooks, Occurrence};
use crate::workspace::{Access, Shell};

/// How long the lead waits for the user before a hook tells them so.
const IDLE_NOTICE_AFTER: Duration = Duration::from_secs(60);
const QUESTION_CHARS_SHOWN: usize = 200;

/// The first line of the script of variables. A command's own children need not read it again.
const VARIABLES_PREAMBLE: &str = "unset BASH_ENV\n";

/// What the `SessionStart` hooks have for the lead, or why no agent may work. It is `None` until
/// they have run.
pub type SessionOutcome = Option<Result<String, String>>;

/// All that the team's hooks need.
pub struct SessionSetup {
    pub hooks: Vec<Hook>,
    pub id: String,
    /// Whether the team has worked before.
    pub is_resumed: bool,
    pub access: Access,
    pub owner: ProcessOwner,
    pub link: OperationLink,
}

/// The driver's hold on the task that runs the hooks.
pub struct Session {
    news: mpsc::UnboundedSender<News>,
    end_signal: oneshot::Sender<()>,
    task: JoinHandle<()>,
}

/// Something that the user may want to be told of.
enum News {
    Question(String),
    LeadIsIdle,
    LeadIsBusy,
}

impl Session {
    /// Starts the hooks. `context` gets what they have for the lead.
    pub fn start(setup: SessionSetup, context: watch::Sender<SessionOutcome>) -> Result<Self> {
        store::replace(
            &setup.access.team.session_variables(),
            VARIABLES_PREAMBLE.as_bytes(),
        )?;
        let (news, incoming) = mpsc::unbounded_channel();
        let (end_signal, ended) = oneshot::channel();
        let task = tokio::task::spawn_local(run(setup, context, incoming, ended));
        Ok(Self {
            news,
            end_signal,
            task,
        })
    }

    /// Hears of an event once it is part of the state.
    pub fn observe(&self, event: &Event, state: &State) {
        let news = match event {
            Event::Asked { question } => {
                let what = text::preview(&question.what, QUESTION_CHARS_SHOWN);
                News::Question(format!("{} needs your permission: {what}", question.agent))
            }
            Event::TaskCreated { task, .. } if task.agent.is_lead() => News::LeadIsBusy,
            Event::TaskEnded { notification }
                if state.tasks[&notification.task_id].spec.agent.is_lead() =>
            {
                News::LeadIsIdle
            }
            _ => return,
        };
        if self.news.send(news).is_err() {
            debug!("the task that runs the team's hooks has ended");
        }
    }

    /// Runs the `SessionEnd` hooks, and ends all that any hook has left running.
    pub async fn end(self) {
        drop(self.end_signal);
        if let Err(error) = self.task.await {
            warn!(%error, "the task that runs the team's hooks has failed");
        }
    }
}

async fn run(
    setup: SessionSetup,
    context: watch::Sender<SessionOutcome>,
    news: mpsc::UnboundedReceiver<News>,
    ended: oneshot::Receiver<()>,
) {
    let hooks = Hooks::default();
    hooks.add(setup.hooks.into_iter().map(|hook| Hook {
        // A notice that hangs must not hold up the next.
        is_async: hook.is_async || hook.event == HookEvent::Notification,
        ..hook
    }));
    let shell = Shell::new(setup.owner);
    let site = HookSite {
        shell: &shell,
        access: &setup.access,
        coordinator: &setup.link,
        session_id: &setup.id,
        agent: &AgentSpec::lead(),
    };

    let while_team_is_up = async {
        let source = if setup.is_resumed {
            "resume"
        } else {
            "startup"
        };
        let verdict = hooks.fire(Occurrence::session_start(source), site).await;
        context.send_replace(Some(match verdict.halt {
            Some(reason) => Err(format!("a SessionStart hook stops the team: {reason}")),
            None => Ok(verdict.context.join("\n")),
        }));
        pass_on(news, &hooks, site).await;
    };
    let whole_life = async {
        tokio::select! {
            biased;
            () = while_team_is_up => {}
            _ = ended => {}
        }
        // The journal is closed by now.
        for warning in hooks.fire(Occurrence::session_end(), site).await.warnings {
            output::warn(warning);
        }
    };
    hooks.alongside(whole_life, site).await;
    shell.end_all().await;
}

/// Sets off the `Notification` hooks, for as long as there is news.
async fn pass_on(mut news: mpsc::UnboundedReceiver<News>, hooks: &Hooks, site: HookSite<'_>) {
    let mut idle_notice_at: Option<Instant> = None;
    loop {
        let next = match idle_notice_at {
            Some(deadline) => tokio::time::timeout_at(deadline, news.recv()).await,
            None => Ok(news.recv().await),
        };
        match next {
            Ok(Some(News::Question(message))) => {
                hooks
                    .fire(
                        Occurrence::notification("permission_prompt", &message),
                        site,
                    )
                    .await;
            }
            Ok(Some(News::LeadIsIdle)) => idle_notice_at = Some(Instant::now() + IDLE_NOTICE_AFTER),
            Ok(Some(News::LeadIsBusy)) => idle_notice_at = None,
            Ok(None) => return,
            Err(_elapsed) => {
                idle_notice_at = None;
                let message = "The lead is waiting for your input";
                hooks
                    .fire(Occurrence::notification("idle_prompt", message), site)
                    .await;
            }
        }
    }
}
