//! What particular models and services need or refuse in a request.
//!
//! To give a model a known quirk, add a row to [`RULES`]. A new kind of quirk is a variant of
//! [`Quirk`] too, which the dialect that it concerns asks for with `Target::has`.

use super::built_in::{OPENAI, OPENROUTER};
use super::ids::gpt_version;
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
    /// The model has no effort `xhigh`, and gets `high` for it.
    LacksXhighEffort,
    /// Every assistant message with a call must have a `reasoning_content` that is not empty.
    NeedsReasoningWithCalls,
    /// The service refuses `reasoning_content`, also for a model that needs it elsewhere.
    RefusesReasoningContent,
    /// The first call of each reply must have a signature, or the word that stands in for one.
    NeedsThoughtSignature,
    /// The model's `reasoning_details` stay valid when earlier messages change, and must go back.
    NeedsAllReasoningDetails,
    /// The id of a call must be nine letters or digits.
    NeedsShortCallIds,
    /// A user message may not follow a tool's result without an assistant message between them.
    NeedsReplyAfterResults,
    /// The model's template refuses two user messages in a row.
    NeedsAlternatingRoles,
    /// The service refuses `stream_options`, and reports the usage without being asked.
    RefusesStreamOptions,
    /// The prompt is cached only up to the parts that have `cache_control`.
    TakesCacheMarks,
    /// Requests that have the same `prompt_cache_key` meet the same cache.
    TakesCacheKey,
    /// A prefix that agents share is cached only if a `prompt_cache_breakpoint` ends it.
    TakesCacheBreakpoint,
}

/// Gives a quirk to the models that speak an API and fit any of the patterns.
struct QuirkRule {
    api: Api,
    models: &'static [Pattern],
    quirk: Quirk,
}

/// Picks out models by part of their id, since they also go by dated and prefixed ids.
enum Pattern {
    Not(&'static Pattern),
    Provider(&'static str),
    /// The id has this text, in any letter case.
    IdContains(&'static str),
    IdStartsWith(&'static str),
    /// The id is this text and then a digit, as in `o3` but not `olmo`.
    IdIsNumbered(&'static str),
    /// The id is that of a GPT model of this major and minor version, or a later one.
    GptFrom(u32, u32),
    UrlContains(&'static str),
}

/// A model at a service, as far as patterns look at it.
#[derive(Clone, Copy)]
pub struct Served<'a> {
    pub provider: &'a str,
    pub id: &'a str,
    pub base_url: &'a str,
}

const MISTRAL: &[Pattern] = &[
    Pattern::Provider("mistral"),
    Pattern::UrlContains("api.mistral.ai"),
];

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
        models: &[Pattern::Not(&Pattern::GptFrom(6, 0))],
        quirk: Quirk::CallsMaxEffortXhigh,
    },
    QuirkRule {
        api: Api::OpenaiResponses,
        models: &[Pattern::IdStartsWith("gpt-4")],
        quirk: Quirk::RefusesEncryptedReasoning,
    },
    QuirkRule {
        api: Api::Anthropic,
        models: &[Pattern::IdContains("-4-6")],
        quirk: Quirk::LacksXhighEffort,
    },
    QuirkRule {
        api: Api::OpenaiChat,
        models: &[Pattern::IdContains("kimi")],
        quirk: Quirk::NeedsReasoningWithCalls,
    },
    QuirkRule {
        api: Api::OpenaiChat,
        models: &[
            Pattern::IdStartsWith("gemini"),
            Pattern::IdStartsWith("models/gemini"),
            Pattern::Provider("gemini"),
        ],
        quirk: Quirk::NeedsThoughtSignature,
    },
    QuirkRule {
        api: Api::OpenaiChat,
        models: &[Pattern::IdContains("google/gemini")],
        quirk: Quirk::NeedsAllReasoningDetails,
    },
    QuirkRule {
        api: Api::OpenaiChat,
        models: MISTRAL,
        quirk: Quirk::NeedsShortCallIds,
    },
    QuirkRule {
        api: Api::OpenaiChat,
        models: MISTRAL,
        quirk: Quirk::NeedsReplyAfterResults,
    },
    QuirkRule {
        api: Api::OpenaiChat,
        models: MISTRAL,
        quirk: Quirk::RefusesStreamOptions,
    },
    QuirkRule {
        api: Api::OpenaiChat,
        models: &[Pattern::IdContains("anthropic/claude")],
        quirk: Quirk::TakesCacheMarks,
    },
    QuirkRule {
        api: Api::OpenaiChat,
        models: &[
            Pattern::Provider("mistral"),
            Pattern::Provider(OPENROUTER),
            Pattern::Provider("moonshot"),
            Pattern::Provider("fireworks"),
            Pattern::Provider("cerebras"),
            Pattern::UrlContains("api.openai.com"),
        ],
        quirk: Quirk::TakesCacheKey,
    },
    QuirkRule {
        api: Api::OpenaiResponses,
        models: &[
            Pattern::Provider(OPENAI),
            Pattern::Provider("azure"),
            Pattern::IdIsNumbered("gpt-"),
        ],
        quirk: Quirk::TakesCacheKey,
    },
    QuirkRule {
        api: Api::OpenaiResponses,
        models: &[Pattern::GptFrom(5, 6)],
        quirk: Quirk::TakesCacheBreakpoint,
    },
    QuirkRule {
        api: Api::OpenaiChat,
        models: &[Pattern::IdContains("gemma"), Pattern::IdContains("stral")],
        quirk: Quirk::NeedsAlternatingRoles,
    },
    QuirkRule {
        api: Api::OpenaiChat,
        models: &[
            Pattern::Provider("mistral"),
            Pattern::Provider("groq"),
            Pattern::Provider("cerebras"),
        ],
        quirk: Quirk::RefusesReasoningContent,
    },
];

/// The quirks of a model that is spoken to in this API.
pub fn of(api: Api, model: Served<'_>) -> Vec<Quirk> {
    let mut quirks = Vec::new();
    for rule in RULES {
        if rule.api == api && rule.models.iter().any(|pattern| pattern.fits(model)) {
            quirks.push(rule.quirk);
        }
    }
    quirks
}

/// Whether one of OpenAI's models calls tools only through the Responses API.
pub fn needs_responses_api(id: &str) -> bool {
    gpt_version(id)
        .is_some_and(|version| version >= (5, 4) || id.contains("-codex") || id.contains("-pro"))
}

impl Pattern {
    fn fits(&self, model: Served<'_>) -> bool {
        let id = model.id;
        match *self {
            Self::Not(pattern) => !pattern.fits(model),
            Self::Provider(name) => model.provider == name,
            Self::IdContains(part) => id.to_lowercase().contains(part),
            Self::IdStartsWith(start) => id.starts_with(start),
            Self::IdIsNumbered(start) => id
                .strip_prefix(start)
                .is_some_and(|rest| rest.starts_with(char::is_numeric)),
            Self::GptFrom(major, minor) => gpt_version(id) >= Some((major, minor)),
            Self::UrlContains(part) => model.base_url.contains(part),
        }
    }
}
