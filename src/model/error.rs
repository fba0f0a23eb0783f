//! What a failed model call means: whether it can pass, and whether it was paid for.
//!
//! Services share no error codes, so their errors are sorted by status, headers and wording. That
//! happens here alone, and all other code goes by the [`Fault`].

use std::error::Error;
use std::time::{Duration, SystemTime};

use reqwest::header::HeaderMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::wordings::{Meaning, says};
use crate::protocol::text;

/// How much of a service's own message is kept.
const MESSAGE_CHARS: usize = 500;
/// How much is kept of a body that is not JSON, such as a proxy's error page.
const PAGE_CHARS: usize = 300;

/// The kind of a failure, which decides what the gateway does next.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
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

/// Why one attempt of a call gave no reply.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct ModelError {
    pub fault: Fault,
    /// What the user is told, in the service's words where it gave any.
    pub message: String,
    /// How long the service asked us to wait.
    pub retry_after: Option<Duration>,
}

impl ModelError {
    pub fn new(fault: Fault, message: impl Into<String>) -> Self {
        Self {
            fault,
            message: message.into(),
            retry_after: None,
        }
    }

    /// Describes a response whose status is not a success.
    pub(super) fn from_response(status: u16, headers: &HeaderMap, body: &str) -> Self {
        let explanation = match serde_json::from_str(body) {
            Ok(json) => message_in(&json),
            Err(_) => text::preview(body, PAGE_CHARS),
        };
        Self {
            fault: fault_of_response(status, headers, body),
            message: format!("HTTP {status}: {explanation}"),
            retry_after: retry_after(headers),
        }
    }

    /// Describes an error that comes inside a stream, after HTTP 200.
    pub(super) fn from_event(event: &Value) -> Self {
        Self::new(fault_of_event(event), message_in(event))
    }

    /// Describes a failure to connect, to send or to read.
    pub(super) fn from_transport(error: reqwest::Error) -> Self {
        let cause = root_cause(&error);
        if error.is_connect()
            && let Some(url) = error.url()
        {
            // The origin leaves out any password that the URL holds.
            let origin = url.origin().ascii_serialization();
            let message = format!("cannot reach {origin}: {cause}");
            return Self::new(Fault::Unreachable, message);
        }
        if error.is_builder() {
            return Self::new(Fault::Fatal, format!("cannot make the request: {cause}"));
        }
        Self::new(Fault::Cut, format!("the connection broke: {cause}"))
    }
}

fn fault_of_response(status: u16, headers: &HeaderMap, body: &str) -> Fault {
    if says(body, Meaning::OutOfCredit) {
        return Fault::Fatal;
    }
    if is_overflow(status, body) {
        return Fault::Overflow;
    }

    let should_retry = header(headers, "x-should-retry");
    if should_retry == Some("false") {
        return Fault::Fatal;
    }
    match status {
        429 => Fault::Throttled,
        408 | 409 | 500.. => Fault::Unavailable,
        _ if should_retry == Some("true") => Fault::Unavailable,
        _ => Fault::Fatal,
    }
}

fn is_overflow(status: u16, body: &str) -> bool {
    match status {
        413 => true,
        400 | 500 => says(body, Meaning::Overflow),
        // Waiting would not help such a request, and making it smaller will.
        429 => says(body, Meaning::AboveAllowance),
        _ => false,
    }
}

fn fault_of_event(event: &Value) -> Fault {
    let error = event.get("error").unwrap_or(event).to_string();
    if says(&error, Meaning::Overflow) {
        Fault::Overflow
    } else if says(&error, Meaning::OutOfCredit) || says(&error, Meaning::Permanent) {
        Fault::Fatal
    } else if says(&error, Meaning::RateLimit) {
        Fault::Throttled
    } else {
        Fault::Cut
    }
}

/// The wait that the headers ask for. One that cannot be read, or a date that has passed, counts
/// as none, and the gateway then picks the wait.
fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    const MILLISECOND: f64 = 0.001;
    const SECOND: f64 = 1.0;

    if let Some(count) = header(headers, "retry-after-ms")
        && let Some(wait) = parse_duration(count, MILLISECOND)
    {
        return Some(wait);
    }

    let count_or_date = header(headers, "retry-after")?;
    if let Some(wait) = parse_duration(count_or_date, SECOND) {
        return Some(wait);
    }
    let date = httpdate::parse_http_date(count_or_date).ok()?;
    date.duration_since(SystemTime::now()).ok()
}

fn parse_duration(count: &str, unit_in_seconds: f64) -> Option<Duration> {
    let count: f64 = count.parse().ok()?;
    Duration::try_from_secs_f64(count * unit_in_seconds).ok()
}

/// A header's value. One that is not text is none of those that are looked for here.
fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    let value = headers.get(name)?.to_str().ok()?;
    Some(value.trim())
}

/// The service's own words in an error, or else all of its JSON.
fn message_in(json: &Value) -> String {
    // Gemini wraps its errors in an array.
    let json = json.get(0).unwrap_or(json);
    let error = json.get("error").unwrap_or(json);
    match error.as_str().or_else(|| error["message"].as_str()) {
        Some(message) => text::preview(message, MESSAGE_CHARS),
        None => text::preview(&json.to_string(), MESSAGE_CHARS),
    }
}

fn root_cause<'a>(error: &'a (dyn Error + 'static)) -> &'a (dyn Error + 'static) {
    let mut cause = error;
    while let Some(source) = cause.source() {
        cause = source;
    }
    cause
}

#[cfg(test)]
mod tests {
    use super::*;

    fn headers(name: &'static str, value: &str) -> HeaderMap {
        let mut headers = HeaderMap::new();
        headers.insert(name, value.parse().unwrap());
        headers
    }

    #[track_caller]
    fn assert_fault(status: u16, body: &str, expected: Fault) {
        let error = ModelError::from_response(status, &HeaderMap::new(), body);
        assert_eq!(error.fault, expected, "{body}");
    }

    #[test]
    fn trouble_that_can_pass_is_retried() {
        let slow = r#"{"error":{"type":"rate_limit_error","message":"slow"}}"#;

        assert_fault(429, slow, Fault::Throttled);
        assert_fault(529, "overloaded", Fault::Unavailable);
        assert_fault(502, "<html>Bad gateway</html>", Fault::Unavailable);
    }

    #[test]
    fn spent_credit_and_a_wrong_key_are_fatal() {
        let no_quota = r#"{"error":{"code":"insufficient_quota","message":"pay"}}"#;
        let spent = r#"{"error":{"details":{"error_code":"enforced_spend_limit_reached"}}}"#;
        let wrong_key = r#"{"error":{"message":"invalid x-api-key"}}"#;

        assert_fault(429, no_quota, Fault::Fatal);
        assert_fault(429, spent, Fault::Fatal);
        assert_fault(401, wrong_key, Fault::Fatal);
    }

    #[test]
    fn an_overflow_is_known_by_its_wording() {
        let openai = r#"{"error":{"message":"Request too large for m on tokens per min"}}"#;
        let anthropic = r#"{"error":{"message":"prompt is too long: 9 tokens > 8 maximum"}}"#;
        let gemini =
            r#"[{"error":{"code":400,"message":"The input token count (9) exceeds the maximum"}}]"#;

        assert_fault(429, openai, Fault::Overflow);
        assert_fault(400, anthropic, Fault::Overflow);
        assert_fault(400, gemini, Fault::Overflow);
    }

    #[test]
    fn a_service_can_say_whether_to_retry() {
        let allowed = ModelError::from_response(400, &headers("x-should-retry", "true"), "");
        let forbidden = ModelError::from_response(503, &headers("x-should-retry", "false"), "");

        assert_eq!(allowed.fault, Fault::Unavailable);
        assert_eq!(forbidden.fault, Fault::Fatal);
    }

    #[test]
    fn an_error_keeps_the_services_words_and_its_wait() {
        let body = r#"[{"error":{"message":"slow"}}]"#;

        let error = ModelError::from_response(429, &headers("retry-after", "1.5"), body);

        assert_eq!(error.message, "HTTP 429: slow");
        assert_eq!(error.retry_after, Some(Duration::from_millis(1500)));
    }
}
