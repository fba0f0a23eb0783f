//! What the journal adds up to. Only [`State::apply`] changes it, live or in a replay.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use indexmap::IndexMap;

use crate::protocol::{
    AgentSpec, BoardItem, Cause, Content, Delivery, Entry, Event, ItemStatus, Millis, Name,
    Notification, Payload, Question, Reply, Spend, Status, TaskId, TaskKind, TaskSpec, ToolUse,
    text,
};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct State {
    /// The number of the last entry that was applied.
    pub seq: u64,
    /// The settings as the journal last had them. A journal of format 1 has none.
    pub settings: Option<serde_json::Map<String, serde_json::Value>>,
    /// The pid of the coordinator that started last, unless it is known to have stopped.
    pub coordinator: Option<u32>,
    pub agents: IndexMap<Name, Agent>,
    pub tasks: IndexMap<TaskId, Task>,
    /// The tasks that tool calls have started.
    pub by_call: HashMap<String, TaskId>,
    /// The tasks whose end has not been announced.
    pub open: BTreeSet<TaskId>,
    /// The team's, since its budgets were last renewed.
    pub account: Account,
    pub tasks_by_agents: u32,
    /// How many of the oldest tasks had all ended by then.
    pub tasks_before_renewal: usize,
    /// Those that wait for the user, by id.
    pub questions: IndexMap<String, Question>,
    pub board: Vec<BoardItem>,
    /// The item that each tool call has changed.
    pub board_calls: HashMap<String, usize>,
    /// The ids of the messages to `bridge:` addresses.
    pub bridged: HashSet<String>,
    last_at: Millis,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Account {
    pub spent: Spend,
    pub reserved: Spend,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Agent {
    pub spec: AgentSpec,
    pub latest: Option<TaskId>,
    /// 0 while it is on a node.
    pub pid: Option<u32>,
    /// The node that it ran on last.
    pub node: Option<Name>,
    pub tally: Tally,
    /// Given since it last completed a task; its transcript knows which it has taken.
    pub prompts: Vec<Delivery>,
    pub kept_answer: Option<(u64, Arc<Reply>)>,
    /// The tool calls of its latest answer that have no result yet.
    pub open_tools: Vec<ToolUse>,
    /// What its call in flight has reserved, and counts for if it is cut off.
    in_flight: Option<(Spend, Spend)>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tally {
    pub turns: u32,
    pub tool_uses: u64,
    pub restarts: u32,
    pub spent: Spend,
    /// Some of the tokens were of a model whose price is not known.
    pub unpriced: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Task {
    pub spec: TaskSpec,
    pub phase: Phase,
    /// Those whose end has not been announced.
    pub children: BTreeSet<TaskId>,
    pub tally: Tally,
    /// With all the tasks below it.
    pub account: Account,
    worked: Millis,
    pub(super) working_since: Option<Millis>,
    /// What it is busy with, and since when.
    pub(super) activity: Option<(String, Millis)>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Phase {
    Pending,
    Running,
    Stopping(Cause),
    Ended(Arc<Notification>),
}

impl Tally {
    pub fn cost(&self) -> Option<f64> {
        (!self.unpriced).then_some(self.spent.usd)
    }
}

impl Task {
    pub fn status(&self) -> Status {
        match &self.phase {
            Phase::Ended(notification) => notification.status,
            _ if self.working_since.is_some() => Status::Running,
            _ => Status::Pending,
        }
    }

    pub fn notification(&self) -> Option<&Arc<Notification>> {
        if let Phase::Ended(notification) = &self.phase {
            Some(notification)
        } else {
            None
        }
    }

    /// Its wall time, without waiting for its turn or for a team that was down.
    pub fn duration(&self, now: Millis) -> Millis {
        self.worked
            + self
                .working_since
                .map_or(0, |since| now.saturating_sub(since))
    }

    fn stop_clock(&mut self, now: Millis) {
        (self.worked, self.working_since, self.activity) = (self.duration(now), None, None);
    }
}

impl State {
    /// The open tasks that will end by themselves: all but monitors.
    pub fn work(&self) -> impl Iterator<Item = &TaskId> {
        self.open
            .iter()
            .filter(|task| !task.is(TaskKind::MonitorMcp))
    }

    pub fn has_work(&self) -> bool {
        self.work().next().is_some()
    }

    pub fn latest_task(&self, agent: &Name) -> Option<&Task> {
        self.tasks.get(&self.agents.get(agent)?.latest?)
    }

    pub fn unfinished_task(&self, agent: &Name) -> Option<&Task> {
        self.latest_task(agent)
            .filter(|task| task.notification().is_none())
    }

    /// The status of an agent that failed or was killed: mail does not wake it.
    pub fn halted(&self, agent: &Name) -> Option<Status> {
        let status = match &self.latest_task(agent)?.phase {
            Phase::Stopping(ending) => Status::after(Some(ending.reason())),
            Phase::Ended(notification) => notification.status,
            Phase::Pending | Phase::Running => return None,
        };
        (status != Status::Completed).then_some(status)
    }

    /// The task, then the one that asked for it, and so on up.
    pub fn lineage(&self, task: TaskId) -> impl Iterator<Item = &Task> {
        std::iter::successors(self.tasks.get(&task), |task| {
            self.tasks.get(&task.spec.parent?)
        })
    }

    /// Whose mailbox gets a task's result.
    pub fn asker(&self, task: TaskId) -> Name {
        self.lineage(task)
            .nth(1)
            .map_or_else(Name::user, |parent| parent.spec.agent.clone())
    }

    /// An event about something unknown, whose line must have been damaged, changes nothing.
    pub fn apply(&mut self, Entry { at, seq, event }: &Entry) {
        self.try_apply(*at, event);
        self.note_activity(*at, event);
        self.last_at = *at;
        self.seq = *seq;
    }

    /// When the last entry was written, if there is one.
    pub fn last_at(&self) -> Option<Millis> {
        (self.seq > 0).then_some(self.last_at)
    }

    fn try_apply(&mut self, at: Millis, event: &Event) -> Option<()> {
        match event {
            Event::TeamStarted { pid } => {
                self.interrupt();
                self.coordinator = Some(*pid);
            }
            Event::TeamStopped => {
                self.last_at = at;
                self.interrupt();
                self.coordinator = None;
            }
            Event::BudgetRenewed => {
                (self.account.spent, self.tasks_by_agents) = (Spend::default(), 0);
                let oldest_open = self
                    .work()
                    .filter_map(|task| self.tasks.get_index_of(task))
                    .min();
                self.tasks_before_renewal = oldest_open.unwrap_or(self.tasks.len());
            }
            Event::AgentCreated { agent } => self.add_agent(AgentSpec::clone(agent)),
            Event::TaskCreated { task, prompt } => self.add_task(task, prompt.as_ref())?,
            Event::PromptAdded { task, prompt } => self.add_prompt(*task, prompt)?,
            Event::TaskStarted { task } => {
                let task = self
                    .tasks
                    .get_mut(task)
                    .filter(|task| task.phase == Phase::Pending)?;
                (task.phase, task.working_since) = (Phase::Running, Some(at));
            }
            Event::TaskStopping { task, cause } => {
                self.tasks
                    .get_mut(task)
                    .filter(|task| task.notification().is_none())?
                    .phase = Phase::Stopping(cause.clone());
            }
            Event::TaskEnded { notification } => self.end_task(notification, at)?,
            Event::TaskAnnounced { task } => {
                let parent = self
                    .tasks
                    .get(task)
                    .filter(|task| task.notification().is_some())?
                    .spec
                    .parent;
                self.open.remove(task);
                self.tasks.get_mut(&parent?)?.children.remove(task);
            }
            Event::WorkerStarted { agent, pid, node } => {
                let agent = self.agents.get_mut(agent)?;
                (agent.pid, agent.node) = (Some(*pid), node.clone());
            }
            Event::WorkerExited { agent, restart, .. } => {
                self.agents.get_mut(agent)?.pid = None;
                self.questions
                    .retain(|_, question| question.agent != *agent);
                self.tally(agent, |tally| tally.restarts += u32::from(*restart));
            }
            Event::CallStarted {
                agent: name,
                reserved,
                if_cut,
                priced,
                ..
            } => {
                self.cut_call(name);
                let agent = self.agents.get_mut(name)?;
                (agent.in_flight, agent.kept_answer) = (Some((*reserved, *if_cut)), None);
                self.tally(name, |tally| tally.unpriced |= !priced);
                self.book(name, |account| account.reserved += *reserved);
            }
            Event::CallAnswered {
                agent,
                spent,
                tools,
                calls,
                ..
            } => {
                self.agents.get_mut(agent)?.open_tools = calls.clone();
                self.end_call(agent, *spent);
                self.tally(agent, |tally| {
                    (tally.turns, tally.tool_uses) =
                        (tally.turns + 1, tally.tool_uses + tools.len() as u64)
                });
            }
            Event::CallFailed { agent, spent, .. } => self.end_call(agent, *spent),
            Event::AnswerKept {
                agent,
                position,
                reply,
            } => self.agents.get_mut(agent)?.kept_answer = Some((*position, reply.clone())),
            Event::Bridged { id, .. } => drop(self.bridged.insert(id.clone())),
            Event::Asked { question } => {
                drop(self.questions.insert(question.id.clone(), question.clone()))
            }
            Event::Decided { id, .. } => drop(self.questions.shift_remove(id)),
            Event::BoardChanged { item, call } => {
                match self.board.binary_search_by_key(&item.id, |known| known.id) {
                    Ok(index) => self.board[index] = item.clone(),
                    Err(index) => self.board.insert(index, item.clone()),
                }
                self.board_calls.insert(call.clone(), item.id);
            }
            Event::SettingsChanged { settings } => self.settings = Some(*settings.clone()),
            Event::ToolEnded { agent, id, .. } => self
                .agents
                .get_mut(agent)?
                .open_tools
                .retain(|call| call.id != *id),
            Event::MailArrived { .. }
            | Event::Warning { .. }
            | Event::CheckStarted { .. }
            | Event::CheckEnded { .. }
            | Event::MergeEnded { .. } => {}
        }
        Some(())
    }

    fn note_activity(&mut self, at: Millis, event: &Event) -> Option<()> {
        let (agent, activity) = match event {
            Event::CallStarted { agent, .. } => (agent, Some("waiting for the model".into())),
            Event::CallAnswered { agent, tools, .. } => (
                agent,
                (!tools.is_empty()).then(|| text::preview(&tools.join(", "), 200)),
            ),
            Event::CallFailed {
                agent,
                error,
                retry_in_ms,
                ..
            } => (agent, retry_in_ms.map(|_| format!("retrying: {error}"))),
            Event::WorkerExited {
                agent,
                death: Some(exit),
                restart: true,
            } => (agent, Some(format!("restarted: it {exit}"))),
            _ => return None,
        };
        let task = self.unfinished_task(agent)?.spec.id;
        self.tasks[&task].activity = activity.map(|activity| (activity, at));
        Some(())
    }

    /// What is true once the coordinator that wrote the journal is gone.
    pub fn interrupt(&mut self) {
        self.questions.clear();
        for name in self.agents.keys().cloned().collect::<Vec<_>>() {
            self.cut_call(&name);
            self.agents[&name].pid = None;
        }
        for id in &self.open {
            let task = &mut self.tasks[id];
            task.stop_clock(self.last_at);
            if task.phase == Phase::Running {
                task.phase = Phase::Pending;
            }
        }
    }

    pub fn add_agent(&mut self, spec: AgentSpec) {
        let (latest, pid, node, tally, prompts, kept_answer, in_flight) = Default::default();
        self.agents.entry(spec.name.clone()).or_insert(Agent {
            spec,
            latest,
            pid,
            node,
            tally,
            prompts,
            kept_answer,
            open_tools: Vec::new(),
            in_flight,
        });
    }

    fn add_task(&mut self, spec: &TaskSpec, prompt: Option<&Content>) -> Option<()> {
        if self.tasks.contains_key(&spec.id) {
            return None;
        }
        // An agent has one task at a time, so the end of the last one was on a damaged line.
        if let Some(lost) = self
            .unfinished_task(&spec.agent)
            .map(|task| (task.spec.id, task.spec.parent))
        {
            self.end_task(&Arc::new(Notification::lost(lost.0)), self.last_at);
            self.open.remove(&lost.0);
            lost.1
                .and_then(|parent| self.tasks.get_mut(&parent))
                .map(|parent| parent.children.remove(&lost.0));
        }
        self.agents.get_mut(&spec.agent)?.latest = Some(spec.id);
        let parent = spec
            .parent
            .and_then(|parent| self.tasks.get_mut(&parent))
            .map(|parent| {
                parent.children.insert(spec.id);
                parent.spec.id
            });
        self.open.insert(spec.id);
        self.by_call
            .extend(spec.call.clone().map(|call| (call, spec.id)));
        self.tasks_by_agents += u32::from(spec.by_agent);
        let (children, tally, account, worked, working_since, activity) = Default::default();
        let spec = TaskSpec {
            parent,
            ..spec.clone()
        };
        let id = spec.id;
        self.tasks.insert(
            id,
            Task {
                spec,
                phase: Phase::Pending,
                children,
                tally,
                account,
                worked,
                working_since,
                activity,
            },
        );
        self.add_prompt(id, prompt?)
    }

    fn add_prompt(&mut self, task: TaskId, prompt: &Content) -> Option<()> {
        let prompts = &mut self
            .agents
            .get_mut(&self.tasks.get(&task)?.spec.agent)?
            .prompts;
        prompts.push(Delivery {
            id: format!("{task}-p{}", prompts.len()),
            payload: Payload::Prompt(prompt.to_owned()),
        });
        Some(())
    }

    fn end_task(&mut self, notification: &Arc<Notification>, at: Millis) -> Option<()> {
        let task = self
            .tasks
            .get_mut(&notification.task_id)
            .filter(|task| task.notification().is_none())?;
        task.stop_clock(at);
        let mut notification = notification.clone();
        if let Some(reason) = notification.reason
            && notification.cause.is_none()
        {
            let cause = match &task.phase {
                Phase::Stopping(cause) => cause.clone(),
                // The line that gave the cause is damaged.
                _ => Cause::Described {
                    reason,
                    sentence: notification.summary.clone(),
                },
            };
            Arc::make_mut(&mut notification).cause = Some(cause);
        }
        task.phase = Phase::Ended(notification.clone());
        let agent = self.agents.get_mut(&task.spec.agent)?;
        agent.kept_answer = None;
        agent.open_tools = Vec::new();
        if notification.status == Status::Completed {
            agent.prompts = Vec::new();
        } else {
            let is_its = |item: &&mut BoardItem| {
                item.status == ItemStatus::InProgress
                    && item.owner.as_ref() == Some(&agent.spec.name)
            };
            self.board
                .iter_mut()
                .filter(is_its)
                .for_each(|item| (item.status, item.owner) = (ItemStatus::Pending, None));
        }
        Some(())
    }

    fn cut_call(&mut self, agent: &Name) {
        if let Some((_, if_cut)) = self.agents.get(agent).and_then(|agent| agent.in_flight) {
            self.end_call(agent, if_cut);
        }
    }

    fn end_call(&mut self, agent: &Name, spent: Spend) {
        let (reserved, _) = self
            .agents
            .get_mut(agent)
            .and_then(|agent| agent.in_flight.take())
            .unwrap_or_default();
        self.tally(agent, |tally| tally.spent += spent);
        self.book(agent, |account| {
            account.reserved -= reserved;
            account.spent += spent;
        });
    }

    /// Counts for an agent, and for the task that it is working on.
    fn tally(&mut self, agent: &Name, count: impl Fn(&mut Tally)) {
        let working_on = self.unfinished_task(agent).map(|task| task.spec.id);
        working_on
            .into_iter()
            .for_each(|task| count(&mut self.tasks[&task].tally));
        self.agents
            .get_mut(agent)
            .into_iter()
            .for_each(|agent| count(&mut agent.tally));
    }

    /// Books to the team, and to an agent's task and all above it.
    fn book(&mut self, agent: &Name, book: impl Fn(&mut Account)) {
        book(&mut self.account);
        let mut next = self.agents.get(agent).and_then(|agent| agent.latest);
        while let Some(task) = next.and_then(|id| self.tasks.get_mut(&id)) {
            book(&mut task.account);
            next = task.spec.parent;
        }
    }
}
