//! The agent loop: read mail, call the model, run tools, record.
//!
//! Nothing is remembered that is not first in the transcript, and each step is chosen from the
//! transcript alone. So a new process takes up a task by running the same loop.

mod calls;
mod compaction;
mod history;
mod kit;
mod partial;
mod prompts;
mod review;

use std::cell::RefCell;
use std::sync::Arc;

pub use history::History;
pub use kit::move_in;
pub use partial::PartialWork;
pub use review::MAX_MEMORY_BYTES;

use crate::protocol::{
    AgentSpec, Answer, Assignment, Cause, Content, Conversation, Delivery, Payload, Record,
    Refusal, Request, Response, WorkerSetup,
};
use crate::tools::Coordinator;
use crate::workspace::Shell;
use history::Step;
use kit::Kit;

/// All that the loop needs of the world outside it.
pub trait Host: Coordinator {
    /// Appends to the agent's transcript.
    fn record(&self, record: &Record) -> Result<(), String>;
    /// The mail that has come since the last look.
    fn mail(&self) -> Vec<Delivery>;
    /// Reports that these deliveries are in the transcript.
    fn taken(&self, ids: Vec<String>);
    /// Has the coordinator make a model call, once for each `position`.
    async fn call_model(&self, position: u64, conversation: Arc<Conversation>) -> Answer;
    /// Tells the user.
    fn warn(&self, text: String);
}

pub struct Agent<H> {
    host: H,
    setup: WorkerSetup,
    spec: AgentSpec,
    shell: Shell,
    history: RefCell<History>,
    /// Notices that wait for a model call to go along with.
    notices: Vec<Delivery>,
}

impl<H: Host> Agent<H> {
    pub fn new(
        host: H,
        setup: WorkerSetup,
        spec: AgentSpec,
        shell: Shell,
        history: History,
    ) -> Self {
        Self {
            host,
            setup,
            spec,
            shell,
            history: RefCell::new(history),
            notices: Vec::new(),
        }
    }

    /// Works on a task until it ends, and reports how.
    pub async fn work(&mut self, assignment: &Assignment, damaged_lines: usize) {
        loop {
            let outcome = self.run(assignment, damaged_lines).await;
            self.shell.end_all().await;
            let verdict = self
                .host
                .ask(outcome.map_or_else(Request::Fail, Request::Complete))
                .await;
            if !matches!(verdict, Ok(Response::MoreMail)) {
                return self.notices.clear();
            }
        }
    }

    async fn run(
        &mut self,
        assignment: &Assignment,
        damaged_lines: usize,
    ) -> Result<String, Cause> {
        let kit = &self.equip(assignment).await?;
        self.begin(kit, damaged_lines)?;
        loop {
            let step = self.history.borrow().step();
            match step {
                Step::AskModel => {
                    // An answer that is already paid for belongs to the conversation as it was.
                    if assignment.open_call != Some(self.history.borrow().position) {
                        self.take_mail(kit, true)?;
                        if self.make_room(assignment, None)? {
                            continue;
                        }
                    }
                    let conversation = self.history.borrow().conversation.clone();
                    self.ask_model(assignment, conversation).await?;
                }
                Step::RunTools => self.run_tools(kit).await?,
                Step::Summarise(plan) => {
                    let digest = compaction::request(&self.history.borrow().conversation, plan);
                    self.ask_model(assignment, digest.into()).await?;
                }
                Step::Compact(summary) if summary.is_empty() => self
                    .make_room(assignment, Some(prompts::NO_SUMMARY.into()))
                    .map(drop)?,
                Step::Compact(summary) => self.compact(kit, &summary).await?,
                Step::Rest => {
                    let is_done = !self.take_mail(kit, false)?
                        && matches!(self.ask(Request::Rest).await?, Response::Done);
                    if is_done && Box::pin(self.review(kit)).await? {
                        return self.hand_in(kit);
                    }
                }
                Step::GiveUp(ending) => return Err(ending),
            }
        }
    }

    /// Takes new mail into the conversation, and says whether there was any.
    fn take_mail(&mut self, kit: &Kit, calling_anyway: bool) -> Result<bool, Cause> {
        let is_notice = |delivery: &Delivery| matches!(delivery.payload, Payload::Notice(_));
        let (notices, mail): (Vec<_>, Vec<_>) = self.host.mail().into_iter().partition(is_notice);
        let ids: Vec<String> = mail.iter().map(|delivery| delivery.id.clone()).collect();
        self.notices.extend(notices);
        let history = self.history.get_mut();
        let mut new: Vec<_> = mail
            .into_iter()
            .filter(|delivery| !history.has_taken(&delivery.id))
            .collect();
        if calling_anyway || !new.is_empty() {
            new.extend(
                self.notices
                    .drain(..)
                    .filter(|notice| !history.has_taken(&notice.id)),
            );
        }
        let any = !new.is_empty();
        if any {
            let briefing = if history.briefed {
                Vec::new()
            } else {
                self.briefing(kit)
            };
            let mut parts: Vec<Content> = briefing.into_iter().map(Content::from).collect();
            parts.extend(prompts::mail(&new, room_for_one_turn(&kit.assignment)));
            let is_prompted = new
                .iter()
                .any(|delivery| matches!(delivery.payload, Payload::Prompt(_)));
            if is_prompted && kit.tools.has_built_in() {
                parts.extend(
                    kit.assignment
                        .model_class
                        .profile()
                        .prompt_suffix
                        .map(Content::from),
                );
            }
            let mail = new.into_iter().map(|taken| taken.id).collect();
            self.record(Record::User {
                content: Content::join(parts),
                mail,
            })?;
        }
        if !ids.is_empty() {
            self.host.taken(ids);
        }
        Ok(any)
    }

    async fn ask_model(
        &self,
        assignment: &Assignment,
        conversation: Arc<Conversation>,
    ) -> Result<(), Cause> {
        let position = self.history.borrow().position;
        let answer = self.host.call_model(position, conversation).await;
        match answer.map_err(|refusal| Cause::RequestRefused {
            error: refusal.to_string(),
        })? {
            Response::Reply(reply) => {
                let reply = self
                    .history
                    .borrow()
                    .with_sound_ids(Arc::unwrap_or_clone(reply));
                self.record(Record::Assistant(reply))
            }
            Response::Overflow(message) => self.make_room(assignment, Some(message)).map(drop),
            _ => Err(Cause::runtime_error(Refusal::unexpected())),
        }
    }

    async fn ask(&self, request: Request) -> Result<Response, Cause> {
        self.host
            .ask(request)
            .await
            .map_err(|refusal| Cause::RequestRefused {
                error: refusal.to_string(),
            })
    }

    fn record(&self, record: Record) -> Result<(), Cause> {
        self.host.record(&record).map_err(Cause::runtime_error)?;
        self.history.borrow_mut().apply(record);
        Ok(())
    }
}

/// How many bytes of mail, or of tool results, one turn may add: about a third of the context.
fn room_for_one_turn(assignment: &Assignment) -> usize {
    assignment.context_window as usize * 6 / 5
}
