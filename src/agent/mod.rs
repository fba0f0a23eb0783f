//! The agent loop: read mail, call the model, run tools, record.
//!
//! Nothing is remembered that is not first in the transcript, and each step is chosen from the
//! transcript alone. So a new process takes up a task by running the same loop.

mod calls;
mod history;
mod partial;
mod prompts;

use std::cell::RefCell;
use std::sync::Arc;

pub use history::History;
pub use partial::PartialWork;

use crate::protocol::{
    AgentSpec, Assignment, Delivery, Ending, Mode, Parcel, Reason, Record, Refusal, Request, Response, Setup,
};
use crate::tools::{Delegation, Shell, Team, Tool};
use history::Step;

/// All that the loop needs of the world outside it.
pub trait Host: Team {
    /// Appends to the agent's transcript.
    fn record(&self, record: &Record) -> Result<(), String>;

    /// The mail that has come since the last look.
    fn mail(&self) -> Vec<Delivery>;

    /// Reports that these deliveries are in the transcript.
    fn taken(&self, ids: Vec<String>);
}

pub struct Agent<H> {
    host: H,
    setup: Setup,
    spec: AgentSpec,
    shell: Shell,
    history: RefCell<History>,
    /// Notices that wait for a model call to go along with.
    notices: Vec<Delivery>,
}

impl<H: Host> Agent<H> {
    pub fn new(host: H, setup: Setup, spec: AgentSpec, shell: Shell, history: History) -> Self {
        Self { host, setup, spec, shell, history: RefCell::new(history), notices: Vec::new() }
    }

    /// Works on a task until it ends, and reports how.
    pub async fn work(&mut self, assignment: &Assignment, damaged_lines: usize) {
        loop {
            let outcome = self.run(assignment, damaged_lines).await;
            self.shell.end_all().await;
            let verdict = self.host.ask(outcome.map_or_else(Request::Fail, Request::Complete)).await;
            if !matches!(verdict, Ok(Response::MoreMail)) {
                return self.notices.clear();
            }
        }
    }

    async fn run(&mut self, assignment: &Assignment, damaged_lines: usize) -> Result<String, Ending> {
        self.begin(assignment, damaged_lines)?;
        loop {
            let step = self.history.borrow().step();
            match step {
                Step::AskModel => {
                    // An answer that is already paid for belongs to the conversation as it was.
                    if assignment.open_call != Some(self.history.borrow().position) {
                        self.take_mail(assignment, true)?;
                    }
                    self.ask_model().await?;
                }
                Step::RunTools => self.run_tools(assignment).await?,
                Step::Rest => {
                    if !self.take_mail(assignment, false)? && matches!(self.ask(Request::Rest).await?, Response::Done) {
                        return Ok(self.history.borrow().said.clone());
                    }
                }
                Step::GiveUp(ending) => return Err(ending),
            }
        }
    }

    fn begin(&self, assignment: &Assignment, damaged_lines: usize) -> Result<(), Ending> {
        let mode = self.setup.mode;
        if self.history.borrow().set_up_for != Some((mode, damaged_lines)) {
            let (delegation, tools) = (self.delegation(), self.tools());
            let prompt = prompts::system(&self.spec, mode, &tools, &self.setup.workspace);
            let tools = tools.iter().map(|tool| tool.spec(&delegation)).collect();
            self.record(Record::System { prompt, tools, mode, damaged_lines })?;
        }
        if self.history.borrow().task != Some(assignment.task) {
            self.record(Record::Task { id: assignment.task })?;
        }
        Ok(())
    }

    /// Takes new mail into the conversation, and says whether there was any.
    fn take_mail(&mut self, assignment: &Assignment, calling_anyway: bool) -> Result<bool, Ending> {
        let is_notice = |delivery: &Delivery| matches!(delivery.parcel, Parcel::Notice(_));
        let (notices, mail): (Vec<_>, Vec<_>) = self.host.mail().into_iter().partition(is_notice);
        let ids: Vec<String> = mail.iter().map(|delivery| delivery.id.clone()).collect();
        self.notices.extend(notices);

        let history = self.history.get_mut();
        let mut new: Vec<_> = mail.into_iter().filter(|delivery| !history.has_taken(&delivery.id)).collect();
        if calling_anyway || !new.is_empty() {
            new.extend(self.notices.drain(..).filter(|notice| !history.has_taken(&notice.id)));
        }
        let any = !new.is_empty();
        if any {
            let mut parts = if history.briefed { Vec::new() } else { prompts::briefing(&self.spec, assignment) };
            parts.extend(prompts::mail(&new, room_for_one_turn(assignment)));
            self.record(Record::User {
                text: parts.join("\n\n"),
                mail: new.into_iter().map(|taken| taken.id).collect(),
            })?;
        }
        if !ids.is_empty() {
            self.host.taken(ids);
        }
        Ok(any)
    }

    async fn ask_model(&self) -> Result<(), Ending> {
        let (position, conversation) = {
            let history = self.history.borrow();
            (history.position, history.conversation.clone())
        };
        let Response::Reply(reply) = self.ask(Request::Call { position, conversation }).await? else {
            return Err(Ending::new(Reason::Crashed, Refusal::unexpected().to_string()));
        };
        let reply = self.history.borrow().with_sound_ids(Arc::unwrap_or_clone(reply));
        self.record(Record::Assistant(reply))
    }

    async fn ask(&self, request: Request) -> Result<Response, Ending> {
        self.host.ask(request).await.map_err(|refusal| Ending::new(Reason::ModelError, refusal.to_string()))
    }

    fn record(&self, record: Record) -> Result<(), Ending> {
        self.host.record(&record).map_err(|why| Ending::new(Reason::Crashed, why))?;
        self.history.borrow_mut().apply(record);
        Ok(())
    }

    fn tools(&self) -> Vec<Tool> {
        prompts::tools(&self.spec, self.setup.mode, &self.delegation())
    }

    fn delegation(&self) -> Delegation {
        let mut types = vec![(AgentSpec::GENERAL.into(), "the default; works with files and commands".into())];
        if self.setup.mode == Mode::Recursive {
            types.push((AgentSpec::FORK.into(), "a copy of you that has seen this conversation".into()));
        }
        // An agent that the user started has no ancestors, yet stands below the lead.
        let depth = self.spec.depth.max(self.spec.ancestors.len() as u32);
        Delegation { types, at_max_depth: depth >= self.setup.max_depth, is_fork: self.history.borrow().is_fork }
    }
}

/// How many bytes of mail, or of tool results, one turn may add: about a third of the context.
fn room_for_one_turn(assignment: &Assignment) -> usize {
    assignment.context_window as usize * 6 / 5
}
