//! What tokens cost.

use super::tables::{Facts, LongContext};
use crate::protocol::{Spend, Usage};

const TOKENS_PER_PRICE: f64 = 1e6;
/// A write to the cache whose price is not given costs this many times the price of input.
const CACHE_WRITE_FACTOR: f64 = 1.25;

/// Dollars for a million tokens of each kind. The default is free.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Price {
    pub input: f64,
    pub cache_read: f64,
    pub cache_write: f64,
    pub output: f64,
    pub long_context: Option<Surcharge>,
}

/// How many times more a whole call costs once its prompt is long.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Surcharge {
    /// The surcharge is due for a prompt of more tokens than this.
    above: u64,
    input_factor: f64,
    output_factor: f64,
}

impl Price {
    /// Returns `None` unless both input and output have a price. Cache prices that are not given
    /// err high.
    pub(super) fn from_facts(facts: Facts) -> Option<Self> {
        let input = facts.input_price?.0;
        let output = facts.output_price?.0;
        let usual_cache_write = input * CACHE_WRITE_FACTOR;
        Some(Self {
            input,
            output,
            cache_read: facts.cache_read_price.map_or(input, |price| price.0),
            cache_write: facts
                .cache_write_price
                .map_or(usual_cache_write, |price| price.0),
            long_context: facts.long_context.map(Surcharge::from),
        })
    }

    /// What a call with this usage costs.
    pub fn of(&self, usage: Usage) -> Spend {
        let mut prompt_cost = usage.input as f64 * self.input
            + usage.cache_read as f64 * self.cache_read
            + usage.cache_write as f64 * self.cache_write;
        let mut output_cost = usage.output as f64 * self.output;

        if let Some(surcharge) = self.long_context
            && usage.prompt() > surcharge.above
        {
            prompt_cost *= surcharge.input_factor;
            output_cost *= surcharge.output_factor;
        }
        Spend {
            tokens: usage.total(),
            usd: (prompt_cost + output_cost) / TOKENS_PER_PRICE,
        }
    }

    /// The most that a call of this size can cost, however the cache treats it.
    pub fn at_most(&self, prompt: u64, output: u64) -> Spend {
        let dearest = Self {
            input: self.input.max(self.cache_write).max(self.cache_read),
            ..*self
        };
        dearest.of(Usage {
            input: prompt,
            output,
            ..Usage::default()
        })
    }

    /// The dollars that one token of output costs, after a prompt of this size.
    pub fn per_output_token(&self, prompt: u64) -> f64 {
        let with_output = self.at_most(prompt, TOKENS_PER_PRICE as u64);
        let without_output = self.at_most(prompt, 0);
        (with_output.usd - without_output.usd) / TOKENS_PER_PRICE
    }
}

impl From<LongContext> for Surcharge {
    fn from(written: LongContext) -> Self {
        Self {
            above: written.above,
            input_factor: written.input_factor.0,
            output_factor: written.output_factor.0,
        }
    }
}
