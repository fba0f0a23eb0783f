//! What particular models and services need or refuse in a request.
//!
//! To give a model a known quirk, add a row to [`RULES`]. A new kind of quirk is a variant of
//! [`Quirk`] too, which the dialect that it concerns asks for with `Target::has`.

use crate::protocol::Api;

/// One way in which a request must differ from what its API takes in general.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Quirk {
    /// The model refuses an effort, which agent files name whatever their model.
    RefusesEffort,
    /// The effort that agent files call `max` is called `xhigh`.
    CallsMaxEffortXhigh,
    /// The output cap must be `max_completion_tokens`. OpenAI's reasoning models refuse the older
    /// `max_tokens`, while Ollama and DeepSeek ignore the newer name.
    NeedsMaxCompletionTokens,
    /// Every assistant message must have `reasoning_content`, even one that had no reasoning.
    NeedsReasoningContent,
    /// The model refuses to be asked for its encrypted reasoning.
    RefusesEncryptedReasoning,
}

/// Gives a quirk to the models that speak an API and fit any of the patterns.
struct QuirkRule {
    api: Api,
    models: &'static [Pattern],
    quirk: Quirk,
}

/// Picks out models by part of their id, since they also go by dated and prefixed ids.
enum Pattern {
    Any,
    IdContains(&'static str),
    IdStartsWith(&'static str),
    /// The id is this text and then a digit, as in `o3` but not `olmo`.
    IdIsNumbered(&'static str),
    UrlContains(&'static str),
}

const RULES: &[QuirkRule] = &[
    QuirkRule {
        api: Api::Anthropic,
        models: &[
            Pattern::IdContains("haiku-4"),
            Pattern::IdContains("sonnet-4-5"),
        ],
        quirk: Quirk::RefusesEffort,
    },
    QuirkRule {
        api: Api::OpenaiChat,
        models: &[
            Pattern::IdIsNumbered("gpt-"),
            Pattern::IdIsNumbered("o"),
            Pattern::UrlContains(".openai."),
        ],
        quirk: Quirk::NeedsMaxCompletionTokens,
    },
    QuirkRule {
        api: Api::OpenaiChat,
        models: &[Pattern::IdContains("deepseek")],
        quirk: Quirk::NeedsReasoningContent,
    },
    QuirkRule {
        api: Api::OpenaiResponses,
        models: &[Pattern::Any],
        quirk: Quirk::CallsMaxEffortXhigh,
    },
    QuirkRule {
        api: Api::OpenaiResponses,
        models: &[Pattern::IdStartsWith("gpt-4")],
        quirk: Quirk::RefusesEncryptedReasoning,
    },
];

/// The quirks of the model with this id, at a service with this API and address.
pub fn of(api: Api, id: &str, base_url: &str) -> Vec<Quirk> {
    let fits = |pattern: &Pattern| pattern.fits(id, base_url);

    let mut quirks = Vec::new();
    for rule in RULES {
        if rule.api == api && rule.models.iter().any(fits) {
            quirks.push(rule.quirk);
        }
    }
    quirks
}

impl Pattern {
    fn fits(&self, id: &str, base_url: &str) -> bool {
        match self {
            Self::Any => true,
            Self::IdContains(part) => id.contains(part),
            Self::IdStartsWith(start) => id.starts_with(start),
            Self::IdIsNumbered(start) => id
                .strip_prefix(start)
                .is_some_and(|rest| rest.starts_with(char::is_numeric)),
            Self::UrlContains(part) => base_url.contains(part),
        }
    }
}
