//! The errors that can be known only by their words, since services share no codes for them.
//!
//! To teach swarm another service's way of saying one, add a row to [`WORDINGS`].

/// What a service is saying.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Meaning {
    /// The account's money or quota is spent. Some services give that the status of a rate limit.
    OutOfCredit,
    /// The service could not parse a tool call that the model wrote.
    BadToolCall,
    /// The request's images are at fault, given that it has any.
    BadImage,
    /// The calls in flight have reserved the account's credit, which is not spent.
    CreditReserved,
    /// The conversation does not fit the model's context.
    Overflow,
    /// The request is larger than a whole minute's allowance of tokens.
    AboveAllowance,
    /// The error is about the output cap.
    OutputCap,
    /// A field of the request is not known to the service, whatever its value.
    UnknownField,
    /// The request or the key is at fault, and would be the next time too.
    Permanent,
    /// The service has no room for the call now.
    Overloaded,
    RateLimit,
    /// The limit that was met is on tokens or requests over time.
    AllowanceSpent,
    /// The limit that was met is on calls at once.
    TooManyAtOnce,
}

/// Each meaning with its phrases, in lower case. An error says it if it has one of them anywhere.
const WORDINGS: &[(Meaning, &[&str])] = &[
    (
        Meaning::BadToolCall,
        &["tool_use_failed", "error parsing tool call"],
    ),
    (Meaning::BadImage, &["image", " vision", "multimodal"]),
    (Meaning::CreditReserved, &["openrouter_in_flight_budget"]),
    (
        Meaning::OutOfCredit,
        &[
            "insufficient_quota",
            "credit_balance_exhausted",
            "credit balance is too low",
            "spend_limit_exceeded",
            "spend_limit_reached",
            "spending limit",
            "usage_limit_exceeded",
            "usage_limit_reached",
            "usage limit reached",
            "reached your specified api usage limits",
            "reached your specified workspace api usage limits",
            "billing_error",
            "billing_hard_limit_reached",
            "insufficient balance",
            "insufficient credits",
            "used all available credits",
            "exceeded_current_quota",
            "key limit exceeded",
            "budget limit exceeded",
            "blocked_api_access",
            "spending cap",
            "credits are depleted",
            // An allowance for a day or a month is not worth waiting for.
            "per day",
            "per-day",
            "perday",
            "tpd rate limit",
            "daily limit",
            "monthly limit",
        ],
    ),
    (
        Meaning::Overflow,
        &[
            "prompt is too long",
            "prompt too long",
            "input is too long",
            "prompt exceeds max length",
            "context_length_exceeded",
            "context_window_exceeded",
            "exceed_context_size_error",
            "context length",
            "context window",
            "context size",
            "context limit",
            "exceeds the context",
            "exceeds the available context",
            "longer than the context",
            "maximum prompt length",
            "maximum model length",
            "maximum allowed input length",
            "range of input length",
            "reduce the length of the messages",
            "model token limit",
            "input token count",
            "prompt token count",
            "input tokens exceed",
            "`inputs` tokens + ",
            "more than max tokens allowed",
            "request_too_large",
        ],
    ),
    (Meaning::AboveAllowance, &["request too large"]),
    (
        Meaning::OutputCap,
        &[
            "max_tokens",
            "max_completion_tokens",
            "max_output_tokens",
            "max_new_tokens",
            "maxoutputtokens",
            "maximum tokens you requested",
        ],
    ),
    (
        Meaning::UnknownField,
        &["unsupported", "not supported", "unrecognized", "unknown"],
    ),
    (
        Meaning::Permanent,
        &[
            "invalid_request_error",
            "authentication_error",
            "permission_error",
            "not_found_error",
            "invalid_api_key",
            "invalid_prompt",
            "invalid_image",
            "bio_policy",
            "content_policy_violation",
            "misalignment_policy_violation",
            "data_residency_mismatch",
        ],
    ),
    (Meaning::Overloaded, &["overloaded"]),
    (
        Meaning::RateLimit,
        &["rate_limit", "rate limit", "too many requests"],
    ),
    (
        Meaning::AllowanceSpent,
        &[
            "per min",
            "perminute",
            "per-min",
            "per second",
            "(tpm)",
            "(rpm)",
            "token rate limit",
            "too many tokens",
        ],
    ),
    (Meaning::TooManyAtOnce, &["concurren"]),
];

/// Whether an error has any of the phrases with this meaning. One error may say several things.
pub fn says(error: &str, wanted: Meaning) -> bool {
    let error = error.to_lowercase();
    let rows = WORDINGS.iter().filter(|(meaning, _)| *meaning == wanted);
    rows.flat_map(|(_, phrases)| *phrases)
        .any(|phrase| error.contains(phrase))
}
