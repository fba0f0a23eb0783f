//! A step in which several participants speak in turn.
//!
//! Each message comes from a new agent, which is shown the messages before it. A chat is thus a row
//! of ordinary tasks, and is taken up after a crash like any other.

use tracing::debug;

use super::step_run::StepRun;
use crate::protocol::{Cause, Name, SpawnRequest, markup, text};
use crate::tools::Coordinator;
use crate::workflow::stage::Completed;

/// How many turns each participant gets if the step does not say.
const DEFAULT_ROUNDS: u32 = 10;

/// Runs a chat, and returns its last message. `topic` is the request that the step would make if it
/// had no `chat`.
pub async fn run(
    step_run: &StepRun<'_, impl Coordinator>,
    speakers: &[String],
    key: &str,
    topic: SpawnRequest,
) -> Result<Completed, Cause> {
    let StepRun { node, stage, .. } = step_run;
    let until = node.step.until.as_deref();
    let rounds = node.step.max_rounds.unwrap_or(DEFAULT_ROUNDS) as usize;

    let mut last = Completed {
        result: String::new(),
        branch: topic.options.base.clone(),
    };
    let mut chat = Chat {
        topic,
        speakers,
        until,
        agent_types: step_run.settings.agent_types,
        history: String::new(),
        // A byte for each token leaves most of the context free.
        max_history_bytes: stage.context_window as usize,
    };

    for turn in 0..rounds * speakers.len() {
        let speaker = &speakers[turn % speakers.len()];
        let mut spawn = chat.spawn_request(speaker);
        // Each speaker's worktree starts from the files as the one before has left them.
        spawn.options.base = last.branch;

        let turn_key = format!("{key}/{turn}");
        last = step_run.run_with_retries(&turn_key, spawn).await?;
        if until.is_some_and(|word| says(&last.result, word)) {
            debug!(key, turn, speaker, "a chat is settled");
            return Ok(last);
        }
        chat.add_message(speaker, &last.result);
    }

    if let Some(word) = until {
        (stage.warn)(format!(
            "{} has had all its rounds, and nobody said {word}",
            node.name
        ));
    }
    Ok(last)
}

/// What a chat is about, and what has been said in it.
struct Chat<'a> {
    topic: SpawnRequest,
    speakers: &'a [String],
    /// The word that ends the chat.
    until: Option<&'a str>,
    agent_types: &'a [String],
    /// The messages so far, as XML elements.
    history: String,
    max_history_bytes: usize,
}

impl Chat<'_> {
    /// Returns the request for the agent that writes `speaker`'s next message.
    fn spawn_request(&self, speaker: &str) -> SpawnRequest {
        SpawnRequest {
            prompt: self.prompt(speaker),
            name: agent_name(speaker),
            agent_type: self.agent_type(speaker),
            ..self.topic.clone()
        }
    }

    fn prompt(&self, speaker: &str) -> String {
        let topic = &self.topic.prompt;
        let history = text::keep_ends(&self.history, self.max_history_bytes, "older messages");
        let speakers = self.speakers.join(", ");

        let mut prompt = format!(
            "{topic}\n\n{history}You are {speaker}, in a conversation between {speakers}. Reply \
             with your next message."
        );
        if let Some(word) = self.until {
            prompt += &format!(" When the matter is settled, and only then, say {word}.");
        }
        prompt
    }

    /// The step's `agent` is for all. Without one, a speaker named after a type gets that type.
    fn agent_type(&self, speaker: &str) -> Option<String> {
        if self.topic.agent_type.is_some() {
            return self.topic.agent_type.clone();
        }
        let mut types = self.agent_types.iter();
        let named_after = types.find(|agent_type| agent_type.eq_ignore_ascii_case(speaker));
        named_after.cloned()
    }

    fn add_message(&mut self, speaker: &str, message: &str) {
        let speaker = text::xml(speaker);
        let message = markup::inert(message);
        self.history += &format!("<message from=\"{speaker}\">\n{message}\n</message>\n\n");
    }
}

/// An agent is named after its speaker. If that name is reserved, the coordinator picks one.
fn agent_name(speaker: &str) -> Option<Name> {
    let name = Name::nearest(speaker, "speaker");
    if name.is_reserved() {
        return None;
    }
    Some(name)
}

/// Whether a message has `word` as a word of its own, and does not deny it.
fn says(message: &str, word: &str) -> bool {
    message.match_indices(word).any(|(start, _)| {
        let before = &message[..start];
        let after = &message[start + word.len()..];
        !runs_together(before, word) && !runs_together(word, after) && !ends_in_denial(before)
    })
}

/// Whether the end of `left` and the start of `right` are parts of one word. Only ASCII counts,
/// since other scripts may put no blanks between words.
fn runs_together(left: &str, right: &str) -> bool {
    let is_in_word = |c: char| c.is_ascii_alphanumeric() || c == '_';
    left.ends_with(is_in_word) && right.starts_with(is_in_word)
}

/// Whether the text ends as "not", "aren't" or "not yet" do, apart from marks of emphasis.
fn ends_in_denial(text: &str) -> bool {
    let words = text.trim_end_matches(['*', '"', '`']).split_whitespace();
    let last = words
        .rev()
        .map(str::to_lowercase)
        .find(|word| word != "yet");
    last.is_some_and(|last| last == "not" || last.ends_with("n't"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_chat_ends_only_on_the_word_itself() {
        assert!(says("Agreed, **DONE**.", "DONE"));
        assert!(says("Not DONE before; now DONE", "DONE"));
        assert!(says("我们已经完成了", "完成"));
        assert!(says("agreed<done/>", "<done/>"));

        assert!(!says("NOT DONE yet", "DONE"));
        assert!(!says("We aren't yet DONE", "DONE"));
        assert!(!says("NOT_DONE", "DONE"));
    }
}
