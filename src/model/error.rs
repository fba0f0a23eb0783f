//! What a failed model call means: whether it can pass, and whether it was paid for.

use std::time::{Duration, SystemTime};

use reqwest::header::HeaderMap;
use serde_json::Value;

use crate::protocol::text;

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Fault {
    /// The service wants fewer calls.
    Throttled,
    /// The service turned the call down for now.
    Unavailable,
    /// No connection could be made.
    Unreachable,
    /// The call was taken and its answer broke off, so it may have been billed.
    Cut,
    /// The conversation does not fit the model's context.
    Overflow,
    /// Trying again would not help.
    Fatal,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error, serde::Serialize, serde::Deserialize)]
#[error("{message}")]
pub struct ModelError {
    pub fault: Fault,
    pub message: String,
    pub retry_after: Option<Duration>,
}

const OUT_OF_CREDIT: [&str; 5] = [
    "insufficient_quota",
    "credit_balance_exhausted",
    "spend_limit_exceeded",
    "usage_limit_exceeded",
    "enforced_spend_limit_reached",
];
const OVERFLOW: [&str; 9] = [
    "prompt is too long",
    "context_length_exceeded",
    "maximum context length",
    "exceeds the context",
    "exceed_context_size_error",
    "exceeds the available context",
    "longer than the context",
    "input token count",
    "request_too_large",
];
const NEVER_PASSES: [&str; 6] = [
    "invalid_request_error",
    "authentication_error",
    "permission_error",
    "billing_error",
    "not_found_error",
    "invalid_prompt",
];

impl ModelError {
    pub fn new(fault: Fault, message: impl Into<String>) -> Self {
        Self {
            fault,
            message: message.into(),
            retry_after: None,
        }
    }

    pub(super) fn from_response(status: u16, headers: &HeaderMap, body: &str) -> Self {
        let header = |name: &str| {
            headers
                .get(name)
                .and_then(|value| value.to_str().ok())
                .map(str::trim)
        };
        let says = |phrases: &[&str]| mentions(body, phrases);
        let fault = match (status, header("x-should-retry")) {
            _ if says(&OUT_OF_CREDIT) => Fault::Fatal,
            (400 | 413 | 500, _) if status == 413 || says(&OVERFLOW) => Fault::Overflow,
            // It is larger than a whole minute's allowance, so waiting would not help.
            (429, _) if says(&["request too large"]) => Fault::Overflow,
            (_, Some("false")) => Fault::Fatal,
            (429, _) => Fault::Throttled,
            (408 | 409 | 500.., _) | (_, Some("true")) => Fault::Unavailable,
            _ => Fault::Fatal,
        };
        let retry_after = header("retry-after-ms")
            .and_then(|ms| seconds(ms, 0.001))
            .or_else(|| {
                let value = header("retry-after")?;
                seconds(value, 1.0).or_else(|| {
                    httpdate::parse_http_date(value)
                        .ok()?
                        .duration_since(SystemTime::now())
                        .ok()
                })
            });
        let said = serde_json::from_str(body)
            .map_or_else(|_| text::preview(body, 300), |json| message_in(&json));
        Self {
            fault,
            message: format!("HTTP {status}: {said}"),
            retry_after,
        }
    }

    /// For an error that comes inside a stream, after HTTP 200.
    pub(super) fn from_event(event: &Value) -> Self {
        let error = event.get("error").unwrap_or(event).to_string();
        let fault = match &error {
            error if mentions(error, &OVERFLOW) => Fault::Overflow,
            error if mentions(error, &OUT_OF_CREDIT) || mentions(error, &NEVER_PASSES) => {
                Fault::Fatal
            }
            error if mentions(error, &["rate_limit"]) => Fault::Throttled,
            _ => Fault::Cut,
        };
        Self::new(fault, message_in(event))
    }

    pub(super) fn from_transport(error: &reqwest::Error) -> Self {
        let root = std::iter::successors(Some(error as &dyn std::error::Error), |error| {
            error.source()
        })
        .last();
        let cause = root.map(ToString::to_string).unwrap_or_default();
        match error.url().filter(|_| error.is_connect()) {
            Some(url) => Self::new(
                Fault::Unreachable,
                format!(
                    "cannot reach {}: {cause}",
                    url.origin().ascii_serialization()
                ),
            ),
            None if error.is_builder() => {
                Self::new(Fault::Fatal, format!("cannot make the request: {cause}"))
            }
            None => Self::new(Fault::Cut, format!("the connection broke: {cause}")),
        }
    }
}

fn mentions(body: &str, phrases: &[&str]) -> bool {
    let body = body.to_lowercase();
    phrases.iter().any(|phrase| body.contains(phrase))
}

fn seconds(number: &str, scale: f64) -> Option<Duration> {
    Duration::try_from_secs_f64(number.parse::<f64>().ok()? * scale).ok()
}

fn message_in(json: &Value) -> String {
    // Gemini wraps its errors in an array.
    let json = json.get(0).unwrap_or(json);
    let error = json.get("error").unwrap_or(json);
    let said = error.as_str().or_else(|| error["message"].as_str());
    text::preview(&said.map_or_else(|| json.to_string(), str::to_owned), 500)
}
