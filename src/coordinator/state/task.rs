//! A task as the journal knows it.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::activity::RecordedActivity;
use super::models::Hold;
use super::{Account, ModelSpend, Tally};
use crate::protocol::{
    Cause, ChangedFiles, Millis, Notification, Status, TaskId, TaskSpec, is_default,
};

/// One run of an agent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Task {
    pub spec: TaskSpec,
    pub phase: Phase,
    /// The task that the agent had before this one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) previous: Option<TaskId>,
    /// Whether the agent's work before this task was cut short, so that its request is still open.
    #[serde(default, skip_serializing_if = "is_default")]
    pub takes_up_work: bool,
    /// The tasks that this one asked for, and whose end has not been announced.
    #[serde(default, skip_serializing_if = "is_default")]
    pub children: BTreeSet<TaskId>,
    /// What this task has used by itself.
    pub tally: Tally,
    /// What this task and all the tasks below it have spent and reserved.
    pub account: Account,
    /// What this task has spent by itself on each model.
    #[serde(default, skip_serializing_if = "is_default")]
    pub spent_by_model: Vec<ModelSpend>,
    /// Its attempts, its escalation and its reviews.
    #[serde(default, skip_serializing_if = "is_default")]
    pub helpers: Vec<TaskId>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub changed_files: ChangedFiles,
    /// Those of the files that it has changed which look like tests.
    #[serde(default, skip_serializing_if = "is_default")]
    pub changed_tests: ChangedFiles,
    /// How long the task's clock had run when it last stopped.
    #[serde(default, skip_serializing_if = "is_default")]
    worked: Millis,
    /// When the task's clock started, if it is running.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) working_since: Option<Millis>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) activity: Option<RecordedActivity>,
    /// The task's wait for the end of an outage, until its call is sent for good.
    #[serde(default, skip_serializing_if = "is_default")]
    pub hold: Option<Hold>,
    /// How much of the task's duration has passed in such waits, its own or those below it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub held_for: Millis,
    /// When the last of those ended.
    #[serde(default, skip_serializing_if = "is_default")]
    held_until: Millis,
}

/// How far a task has come. The only step back is from `Running` to `Pending`, when the team goes
/// down.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Phase {
    /// The task waits for a slot.
    Pending,
    Running,
    /// The task will end for this cause, once its processes and children are gone.
    Stopping(Cause),
    Ended(Arc<Notification>),
}

impl Task {
    pub(super) fn new(spec: TaskSpec) -> Self {
        Self {
            spec,
            phase: Phase::Pending,
            previous: None,
            takes_up_work: false,
            children: BTreeSet::new(),
            tally: Tally::default(),
            account: Account::default(),
            spent_by_model: Vec::new(),
            helpers: Vec::new(),
            changed_files: ChangedFiles::default(),
            changed_tests: ChangedFiles::default(),
            worked: 0,
            working_since: None,
            activity: None,
            hold: None,
            held_for: 0,
            held_until: 0,
        }
    }

    /// The status that users see. A task that is stopping keeps the status that it had.
    pub fn status(&self) -> Status {
        if let Some(notification) = self.notification() {
            notification.status
        } else if self.working_since.is_some() {
            Status::Running
        } else {
            Status::Pending
        }
    }

    pub fn has_ended(&self) -> bool {
        self.notification().is_some()
    }

    /// Whether the agent has work left when this task has ended.
    pub(super) fn leaves_work(&self) -> bool {
        if self.spec.is_placeholder {
            return self.takes_up_work;
        }
        self.status() != Status::Completed
    }

    /// The task's result, once it has ended.
    pub fn notification(&self) -> Option<&Arc<Notification>> {
        match &self.phase {
            Phase::Ended(notification) => Some(notification),
            Phase::Pending | Phase::Running | Phase::Stopping(_) => None,
        }
    }

    /// Why the task has ended, unless it has completed or is unfinished.
    pub fn end_cause(&self) -> Option<&Cause> {
        self.notification()?.cause.as_ref()
    }

    /// Why the task is being stopped, if it is unfinished and that is decided.
    pub fn stop_cause(&self) -> Option<&Cause> {
        match &self.phase {
            Phase::Stopping(cause) => Some(cause),
            Phase::Pending | Phase::Running | Phase::Ended(_) => None,
        }
    }

    /// Whether the task has ended only because the one above it did.
    pub fn was_stopped_with_parent(&self) -> bool {
        matches!(self.end_cause(), Some(Cause::ParentStopped { .. }))
    }

    /// The branch that holds the task's changes, if it has ended with any.
    pub fn branch(&self) -> Option<&str> {
        let changes = self.notification()?.changes.as_ref()?;
        Some(&changes.branch)
    }

    /// The task's wall time, without the waits for a slot and for a team that was down.
    pub fn duration(&self, now: Millis) -> Millis {
        match self.working_since {
            Some(since) => self.worked + now.saturating_sub(since),
            None => self.worked,
        }
    }

    pub(super) fn start(&mut self, at: Millis) {
        self.phase = Phase::Running;
        self.working_since = Some(at);
    }

    /// Stops the task's clock because the team has gone down. The task then needs a slot again.
    pub(super) fn interrupt(&mut self, at: Millis) {
        self.stop_clock(at);
        if self.phase == Phase::Running {
            self.phase = Phase::Pending;
        }
    }

    pub(super) fn end(&mut self, notification: &Arc<Notification>, at: Millis) {
        self.stop_clock(at);
        // The notification has them from here on.
        self.changed_files = ChangedFiles::default();
        self.phase = Phase::Ended(self.with_cause(notification));
    }

    /// Adds the cause to a notification that was read from the journal, which stores the cause
    /// only with the event that began to stop the task.
    fn with_cause(&self, notification: &Arc<Notification>) -> Arc<Notification> {
        let mut notification = Arc::clone(notification);
        if let Some(reason) = notification.reason
            && notification.cause.is_none()
        {
            let cause = match &self.phase {
                Phase::Stopping(cause) => cause.clone(),
                // The line that gave the cause is damaged.
                _ => Cause::Described {
                    reason,
                    sentence: notification.summary.clone(),
                },
            };
            Arc::make_mut(&mut notification).cause = Some(cause);
        }
        notification
    }

    /// Counts a wait from `since` to `until`, as far as no earlier one has covered that time.
    pub(super) fn count_hold(&mut self, since: Millis, until: Millis) {
        self.held_for += until.saturating_sub(since.max(self.held_until));
        self.held_until = self.held_until.max(until);
    }

    fn stop_clock(&mut self, at: Millis) {
        self.hold = None;
        self.worked = self.duration(at);
        self.working_since = None;
        self.activity = None;
    }
}
