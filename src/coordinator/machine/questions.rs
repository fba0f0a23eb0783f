//! Tool calls that wait for the user's yes or no.
//!
//! Only the control socket can give an approval. Mail never does.

use tracing::debug;

use super::requests::Served;
use super::{Machine, Requester};
use crate::protocol::{Address, Event, Grounds, Question, Refusal, Response, TaskId, text};

/// How many characters of a question a sentence about it quotes.
const PREVIEW_CHARS: usize = 200;
/// How many of the waiting questions a refusal lists.
const MAX_LISTED: usize = 40;

/// The start of what a question asks to be allowed.
pub(super) fn preview(question: &Question) -> String {
    text::preview(&question.what, PREVIEW_CHARS)
}

/// What can be done about a call that nobody could be asked about.
fn advice(grounds: &Grounds) -> String {
    match grounds {
        Grounds::Mode => "--allow or --permission-mode workspace allows it without asking".into(),
        Grounds::LeavesSandbox => {
            "do without it, or say in your answer what the user should run".into()
        }
        Grounds::Rule(rule) => format!("the ask rule {rule} wants that; say so in your answer"),
        Grounds::Hook => "a hook wants that; say so in your answer".into(),
    }
}

impl Machine {
    /// Puts a task's question to the user. The request is answered when they have decided.
    pub(super) fn ask_approval(
        &mut self,
        task: TaskId,
        requester: Requester,
        id: String,
        what: String,
        grounds: &Grounds,
    ) -> Result<Served, Refusal> {
        let advice = advice(grounds);
        if !self.context.is_attended {
            return Err(Refusal::Failed(format!(
                "it needs the user's approval, and there is nobody to ask ({advice})"
            )));
        }
        if self.state.lineage(task).any(|task| task.spec.background) {
            return Err(Refusal::Failed(format!(
                "it needs the user's approval, which a background agent cannot wait for ({advice})"
            )));
        }

        let agent = self.agent_of(task);
        debug!(%agent, question = id, "asking the user for approval");
        self.approval_waiters.insert(id.clone(), requester);
        self.record(Event::Asked {
            question: Question { id, agent, what },
        });
        Ok(Served::Later)
    }

    /// Takes the user's decision about a question. `None` stands for the only one that waits.
    pub(super) fn decide(
        &mut self,
        about: Option<Address>,
        approved: bool,
    ) -> Result<Served, Refusal> {
        let question = match about {
            Some(address) => self.find_question(&address)?.clone(),
            None => self.only_question()?.clone(),
        };
        debug!(agent = %question.agent, question = question.id, approved, "the user has decided");
        self.record(Event::Decided {
            id: question.id.clone(),
            approved,
        });

        if let Some(requester) = self.approval_waiters.remove(&question.id) {
            let answer = if approved {
                Ok(Response::Done)
            } else {
                Err(Refusal::failed("the user denied it"))
            };
            self.answer(requester, answer);
        }
        Ok(Served::Now(Response::Decided(question)))
    }

    /// Finds a question by its id. An agent or a task stands for that agent's oldest question.
    fn find_question(&self, address: &Address) -> Result<&Question, Refusal> {
        if let Some(question) = self.state.questions.get(&address.to_string()) {
            return Ok(question);
        }

        let found = self.state.find(address, &self.context.team)?;
        let agent = found.agent();
        let mut questions = self.state.questions.values();
        questions
            .find(|question| question.agent == *agent)
            .ok_or_else(|| Refusal::Failed(format!("no call of {agent} is waiting for approval")))
    }

    fn only_question(&self) -> Result<&Question, Refusal> {
        let questions = &self.state.questions;
        let Some((_, first)) = questions.first() else {
            return Err(Refusal::failed("no call is waiting for approval"));
        };
        if questions.len() == 1 {
            return Ok(first);
        }

        let mut message =
            String::from("several calls are waiting; name one by its id or its agent:");
        for question in questions.values().take(MAX_LISTED) {
            let Question { id, agent, .. } = question;
            message.push_str(&format!("\n  {id}  {agent}: {}", preview(question)));
        }
        Err(Refusal::Mistake(message))
    }
}
