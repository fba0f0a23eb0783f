//! How each event changes the state.
//!
//! A damaged line of the journal is skipped, so a later event may be about something that the state
//! lacks. Each function here therefore checks that its event fits before it changes anything.

use std::sync::Arc;

use serde_json::{Map, Value};
use tracing::debug;

use super::accounts::Reservation;
use super::{Agent, Phase, State, Task};
use crate::protocol::{
    AgentSpec, BoardItem, Cause, Content, Delivery, Entry, Errand, Event, ItemStatus, Millis, Name,
    Notification, Payload, PromptId, Question, Reply, Role, Spend, Status, Takeover, TaskId,
    TaskKind, TaskSpec, ToolUse,
};

/// Why an event does not fit the state.
#[derive(Debug)]
enum Mismatch {
    UnknownAgent,
    UnknownTask,
    UnknownQuestion,
    UnknownToolCall,
    AgentExists,
    TaskExists,
    /// The task cannot take this step from the phase that it is in.
    WrongPhase,
}

type Applied = Result<(), Mismatch>;

impl State {
    /// Moves the state past one entry, and returns whether the entry's event fitted.
    ///
    /// An event does not fit if it is about an unknown agent, task, question or tool call, if it
    /// creates what exists, or if its task is in the wrong phase for it. That is expected after a
    /// damaged line, and is a bug in a machine that has just recorded the event.
    ///
    /// An event that does not fit is skipped, but what it has spent still counts for the team.
    pub fn apply(&mut self, entry: &Entry) -> bool {
        let applied = self.apply_event(&entry.event, entry.at);
        self.last_at = entry.at;
        self.seq = entry.seq;

        if let Err(mismatch) = applied {
            debug!(seq = entry.seq, ?mismatch, "skipping an event");
            return false;
        }
        self.record_activity(&entry.event, entry.at);
        self.record_models(&entry.event, entry.at);
        true
    }

    /// Makes true what follows once the coordinator that wrote the journal is gone: no worker runs,
    /// no call is in flight, no question waits, and the clocks stopped at the last entry.
    pub fn interrupt(&mut self) {
        self.questions.clear();
        self.models.outages.clear();

        let names = Vec::from_iter(self.agents.in_use().map(|agent| agent.spec.name.clone()));
        for name in &names {
            self.charge_cut_call(name);
            self.end_hold(name, self.last_at);

            let agent = &mut self.agents[name];
            agent.pid = None;
            agent.is_restarted = false;
        }
        for id in &self.open {
            self.tasks[id].interrupt(self.last_at);
        }
    }

    /// Adds an agent, unless the state has one of that name.
    pub fn add_agent(&mut self, spec: AgentSpec) {
        self.agents.add(spec.name.clone(), Agent::new(spec));
    }

    fn apply_event(&mut self, event: &Event, at: Millis) -> Applied {
        match event {
            Event::TeamStarted { pid } => self.start_team(*pid),
            Event::TeamStopped => self.stop_team(at),
            Event::SettingsChanged { settings } => self.change_settings(settings),
            Event::BudgetRenewed => self.renew_budgets(),
            Event::AgentCreated { agent } => self.create_agent(agent)?,
            Event::TeammateDismissed { agent } => self.dismiss(agent)?,
            Event::TakenOver { agent, takeover } => self.take_over(agent, takeover)?,

            Event::TaskCreated { task, prompt } => self.create_task(task, prompt.as_ref())?,
            Event::PromptAdded { task, prompt } => {
                self.add_prompt(*task, Payload::UsersPrompt(prompt.clone()))?;
            }
            Event::TaskStarted { task } => self.start_task(*task, at)?,
            Event::TaskStopping { task, cause } => self.stop_task(*task, cause)?,
            Event::TaskEnded { notification } => self.end_task(notification, at)?,
            Event::TaskAnnounced { task } => self.close_task(*task)?,

            Event::WorkerStarted { agent, pid, node } => self.start_worker(agent, *pid, node)?,
            Event::WorkerExited { agent, restart, .. } => self.end_worker(agent, *restart)?,

            Event::CallStarted {
                agent,
                model,
                priced,
                reserved,
                if_cut,
                ..
            } => {
                let reservation = Reservation {
                    model: model.clone(),
                    reserved: *reserved,
                    if_cut: *if_cut,
                };
                self.start_call(agent, reservation, *priced)?;
            }
            Event::CallAnswered {
                agent,
                spent,
                tools,
                calls,
                billed,
                ..
            } => {
                if *billed {
                    self.update_tallies(agent, |tally| tally.count_billed(spent.tokens));
                }
                self.answer_call(agent, *spent, tools.len(), calls)?;
            }
            Event::CallFailed { agent, spent, .. } => self.fail_call(agent, *spent)?,
            Event::AnswerKept {
                agent,
                position,
                reply,
            } => self.keep_answer(agent, *position, reply)?,
            Event::ToolEnded { agent, id, .. } => self.end_tool(agent, id)?,

            Event::Asked { question } => self.add_question(question)?,
            Event::Decided { id, .. } => self.remove_question(id)?,
            Event::BoardChanged { item, call, by } => self.change_board(item, call, by.as_ref()),
            Event::BoardSettled { task, prompt } => {
                self.add_prompt(*task, Payload::Prompt(prompt.clone()))?;
                self.board_work.note_report();
            }
            Event::Bridged { id, .. } => {
                self.bridged.insert(id.clone());
            }

            Event::PointMarked { point } => self.mark_point(point),
            Event::FilesChanged { changes } => self.note_changes(changes, at),
            Event::StepEnded { point, .. } => {
                self.points.running.remove(point);
            }
            Event::PointsDropped { until_seq } => self.points.dropped_until_seq = *until_seq,
            Event::Rewound { .. } => self.end_rewind(),

            // These always fit, and `record_models` takes them.
            Event::OutageBegan { .. }
            | Event::CallHeld { .. }
            | Event::OutageEnded { .. }
            | Event::ServiceLost { .. }
            | Event::LimitsLearned { .. } => {}

            // These are only for the record.
            Event::MailArrived { .. }
            | Event::FallbackBegan { .. }
            | Event::Warning { .. }
            | Event::CheckStarted { .. }
            | Event::CheckEnded { .. }
            | Event::MergeEnded { .. } => {}
        }
        Ok(())
    }

    fn start_team(&mut self, pid: u32) {
        // The coordinator before this one may have died without a word.
        self.interrupt();
        self.coordinator = Some(pid);
        self.interrupted = self.work().copied().collect();
    }

    fn stop_team(&mut self, at: Millis) {
        // The tasks' clocks have run until this entry.
        self.last_at = at;
        self.interrupt();
        self.coordinator = None;
    }

    pub(super) fn change_settings(&mut self, settings: &Map<String, Value>) {
        if let Some(earlier) = self.settings.replace(settings.clone()) {
            self.earlier_settings = earlier;
        }
    }

    fn create_agent(&mut self, spec: &AgentSpec) -> Applied {
        if self.agents.contains_key(&spec.name) {
            return Err(Mismatch::AgentExists);
        }
        self.add_agent(spec.clone());
        Ok(())
    }

    fn dismiss(&mut self, name: &Name) -> Applied {
        self.agent_mut(name)?.spec.role = Role::Worker;
        self.release_board_items(name);
        Ok(())
    }

    fn take_over(&mut self, name: &Name, takeover: &Takeover) -> Applied {
        self.check_agent(name)?;
        self.check_agent(&takeover.from)?;
        self.task_mut(takeover.task)?;
        self.adopt_try(name, takeover);
        Ok(())
    }

    fn create_task(&mut self, spec: &TaskSpec, prompt: Option<&Content>) -> Applied {
        let id = spec.id;
        if self.tasks.contains_key(&id) {
            return Err(Mismatch::TaskExists);
        }
        self.close_lost_task(&spec.agent)?;
        let mut task = Task::new(spec.clone());
        task.takes_up_work = self.latest_task(&spec.agent).is_some_and(Task::leaves_work);
        task.previous = self.agent_mut(&spec.agent)?.latest.replace(id);

        if let Some(parent) = spec.parent.and_then(|parent| self.tasks.get_mut(&parent)) {
            parent.children.insert(id);
        } else {
            // If the line that made the parent is damaged, the result goes to the user.
            task.spec.parent = None;
        }
        self.tasks.add(id, task);
        self.open.insert(id);
        self.note_errand(spec);

        if let Some(call) = &spec.call {
            self.by_call.insert(call.clone(), id);
        }
        if spec.by_agent {
            self.tasks_by_agents += 1;
        }
        if let Some(prompt) = prompt {
            let payload = if self.has_users_prompt(id) {
                Payload::UsersPrompt(prompt.clone())
            } else {
                Payload::Prompt(prompt.clone())
            };
            self.add_prompt(id, payload)?;
        }
        Ok(())
    }

    /// Whether the user wrote a task's first prompt. A try is given that of its parent.
    fn has_users_prompt(&self, id: TaskId) -> bool {
        let asked = self.lineage(id).find(|task| !task.spec.is_try());
        asked.is_some_and(|task| task.spec.has_users_prompt())
    }

    /// Ends the unfinished task of an agent that gets a new one. An agent has one task at a time,
    /// so the end of that task was on a damaged line.
    fn close_lost_task(&mut self, agent: &Name) -> Applied {
        let Some(lost) = self.unfinished_task(agent) else {
            return Ok(());
        };
        let id = lost.spec.id;
        debug!(%agent, task = %id, "the end of a task is missing from the journal");

        self.end_task(&Arc::new(Notification::lost(id)), self.last_at)?;
        self.close_task(id)
    }

    fn add_prompt(&mut self, task: TaskId, payload: Payload) -> Applied {
        let name = self.task_mut(task)?.spec.agent.clone();
        let prompts = &mut self.agent_mut(&name)?.prompts;
        let number = prompts.len();
        prompts.push(Delivery {
            id: PromptId { task, number }.to_string(),
            payload,
        });
        Ok(())
    }

    fn start_task(&mut self, id: TaskId, at: Millis) -> Applied {
        let task = self.task_mut(id)?;
        if task.phase != Phase::Pending {
            return Err(Mismatch::WrongPhase);
        }
        task.start(at);
        Ok(())
    }

    fn stop_task(&mut self, id: TaskId, cause: &Cause) -> Applied {
        let task = self.task_mut(id)?;
        if task.has_ended() {
            return Err(Mismatch::WrongPhase);
        }
        task.phase = Phase::Stopping(cause.clone());
        Ok(())
    }

    fn end_task(&mut self, notification: &Arc<Notification>, at: Millis) -> Applied {
        let task = self.task_mut(notification.task_id)?;
        if task.has_ended() {
            return Err(Mismatch::WrongPhase);
        }
        task.end(notification, at);

        let name = task.spec.agent.clone();
        // The teammate had no fair chance at its item, so it may be woken for it again.
        if let Some(Errand::BoardItem(item)) = task.spec.errand
            && task.was_stopped_with_parent()
        {
            self.board_work.offers.remove(&item);
        }

        let agent = self.agent_mut(&name)?;
        agent.kept_answer = None;
        agent.open_tools = Vec::new();
        agent.last_ended_tool = None;
        if notification.status == Status::Completed {
            agent.prompts = Vec::new();
            agent.change_lists = Vec::new();
            agent.has_completed = true;
            if agent.spec.job.is_none() && !notification.task_id.is(TaskKind::Dream) {
                self.completed_since_dream += 1;
            }
        } else {
            self.release_board_items(&name);
        }
        Ok(())
    }

    /// Takes a task that has ended off the lists of open tasks, the team's and its parent's.
    fn close_task(&mut self, id: TaskId) -> Applied {
        let task = self.task_mut(id)?;
        let parent = task.spec.parent;
        if !task.has_ended() || !self.open.contains(&id) {
            return Err(Mismatch::WrongPhase);
        }

        self.open.remove(&id);
        if let Some(parent) = parent {
            self.tasks[&parent].children.remove(&id);
        }
        Ok(())
    }

    fn start_worker(&mut self, name: &Name, pid: u32, node: &Option<Name>) -> Applied {
        let agent = self.agent_mut(name)?;
        agent.pid = Some(pid);
        agent.node = node.clone();
        Ok(())
    }

    fn end_worker(&mut self, name: &Name, is_restarted: bool) -> Applied {
        let agent = self.agent_mut(name)?;
        agent.pid = None;
        agent.is_restarted = is_restarted;

        self.questions.retain(|_, question| question.agent != *name);
        if is_restarted {
            self.update_tallies(name, |tally| tally.restarts += 1);
        }
        Ok(())
    }

    fn start_call(&mut self, name: &Name, reservation: Reservation, is_priced: bool) -> Applied {
        self.agent_mut(name)?.kept_answer = None;
        self.reserve(name, reservation);
        if !is_priced {
            self.update_tallies(name, |tally| tally.unpriced = true);
        }
        Ok(())
    }

    /// Counts a model's answer. Format 1 has no `calls`, so their number is given apart.
    fn answer_call(
        &mut self,
        name: &Name,
        spent: Spend,
        tool_uses: usize,
        calls: &[ToolUse],
    ) -> Applied {
        self.charge_call(name, spent);
        self.agent_mut(name)?.open_tools = calls.to_vec();
        self.update_tallies(name, |tally| {
            tally.turns += 1;
            tally.tool_uses += tool_uses as u64;
        });
        Ok(())
    }

    fn fail_call(&mut self, name: &Name, spent: Spend) -> Applied {
        self.charge_call(name, spent);
        self.check_agent(name)
    }

    fn keep_answer(&mut self, name: &Name, position: u64, reply: &Arc<Reply>) -> Applied {
        self.agent_mut(name)?.kept_answer = Some((position, Arc::clone(reply)));
        Ok(())
    }

    fn end_tool(&mut self, name: &Name, key: &str) -> Applied {
        let agent = self.agent_mut(name)?;
        let index = agent.open_tools.iter().position(|call| call.id == key);
        let index = index.ok_or(Mismatch::UnknownToolCall)?;
        agent.last_ended_tool = Some(agent.open_tools.remove(index));
        Ok(())
    }

    fn add_question(&mut self, question: &Question) -> Applied {
        self.check_agent(&question.agent)?;
        self.questions.insert(question.id.clone(), question.clone());
        Ok(())
    }

    fn remove_question(&mut self, id: &str) -> Applied {
        match self.questions.shift_remove(id) {
            Some(_) => Ok(()),
            None => Err(Mismatch::UnknownQuestion),
        }
    }

    fn change_board(&mut self, item: &BoardItem, call: &str, by: Option<&Name>) {
        match by {
            // An item that the lead gives back is as good as new.
            Some(by) if by.is_lead() => {
                self.board_work.offers.remove(&item.id);
            }
            Some(_) => self.board_work.has_news = true,
            None => {}
        }
        match self.board.binary_search_by_key(&item.id, |known| known.id) {
            Ok(index) => self.board[index] = item.clone(),
            Err(index) => self.board.insert(index, item.clone()),
        }
        self.board_calls.insert(call.to_owned(), item.id);
    }

    /// Frees the items that an agent was working on, so that another can claim them.
    fn release_board_items(&mut self, owner: &Name) {
        for item in &mut self.board {
            if item.status == ItemStatus::InProgress && item.owner.as_ref() == Some(owner) {
                item.status = ItemStatus::Pending;
                item.owner = None;
            }
        }
    }

    fn check_agent(&self, name: &Name) -> Applied {
        if !self.agents.contains_key(name) {
            return Err(Mismatch::UnknownAgent);
        }
        Ok(())
    }

    fn agent_mut(&mut self, name: &Name) -> Result<&mut Agent, Mismatch> {
        self.agents.get_mut(name).ok_or(Mismatch::UnknownAgent)
    }

    fn task_mut(&mut self, id: TaskId) -> Result<&mut Task, Mismatch> {
        self.tasks.get_mut(&id).ok_or(Mismatch::UnknownTask)
    }
}
