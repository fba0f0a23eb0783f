//! Starting a map, a workflow or a dream in a team that may be down, and following it to its end.

use std::sync::Arc;

use anyhow::Result;
use tracing::debug;

use super::{Choices, Feed, Hosted, Inherit, LockedTeam, Team, Update, workspace};
use crate::coordinator::{self, State};
use crate::protocol::{
    Entry, Event, Notification, Operation, Refusal, Request, Response, RunOptions, TaskId,
};

/// A team that is up with the settings that the user wants, or is locked and ready to be.
///
/// Call [`find`](Self::find), make the operation with [`options`](Self::options), and
/// [`start`](Self::start) it.
pub struct TargetTeam {
    team: Team,
    /// This is `None` if another process runs the team.
    locked: Option<LockedTeam>,
    options: RunOptions,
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
    hosted: Option<Hosted>,
}

/// How following a run ended.
pub enum RunEnd {
    /// The task has ended, and the team was then in this state.
    Ended {
        notification: Arc<Notification>,
        state: Box<State>,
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
        let mut target = Self {
            team: team.clone(),
            locked: None,
            options: RunOptions {
                has_own_budget: flags.max_tokens.is_some() || flags.max_cost.is_some(),
                ..RunOptions::default()
            },
        };

        if team.coordinator_pid()?.is_none() {
            let mut locked = LockedTeam::open(team.clone(), workspace, choices, Inherit::AsNeeded)?;
            locked.is_attended = is_attended;
            target.locked = Some(locked);
            return Ok(target);
        }

        team.settings_if_like(&workspace, flags)?;
        // Loading is what records a `--trust`, and it finds the mistakes in the user's files.
        team.config_trusting(&workspace, choices.trust)?;
        // The team keeps its own model, so the run has to name the one that the user wants.
        if let Some(model) = &flags.model {
            target.options.model = Some(model.clone().anchored(&workspace));
        }
        Ok(target)
    }

    /// What the user's flags mean for an operation in this team.
    pub fn options(&self) -> RunOptions {
        self.options.clone()
    }

    /// The model and the budget, if this process is going to host the team.
    pub fn terms(&self) -> Option<String> {
        self.locked.as_ref().map(LockedTeam::terms)
    }

    /// Asks for the operation, and first starts the team if it is down.
    ///
    /// `None` means that a signal came before the operation had its task.
    pub fn start(self, operation: Operation) -> Result<Option<Run>> {
        let Some(mut locked) = self.locked else {
            return Run::request(self.team, Request::Operation(Box::new(operation))).map(Some);
        };
        let catalog = locked.routes.catalog();
        coordinator::check_operation(&operation, &locked.settings, &locked.definitions, catalog)?;

        // An interrupted run that this one replaces must not get to work meanwhile.
        locked.starts_paused = true;
        let mut hosted = Hosted::start(locked)?;
        let started =
            Run::request(self.team, Request::Operation(Box::new(operation))).and_then(|run| {
                run.team.ask_running(Request::Activate)?;
                Ok(run)
            });

        match started {
            Ok(mut run) => {
                run.hosted = Some(hosted);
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
            hosted: None,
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

    /// Shows `observe` all that happens until the task has ended, and then stops a hosted team.
    pub fn follow(mut self, mut observe: impl FnMut(&Entry, &State)) -> Result<RunEnd> {
        while self.notification().is_none()
            && let Some(update) = self.feed.receive()?
        {
            let Update::Entry(entry) = update else {
                continue;
            };
            self.state.apply(&entry);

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
        let signal = match &mut self.hosted {
            Some(hosted) => hosted.stop()?,
            None => None,
        };

        Ok(match (notification, signal) {
            (Some(notification), _) => RunEnd::Ended {
                notification,
                state: Box::new(self.state),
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
