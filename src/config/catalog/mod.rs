//! From a model's name to its service, its key, its size, its price and its quirks.
//!
//! All that differs between models, and between the services that speak one API, is data here:
//! `models.toml` has the sizes and prices, `providers` the services, and `quirks` what a model
//! needs or refuses in a request. Other code gets the outcome as a [`Route`], and never looks into
//! a model's id or a service's address.

mod names;
mod providers;
mod quirks;
mod route;
mod secrets;
#[cfg(test)]
mod tests;

pub use quirks::Quirk;
pub use route::{KeyHeader, Route, Target};

use super::file::ConfigFile;
use super::tables::{Facts, Tables};
use super::{Environment, Price};
use crate::protocol::{Api, ModelClass, ModelName, Refusal};

/// What a user is told who has named no model and set no key.
pub const NO_MODEL: &str = "no model is set up. Set ANTHROPIC_API_KEY or OPENAI_API_KEY; \
    or start Ollama and `ollama pull qwen3`; or give --model PROVIDER/ID. \
    `swarm demo` needs no model";

/// The models and providers that swarm knows, under those that the settings add or change.
///
/// It reads no file and makes no call, so the same name always gives the same route.
#[derive(Clone)]
pub struct Catalog {
    tables: Tables,
    environment: Environment,
}

/// What is taken to hold for a model of which the tables say nothing.
struct Assumptions {
    context_window: u64,
    max_output: u64,
    is_free: bool,
    /// The model counts as small until the settings give it a larger context than this.
    small_up_to: Option<u64>,
}

const HOSTED: Assumptions = Assumptions {
    context_window: 128_000,
    max_output: 16_000,
    is_free: false,
    small_up_to: None,
};

impl Catalog {
    pub fn new(environment: Environment) -> Result<Self, Refusal> {
        let built_in = include_str!("../models.toml");
        let file = ConfigFile::parse(built_in, "models.toml", str::parse)?;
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
            *known = facts.or(*known);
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
        let service = self.service(provider)?;

        let facts = self.facts(name);
        let assumed = Assumptions::for_api(service.api);
        let context_window = self.context_window(name);
        let max_output = match facts.max_output {
            Some(tokens) => tokens.get().into(),
            None => assumed.max_output,
        };

        let target = Target {
            name: name.clone(),
            quirks: quirks::of(service.api, &id, &service.base_url),
            id,
            api: service.api,
            base_url: service.base_url,
            key: service.key,
            key_variable: service.key_variable,
            key_header: service.key_header,
            headers: service.headers,
            context_window,
            class: assumed.class(context_window),
        };
        Ok(Route {
            target,
            provider: provider.to_owned(),
            max_output,
            price: Price::from_facts(facts).or(assumed.price()),
            needs_key: service.needs_key,
        })
    }

    /// How many tokens a model's context holds. This answers for any name, usable or not.
    pub fn context_window(&self, name: &ModelName) -> u64 {
        if let Some(tokens) = self.facts(name).context_window {
            return tokens.get().into();
        }
        match name.provider().and_then(|name| self.provider(name)) {
            Some(provider) => Assumptions::for_api(provider.api).context_window,
            None => HOSTED.context_window,
        }
    }

    /// Whether the table `[models."NAME"]` has any price so far.
    pub(super) fn has_price(&self, name: &str) -> bool {
        self.tables.models.get(name).is_some_and(Facts::has_a_price)
    }

    /// What the tables say of a model, which for one that they do not list is nothing.
    fn facts(&self, name: &ModelName) -> Facts {
        let listed = self.tables.models.get(&name.to_string());
        listed.copied().unwrap_or_default()
    }
}

impl Assumptions {
    fn for_api(api: Api) -> Self {
        match api {
            Api::Anthropic | Api::OpenaiResponses => HOSTED,
            Api::OpenaiChat => Self {
                max_output: 8192,
                ..HOSTED
            },
            Api::Ollama => Self {
                context_window: 16_384,
                max_output: 4096,
                is_free: true,
                small_up_to: Some(16_384),
            },
            Api::Script => Self {
                is_free: true,
                ..HOSTED
            },
        }
    }

    fn class(&self, context_window: u64) -> ModelClass {
        match self.small_up_to {
            Some(limit) if context_window <= limit => ModelClass::Small,
            _ => ModelClass::Standard,
        }
    }

    fn price(&self) -> Option<Price> {
        if self.is_free {
            Some(Price::default())
        } else {
            None
        }
    }
}
