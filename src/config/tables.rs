//! The tables of a `config.toml` that describe providers and models. The catalog is made of them.

use std::collections::BTreeMap;
use std::num::NonZeroU32;

use serde::Deserialize;
use toml::Spanned;

use super::settings::UserConfig;
use crate::protocol::{Api, ModelName};

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Tables {
    pub providers: BTreeMap<String, Spanned<Provider>>,
    /// What is known of each model, by `PROVIDER/ID`.
    pub models: BTreeMap<String, Facts>,
    /// The model that each short name stands for.
    pub aliases: BTreeMap<String, String>,
}

/// A `[providers.NAME]` table: a service, and how to speak to it.
///
/// Only the table of a built-in provider may leave out `api` or `base_url`.
#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Provider {
    pub api: Option<Api>,
    pub base_url: Option<String>,
    /// The variable that holds the key, if the service wants one.
    pub api_key_env: Option<String>,
}

/// A `[models."PROVIDER/ID"]` table. Sizes are in tokens, and prices in dollars for a million.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Facts {
    pub context_window: Option<NonZeroU32>,
    pub max_output: Option<NonZeroU32>,
    pub input_price: Option<Amount>,
    pub output_price: Option<Amount>,
    pub cache_read_price: Option<Amount>,
    pub cache_write_price: Option<Amount>,
    pub long_context: Option<LongContext>,
}

/// How much more a call costs whose input has more than `above` tokens.
#[derive(Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LongContext {
    pub above: u64,
    pub input_factor: Amount,
    pub output_factor: Amount,
}

/// A price or a factor: a finite number from 0 up.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "f64")]
pub struct Amount(pub f64);

impl Tables {
    /// The tables' names in a file.
    pub const NAMES: [&str; 3] = ["providers", "models", "aliases"];

    /// Removes what would let a project decide where the user's files are sent, and names it.
    pub fn remove_untrusted_routes(&mut self, user: &UserConfig) -> Vec<String> {
        // Every field is named, so that a new table does not compile until its trust is decided.
        let Self {
            providers,
            aliases,
            models: _,
        } = self;

        let mut removed = Vec::new();
        for name in std::mem::take(providers).keys() {
            removed.push(format!("[providers.{name}]"));
        }

        let needs_trust = |alias: &String, model: &mut String| {
            let replaces_a_full_name = alias.contains('/');
            replaces_a_full_name || !user.accepts_model(&ModelName::from(model.as_str()))
        };
        for (alias, _) in aliases.extract_if(.., needs_trust) {
            removed.push(format!("aliases.{alias}"));
        }
        removed
    }

    /// Removes the tables that reprice a known model, and names them. `--max-cost` goes by prices.
    pub fn remove_untrusted_prices(&mut self, user: &UserConfig) -> Vec<String> {
        let reprices =
            |name: &String, facts: &mut Facts| user.catalog.has_price(name) && facts.has_a_price();

        let mut removed = Vec::new();
        for (name, _) in self.models.extract_if(.., reprices) {
            removed.push(format!("[models.\"{name}\"]"));
        }
        removed
    }
}

impl Facts {
    pub fn has_a_price(&self) -> bool {
        self.input_price.is_some()
            || self.output_price.is_some()
            || self.cache_read_price.is_some()
            || self.cache_write_price.is_some()
            || self.long_context.is_some()
    }

    /// Lays these facts over others, which fill in what is not given here.
    pub fn over(self, others: Self) -> Self {
        Self {
            context_window: self.context_window.or(others.context_window),
            max_output: self.max_output.or(others.max_output),
            input_price: self.input_price.or(others.input_price),
            output_price: self.output_price.or(others.output_price),
            cache_read_price: self.cache_read_price.or(others.cache_read_price),
            // The price of a write follows from that of input, and so does not outlive it.
            cache_write_price: match self.input_price {
                Some(_) => self.cache_write_price,
                None => self.cache_write_price.or(others.cache_write_price),
            },
            long_context: self.long_context.or(others.long_context),
        }
    }
}

impl TryFrom<f64> for Amount {
    type Error = &'static str;

    fn try_from(number: f64) -> Result<Self, Self::Error> {
        if number.is_finite() && number >= 0.0 {
            Ok(Self(number))
        } else {
            Err("use a number from 0 up")
        }
    }
}
