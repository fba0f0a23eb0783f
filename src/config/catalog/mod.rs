//! From a model's name to its service, its key, its size, its price and its quirks.
//!
//! All that differs between models, and between the services that speak one API, is data here:
//! `built_in` has the providers, `listed` the sizes and prices, and `quirks` what a model needs or
//! refuses in a request. Other code gets the outcome as a [`Route`], and never looks into a model's
//! id or a service's address.

mod built_in;
mod ids;
mod listed;
mod names;
mod providers;
mod quirks;
mod route;
mod secrets;
#[cfg(test)]
mod tests;
mod usable;

pub use providers::missing_field;
pub use quirks::Quirk;
pub use route::{KeyHeader, Route, Target};

use super::file::ConfigFile;
use super::tables::{Facts, Tables};
use super::{Environment, Price};
use crate::protocol::{Api, ModelClass, ModelName, Refusal};
use built_in::{ANTHROPIC, BEDROCK};
use quirks::Served;

/// What a user is told who has named no model and set no key.
pub const NO_MODEL: &str = "no model is set up. Set ANTHROPIC_API_KEY or OPENAI_API_KEY, \
    or another provider's key, which `swarm models` names; \
    or start Ollama and `ollama pull qwen3`; or give --model PROVIDER/ID. \
    `swarm demo` needs no model";

/// The output cap of a model that allows as much. It leaves room for thinking, which counts too.
const DEFAULT_MAX_OUTPUT: u32 = 32_000;
/// The context of a model of which nothing is known.
const DEFAULT_CONTEXT_WINDOW: u64 = 128_000;
/// The context that Ollama is asked for. A model that is left with no more counts as small.
const OLLAMA_CONTEXT_WINDOW: u64 = 16_384;
const OLLAMA_MIN_OUTPUT: u64 = 4096;

/// The models and providers that swarm knows, under those that the settings add or change.
///
/// It reads no file and makes no call, so the same name always gives the same route.
#[derive(Clone)]
pub struct Catalog {
    tables: Tables,
    environment: Environment,
}

impl Catalog {
    pub fn new(environment: Environment) -> Result<Self, Refusal> {
        let built_in = include_str!("corrections.toml");
        let file = ConfigFile::parse(built_in, "corrections.toml", str::parse)?;
        Ok(Self {
            tables: file.tables,
            environment,
        })
    }

    /// Adds the tables of a `config.toml`. A provider or an alias replaces one of the same name,
    /// and a model keeps the facts that the file leaves out.
    pub(super) fn extend(&mut self, tables: Tables) {
        self.tables.providers.extend(tables.providers);
        self.tables.aliases.extend(tables.aliases);
        for (name, facts) in tables.models {
            let known = self.tables.models.entry(name).or_default();
            *known = facts.over(*known);
        }
    }

    /// The value of an environment variable, unless it is unset or empty.
    pub fn variable(&self, name: &str) -> Option<&str> {
        self.environment.get(name).map(String::as_str)
    }

    /// Looks up a model by its full name. A key that is not set is no error here, since a node
    /// may make the calls with a key of its own.
    pub fn route(&self, name: &ModelName) -> Result<Route, Refusal> {
        let (Some(provider), Some(id)) = (name.provider(), name.id()) else {
            return Err(self.not_a_model(name));
        };
        let service = self.service(provider, &id)?;
        let served = Served {
            provider,
            id: &id,
            base_url: &service.base_url,
        };

        let facts = self.facts(name);
        let context_window = self.context_window(name);
        let max_output = match facts.max_output {
            Some(tokens) => tokens.get().into(),
            None => default_max_output(service.api, context_window),
        };
        let mut price = Price::from_facts(facts);
        if service.is_free {
            price.get_or_insert_default();
        }

        let target = Target {
            name: name.clone(),
            quirks: quirks::of(service.api, served),
            id,
            api: service.api,
            base_url: service.base_url,
            key: service.key,
            key_variable: service.key_variable,
            key_header: service.key_header,
            headers: service.headers,
            is_hosted: service.is_hosted,
            context_window,
            class: class_of(service.api, context_window),
        };
        Ok(Route {
            target,
            max_output,
            price,
            needs_key: service.needs_key,
        })
    }

    /// How many tokens a model's context holds. This answers for any name, usable or not.
    pub fn context_window(&self, name: &ModelName) -> u64 {
        if let Some(tokens) = self.facts(name).context_window {
            return tokens.get().into();
        }
        match name.provider().and_then(|name| self.api_of(name)) {
            Some(Api::Ollama) => OLLAMA_CONTEXT_WINDOW,
            _ => DEFAULT_CONTEXT_WINDOW,
        }
    }

    /// Whether the model `name` has any price so far.
    pub(super) fn has_price(&self, name: &str) -> bool {
        self.facts(&name.into()).has_a_price()
    }

    /// What is known of a model, which may be nothing. The settings go before the built-in list.
    fn facts(&self, name: &ModelName) -> Facts {
        let configured = self.tables.models.get(&name.to_string()).copied();
        let listed = listed_facts(name).unwrap_or_default();
        configured.unwrap_or_default().over(listed)
    }
}

/// Finds a model in the built-in list, also by a dated id or one in Bedrock's style.
fn listed_facts(name: &ModelName) -> Option<Facts> {
    let provider = name.provider()?;
    let id = name.id()?;
    let look_up = |provider: &str, id: &str| {
        let exact = listed::facts(&format!("{provider}/{id}"));
        exact.or_else(|| listed::facts(&format!("{provider}/{}", ids::without_date(id))))
    };

    if [ANTHROPIC, BEDROCK].contains(&provider)
        && let Some(own_id) = ids::without_bedrock_style(&id)
    {
        return look_up(BEDROCK, &id).or_else(|| look_up(ANTHROPIC, own_id));
    }
    look_up(provider, &id)
}

fn default_max_output(api: Api, context_window: u64) -> u64 {
    let usual = DEFAULT_MAX_OUTPUT.into();
    match api {
        // A local model that never stops would take a long time to fill a larger cap.
        Api::Ollama => (context_window / 4).clamp(OLLAMA_MIN_OUTPUT, usual),
        _ => usual,
    }
}

fn class_of(api: Api, context_window: u64) -> ModelClass {
    if api == Api::Ollama && context_window <= OLLAMA_CONTEXT_WINDOW {
        ModelClass::Small
    } else {
        ModelClass::Standard
    }
}
