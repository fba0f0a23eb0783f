//! Reading the headers of a response.

use std::time::{Duration, SystemTime};

use reqwest::header::HeaderMap;

/// The wait that the headers ask for. One that cannot be read, or a date that has passed, counts
/// as none, and the gateway then picks the wait.
pub fn retry_after(headers: &HeaderMap) -> Option<Duration> {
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
pub fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    let value = headers.get(name)?.to_str().ok()?;
    Some(value.trim())
}
