//! Calls that wait for the user's yes or no. Only the control socket can give it; mail never does.

use super::requests::Served;
use super::{Machine, Requester};
use crate::protocol::{Address, Event, Name, Question, Refusal, Response, TaskId, text};

impl Machine {
    pub(super) fn question(
        &mut self,
        agent: &Name,
        task: TaskId,
        requester: Requester,
        id: String,
        what: String,
    ) -> Served {
        const MEND: &str = "--permission-mode workspace allows it without asking";
        if !self.context.is_attended {
            return Err(Refusal::Failed(format!(
                "it needs the user's approval, and there is nobody to ask ({MEND})"
            )));
        }
        if self.state.lineage(task).any(|task| task.spec.background) {
            return Err(Refusal::Failed(format!(
                "it needs the user's approval, which a background agent cannot wait for ({MEND})"
            )));
        }
        self.questioners.insert(id.clone(), requester);
        self.record(Event::Asked {
            question: Question {
                id,
                agent: agent.clone(),
                what,
            },
        });
        Ok(None)
    }

    pub(super) fn decide(&mut self, about: Option<Address>, approved: bool) -> Served {
        let question = self.find_question(about)?.clone();
        self.record(Event::Decided {
            id: question.id.clone(),
            approved,
        });
        if let Some(requester) = self.questioners.remove(&question.id) {
            self.answer(
                requester,
                if approved {
                    Ok(Response::Done)
                } else {
                    Err(Refusal::failed("the user denied it"))
                },
            );
        }
        Ok(Some(Response::Decided(question)))
    }

    /// An agent stands for its oldest.
    fn find_question(&self, about: Option<Address>) -> Result<&Question, Refusal> {
        let questions = &self.state.questions;
        let Some(about) = about else {
            return match questions.first() {
                Some((_, only)) if questions.len() == 1 => Ok(only),
                None => Err(Refusal::failed("no call is waiting for approval")),
                Some(_) => {
                    let line = |question: &Question| {
                        format!(
                            "\n  {}  {}: {}",
                            question.id,
                            question.agent,
                            text::preview(&question.what, 200)
                        )
                    };
                    let lines: String = questions.values().take(40).map(line).collect();
                    Err(Refusal::Mistake(format!(
                        "several calls are waiting; name one by its id or its agent:{lines}"
                    )))
                }
            };
        };
        if let Some(question) = questions.get(&about.to_string()) {
            return Ok(question);
        }
        let agent = self.state.find(&about, &self.context.team)?.agent().clone();
        let none = || Refusal::Failed(format!("no call of {agent} is waiting for approval"));
        questions
            .values()
            .find(|question| question.agent == agent)
            .ok_or_else(none)
    }
}
