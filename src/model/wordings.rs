//! The errors that can be known only by their words, since services share no codes for them.
//!
//! To teach swarm another service's way of saying one, add a row to [`WORDINGS`].

/// What a service is saying.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Meaning {
    /// The account has no money left, which some services report with the status of a rate limit.
    OutOfCredit,
    /// The conversation does not fit the model's context.
    Overflow,
    /// The request is larger than a whole minute's allowance of tokens.
    AboveAllowance,
    /// The request or the key is at fault, and would be the next time too.
    Permanent,
    RateLimit,
}

/// Each phrase, in lower case, with what an error means that has it anywhere.
const WORDINGS: &[(&str, Meaning)] = &[
    ("insufficient_quota", Meaning::OutOfCredit),
    ("credit_balance_exhausted", Meaning::OutOfCredit),
    ("spend_limit_exceeded", Meaning::OutOfCredit),
    ("usage_limit_exceeded", Meaning::OutOfCredit),
    ("enforced_spend_limit_reached", Meaning::OutOfCredit),
    ("prompt is too long", Meaning::Overflow),
    ("context_length_exceeded", Meaning::Overflow),
    ("maximum context length", Meaning::Overflow),
    ("exceeds the context", Meaning::Overflow),
    ("exceed_context_size_error", Meaning::Overflow),
    ("exceeds the available context", Meaning::Overflow),
    ("longer than the context", Meaning::Overflow),
    ("input token count", Meaning::Overflow),
    ("request_too_large", Meaning::Overflow),
    ("request too large", Meaning::AboveAllowance),
    ("invalid_request_error", Meaning::Permanent),
    ("authentication_error", Meaning::Permanent),
    ("permission_error", Meaning::Permanent),
    ("billing_error", Meaning::Permanent),
    ("not_found_error", Meaning::Permanent),
    ("invalid_prompt", Meaning::Permanent),
    ("rate_limit", Meaning::RateLimit),
];

/// Whether an error has any of the phrases with this meaning. One error may say several things.
pub fn says(error: &str, wanted: Meaning) -> bool {
    let error = error.to_lowercase();
    WORDINGS
        .iter()
        .any(|&(phrase, meaning)| meaning == wanted && error.contains(phrase))
}
