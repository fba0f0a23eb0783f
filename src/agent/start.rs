//! The start of a task: its rights, its tools, and what the model is told of them.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use tracing::debug;

use super::toolset::current_offer;
use super::{Agent, Host, TaskRun, enter_checkout, prompts};
use crate::protocol::{Assignment, Cause, HookEvent, Record, Request, Response, Role, Service};
use crate::tools::{self, Caller, Toolset, Transcript};
use crate::workspace::surroundings;

impl<'a, H: Host> TaskRun<'a, H> {
    /// Makes the agent's checkout and picks its tools. This adds nothing to the transcript.
    pub(super) async fn prepare(
        agent: &'a Agent<H>,
        assignment: &'a Assignment,
    ) -> Result<Self, Cause> {
        let mut access =
            enter_checkout(&agent.setup, &agent.spec, &agent.shell, &agent.host).await?;
        // The future is boxed, so that an agent without protected paths does not carry its state.
        let protected = Box::pin(agent.record_of_protected_files(assignment, &access)).await?;
        if let Some(protected) = &protected {
            protected.apply_to(&mut access);
        }
        let access = Arc::new(access);
        let caller = Caller {
            spec: &agent.spec,
            setup: &agent.setup,
            assignment,
            access: &access,
            has_teammates: !assignment.teammates.is_empty(),
        };

        let session_context = agent.wait_for_session().await?;
        let offer = current_offer(agent, &caller).await?;
        let mcp_edition = offer.edition.into();
        let tools = Toolset::new(&caller, offer);

        let mut surroundings = String::new();
        if agent.needs_surroundings(assignment) {
            surroundings = agent.surroundings(&caller).await;
        }
        let run = Self {
            has_teammates: caller.has_teammates.into(),
            protected,
            surroundings,
            agent,
            assignment,
            access,
            tools: Rc::new(tools).into(),
            mcp_edition,
            hook_context: RefCell::default(),
            instructions: RefCell::default(),
            context_window: assignment.context_window.into(),
        };
        run.add_unless_told(Vec::from_iter(session_context));
        Ok(run)
    }

    /// Records the system prompt and the task's start, as far as the transcript lacks them.
    pub(super) fn record_start(&self) -> Result<(), Cause> {
        if self.needs_system_prompt() {
            self.record_system_prompt()?;
        }

        let task = self.assignment.task;
        if !self.is_new_task() {
            debug!(%task, "taking up a task where its transcript ends");
            return Ok(());
        }
        self.agent.record_task_start(self.assignment)?;

        // If the task's prompt is there already, the line that began the task was damaged. The
        // prompt will not be shown again, so something else must set the model going.
        let start_was_lost = self.history().damaged_lines > 0 && self.history().has_prompt_of(task);
        if start_was_lost {
            let go_on = prompts::reminder(prompts::GO_ON);
            self.record(Record::message(go_on, Vec::new()))?;
        }
        Ok(())
    }

    /// What the model is told before its task's first message, and again after each compaction.
    pub(super) fn briefing(&self, setting: String) -> Vec<String> {
        let caller = self.caller();
        let mut changes = Vec::new();
        if caller.spec.fork.is_none() {
            for offered in self.history().conversation.tools.iter() {
                if let Some(change) = tools::describe_changes(offered, &caller) {
                    changes.push(change);
                }
            }
        }
        changes.extend(self.memory_not_yet_told());
        prompts::briefing(&caller, setting, changes)
    }

    /// The task's setting, or nothing if that is just as the model was last told.
    pub(super) fn changed_setting(&self) -> String {
        let setting = prompts::setting(&self.caller(), &self.surroundings);
        let last_told = self.history().last_message_with(surroundings::OPENING);
        // The end of the line keeps the setting from matching the start of a longer one.
        if last_told.is_some_and(|message| message.contains(&format!("{setting}\n"))) {
            return String::new();
        }
        setting
    }

    fn is_new_task(&self) -> bool {
        !self.history().is_in_task(self.assignment.task)
    }

    /// The system prompt and the tools stay as they are for as long as they can serve, since a
    /// change loses the service's cache of the whole conversation.
    fn needs_system_prompt(&self) -> bool {
        let history = self.history();
        if !history.has_system_prompt_for(self.agent.setup.mode) {
            return true;
        }

        self.is_new_task() && self.has_outdated_tools()
    }

    pub(super) fn record_system_prompt(&self) -> Result<(), Cause> {
        debug!("setting the system prompt and the tools");
        let caller = self.caller();
        let background = self.read_background();
        let tools = self.tools();
        let damaged_lines = self.history().damaged_lines;
        self.record(Record::System {
            prompt: prompts::system(&caller, &tools, &background),
            tools: tools.iter().map(|tool| tool.spec(&caller)).collect(),
            mode: caller.setup.mode,
            damaged_lines,
        })
    }
}

impl<H: Host> Agent<H> {
    /// Records that a task begins, unless it has.
    pub(super) fn record_task_start(&self, assignment: &Assignment) -> Result<(), Cause> {
        if self.history.borrow().is_in_task(assignment.task) {
            return Ok(());
        }
        debug!(task = %assignment.task, "beginning a task");
        self.append(Record::Task {
            id: assignment.task,
            began_at: Some(self.host.now()),
            takes_up_work: assignment.takes_up_work,
        })
    }

    /// Waits for the team's `SessionStart` hooks, which may install what the task needs. The lead
    /// gets what they have to say.
    async fn wait_for_session(&self) -> Result<Option<String>, Cause> {
        if !self.hooks.has_any_for(HookEvent::SessionStart) {
            return Ok(None);
        }
        match self.ask_or_fail(Request::Service(Service::Session)).await? {
            Response::Text(context) if self.spec.role == Role::Lead && !context.is_empty() => {
                Ok(Some(context))
            }
            _ => Ok(None),
        }
    }

    /// The lead is told of its surroundings with each task, and any other agent with its first.
    fn needs_surroundings(&self, assignment: &Assignment) -> bool {
        let history = self.history.borrow();
        let is_briefed = history.is_in_task(assignment.task) && history.is_briefed;
        !is_briefed && (self.spec.role == Role::Lead || history.conversation.turns.is_empty())
    }

    /// What the agent is told of the machine and the project. That may be nothing.
    pub(super) async fn surroundings(&self, caller: &Caller<'_>) -> String {
        if caller.model().has_short_prompts || self.is_dream() {
            return String::new();
        }
        let assignment = caller.assignment;
        let request = assignment.root_task.unwrap_or(assignment.task);
        // The future is boxed, so that a waiting agent does not carry its state.
        Box::pin(self.host.surroundings(caller.access, request)).await
    }
}
