//! The parsers of the settings' values.
//!
//! An error says what to write instead, whatever was wrong, so the inner parser's own error is of
//! no use. The caller adds the value and its place.

use std::ops::RangeInclusive;
use std::time::Duration;

use crate::protocol::Millis;

const MIN_MEMORY_BYTES: u64 = 1 << 20;

const YEAR: Duration = Duration::from_secs(365 * 24 * 3600);
const VALID_DURATIONS: RangeInclusive<Duration> = Duration::from_millis(100)..=YEAR;

pub fn positive(text: &str) -> Result<u32, &'static str> {
    match text.parse() {
        Ok(number) if number > 0 => Ok(number),
        _ => Err("use a whole number from 1 up"),
    }
}

/// Reads a count in which `k` is 1,000.
pub fn tokens(text: &str) -> Result<u64, &'static str> {
    match parse_size::parse_size(text) {
        Ok(count) if count > 0 => Ok(count),
        _ => Err("use a count such as 500000, 500k or 2M"),
    }
}

pub fn dollars(text: &str) -> Result<f64, &'static str> {
    match text.trim_start_matches('$').parse::<f64>() {
        Ok(amount) if amount.is_finite() && amount > 0.0 => Ok(amount),
        _ => Err("use an amount above 0, such as 2.50"),
    }
}

/// Reads a number of bytes in which `k` is 1,024.
pub fn memory_size(text: &str) -> Result<u64, &'static str> {
    match parse_size::Config::new().with_binary().parse_size(text) {
        Ok(bytes) if bytes >= MIN_MEMORY_BYTES => Ok(bytes),
        _ => Err("use a size from 1M up, such as 200M or 2G"),
    }
}

/// Reads a time such as `20m`. A bare number is seconds.
pub fn duration(text: &str) -> Result<Millis, &'static str> {
    let parsed = match text.parse::<f64>() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => humantime::parse_duration(text).ok(),
    };
    match parsed {
        Some(duration) if VALID_DURATIONS.contains(&duration) => Ok(duration.as_millis() as Millis),
        _ => Err("use a time from 100ms to a year, such as 30s, 20m or 2h"),
    }
}
