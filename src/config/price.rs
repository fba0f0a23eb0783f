//! What tokens cost.

use crate::protocol::{Spend, Usage};

/// Dollars for a million tokens.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Price {
    pub input: f64,
    pub cache_read: f64,
    pub cache_write: f64,
    pub output: f64,
    /// Above this many prompt tokens, a whole call's input and output cost these many times more.
    pub long_context: Option<(u64, f64, f64)>,
}

impl Price {
    pub fn of(&self, usage: Usage) -> Spend {
        let (input_factor, output_factor) = match self.long_context {
            Some((threshold, input, output)) if usage.prompt() > threshold => (input, output),
            _ => (1.0, 1.0),
        };
        let prompt = usage.input as f64 * self.input
            + usage.cache_read as f64 * self.cache_read
            + usage.cache_write as f64 * self.cache_write;
        let usd = (prompt * input_factor + usage.output as f64 * self.output * output_factor) / 1e6;
        Spend {
            tokens: usage.total(),
            usd,
        }
    }

    /// The most that a call of this size can cost, however the cache treats it.
    pub fn at_most(&self, prompt: u64, output: u64) -> Spend {
        let dearest = self.input.max(self.cache_write).max(self.cache_read);
        Self {
            input: dearest,
            ..*self
        }
        .of(Usage {
            input: prompt,
            output,
            ..Usage::default()
        })
    }
}
