//! `script/FILE`: replies played from a YAML file, to try things out at no cost.

use std::time::Duration;

use globset::{Glob, GlobMatcher};
use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Assembled, Fault, ModelError, number, text};
use crate::protocol::{Block, Conversation, Name, StopReason, ToolCall, Turn, Usage};
use crate::store;

const MAX_BYTES: u64 = 4 << 20;

pub struct Script(Vec<(GlobMatcher, Vec<Step>)>);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Step {
    #[serde(default)]
    say: String,
    #[serde(default)]
    call: Vec<IndexMap<String, Value>>,
    #[serde(default)]
    delay: Delay,
    /// HTTP statuses for the first attempts, before the step succeeds.
    #[serde(default)]
    fail: Vec<u16>,
}

#[derive(Default, Deserialize)]
#[serde(try_from = "String")]
struct Delay(Duration);

impl TryFrom<String> for Delay {
    type Error = humantime::DurationError;

    fn try_from(written: String) -> Result<Self, Self::Error> {
        humantime::parse_duration(&written).map(Self)
    }
}

pub fn request(agent: &Name, conversation: &Conversation) -> Value {
    let is_reply = |turn: &&Turn| matches!(turn, Turn::Assistant { .. });
    let unanswered = conversation
        .turns
        .iter()
        .rev()
        .take_while(|turn| !is_reply(turn))
        .count();
    let heard = conversation.turns[conversation.turns.len() - unanswered..]
        .iter()
        .flat_map(|turn| match turn {
            Turn::User(text) => vec![text.text()],
            Turn::Results(results) => results.iter().map(|result| result.content.text()).collect(),
            Turn::Assistant { .. } => Vec::new(),
        });
    let (heard, turn) = (
        heard.collect::<Vec<_>>().join("\n"),
        conversation.turns.iter().filter(is_reply).count(),
    );
    // The conversation is there for its size, so that budgets behave as they would with a real model.
    json!({"agent": agent, "turn": turn, "heard": heard, "conversation": conversation})
}

impl Script {
    pub fn load(path: &str) -> Result<Self, String> {
        let failed = |why: &dyn std::fmt::Display| format!("cannot use the script {path}: {why}");
        let yaml = store::read_text(path.as_ref(), MAX_BYTES).map_err(|error| error.to_string())?;
        let yaml = yaml.ok_or_else(|| failed(&"there is no such file"))?;
        let parts: IndexMap<String, Vec<Step>> =
            serde_saphyr::from_str(&yaml).map_err(|error| failed(&error))?;
        let compile =
            |(pattern, steps): (String, _)| Ok((Glob::new(&pattern)?.compile_matcher(), steps));
        parts
            .into_iter()
            .map(compile)
            .collect::<Result<_, globset::Error>>()
            .map(Self)
            .map_err(|error| failed(&error))
    }

    pub(super) async fn play(
        &self,
        request: &Value,
        attempt: u32,
    ) -> Result<Assembled, ModelError> {
        let agent = text(&request["agent"]);
        let steps = self
            .0
            .iter()
            .find(|(pattern, _)| pattern.is_match(agent))
            .map_or(&[][..], |(_, steps)| steps);
        let Some(step) = steps
            .get(number(&request["turn"]) as usize)
            .or(steps.last())
        else {
            return Err(ModelError::new(
                Fault::Fatal,
                format!("the script has no replies for {agent}; add them, or a \"*\" entry"),
            ));
        };
        tokio::time::sleep(step.delay.0).await;
        if let Some(status) = step.fail.get(attempt as usize) {
            return Err(ModelError::from_response(
                *status,
                &Default::default(),
                "a scripted failure",
            ));
        }
        let said = step
            .say
            .replace("{name}", agent)
            .replace("{heard}", text(&request["heard"]));
        let calls = step
            .call
            .iter()
            .flatten()
            .map(|(tool, input)| Block::Call(ToolCall::new("", tool, input.clone())));
        Ok(Assembled {
            blocks: [Block::Text(said)].into_iter().chain(calls).collect(),
            stop: StopReason::Done,
            usage: Usage::default(),
        })
    }
}
