//! The services that serve models: the built-in ones, and those of `[providers.NAME]`.

use super::{Catalog, KeyHeader};
use crate::config::tables::Provider;
use crate::protocol::{Api, ModelName, Refusal, text};

pub const ANTHROPIC: &str = "anthropic";
pub const ANTHROPIC_KEY: &str = "ANTHROPIC_API_KEY";
/// A bearer token, which gateways in front of Anthropic take in place of a key.
pub const ANTHROPIC_TOKEN: &str = "ANTHROPIC_AUTH_TOKEN";
pub const ANTHROPIC_HEADERS: &str = "ANTHROPIC_CUSTOM_HEADERS";
pub const OPENAI_KEY: &str = "OPENAI_API_KEY";

const ANTHROPIC_URL: &str = "https://api.anthropic.com";
const OPENAI_URL: &str = "https://api.openai.com/v1";
const OLLAMA_HOST: &str = "127.0.0.1";
const OLLAMA_PORT: &str = "11434";

/// A provider that needs no settings.
///
/// A `[providers.NAME]` of the same name takes the place of `provider`. The other fields still
/// hold for it.
struct BuiltIn {
    name: &'static str,
    /// Describes the provider as the environment has set it up.
    provider: fn(&Catalog) -> Provider,
    /// The variable with further headers, a `Name: value` on each line.
    headers_variable: Option<&'static str>,
    /// While the provider speaks this API, it may be called without a key.
    keyless_api: Option<Api>,
}

const BUILT_IN: &[BuiltIn] = &[
    BuiltIn {
        name: ANTHROPIC,
        provider: anthropic,
        headers_variable: Some(ANTHROPIC_HEADERS),
        keyless_api: None,
    },
    BuiltIn {
        name: "openai",
        provider: openai,
        headers_variable: None,
        // A server of one's own that stands in for OpenAI often wants no key.
        keyless_api: Some(Api::OpenaiChat),
    },
    BuiltIn {
        name: "ollama",
        provider: ollama,
        headers_variable: None,
        keyless_api: None,
    },
    BuiltIn {
        name: ModelName::SCRIPT_PROVIDER,
        provider: script,
        headers_variable: None,
        keyless_api: None,
    },
];

/// A provider whose address has been checked, and whose key and headers have been read.
pub struct Service {
    pub api: Api,
    pub base_url: String,
    pub key: Option<String>,
    pub key_variable: Option<String>,
    pub key_header: KeyHeader,
    pub needs_key: bool,
    pub headers: Vec<(String, String)>,
}

impl Catalog {
    /// Where Ollama listens. `OLLAMA_HOST` may leave out the scheme, the host or the port.
    pub fn ollama_url(&self) -> String {
        let given = self.variable("OLLAMA_HOST").unwrap_or(OLLAMA_HOST);
        let given = given.trim_end_matches('/');
        if given.contains("://") {
            return given.to_owned();
        }

        // What follows the last colon of a bare IPv6 address is no port.
        let (host, port) = match given.rsplit_once(':') {
            Some((host, port)) if port.parse::<u16>().is_ok() => (host, port),
            _ => (given, OLLAMA_PORT),
        };
        let host = if host.is_empty() { OLLAMA_HOST } else { host };
        format!("http://{host}:{port}")
    }

    /// The provider of this name, from the settings or else built in.
    pub(super) fn provider(&self, name: &str) -> Option<Provider> {
        if let Some(configured) = self.tables.providers.get(name) {
            return Some(configured.clone());
        }
        let describe = built_in(name)?.provider;
        Some(describe(self))
    }

    pub(super) fn service(&self, name: &str) -> Result<Service, Refusal> {
        let provider = self.provider(name).ok_or_else(|| self.no_provider(name))?;
        check_base_url(name, &provider)?;

        let key_variable = provider.api_key_env.as_deref();
        let key = key_variable.and_then(|variable| self.variable(variable));
        let keyless_api = built_in(name).and_then(|built_in| built_in.keyless_api);
        Ok(Service {
            api: provider.api,
            base_url: provider.base_url.trim_end_matches('/').to_owned(),
            key: key.map(str::to_owned),
            key_variable: key_variable.map(str::to_owned),
            key_header: key_header(&provider),
            needs_key: key_variable.is_some() && keyless_api != Some(provider.api),
            headers: self.custom_headers(name),
        })
    }

    fn custom_headers(&self, provider: &str) -> Vec<(String, String)> {
        let variable = built_in(provider).and_then(|built_in| built_in.headers_variable);
        let Some(written) = variable.and_then(|variable| self.variable(variable)) else {
            return Vec::new();
        };

        let mut headers = Vec::new();
        for line in written.lines() {
            if let Some((name, value)) = line.split_once(':') {
                headers.push((name.trim().to_owned(), value.trim().to_owned()));
            }
        }
        headers
    }

    fn no_provider(&self, name: &str) -> Refusal {
        let built_in = BUILT_IN.iter().map(|built_in| built_in.name);
        let configured = self.tables.providers.keys().map(String::as_str);
        let known = text::list(built_in.chain(configured));
        Refusal::Mistake(format!(
            "there is no provider {name:?}: use one of {known}, \
             or add [providers.{name}] to config.toml"
        ))
    }
}

fn built_in(name: &str) -> Option<&'static BuiltIn> {
    BUILT_IN.iter().find(|built_in| built_in.name == name)
}

fn check_base_url(name: &str, provider: &Provider) -> Result<(), Refusal> {
    let url = &provider.base_url;
    let is_http = url.starts_with("http://") || url.starts_with("https://");
    if is_http || provider.api == Api::Script {
        return Ok(());
    }
    Err(Refusal::Mistake(format!(
        "the base URL of {name}, {url:?}, must start with http:// or https://"
    )))
}

fn key_header(provider: &Provider) -> KeyHeader {
    let is_token = provider.api_key_env.as_deref() == Some(ANTHROPIC_TOKEN);
    if provider.api == Api::Anthropic && !is_token {
        KeyHeader::Named("x-api-key")
    } else {
        KeyHeader::Bearer
    }
}

fn anthropic(catalog: &Catalog) -> Provider {
    let has_key = catalog.variable(ANTHROPIC_KEY).is_some();
    let has_token = catalog.variable(ANTHROPIC_TOKEN).is_some();
    let key_variable = if has_token && !has_key {
        ANTHROPIC_TOKEN
    } else {
        ANTHROPIC_KEY
    };

    let base_url = catalog.variable("ANTHROPIC_BASE_URL");
    Provider {
        api: Api::Anthropic,
        base_url: base_url.unwrap_or(ANTHROPIC_URL).to_owned(),
        api_key_env: Some(key_variable.to_owned()),
    }
}

fn openai(catalog: &Catalog) -> Provider {
    let base_url = catalog.variable("OPENAI_BASE_URL").unwrap_or(OPENAI_URL);
    let base_url = base_url.trim_end_matches('/');

    // The servers that stand in for OpenAI can be relied on only for chat completions.
    let api = if base_url == OPENAI_URL {
        Api::OpenaiResponses
    } else {
        Api::OpenaiChat
    };
    Provider {
        api,
        base_url: base_url.to_owned(),
        api_key_env: Some(OPENAI_KEY.to_owned()),
    }
}

fn ollama(catalog: &Catalog) -> Provider {
    Provider {
        api: Api::Ollama,
        base_url: catalog.ollama_url(),
        api_key_env: None,
    }
}

fn script(_: &Catalog) -> Provider {
    Provider {
        api: Api::Script,
        base_url: String::new(),
        api_key_env: None,
    }
}
