//! The agent loop: read mail, call the model, run tools, record.
//!
//! Nothing is remembered that is not first in the transcript, and each [`NextStep`] is chosen from
//! the transcript alone. So a new process takes up a task by running the same loop.
//!
//! This file has the loop. [`history`] chooses its steps, and [`start`], [`mail`], [`calls`],
//! [`overflow`], [`compaction`] and [`objections`] take them. [`admission`] judges the user's
//! prompts and [`upkeep`] carries out those that are for the runtime, [`context`] adds what a model
//! should know before a call, and [`prompts`] has what the runtime says to a model. [`policy`] has
//! other agents try a task or review it.

mod admission;
mod calls;
mod checkout;
mod compaction;
mod context;
mod history;
mod instructions;
mod mail;
mod objections;
mod overflow;
mod partial;
mod policy;
mod prompts;
mod protection;
mod reminders;
mod schema;
mod skills;
mod start;
mod toolset;
mod upkeep;
mod written_calls;

use std::cell::{Cell, Ref, RefCell};
use std::rc::Rc;
use std::sync::Arc;

use tracing::debug;

use crate::config::InstructionReader;
use crate::os::stack::boxed;
use crate::protocol::{
    AgentSpec, Answer, Assignment, Cause, Conversation, Delivery, Millis, Name, Permission, Record,
    Refusal, Report, Request, Response, Role, TaskId, TaskKind, Tries, WorkerSetup,
};
use crate::store::TeamDir;
use crate::tools::hooks::{HookSite, Hooks, Occurrence, Verdict};
use crate::tools::{ActionContext, Baseline, Caller, Coordinator, FilesSeen, Toolset, Transcript};
use crate::workspace::{Access, ProtectedFiles, Shell};
pub use checkout::enter_checkout;
pub use history::History;
use history::{NextStep, Standing};
use mail::Occasion;
pub use objections::MAX_MEMORY_BYTES;
use objections::Ruling;
pub use partial::PartialWork;

/// Why a task fails when a reply has filled the context, and nothing can make room.
const CONTEXT_FULL: &str = "the model's context filled up in the middle of its reply";
/// Why a task fails when no attempt at a compaction has brought a summary.
const NO_SUMMARY: &str = "the conversation is too long, and the model gave no summary of it";

/// All that the loop needs of the world outside it. A worker implements this with its socket and
/// its files, and the simulation with memory.
pub trait Host: Coordinator {
    /// Appends to the agent's transcript.
    fn record(&self, record: &Record) -> Result<(), String>;

    /// Reads the transcript of another agent, which has ended.
    fn history_of(&self, team: &TeamDir, agent: &Name) -> Result<History, String>;

    /// The mail that has come since the last look.
    fn mail(&self) -> Vec<Delivery>;

    /// Reports that these deliveries are in the transcript.
    fn taken(&self, ids: Vec<String>);

    /// Has the coordinator make a model call, once for each `position`.
    async fn call_model(&self, position: u64, conversation: Arc<Conversation>) -> Answer;

    /// Describes the machine and the project, as they were when the task `request` began.
    async fn surroundings(&self, access: &Access, request: TaskId) -> String;

    /// The time on the clock by which files are stamped.
    fn now(&self) -> Millis;

    /// Tells the user.
    fn warn(&self, text: String);
}

/// An agent that has a model, with its conversation in memory.
///
/// Its worker makes it from the transcript, and calls [`Agent::work`] for one task after another.
/// From then on the agent is the transcript's only writer, and its history is always the sum of
/// what the transcript holds.
pub struct Agent<H> {
    host: H,
    setup: WorkerSetup,
    spec: AgentSpec,
    shell: Shell,
    hooks: Hooks,
    /// Tool calls that run side by side all record here, so no borrow lasts across an `await`.
    history: RefCell<History>,
    /// What has been delivered, and has not been reported as taken.
    inbox: RefCell<Vec<Delivery>>,
}

impl<H: Host> Agent<H> {
    pub fn new(
        host: H,
        setup: WorkerSetup,
        spec: AgentSpec,
        shell: Shell,
        history: History,
    ) -> Self {
        let agent = Self {
            host,
            setup,
            spec,
            shell,
            hooks: Hooks::default(),
            history: RefCell::new(history),
            inbox: RefCell::default(),
        };
        agent.add_first_hooks();
        agent
    }

    /// Works on a task, and offers its end to the coordinator. The work goes on if the coordinator
    /// answers that there is more to do.
    pub async fn work(&mut self, assignment: &Assignment) {
        // A worker before this one may have died between a result and its report.
        self.repeat_tool_reports(assignment.task);
        loop {
            let ending = self.pursue(assignment).await.unwrap_or_else(|cause| {
                debug!(task = %assignment.task, %cause, "the task cannot go on");
                Request::Fail(cause)
            });
            self.shell.end_all().await;

            match self.host.ask(ending).await {
                Ok(Response::MoreToDo) => {
                    debug!("the task has new mail or children, so it goes on")
                }
                Ok(_) => break,
                Err(refusal) => {
                    debug!(%refusal, "the coordinator no longer wants the task's end");
                    break;
                }
            }
        }
        // A reminder is about one task, and must not reach the model in the next.
        self.inbox.get_mut().retain(|mail| !mail::is_reminder(mail));
    }

    /// Works on a task until there is an end to offer, and returns the request that offers it.
    async fn pursue(&self, assignment: &Assignment) -> Result<Request, Cause> {
        // These futures are boxed, so that an agent with no tries does not carry their state.
        if assignment.tries != Tries::Closed {
            return boxed(|| self.run_tries(assignment)).await;
        }
        if let Some(takeover) = &self.spec.takeover {
            boxed(|| self.complete_takeover(takeover, assignment)).await?;
        }
        let result = self.run(assignment).await?;
        debug!(task = %assignment.task, "the task is complete");
        Ok(Request::Complete(result))
    }

    /// Has the agent's own model work on a task.
    async fn run(&self, assignment: &Assignment) -> Result<String, Cause> {
        let run = TaskRun::prepare(self, assignment).await?;
        run.record_start()?;

        let conventions = &self.setup.conventions;
        if conventions.hooks.is_empty() && conventions.skill_terms.is_empty() {
            return run.take_steps().await;
        }
        // The future is boxed, so that an agent without hooks does not carry its state.
        boxed(|| self.hooks.alongside(run.take_steps(), run.hook_site())).await
    }

    fn team(&self) -> TeamDir {
        TeamDir::new(self.setup.team.clone(), self.setup.team_dir.clone())
    }

    fn may_write(&self) -> bool {
        self.setup.policy.permission > Permission::Readonly
    }

    fn is_dream(&self) -> bool {
        self.spec.task_kind() == TaskKind::Dream
    }

    /// Moves the mail that has come since the last look into the inbox.
    fn fill_inbox(&self) {
        self.inbox.borrow_mut().extend(self.host.mail());
    }

    /// Asks the coordinator for something without which the task cannot go on.
    async fn ask_or_fail(&self, request: Request) -> Result<Response, Cause> {
        self.host.ask(request).await.map_err(refused)
    }
}

impl<H: Host> Transcript for Agent<H> {
    fn append(&self, record: Record) -> Result<(), Cause> {
        self.host.record(&record).map_err(Cause::runtime_error)?;
        if let Record::Skill { name, .. } = &record {
            self.add_hooks_of_own_skill(name);
        }
        self.history.borrow_mut().apply(record);
        Ok(())
    }
}

impl<H: Host> FilesSeen for Agent<H> {
    fn baseline(&self, path: &str) -> Baseline {
        self.history.borrow().files.baseline(path)
    }
}

/// An agent at work on one task, with the rights and the tools that it has for it.
struct TaskRun<'a, H> {
    agent: &'a Agent<H>,
    assignment: &'a Assignment,
    access: Arc<Access>,
    /// The protected files as they must stay, if the agent could change them or has a check.
    protected: Option<ProtectedFiles>,
    /// An MCP server may change its tools in the middle of the task.
    tools: RefCell<Rc<Toolset>>,
    /// The edition of the servers' tools from which those were picked.
    mcp_edition: Cell<u64>,
    /// The lead may start its first teammates in the middle of the task.
    has_teammates: Cell<bool>,
    /// What hooks have said that the model is yet to be told.
    hook_context: RefCell<Vec<String>>,
    /// Knows which instructions have been due since the conversation was last compacted.
    instructions: RefCell<Option<Box<InstructionReader>>>,
    /// What the task's first message says of the machine and the project.
    surroundings: String,
    /// How many tokens the model is believed to take. An overflow may show that it is fewer.
    context_window: Cell<u64>,
}

impl<H: Host> TaskRun<'_, H> {
    /// The loop. It ends with the task's result, or with why there is none.
    async fn take_steps(&self) -> Result<String, Cause> {
        loop {
            let step = self.history().next_step();
            debug!(step = step.name(), position = self.history().position);
            match step {
                NextStep::AskModel => self.continue_conversation().await?,
                NextStep::RunTools => self.run_tools().await?,
                NextStep::Summarise(plan) => self.ask_for_summary(plan).await?,
                NextStep::Compact(plan, summary) => self.compact(plan, &summary).await?,
                NextStep::RetrySummary => self.compact_after_overflow(NO_SUMMARY.into())?,
                NextStep::AskToGoOn => {
                    let notice = prompts::reminder(prompts::CUT_OFF);
                    self.record(Record::message(notice, Vec::new()))?;
                }
                NextStep::MakeRoom => self.make_room(CONTEXT_FULL.into())?,
                NextStep::Rest => {
                    if let Some(result) = self.try_to_finish().await? {
                        return Ok(result);
                    }
                }
                NextStep::Fail(cause) => {
                    // Whoever tries next must not take a cheat for how things should be.
                    boxed(|| self.note_changes_to_protected()).await?;
                    return Err(cause);
                }
            }
        }
    }

    /// Takes the next step after the model has said that it is done. `None` means that the task
    /// goes on.
    async fn try_to_finish(&self) -> Result<Option<String>, Cause> {
        let standing = self.history().standing.clone();
        // The futures here are boxed, so that a waiting agent does not carry their state.
        match &standing {
            Standing::Passed { position } if self.is_to_be_reviewed() => {
                boxed(|| self.get_review(*position)).await?;
                return Ok(None);
            }
            Standing::Reviewed(findings) if self.send_back_findings(findings)? => return Ok(None),
            Standing::Unjudged if self.judge_calls()? == Ruling::SentBack => return Ok(None),
            _ => {}
        }
        if self.wait_for_more_work().await? {
            return Ok(None);
        }

        match standing {
            // The task was only upkeep, so there is no work to judge.
            _ if self.agent.spec.role == Role::Lead && !self.history().is_briefed => {}
            Standing::Unjudged if boxed(|| self.judge()).await? == Ruling::SentBack => {
                return Ok(None);
            }
            Standing::Unjudged if self.is_to_be_reviewed() => {
                self.record(Record::Passed)?;
                return Ok(None);
            }
            Standing::Reviewed(findings) => self.agent.host.report(Report::Reviewed(findings)),
            Standing::Unjudged | Standing::Passed { .. } => {}
        }
        self.deliver_result().map(Some)
    }

    /// Calls the model with the conversation and any new mail, unless a compaction must come first.
    async fn continue_conversation(&self) -> Result<(), Cause> {
        // An answer that is already paid for belongs to the conversation as it was.
        if !self.has_open_call() {
            self.check_for_repeats()?;
            self.take_mail(Occasion::BeforeCall).await?;
            if self.history().is_diverted() {
                return Ok(());
            }
            // The future is boxed, so that an agent does not carry its state while it waits.
            Box::pin(self.add_context()).await?;
            if self.begin_compaction_if_due()? {
                return Ok(());
            }
        }

        let conversation = Arc::clone(&self.history().conversation);
        self.ask_model(conversation).await
    }

    /// Makes one model call, and records the reply.
    async fn ask_model(&self, conversation: Arc<Conversation>) -> Result<(), Cause> {
        let position = self.history().position;
        let answer = self.agent.host.call_model(position, conversation).await;
        match answer.map_err(refused)? {
            Response::Reply(reply) => {
                let mut reply = Arc::unwrap_or_clone(reply);
                self.history().mend_call_ids(&mut reply);
                self.record(Record::Assistant(reply))?;
                self.report_answered_mail();
                Ok(())
            }
            Response::Overflow {
                error,
                context_window,
            } => {
                self.narrow_context(context_window);
                self.make_room(error)
            }
            Response::ImagesRefused(error) => self.record(Record::ImagesRefused { error }),
            _ => Err(unexpected_response()),
        }
    }

    /// Waits while mail or a child's result may still come, and says whether there is more to do.
    async fn wait_for_more_work(&self) -> Result<bool, Cause> {
        if self.take_mail(Occasion::AtRest).await? || self.history().is_diverted() {
            return Ok(true);
        }
        match self.agent.ask_or_fail(Request::Rest).await? {
            Response::Done => Ok(false),
            Response::StillRunning(command) => {
                let id = format!("{command}-running");
                self.tell_once(id, &prompts::still_running(command))?;
                Ok(true)
            }
            _ => Ok(true),
        }
    }

    /// Whether an earlier worker has made the model call that is due now.
    fn has_open_call(&self) -> bool {
        self.assignment.open_call == Some(self.history().position)
    }

    fn history(&self) -> Ref<'_, History> {
        self.agent.history.borrow()
    }

    fn record(&self, record: Record) -> Result<(), Cause> {
        self.agent.append(record)
    }

    fn caller(&self) -> Caller<'_> {
        Caller {
            spec: &self.agent.spec,
            setup: &self.agent.setup,
            assignment: self.assignment,
            access: &self.access,
            has_teammates: self.has_teammates.get(),
        }
    }

    fn tools(&self) -> Rc<Toolset> {
        Rc::clone(&self.tools.borrow())
    }

    fn action_context(&self) -> ActionContext<'_> {
        ActionContext {
            coordinator: &self.agent.host,
            shell: &self.agent.shell,
            access: &self.access,
            call: None,
        }
    }

    fn hook_site(&self) -> HookSite<'_> {
        self.caller().hook_site(&self.agent.shell, &self.agent.host)
    }

    /// Runs the agent's hooks for something that has happened.
    async fn fire(&self, occurrence: Occurrence<'_>) -> Verdict {
        boxed(|| self.agent.hooks.fire(occurrence, self.hook_site())).await
    }

    fn max_turn_bytes(&self) -> usize {
        max_turn_bytes(self.context_window.get())
    }
}

/// How many bytes of mail, or of tool results, one turn may add: about a third of the context.
fn max_turn_bytes(context_window: u64) -> usize {
    context_window as usize * 6 / 5
}

fn refused(refusal: Refusal) -> Cause {
    Cause::RequestRefused {
        error: refusal.to_string(),
    }
}

fn unexpected_response() -> Cause {
    Cause::runtime_error(Refusal::unexpected())
}
