//! The life of a task: made, ended one way or another, and announced.

use std::sync::Arc;

use super::supervision::Process;
use super::{Action, Commit, Machine, Purpose, Run, WrapUp};
use crate::coordinator::state::Phase;
use crate::protocol::{
    Cause, Changes, Content, Event, Message, Name, Notification, Reason, Response, Status, TaskId,
    TaskKind, TaskSpec, text,
};

impl Machine {
    /// A task for the user, with a fresh allowance of the same size as the agent's last.
    pub(super) fn next_task_of(&mut self, agent: &Name, about: &str) -> TaskSpec {
        let id = self.free_id(self.state.agents[agent].spec.task_kind());
        let last = self.state.latest_task(agent).map(|task| &task.spec);
        TaskSpec {
            id,
            attempt: 0,
            agent: agent.clone(),
            description: text::preview(about, 60),
            parent: None,
            call: None,
            background: last.is_some_and(|last| last.background),
            by_agent: false,
            budget_tokens: last.and_then(|last| last.budget_tokens),
        }
    }

    pub(super) fn free_id(&mut self, kind: TaskKind) -> TaskId {
        loop {
            let id = TaskId::random(kind, &mut self.rng);
            if !self.state.tasks.contains_key(&id) && !self.state.agents.contains_key(id.as_str()) {
                return id;
            }
        }
    }

    pub(super) fn create_task(&mut self, spec: TaskSpec, prompt: Option<Content>) -> TaskId {
        let (id, agent, has_prompt) = (spec.id, spec.agent.clone(), prompt.is_some());
        self.record(Event::TaskCreated { task: spec, prompt });
        if has_prompt {
            self.deliver_latest_prompt(&agent);
        }
        self.queue_for_slot(id);
        id
    }

    /// Goes on with a task from wherever the last coordinator left it.
    pub(super) fn take_up(&mut self, id: TaskId) {
        match self.state.tasks[&id].phase {
            Phase::Pending | Phase::Running => {}
            Phase::Stopping(_) => self.stop_children(id),
            Phase::Ended(_) => self.announce(id),
        }
    }

    /// Lets an unfinished task go on, once the coordinator is active.
    pub(super) fn queue_unfinished(&mut self, id: TaskId) {
        let task = &self.state.tasks[&id];
        if !matches!(task.phase, Phase::Pending | Phase::Running) || self.slots.holds(id) {
            return;
        }
        let agent = &self.state.agents[&task.spec.agent].spec;
        // Without a model it would only fail at its first call.
        if agent.job.is_none()
            && let Err(refusal) = self.routes.for_agent(agent, &self.settings)
        {
            return self.record(Event::Warning {
                text: format!("unfinished work stays pending: {refusal}"),
            });
        }
        self.queue_for_slot(id);
    }

    /// An agent that rests goes on when it has mail, and may end when no child is left to wait for.
    pub(super) fn end_rest(&mut self, name: &Name) {
        let has_mail = !self.live(name).inbox.is_empty();
        let Some((requester, task)) = self
            .live(name)
            .run
            .resting
            .zip(self.state.unfinished_task(name))
        else {
            return;
        };
        if has_mail || task.children.is_empty() {
            self.live(name).run.resting = None;
            self.answer(
                requester,
                Ok(if has_mail {
                    Response::MoreMail
                } else {
                    Response::Done
                }),
            );
        } else {
            self.release_slot(task.spec.id);
        }
    }

    pub(super) fn complete(&mut self, id: TaskId, result: String) -> Response {
        let task = &self.state.tasks[&id];
        let (name, has_children) = (task.spec.agent.clone(), !task.children.is_empty());
        if has_children || !self.live(&name).inbox.is_empty() {
            return Response::MoreMail;
        }
        self.live(&name).run.result = Some(result);
        self.settle(&name);
        Response::Done
    }

    /// Decides that a task ends early, with everything below it. The first such decision stands.
    pub(super) fn stop_task(&mut self, id: TaskId, ending: Cause) {
        let task = &self.state.tasks[&id];
        if !matches!(task.phase, Phase::Pending | Phase::Running) {
            return;
        }
        let name = task.spec.agent.clone();
        self.record(Event::TaskStopping {
            task: id,
            cause: ending,
        });
        self.cancel_call(&name, "its task was stopped");
        let live = self.live(&name);
        (live.summoned, live.run.resting) = (false, None);
        self.stop_children(id);
        self.settle(&name);
    }

    fn stop_children(&mut self, id: TaskId) {
        let task = &self.state.tasks[&id];
        let ending = Cause::ParentStopped {
            agent: task.spec.agent.clone(),
        };
        task.children
            .clone()
            .into_iter()
            .for_each(|child| self.stop_task(child, ending.clone()));
    }

    /// Ends an agent whether or not it is at work. An idle one gets a task for the purpose, so that
    /// its status, the notification and `swarm resume` work as for any other.
    pub(super) fn halt(&mut self, name: &Name, ending: Cause) -> Option<TaskId> {
        let is_halted = self.state.halted(name).is_some() && !self.live(name).summoned;
        let task = match self.state.unfinished_task(name) {
            Some(task) => task.spec.id,
            None if is_halted => return None,
            None => {
                let spec = self.next_task_of(name, "waiting for mail");
                self.create_task(spec, None)
            }
        };
        self.stop_task(task, ending);
        Some(task)
    }

    pub(super) fn wrapped_up(
        &mut self,
        id: TaskId,
        work: Option<String>,
        changes: Result<Option<Changes>, String>,
    ) {
        let name = self.state.tasks[&id].spec.agent.clone();
        self.wrap_ups -= 1;
        if let Err(why) = &changes {
            self.record(Event::Warning {
                text: format!("{name}: {why}"),
            });
            self.stop_task(id, Cause::WorkNotCommitted { error: why.clone() });
        }
        let run = &mut self.live(&name).run;
        (run.result, run.wrap_up) = (
            run.result.take().or(work),
            WrapUp::Done(changes.unwrap_or_default()),
        );
        self.settle(&name);
    }

    /// Ends a task whose outcome is decided, once its process and its children are gone and its work is committed.
    pub(super) fn conclude(&mut self, name: &Name) {
        let Some((task, live)) = self
            .state
            .unfinished_task(name)
            .zip(self.live.get_mut(name))
        else {
            return;
        };
        let ending = if let Phase::Stopping(ending) = &task.phase {
            Some(ending)
        } else {
            None
        };
        let (id, spec) = (task.spec.id, &self.state.agents[name].spec);
        let stays = ending.is_none() && spec.is_resident();
        let is_decided = ending.is_some() || live.run.result.is_some();
        if !is_decided || !task.children.is_empty() || !(stays || live.process == Process::Absent) {
            return;
        }
        // Of those who share a worktree, the last to end commits.
        let others = || {
            self.state
                .open
                .iter()
                .map(|open| &self.state.tasks[open])
                .filter(|other| other.spec.id != id && other.notification().is_none())
        };
        let owner = spec.checkout.as_ref().filter(|_| {
            others()
                .all(|other| self.state.agents[&other.spec.agent].spec.checkout != spec.checkout)
        });
        let changes = match &mut live.run.wrap_up {
            WrapUp::NotBegun if owner.is_some() || live.run.result.is_none() => {
                let message = format!(
                    "{}\n\nBy {}, task {id}.",
                    task.spec.description,
                    name.at(self.context.team.name())
                );
                let (salvage, commit) = (
                    live.run.result.is_none(),
                    owner.map(|owner| Commit {
                        owner: owner.clone(),
                        message,
                    }),
                );
                (live.run.wrap_up, self.wrap_ups) = (WrapUp::UnderWay, self.wrap_ups + 1);
                return self.act(Action::WrapUp {
                    agent: name.clone(),
                    task: id,
                    salvage,
                    commit,
                });
            }
            WrapUp::UnderWay => return,
            WrapUp::NotBegun => None,
            WrapUp::Done(changes) => changes.take(),
        };
        let reason = ending.map(Cause::reason);
        let verdict = [(None, "passed"), (Some(Reason::CheckFailed), "failed")]
            .into_iter()
            .find(|(of, _)| *of == reason);
        let notification = Arc::new(Notification {
            task_id: id,
            agent_id: spec.takes_mail().then(|| name.at(self.context.team.name())),
            status: Status::after(reason),
            reason,
            summary: ending.map_or_else(|| task.spec.description.clone(), Cause::to_string),
            cause: None,
            result: live.run.result.take().unwrap_or_default(),
            total_tokens: task.tally.spent.tokens,
            tool_uses: task.tally.tool_uses,
            duration_ms: task.duration(self.now.wall),
            restarts: task.tally.restarts,
            changes,
            check: spec
                .profile
                .options
                .check
                .as_ref()
                .zip(verdict)
                .map(|(check, (_, verdict))| format!("{verdict}: {check}")),
        });
        self.release_slot(id);
        self.live(name).run = Run::default();
        self.record(Event::TaskEnded { notification });
        self.act(Action::ReleaseConversation {
            agent: name.clone(),
        });
        self.announce(id);
        self.settle(name);
    }

    /// The message has the task's id, so recovery can post it again and never doubles it.
    fn announce(&mut self, id: TaskId) {
        let task = &self.state.tasks[&id];
        let xml = task
            .notification()
            .map(ToString::to_string)
            .unwrap_or_default();
        let message = Message::new(id.into(), task.spec.agent.as_str(), xml, self.now.wall);
        self.act(Action::Post {
            to: vec![self.state.result_recipient(id)],
            message,
            purpose: Purpose::Announcement(id),
        });
    }

    pub(super) fn announced(&mut self, id: TaskId) {
        let Some(notification) = self.state.tasks[&id]
            .notification()
            .filter(|_| self.state.open.contains(&id))
            .cloned()
        else {
            return;
        };
        self.record(Event::TaskAnnounced { task: id });
        for requester in self.waiters.remove(&id).unwrap_or_default() {
            self.answer(requester, Ok(Response::Ended(notification.clone())));
        }
        self.settle(&self.state.tasks[&id].spec.agent.clone());
        self.settle(&self.state.result_recipient(id));
    }
}
