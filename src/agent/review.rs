//! What must hold before a model's "done" is believed. An objection goes back to it, twice at most.

use super::kit::Kit;
use super::{Agent, Host, prompts};
use crate::protocol::{AgentSpec, Cause, Record, text};
use crate::store;
use crate::tools::{ActionContext, Authorization, run_check};

pub const MAX_MEMORY_BYTES: usize = 8000;
const CHANCES: u32 = 2;

impl<H: Host> Agent<H> {
    /// Says whether the task may end.
    pub(super) async fn review(&self, kit: &Kit) -> Result<bool, Cause> {
        let unused = |id: &String| !self.history.borrow().has_taken(id);
        let object = |id: String, words: &str| {
            self.record(Record::User {
                content: prompts::reminder(words).into(),
                mail: vec![id],
            })
        };
        let chance = |about: &str| {
            (1..=CHANCES)
                .map(|number| format!("{}-{about}-{number}", kit.assignment.task))
                .find(unused)
        };
        let model = kit.assignment.model_class.profile();
        if let Some(reminder) = model.empty_reply_reminder
            && self.has_said_nothing()
        {
            let id = chance("empty").ok_or(Cause::EmptyReplies)?;
            return object(id, reminder).map(|()| false);
        }
        if let Some(reminder) = model.described_calls_reminder
            && let Some(id) = chance("calls")
            && self.has_only_described_calls()
        {
            return object(id, reminder).map(|()| false);
        }
        let Some(objection) = self.objection(kit).await? else {
            return Ok(true);
        };
        match chance("check") {
            Some(id) => object(
                id,
                &format!(
                    "You are not done: {}\nMend that, then reply again.",
                    text::xml(&objection)
                ),
            )
            .map(|()| false),
            None => Err(Cause::CheckFailed {
                objection: text::keep_ends(&objection, 1000, "see its transcript").into_owned(),
            }),
        }
    }

    /// Ollama drops a call that it cannot parse, and reports a whole reply with nothing in it.
    fn has_said_nothing(&self) -> bool {
        let history = self.history.borrow();
        history.briefed && history.said.is_empty()
    }

    /// Small local models often write out their calls in the middle of a plan, and stop there.
    fn has_only_described_calls(&self) -> bool {
        let history = self.history.borrow();
        let names_a_tool = |said: String| {
            history
                .conversation
                .tools
                .iter()
                .any(|tool| said.contains(&format!("\"name\":\"{}\"", tool.name)))
        };
        names_a_tool(history.said.replace(char::is_whitespace, ""))
    }

    async fn objection(&self, kit: &Kit) -> Result<Option<String>, Cause> {
        let (said, profile) = (self.history.borrow().said.clone(), &self.spec.profile);
        if self.spec.kind == AgentSpec::DREAM && !(1..=MAX_MEMORY_BYTES).contains(&said.len()) {
            return Ok(Some(format!(
                "the memory has {} bytes, and must have from 1 to {MAX_MEMORY_BYTES}.",
                said.len()
            )));
        }
        if let Some(misfit) = profile
            .schema
            .as_ref()
            .and_then(|schema| misfit(schema, text::unfenced(&said)))
        {
            return Ok(Some(misfit));
        }
        let Some(check) = &profile.options.check else {
            return Ok(None);
        };
        let key = format!("{}-{}", kit.assignment.task, self.history.borrow().position);
        let authorization = if profile.check_is_users {
            Authorization::User
        } else {
            Authorization::Vetted { key: &key }
        };
        let context = ActionContext {
            coordinator: &self.host,
            shell: &self.shell,
            access: &kit.access,
        };
        let result = run_check(check, authorization, context)
            .await
            .map_err(|error| Cause::CheckNotRun {
                command: check.clone(),
                error: error.to_string(),
            })?;
        let output = result.output;
        Ok(result
            .failure
            .map(|how| format!("the check `{check}` {how}:\n{output}")))
    }

    pub(super) fn hand_in(&self, kit: &Kit) -> Result<String, Cause> {
        let said = self.history.borrow().said.clone();
        if self.spec.kind == AgentSpec::DREAM {
            let written = store::replace(&kit.access.team.memory(), format!("{said}\n").as_bytes());
            written.map_err(Cause::runtime_error)?;
        }
        Ok(if self.spec.profile.schema.is_some() {
            text::unfenced(&said).to_owned()
        } else {
            said
        })
    }
}

fn misfit(schema: &str, reply: &str) -> Option<String> {
    let value = match serde_json::from_str(reply) {
        Ok(value) => value,
        Err(error) => {
            return Some(format!(
                "the reply must be nothing but JSON, and is not: {error}."
            ));
        }
    };
    let validator = serde_json::from_str(schema)
        .ok()
        .and_then(|schema| jsonschema::validator_for(&schema).ok());
    let Some(validator) = validator else {
        return Some("the schema cannot be used.".into());
    };
    let faults = validator.iter_errors(&value).take(10);
    let faults: Vec<_> = faults
        .map(|fault| text::preview(&format!("{} {fault}", fault.instance_path()), 300))
        .collect();
    (!faults.is_empty())
        .then(|| format!("the reply does not fit the schema:\n{}", faults.join("\n")))
}
