//! Starting a map, a workflow or a dream in a team that may be down, and following it to its end.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tracing::debug;

use super::guests::{Guest, Host, Leaving};
use super::team::AlreadyRunning;
use super::watchdog::Watchdog;
use super::{Choices, Feed, Hosted, Inherit, LockedTeam, Team, Update, workspace};
use crate::coordinator::{self, State};
use crate::protocol::{
    Entry, Event, Notification, Operation, Refusal, Request, Response, RunOptions, TaskId,
};

/// How long to wait before another look at a team that is starting or stopping.
const RETRY_DELAY: Duration = Duration::from_millis(10);

/// A team that is up with the settings that the user wants, or is locked and ready to be.
///
/// Call [`find`](Self::find), make the operation with [`options`](Self::options), and
/// [`start`](Self::start) it.
pub struct TargetTeam {
    team: Team,
    role: Role,
    options: RunOptions,
}

enum Role {
    Host(Box<LockedTeam>),
    /// Another process runs the team.
    Guest(Guest),
}

/// The task that an operation has started or found under way, in a team that is up.
///
/// Dropping it stops the team if this process hosts it. Otherwise the task goes on.
pub struct Run {
    pub task: TaskId,
    /// The name of the stored plan, for a map or a workflow.
    pub(super) plan: Option<String>,
    /// Whether it takes up a workflow's run that did not complete.
    pub is_continued: bool,
    pub(super) team: Team,
    state: State,
    feed: Feed,
    host: Option<Host>,
    _guest: Option<Guest>,
}

/// How following a run ended.
pub enum RunEnd {
    /// The task has ended, and the team was then in this state.
    Ended {
        notification: Arc<Notification>,
        state: Box<State>,
        /// This is there if this process hosts the team, and other commands still use it.
        host: Option<Host>,
    },
    /// A signal to this process has stopped the team that it hosted.
    Interrupted,
    /// The team has stopped for another reason.
    TeamStopped,
}

impl TargetTeam {
    /// Finds the team up, or locks it. `is_attended` says whether the user can answer questions.
    pub fn find(team: &Team, choices: &Choices, is_attended: bool) -> Result<Self> {
        let workspace = workspace()?;
        let flags = &choices.options;
        let mut options = RunOptions {
            has_own_budget: flags.max_tokens.is_some() || flags.max_cost.is_some(),
            ..RunOptions::default()
        };

        let mut role = take_role(team, &workspace, choices)?;
        match &mut role {
            Role::Host(locked) => locked.is_attended = is_attended,
            Role::Guest(_) => {
                team.settings_if_like(&workspace, flags)?;
                // Loading is what records a `--trust`, and it finds the mistakes in the user's
                // files.
                team.config_trusting(&workspace, choices.trust)?;
                // The team keeps its own model, so the run has to name the one that the user wants.
                options.model = flags.model.clone().map(|model| model.anchored(&workspace));
            }
        }
        Ok(Self {
            team: team.clone(),
            role,
            options,
        })
    }

    /// What the user's flags mean for an operation in this team.
    pub fn options(&self) -> RunOptions {
        self.options.clone()
    }

    /// The model and the budget, if this process is going to host the team.
    pub fn terms(&self) -> Option<String> {
        match &self.role {
            Role::Host(locked) => Some(locked.terms()),
            Role::Guest(_) => None,
        }
    }

    /// Asks for the operation, and first starts the team if it is down.
    ///
    /// `None` means that a signal came before the operation had its task.
    pub fn start(self, operation: Operation) -> Result<Option<Run>> {
        let mut locked = match self.role {
            Role::Host(locked) => *locked,
            Role::Guest(guest) => {
                let run = Run::request(self.team, Request::Operation(Box::new(operation)))?;
                return Ok(Some(Run {
                    _guest: Some(guest),
                    ..run
                }));
            }
        };
        let catalog = locked.routes.catalog();
        coordinator::check_operation(&operation, &locked.settings, &locked.definitions, catalog)?;

        // An interrupted run that this one replaces must not get to work meanwhile.
        locked.starts_paused = true;
        let mut hosted = Hosted::start(locked)?;
        let request = Request::Operation(Box::new(operation));
        let started = Run::request(self.team, request).and_then(|run| {
            run.team.ask_running(Request::Activate)?;
            Ok(run)
        });

        match started {
            Ok(mut run) => {
                run.host = Some(Host::new(run.team.clone(), hosted));
                Ok(Some(run))
            }
            // If the coordinator has failed or was signalled, that is why the request failed.
            Err(error) => match hosted.stop()? {
                Some(_signal) => Ok(None),
                None => Err(error),
            },
        }
    }
}

/// Becomes the team's host or a guest. Other commands may be starting or stopping it meanwhile.
fn take_role(team: &Team, workspace: &Path, choices: &Choices) -> Result<Role> {
    let _watchdog = Watchdog::start(team);
    loop {
        if team.coordinator_pid()?.is_none() {
            let workspace = workspace.to_owned();
            match LockedTeam::open(team.clone(), workspace, choices, Inherit::AsNeeded) {
                Ok(locked) => return Ok(Role::Host(Box::new(locked))),
                Err(error) if error.is::<AlreadyRunning>() => debug!("another command is the host"),
                Err(error) => return Err(error),
            }
        }
        // A coordinator that listens has stored its settings.
        if let Some(guest) = Guest::arrive(team)?
            && team.connect()?.is_some()
        {
            return Ok(Role::Guest(guest));
        }
        std::thread::sleep(RETRY_DELAY);
    }
}

impl Run {
    /// Asks a team that is up for something that starts a task.
    pub fn request(team: Team, request: Request) -> Result<Self> {
        // The feed is opened first, so that it has the task's start.
        let (state, feed) = Feed::open(&team)?;
        let response = team.ask_running(request)?;
        let run_of = |task| Self {
            task,
            plan: None,
            is_continued: false,
            team,
            state,
            feed,
            host: None,
            _guest: None,
        };

        match response {
            Response::Started { task, .. } => Ok(run_of(task)),
            Response::PlanStarted {
                task,
                plan,
                is_continued,
            } => Ok(Self {
                plan: Some(plan),
                is_continued,
                ..run_of(task)
            }),
            _ => Err(Refusal::unexpected().into()),
        }
    }

    /// Shows `observe` all that happens until the task has ended, and then stops a hosted team
    /// that has no guests.
    pub fn follow(mut self, mut observe: impl FnMut(&Entry, &State)) -> Result<RunEnd> {
        while self.notification().is_none()
            && let Some(update) = self.feed.receive()?
        {
            let Update::Entry(entry) = update else {
                continue;
            };
            self.state.follow(&entry);

            // Entries before the task, such as the end of a run that it replaces, are not shown.
            let has_begun = self.state.tasks.contains_key(&self.task);
            if has_begun || matches!(entry.event, Event::Warning { .. }) {
                observe(&entry, &self.state);
            }
        }
        let notification = self.notification();
        debug!(task = %self.task, has_ended = notification.is_some(), "no longer following a run");

        // A coordinator that stops would wait for this connection to take its last entries.
        drop(self.feed);
        let mut signal = None;
        let mut remaining_host = None;
        match self.host {
            Some(host) if notification.is_none() => signal = host.leave()?,
            Some(host) => {
                if let Leaving::HasGuests(host) = host.try_to_leave()? {
                    remaining_host = Some(host);
                }
            }
            None => {}
        }

        Ok(match (notification, signal) {
            (Some(notification), _) => RunEnd::Ended {
                notification,
                state: Box::new(self.state),
                host: remaining_host,
            },
            (None, Some(_signal)) => RunEnd::Interrupted,
            (None, None) => RunEnd::TeamStopped,
        })
    }

    /// Returns the task's notification, once its end has been announced.
    fn notification(&self) -> Option<Arc<Notification>> {
        if self.state.open.contains(&self.task) {
            return None;
        }
        self.state.tasks.get(&self.task)?.notification().cloned()
    }
}
