//! What a service's headers say is left of its allowances.

use std::time::{Duration, SystemTime};

use reqwest::header::HeaderMap;
use serde::{Deserialize, Serialize};

use super::headers::header;

/// Where each allowance is reported. `*` stands for `limit`, `remaining` or `reset`.
const REQUESTS: &[&str] = &["anthropic-ratelimit-requests-*", "x-ratelimit-*-requests"];
const INPUT_TOKENS: &[&str] = &[
    "anthropic-ratelimit-input-tokens-*",
    "anthropic-ratelimit-tokens-*",
    "x-ratelimit-*-tokens",
    "x-ratelimit-*-tokens-minute",
];
const OUTPUT_TOKENS: &[&str] = &["anthropic-ratelimit-output-tokens-*"];

/// The allowances of one model, as far as a response has told of them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RateLimits {
    pub requests: Option<Quota>,
    pub input_tokens: Option<Quota>,
    pub output_tokens: Option<Quota>,
}

/// One allowance, which refills as time passes.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Quota {
    pub limit: u64,
    pub remaining: u64,
    /// How long it takes until the allowance is whole again, if the service has said.
    pub full_in: Option<Duration>,
}

impl RateLimits {
    pub(super) fn from_headers(headers: &HeaderMap) -> Self {
        let find = |names: &[&str]| names.iter().find_map(|name| Quota::read(headers, name));
        Self {
            requests: find(REQUESTS),
            input_tokens: find(INPUT_TOKENS),
            output_tokens: find(OUTPUT_TOKENS),
        }
    }

    /// Whether so little is left of an allowance that it may be why a call was refused.
    pub(super) fn is_low(&self) -> bool {
        let quotas = [self.requests, self.input_tokens, self.output_tokens];
        let is_low = |quota: Quota| quota.remaining <= quota.limit / 4;
        quotas.into_iter().flatten().any(is_low)
    }
}

impl Quota {
    /// Returns `None` unless the headers give a number for what remains.
    fn read(headers: &HeaderMap, name: &str) -> Option<Self> {
        let field = |word| header(headers, &name.replace('*', word));
        let remaining: u64 = field("remaining")?.parse().ok()?;
        let limit = field("limit").and_then(|limit| limit.parse().ok());
        Some(Self {
            limit: limit.unwrap_or(remaining).max(remaining),
            remaining,
            full_in: field("reset").and_then(time_until),
        })
    }
}

/// Reads a time that is written as `2026-12-26T10:00:00Z`, as `1m26.4s`, or as seconds.
fn time_until(written: &str) -> Option<Duration> {
    if let Ok(moment) = humantime::parse_rfc3339_weak(written) {
        return moment.duration_since(SystemTime::now()).ok();
    }
    match written.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => humantime::parse_duration(written).ok(),
    }
}
