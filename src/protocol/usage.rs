//! What model calls use, in tokens and in dollars.
//!
//! The counts come from outside, so no sum of them may overflow: each saturates.

use std::ops::{AddAssign, SubAssign};

use serde::{Deserialize, Serialize};

/// The tokens of one model call. The three kinds of input do not overlap.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    /// The tokens of the prompt that were neither read from the cache nor written to it.
    pub input: u64,
    pub cache_read: u64,
    pub cache_write: u64,
    pub output: u64,
}

impl Usage {
    /// Converts the figures of a service whose count of the `prompt` includes the cached tokens.
    pub fn from_inclusive(prompt: u64, cache_read: u64, cache_write: u64, output: u64) -> Self {
        let cached = cache_read.saturating_add(cache_write);
        Self {
            input: prompt.saturating_sub(cached),
            cache_read,
            cache_write,
            output,
        }
    }

    /// All the tokens that the model was sent, cached or not.
    pub fn prompt(&self) -> u64 {
        self.input
            .saturating_add(self.cache_read)
            .saturating_add(self.cache_write)
    }

    /// The tokens of the prompt and of the reply together.
    pub fn total(&self) -> u64 {
        self.prompt().saturating_add(self.output)
    }
}

/// An amount that has been spent or reserved, in the two units in which budgets are set.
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
        self.usd -= other.usd;

        // With no tokens left, what remains of the dollars is an error of rounding.
        if self.tokens == 0 {
            self.usd = 0.0;
        }
    }
}

/// How many tokens a model takes in all, and how many of them it may be asked to write.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ModelLimits {
    pub context_window: u64,
    pub max_output: u64,
}
