//! From a model's name to its service, its key, its size and its price.

use std::collections::BTreeSet;

use super::file::ConfigFile;
use super::tables::{Facts, Provider, Tables};
use super::{Environment, Price};
use crate::protocol::{Api, ModelClass, ModelName, Refusal, text};

pub const NO_MODEL: &str = "no model is set up. Set ANTHROPIC_API_KEY or OPENAI_API_KEY; or start Ollama and \
    `ollama pull qwen3`; or give --model PROVIDER/ID. `swarm demo` needs no model";

const FAMILIES: [(&str, &str); 4] = [
    ("sonnet", "anthropic/claude-sonnet-5-6"),
    ("opus", "anthropic/claude-opus-5-6"),
    ("haiku", "anthropic/claude-haiku-5-5"),
    ("fable", "anthropic/claude-fable-5-2"),
];
const OPENAI_DEFAULT: &str = "openai/gpt-6.1-sol";
const OPENAI_URL: &str = "https://api.openai.com/v1";
const BUILT_IN_PROVIDERS: [&str; 4] = ["anthropic", "openai", "ollama", "script"];
const BUILT_IN_SECRETS: [&str; 9] = [
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_AUTH_TOKEN",
    "ANTHROPIC_CUSTOM_HEADERS",
    "OPENAI_API_KEY",
    "GITHUB_TOKEN",
    "SWARM_NATS",
    "NATS_USER",
    "NATS_PASSWORD",
    "NATS_TOKEN",
];

#[derive(Clone)]
pub struct Catalog {
    tables: Tables,
    environment: Environment,
}

/// All that is known of one model. It has no `Debug`, so that the key cannot reach a log.
pub struct Model {
    pub provider: String,
    pub id: String,
    pub api: Api,
    pub base_url: String,
    pub key: Option<String>,
    pub key_variable: Option<String>,
    /// It needs a key, and that variable is not set.
    pub lacks_key: bool,
    pub headers: Vec<(String, String)>,
    pub context_window: u64,
    pub class: ModelClass,
    pub max_output: u64,
    pub price: Option<Price>,
}

impl Catalog {
    pub fn new(environment: Environment) -> Result<Self, Refusal> {
        Ok(Self {
            tables: ConfigFile::parse(include_str!("models.toml"), "models.toml", str::parse)?
                .tables,
            environment,
        })
    }

    pub(super) fn extend(
        &mut self,
        Tables {
            providers,
            models,
            aliases,
            ..
        }: Tables,
    ) {
        self.tables.providers.extend(providers);
        self.tables.aliases.extend(aliases);
        for (name, facts) in models {
            let known = self.tables.models.entry(name).or_default();
            *known = facts.or(*known);
        }
    }

    pub fn variable(&self, name: &str) -> Option<&str> {
        self.environment.get(name).map(String::as_str)
    }

    /// The model of the provider whose key is set.
    pub fn keyed_default(&self) -> Option<ModelName> {
        let anthropic = self
            .variable("ANTHROPIC_API_KEY")
            .or(self.variable("ANTHROPIC_AUTH_TOKEN"))
            .map(|_| FAMILIES[0].1);
        anthropic
            .or(self.variable("OPENAI_API_KEY").map(|_| OPENAI_DEFAULT))
            .map(ModelName::from)
    }

    /// `OLLAMA_HOST` may leave out the scheme, the host or the port.
    pub fn ollama_url(&self) -> String {
        let given = self
            .variable("OLLAMA_HOST")
            .unwrap_or_default()
            .trim_end_matches('/');
        if given.contains("://") {
            return given.to_owned();
        }
        let (host, port) = given
            .rsplit_once(':')
            .filter(|(_, port)| port.parse::<u16>().is_ok())
            .unwrap_or((given, "11434"));
        format!(
            "http://{}:{port}",
            if host.is_empty() { "127.0.0.1" } else { host }
        )
    }

    /// `provider/id` for a name that may be an alias. `inherited` is the model of whoever asks.
    pub fn full_name(&self, wanted: &ModelName, inherited: Option<&ModelName>) -> ModelName {
        let written = wanted.to_string();
        let word = written.to_lowercase();
        let aliases = &self.tables.aliases;
        if let Some(mapped) = aliases.get(&written).or(aliases.get(&word)) {
            return mapped.as_str().into();
        }
        if let Some(inherited) = inherited
            && word == "inherit"
        {
            return inherited.clone();
        }

        let anthropic_model = match FAMILIES.iter().find(|(family, _)| *family == word) {
            Some((_, current)) => ModelName::from(*current),
            None if self.is_anthropic_id(&written) => ModelName::qualified("anthropic", &written),
            None => return wanted.clone(),
        };
        match inherited {
            Some(inherited) if inherited.provider() != Some("anthropic") => inherited.clone(),
            _ => anthropic_model,
        }
    }

    fn is_anthropic_id(&self, id: &str) -> bool {
        self.tables.models.contains_key(&format!("anthropic/{id}"))
    }

    /// What an agent file's `model` can stand for. A script cannot, since a repository may have supplied it.
    pub fn nearest_model(&self, written: &str) -> Option<String> {
        let has_provider = written
            .split_once('/')
            .is_some_and(|(name, _)| name != "script" && self.provider(name).is_ok());
        if has_provider
            || self.tables.aliases.contains_key(written)
            || self.is_anthropic_id(written)
        {
            return Some(written.to_owned());
        }
        FAMILIES
            .iter()
            .find(|(family, _)| written.to_lowercase().contains(family))
            .map(|(family, _)| family.to_string())
    }

    pub fn model(&self, model_name: &ModelName) -> Result<Model, Refusal> {
        let name = &model_name.to_string();
        let Some((provider, id)) = name.split_once('/').filter(|(_, id)| !id.is_empty()) else {
            return Err(Refusal::Mistake(format!(
                "{name:?} is not a model: write PROVIDER/ID, such as {} or ollama/qwen3, or one of {}",
                FAMILIES[0].1,
                text::list(
                    FAMILIES
                        .iter()
                        .map(|(family, _)| *family)
                        .chain(self.tables.aliases.keys().map(String::as_str))
                ),
            )));
        };
        let Provider {
            api,
            base_url,
            api_key_env,
        } = self.provider(provider)?;
        let key = api_key_env
            .as_deref()
            .and_then(|variable| self.variable(variable))
            .map(str::to_owned);
        // A server of one's own that stands in for OpenAI often wants no key.
        let may_lack_key = provider == "openai" && api == Api::OpenaiChat;
        let lacks_key = api_key_env.is_some() && key.is_none() && !may_lack_key;
        if api != Api::Script
            && !base_url.starts_with("http://")
            && !base_url.starts_with("https://")
        {
            return Err(Refusal::Mistake(format!(
                "the base URL of {provider}, {base_url:?}, must start with http:// or https://"
            )));
        }
        let facts = self.tables.models.get(name).copied().unwrap_or_default();
        let default_output = match api {
            Api::Ollama => 4096,
            Api::OpenaiChat => 8192,
            _ => 16_000,
        };
        let custom_headers = self
            .variable("ANTHROPIC_CUSTOM_HEADERS")
            .filter(|_| provider == "anthropic")
            .unwrap_or_default();
        let header = |line: &str| {
            line.split_once(':')
                .map(|(name, value)| (name.trim().into(), value.trim().into()))
        };
        Ok(Model {
            provider: provider.into(),
            id: id.into(),
            api,
            base_url: base_url.trim_end_matches('/').into(),
            key,
            key_variable: api_key_env,
            lacks_key,
            headers: custom_headers.lines().filter_map(header).collect(),
            context_window: self.context_window(model_name),
            // A local model is taken to be small until the settings give it a larger context.
            class: if api == Api::Ollama && self.context_window(model_name) <= 16_384 {
                ModelClass::Small
            } else {
                ModelClass::Standard
            },
            max_output: facts
                .max_output
                .map_or(default_output, |tokens| tokens.get().into()),
            price: price_of(facts, api),
        })
    }

    pub(super) fn has_price(&self, name: &str) -> bool {
        self.tables.models.get(name).is_some_and(Facts::has_a_price)
    }

    /// Also for a model whose key is not set.
    pub fn context_window(&self, name: &ModelName) -> u64 {
        let is_ollama = name
            .provider()
            .and_then(|provider| self.provider(provider).ok())
            .is_some_and(|provider| provider.api == Api::Ollama);
        let known = self
            .tables
            .models
            .get(&name.to_string())
            .and_then(|facts| facts.context_window);
        known.map_or(if is_ollama { 16_384 } else { 128_000 }, |tokens| {
            tokens.get().into()
        })
    }

    fn provider(&self, name: &str) -> Result<Provider, Refusal> {
        if let Some(configured) = self.tables.providers.get(name) {
            return Ok(configured.clone());
        }
        let (api, base_url, key) = match name {
            "anthropic" => {
                let only_token = self.variable("ANTHROPIC_API_KEY").is_none()
                    && self.variable("ANTHROPIC_AUTH_TOKEN").is_some();
                let url = self
                    .variable("ANTHROPIC_BASE_URL")
                    .unwrap_or("https://api.anthropic.com");
                (
                    Api::Anthropic,
                    url.into(),
                    Some(if only_token {
                        "ANTHROPIC_AUTH_TOKEN"
                    } else {
                        "ANTHROPIC_API_KEY"
                    }),
                )
            }
            "openai" => {
                let url = self
                    .variable("OPENAI_BASE_URL")
                    .unwrap_or(OPENAI_URL)
                    .trim_end_matches('/');
                (
                    if url == OPENAI_URL {
                        Api::OpenaiResponses
                    } else {
                        Api::OpenaiChat
                    },
                    url.into(),
                    Some("OPENAI_API_KEY"),
                )
            }
            "ollama" => (Api::Ollama, self.ollama_url(), None),
            "script" => (Api::Script, String::new(), None),
            _ => {
                let known = text::list(
                    BUILT_IN_PROVIDERS
                        .into_iter()
                        .chain(self.tables.providers.keys().map(String::as_str)),
                );
                return Err(Refusal::Mistake(format!(
                    "there is no provider {name:?}: use one of {known}, or add [providers.{name}] to config.toml"
                )));
            }
        };
        Ok(Provider {
            api,
            base_url,
            api_key_env: key.map(str::to_owned),
        })
    }

    /// The environment variables that hold a key, under whatever name. No worker gets them.
    pub fn secret_variables(&self) -> BTreeSet<String> {
        let configured = self
            .tables
            .providers
            .values()
            .filter_map(|provider| provider.api_key_env.as_deref());
        let named: Vec<&str> = BUILT_IN_SECRETS.into_iter().chain(configured).collect();
        // A short stand-in such as "x" would match too much.
        let keys: Vec<&str> = named
            .iter()
            .filter_map(|name| self.variable(name))
            .filter(|key| key.len() >= 12)
            .collect();
        let copies = self
            .environment
            .iter()
            .filter(|(_, value)| keys.iter().any(|key| value.contains(key)));
        named
            .iter()
            .map(|name| name.to_string())
            .chain(copies.map(|(name, _)| name.clone()))
            .collect()
    }
}

/// Cache prices that are not given err high.
fn price_of(facts: Facts, api: Api) -> Option<Price> {
    let Some((input, output)) = facts.input_price.zip(facts.output_price) else {
        return matches!(api, Api::Ollama | Api::Script).then(Price::default);
    };
    Some(Price {
        input: input.0,
        output: output.0,
        cache_read: facts.cache_read_price.unwrap_or(input).0,
        cache_write: facts
            .cache_write_price
            .map_or(input.0 * 1.25, |price| price.0),
        long_context: facts
            .long_context
            .map(|tier| (tier.above, tier.input_factor.0, tier.output_factor.0)),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::Usage;

    fn catalog(variables: &[(&str, &str)]) -> Catalog {
        Catalog::new(
            variables
                .iter()
                .map(|(name, value)| (name.to_string(), value.to_string()))
                .collect(),
        )
        .unwrap()
    }

    #[test]
    fn a_family_name_follows_the_parent_on_another_provider_unless_mapped() {
        let mut catalog = catalog(&[]);
        assert_eq!(
            catalog
                .full_name(&"haiku".into(), Some(&"anthropic/x".into()))
                .to_string(),
            "anthropic/claude-haiku-5-5"
        );
        assert_eq!(
            catalog
                .full_name(&"haiku".into(), Some(&"lab/big".into()))
                .to_string(),
            "lab/big"
        );
        catalog.extend(
            ConfigFile::parse("aliases.haiku = 'lab/small'", "", str::parse)
                .unwrap()
                .tables,
        );
        assert_eq!(
            catalog
                .full_name(&"haiku".into(), Some(&"lab/big".into()))
                .to_string(),
            "lab/small"
        );
    }

    #[test]
    fn openai_speaks_responses_only_at_home() {
        let api = |variables| catalog(variables).model(&"openai/x".into()).unwrap().api;
        assert_eq!(api(&[("OPENAI_API_KEY", "k")]), Api::OpenaiResponses);
        assert_eq!(
            api(&[
                ("OPENAI_API_KEY", "k"),
                ("OPENAI_BASE_URL", "https://api.openai.com/v1/")
            ]),
            Api::OpenaiResponses
        );
        assert_eq!(
            api(&[("OPENAI_BASE_URL", "http://127.0.0.1:8000/v1")]),
            Api::OpenaiChat
        );
    }

    #[test]
    fn ollama_host_in_each_of_its_forms() {
        for (given, url) in [
            (":9", "http://127.0.0.1:9"),
            ("box", "http://box:11434"),
            ("[::1]", "http://[::1]:11434"),
            ("https://box/", "https://box"),
        ] {
            assert_eq!(catalog(&[("OLLAMA_HOST", given)]).ollama_url(), url);
        }
    }

    #[test]
    fn prices_cover_the_cache_and_the_long_context_tier() {
        let price = catalog(&[("ANTHROPIC_API_KEY", "k")])
            .model(&"anthropic/claude-haiku-5-5".into())
            .unwrap()
            .price
            .unwrap();
        let micro_dollars = |usage| (price.of(usage).usd * 1e6).round();
        assert_eq!(
            micro_dollars(Usage {
                input: 10_000,
                cache_read: 50_000,
                cache_write: 40_000,
                output: 1000
            }),
            7000.0
        );
        assert_eq!(
            micro_dollars(Usage {
                input: 20_000,
                cache_read: 50_000,
                cache_write: 40_000,
                output: 1000
            }),
            40_000.0
        );
    }

    #[test]
    fn a_copy_of_a_key_is_a_secret_too() {
        let secrets = catalog(&[
            ("OPENAI_API_KEY", "sk-0123456789ab"),
            ("AUTH", "Bearer sk-0123456789ab"),
            ("PATH", "/bin"),
        ])
        .secret_variables();
        assert!(secrets.contains("AUTH") && !secrets.contains("PATH"));
    }
}
