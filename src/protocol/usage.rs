//! Tokens and dollars.

use std::ops::{AddAssign, SubAssign};

use serde::{Deserialize, Serialize};

/// The tokens of one model call. The three kinds of input do not overlap.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    pub input: u64,
    pub cache_read: u64,
    pub cache_write: u64,
    pub output: u64,
}

impl Usage {
    /// From figures in which `prompt` includes the cached tokens.
    pub fn from_inclusive(prompt: u64, cache_read: u64, cache_write: u64, output: u64) -> Self {
        Self {
            input: prompt
                .saturating_sub(cache_read)
                .saturating_sub(cache_write),
            cache_read,
            cache_write,
            output,
        }
    }

    pub fn prompt(&self) -> u64 {
        self.input
            .saturating_add(self.cache_read)
            .saturating_add(self.cache_write)
    }

    pub fn total(&self) -> u64 {
        self.prompt().saturating_add(self.output)
    }
}

/// What budgets count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Spend {
    pub tokens: u64,
    pub usd: f64,
}

impl AddAssign for Spend {
    fn add_assign(&mut self, other: Self) {
        self.tokens = self.tokens.saturating_add(other.tokens);
        self.usd += other.usd;
    }
}

impl SubAssign for Spend {
    fn sub_assign(&mut self, other: Self) {
        self.tokens = self.tokens.saturating_sub(other.tokens);
        // With no tokens left, what remains of the dollars is rounding.
        self.usd = if self.tokens == 0 {
            0.0
        } else {
            self.usd - other.usd
        };
    }
}
