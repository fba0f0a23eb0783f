//! The requests that ask how a task stands, or wait for it to end.
//!
//! A wait is over only once the task is announced, so its notification is then in the mailbox.

use std::sync::Arc;

use tracing::debug;

use super::requests::Served;
use super::{Machine, Requester};
use crate::coordinator::Task;
use crate::coordinator::directory::Found;
use crate::protocol::{
    Address, Delivery, Name, Notification, Refusal, Response, TaskId, markup, text,
};

impl Machine {
    /// Waits for a task, or for an agent to have had a task and to have nothing left to do.
    pub(super) fn wait(
        &mut self,
        requester: Requester,
        address: &Address,
    ) -> Result<Served, Refusal> {
        match self.state.find(address, &self.context.team)? {
            Found::Task(task) => Ok(self.wait_for_task(requester, task.spec.id)),
            Found::Agent(name) => {
                debug!(?requester, agent = %name, "a request waits for an agent");
                self.live(&name).waiters.push(requester);
                self.answer_agent_waiters(&name);
                Ok(Served::Later)
            }
        }
    }

    pub(super) fn wait_for_task(&mut self, requester: Requester, task: TaskId) -> Served {
        if let Some(notification) = self.announced_notification(task) {
            return Served::Now(Response::Ended(notification));
        }
        debug!(?requester, %task, "a request waits for a task");
        self.task_waiters.entry(task).or_default().push(requester);
        Served::Later
    }

    /// Lets a task wait for its child, for as long as the user has nothing to say to it.
    pub(super) fn await_child(
        &mut self,
        task: TaskId,
        requester: Requester,
        child: TaskId,
    ) -> Result<Served, Refusal> {
        if !self.state.tasks.contains_key(&child) {
            return Err(Refusal::Failed(format!("there is no task {child}")));
        }
        let served = self.wait_for_task(requester, child);
        if matches!(served, Served::Later) {
            let name = self.agent_of(task);
            self.release_slot(task);
            self.live(&name).task.awaited.push((child, requester));
            self.end_waits_if_user_has_written(&name);
        }
        Ok(served)
    }

    /// Ends an agent's waits for its children, so that it can read what the user has written. The
    /// children go on, and their results come as mail.
    pub(super) fn end_waits_if_user_has_written(&mut self, name: &Name) {
        let live = self.live(name);
        let has_written = |mail: &Delivery| mail.payload.is_from_user();
        if live.task.awaited.is_empty() || !live.inbox.iter().any(has_written) {
            return;
        }

        for (child, requester) in std::mem::take(&mut live.task.awaited) {
            // A child that has no waiters has ended, and the request has had its answer.
            if let Some(waiters) = self.task_waiters.get_mut(&child) {
                waiters.retain(|waiter| *waiter != requester);
                self.answer(requester, Ok(Response::UserHasWritten));
            }
        }
    }

    /// Answers those who wait for a task, if it is announced.
    pub(super) fn answer_task_waiters(&mut self, task: TaskId) {
        if let Some(notification) = self.announced_notification(task)
            && let Some(waiters) = self.task_waiters.remove(&task)
        {
            self.answer_waiters(waiters, &notification);
        }
    }

    /// Answers those who wait for an agent, if it has nothing left to do.
    ///
    /// Mail makes a task as soon as it arrives. So an agent has nothing to do if its latest task is
    /// announced and no message to it is being posted.
    pub(super) fn answer_agent_waiters(&mut self, name: &Name) {
        if let Some(latest) = self.state.latest_task(name)
            && let Some(notification) = self.announced_notification(latest.spec.id)
            && !self.has_incoming_posts(name)
        {
            let waiters = std::mem::take(&mut self.live(name).waiters);
            self.answer_waiters(waiters, &notification);
        }
    }

    fn answer_waiters(&mut self, waiters: Vec<Requester>, notification: &Arc<Notification>) {
        for requester in waiters {
            debug!(?requester, task = %notification.task_id, "a wait is over");
            self.answer(requester, Ok(Response::Ended(notification.clone())));
        }
    }

    fn announced_notification(&self, task: TaskId) -> Option<Arc<Notification>> {
        if self.state.open.contains(&task) {
            return None;
        }
        self.state.tasks[&task].notification().cloned()
    }

    /// Says at once how a task stands.
    pub(super) fn output(&self, address: &Address) -> Result<Served, Refusal> {
        let task = self.state.find_task(address, &self.context.team)?;
        let response = match task.notification() {
            Some(notification) => Response::Ended(notification.clone()),
            None => Response::Unfinished(self.describe_progress(task)),
        };
        Ok(Served::Now(response))
    }

    fn describe_progress(&self, task: &Task) -> String {
        let turns = text::count(task.tally.turns.into(), "turn");
        let mut progress = format!("Task {} is {}, after {turns}", task.spec.id, task.status());

        if let Some(question) = self.state.questions_of(&task.spec.agent).next() {
            progress.push_str(&format!(
                ", and waits for the user to run `swarm approve {}` for: {}",
                question.id,
                super::questions::preview(question)
            ));
        }
        progress
    }

    /// Lists for a model the tasks that a task has started and that are not announced yet.
    pub(super) fn list_children(&self, task: TaskId) -> String {
        let describe = |id: &TaskId| {
            let child = &self.state.tasks[id].spec;
            let description = markup::inert(&child.description);
            format!("{} (task {id}: {description})", child.agent)
        };
        text::list(self.state.tasks[&task].children.iter().map(describe))
    }
}
