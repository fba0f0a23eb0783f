//! Reading a `config.toml`.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;

use serde::Deserialize;
use toml::Spanned;
use toml::de::{DeTable, DeValue, Deserializer};

use super::{Catalog, Options, RuleParser, Settings};
use crate::protocol::{Api, ModelName, Refusal, WorktreeSetup};
use crate::store;

pub const MAX_BYTES: u64 = 1 << 20;
const TABLES: [&str; 4] = ["providers", "models", "aliases", "worktree"];

pub struct ConfigFile {
    pub options: Vec<Options>,
    pub tables: Tables,
    pub fingerprint: String,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Tables {
    pub providers: BTreeMap<String, Provider>,
    pub models: BTreeMap<String, Facts>,
    pub aliases: BTreeMap<String, String>,
    pub worktree: Option<WorktreeSetup>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Provider {
    pub api: Api,
    pub base_url: String,
    pub api_key_env: Option<String>,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Facts {
    pub context_window: Option<std::num::NonZeroU32>,
    pub max_output: Option<std::num::NonZeroU32>,
    pub input_price: Option<Amount>,
    pub output_price: Option<Amount>,
    pub cache_read_price: Option<Amount>,
    pub cache_write_price: Option<Amount>,
    pub long_context: Option<LongContext>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LongContext {
    pub above: u64,
    pub input_factor: Amount,
    pub output_factor: Amount,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "f64")]
pub struct Amount(pub f64);

impl TryFrom<f64> for Amount {
    type Error = &'static str;

    fn try_from(number: f64) -> Result<Self, Self::Error> {
        (number.is_finite() && number >= 0.0)
            .then_some(Self(number))
            .ok_or("use a number from 0 up")
    }
}

impl Facts {
    pub fn has_a_price(&self) -> bool {
        [
            self.input_price,
            self.output_price,
            self.cache_read_price,
            self.cache_write_price,
        ]
        .iter()
        .any(Option::is_some)
            || self.long_context.is_some()
    }

    pub fn or(self, other: Self) -> Self {
        Self {
            context_window: self.context_window.or(other.context_window),
            max_output: self.max_output.or(other.max_output),
            input_price: self.input_price.or(other.input_price),
            output_price: self.output_price.or(other.output_price),
            cache_read_price: self.cache_read_price.or(other.cache_read_price),
            cache_write_price: self.cache_write_price.or(other.cache_write_price),
            long_context: self.long_context.or(other.long_context),
        }
    }
}

impl ConfigFile {
    pub fn read(path: &Path, parse_rule: RuleParser) -> Result<Option<Self>, Refusal> {
        let text = store::read_text(path, MAX_BYTES).map_err(Refusal::mistake)?;
        text.map(|text| Self::parse(&text, &path.display().to_string(), parse_rule))
            .transpose()
    }

    pub fn parse(text: &str, source: &str, parse_rule: RuleParser) -> Result<Self, Refusal> {
        let at = |span: Option<Range<usize>>, why: &str| {
            let line = 1 + text
                .bytes()
                .take(span.map_or(0, |span| span.start))
                .filter(|byte| *byte == b'\n')
                .count();
            Refusal::Mistake(format!("{source}:{line}: {why}"))
        };
        let document = DeTable::parse(text).map_err(|error| at(error.span(), error.message()))?;
        let (keys, mut options, mut tables) = (Options::keys(), Vec::new(), DeTable::new());
        for (written, value) in document.into_inner() {
            let key = written.get_ref().to_lowercase().replace('-', "_");
            if TABLES.contains(&key.as_str()) {
                tables.insert(Spanned::new(written.span(), key.into()), value);
            } else if keys.contains(&key) {
                for word in words(&value, text, Options::is_list(&key)) {
                    options.push(
                        Options::single(&key, &word, parse_rule)
                            .map_err(|why| at(Some(value.span()), &format!("{key}: {why}")))?,
                    );
                }
            } else {
                let valid = keys.iter().map(String::as_str).chain(TABLES);
                return Err(at(Some(written.span()), &unknown(written.get_ref(), valid)));
            }
        }
        let tables = Tables::deserialize(Deserializer::from(Spanned::new(0..text.len(), tables)))
            .map_err(|error| at(error.span(), &with_nearest_field(error.message())))?;
        Ok(Self {
            options,
            tables,
            fingerprint: store::fingerprint(text.as_bytes()),
        })
    }

    /// Removes what a cloned repository must not decide by itself, and names it.
    pub fn drop_what_needs_trust(&mut self, users: &Settings, catalog: &Catalog) -> Vec<String> {
        let provider =
            |model: &ModelName| catalog.full_name(model, None).provider().map(str::to_owned);
        // It would send the user's files to a service other than the one that they chose.
        let is_foreign = |model: &ModelName| {
            model.is_script()
                || users
                    .model
                    .as_ref()
                    .is_some_and(|own| provider(own) != provider(model))
        };
        let mut dropped: Vec<_> = std::mem::take(&mut self.tables.providers)
            .keys()
            .map(|name| format!("[providers.{name}]"))
            .collect();
        dropped.extend(
            self.tables
                .aliases
                .extract_if(.., |name, model| {
                    name.contains('/') || is_foreign(&model.as_str().into())
                })
                .map(|(name, _)| format!("aliases.{name}")),
        );
        for options in &mut self.options {
            dropped.extend(
                options
                    .model
                    .take_if(|model| is_foreign(model))
                    .map(|_| "model".to_owned()),
            );
            let widening = [
                (
                    "permission_mode",
                    options
                        .permission_mode
                        .take_if(|mode| *mode > users.permission_mode)
                        .is_some(),
                ),
                (
                    "allow_network",
                    options.allow_network.take_if(|allowed| *allowed).is_some(),
                ),
                (
                    "allow_write",
                    !std::mem::take(&mut options.allow_write).is_empty(),
                ),
                ("nats", options.nats.take().is_some()),
                (
                    "max_cost",
                    options
                        .max_cost
                        .take_if(|max| users.max_cost.is_some_and(|own| *max > own))
                        .is_some(),
                ),
                (
                    "max_tokens",
                    options
                        .max_tokens
                        .take_if(|max| users.max_tokens.is_some_and(|own| *max > own))
                        .is_some(),
                ),
            ];
            dropped.extend(
                widening
                    .iter()
                    .filter(|(_, was_set)| *was_set)
                    .map(|(key, _)| key.to_string()),
            );
        }
        dropped.extend(
            self.tables
                .worktree
                .as_mut()
                .and_then(|table| table.setup.take())
                .map(|_| "worktree.setup".into()),
        );
        // Prices are what --max-cost goes by.
        let reprices =
            |name: &String, facts: &mut Facts| catalog.has_price(name) && facts.has_a_price();
        dropped.extend(
            self.tables
                .models
                .extract_if(.., reprices)
                .map(|(name, _)| format!("[models.\"{name}\"]")),
        );
        dropped.dedup();
        dropped
    }
}

/// A value as it would be written after its flag.
fn words(value: &Spanned<DeValue<'_>>, text: &str, is_list: bool) -> Vec<String> {
    let as_written = &text[value.span()];
    match value.get_ref() {
        DeValue::Array(items) if is_list => items
            .iter()
            .flat_map(|item| words(item, text, false))
            .collect(),
        DeValue::String(text) => vec![text.to_string()],
        DeValue::Integer(_) | DeValue::Float(_) => vec![as_written.replace('_', "")],
        _ => vec![as_written.to_owned()],
    }
}

fn unknown<'a>(key: &str, valid: impl Iterator<Item = &'a str>) -> String {
    let nearest = valid
        .min_by_key(|valid| strsim::damerau_levenshtein(&key.to_lowercase(), valid))
        .unwrap_or_default();
    format!("unknown setting `{key}`; did you mean `{nearest}`?")
}

/// serde lists every valid field, in backquotes after the unknown one.
fn with_nearest_field(message: &str) -> String {
    let mut quoted = message.split('`').skip(1).step_by(2);
    match quoted
        .next()
        .filter(|_| message.starts_with("unknown field"))
    {
        Some(key) if Options::keys().iter().any(|setting| setting == key) => {
            format!("`{key}` belongs at the top of the file, above the first [table]")
        }
        Some(key) => unknown(key, quoted),
        None => message.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Settings;
    use crate::config::rules::parse_test_rule;

    fn error(text: &str) -> String {
        ConfigFile::parse(text, "config.toml", parse_test_rule)
            .err()
            .unwrap()
            .to_string()
    }

    #[test]
    fn a_file_as_people_save_it() {
        let text = "\u{feff}Max-Turns = 7\r\n\r\nmax_tokens = 1_500_000\r\nmax_cost = 2\r\nmode = \"Recursive\"\r\ntask_timeout = \"2m\"";
        let mut settings = Settings::default();
        ConfigFile::parse(text, "", parse_test_rule)
            .unwrap()
            .options
            .iter()
            .for_each(|options| settings.apply(options));
        let (max_tokens, max_cost, task_timeout) = (Some(1_500_000), Some(2.0), Some(120_000));
        let mode = crate::protocol::Mode::Recursive;
        assert_eq!(
            settings,
            Settings {
                max_turns: 7,
                max_tokens,
                max_cost,
                mode,
                task_timeout,
                ..Settings::default()
            }
        );
    }

    #[test]
    fn a_project_chooses_among_the_models_of_the_users_provider_only() {
        let users = Settings {
            model: Some("ollama/small".into()),
            ..Settings::default()
        };
        let catalog = Catalog::new(Default::default()).unwrap();
        let dropped = |text| {
            ConfigFile::parse(text, "", parse_test_rule)
                .unwrap()
                .drop_what_needs_trust(&users, &catalog)
        };
        assert_eq!(
            dropped("model = 'opus'\naliases.a = 'openai/x'\naliases.b = 'ollama/x'"),
            ["aliases.a", "model"]
        );
        assert!(dropped("model = 'ollama/big'").is_empty());
        assert_eq!(dropped("aliases.'lab/x' = 'ollama/x'"), ["aliases.lab/x"]);
    }

    #[test]
    fn a_mistake_names_the_line_and_the_mend() {
        assert_eq!(
            error("\nmax_trns = 3"),
            "config.toml:2: unknown setting `max_trns`; did you mean `max_turns`?"
        );
        assert_eq!(
            error("[models.\"a/b\"]\ninput_prize = 1"),
            "config.toml:2: unknown setting `input_prize`; did you mean `input_price`?"
        );
        assert_eq!(
            error("[models.\"a/b\"]\nmax_turns = 1"),
            "config.toml:2: `max_turns` belongs at the top of the file, above the first [table]"
        );
        assert_eq!(
            error("max_workers = 0"),
            "config.toml:1: max_workers: \"0\" is not valid: use a whole number from 1 up"
        );
        assert_eq!(
            error("[models.\"a/b\"]\n\ninput_price = -1.0"),
            "config.toml:3: use a number from 0 up"
        );
    }
}
