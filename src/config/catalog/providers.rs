//! From a provider's name to its address, its API and its key.
//!
//! A provider is built in, or is a `[providers.NAME]` table. A table that gives `api` describes
//! its provider whole. One that does not only changes the built-in provider of its name.

use super::built_in::{
    self, ANTHROPIC, ANTHROPIC_HEADERS, ANTHROPIC_TOKEN, Address, BEDROCK_TOKEN, BUILT_IN, BuiltIn,
    Host, OPENAI, OPENAI_URL,
};
use super::{Catalog, KeyHeader, quirks};
use crate::config::tables::Provider;
use crate::protocol::{Api, Refusal, text};

const OLLAMA_HOST: &str = "127.0.0.1";
const OLLAMA_PORT: &str = "11434";

/// A provider as it serves one model, with its key and headers read.
pub struct Service {
    pub api: Api,
    pub base_url: String,
    pub key: Option<String>,
    pub key_variable: Option<String>,
    pub key_header: KeyHeader,
    pub needs_key: bool,
    pub headers: Vec<(String, String)>,
    /// Whether this is a built-in service that a company runs.
    pub is_hosted: bool,
    /// Whether calls cost nothing, unless the settings give a price.
    pub is_free: bool,
}

/// Finds what a `[providers.NAME]` table lacks, and returns the name of that key.
pub fn missing_field(name: &str, table: &Provider) -> Option<&'static str> {
    match (table.api, &table.base_url) {
        (None, _) if built_in::named(name).is_none() => Some("api"),
        (Some(_), None) if built_in::named(name).is_none() => Some("base_url"),
        _ => None,
    }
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

    /// The API that a provider speaks in general, if there is a provider of this name.
    pub(super) fn api_of(&self, name: &str) -> Option<Api> {
        let configured = self.table_of(name).and_then(|table| table.api);
        configured.or(built_in::named(name).map(|built_in| built_in.api))
    }

    /// Whether a provider has its address, and its key if it needs one.
    pub(super) fn is_set_up(&self, name: &str) -> bool {
        let service = self.service(name, "");
        service.is_ok_and(|service| service.key.is_some() || !service.needs_key)
    }

    /// How the provider `name` serves the model `id`.
    pub(super) fn service(&self, name: &str, id: &str) -> Result<Service, Refusal> {
        let mut api = self.api_of(name).ok_or_else(|| self.no_provider(name))?;
        let table = self.table_of(name).cloned().unwrap_or_default();
        let built_in = built_in::named(name);
        let is_described_whole = table.api.is_some() && table.base_url.is_some();

        let base_url = match (table.base_url, built_in) {
            (Some(url), _) => url,
            (None, Some(built_in)) => self.base_url(built_in)?,
            (None, None) => return Err(self.no_provider(name)),
        };
        let base_url = base_url.trim_end_matches('/').to_owned();
        check_base_url(name, api, &base_url)?;

        // The servers that stand in for OpenAI can be relied on only for chat completions.
        let stands_in_for_openai = name == OPENAI && base_url != OPENAI_URL && table.api.is_none();
        if stands_in_for_openai && !quirks::needs_responses_api(id) {
            api = Api::OpenaiChat;
        }
        let is_own_openai = name == OPENAI && api == Api::OpenaiChat;
        let is_local = built_in.is_some_and(|built_in| matches!(built_in.host, Host::Local));

        let has_optional_key =
            stands_in_for_openai || is_own_openai || (is_local && table.api_key_env.is_none());

        let mut key_variable = table.api_key_env;
        // A provider that is described whole must not be sent a key that its table does not name.
        if key_variable.is_none() && !is_described_whole {
            key_variable = built_in.and_then(|built_in| self.key_variable(built_in));
        }
        let key = key_variable.as_ref().and_then(|name| self.variable(name));

        Ok(Service {
            api,
            base_url,
            key: key.map(str::to_owned),
            key_header: key_header(api, key_variable.as_deref()),
            needs_key: key_variable.is_some() && !has_optional_key,
            key_variable,
            headers: self.custom_headers(name),
            is_hosted: built_in.is_some() && !is_local && !is_own_openai,
            is_free: (is_local && !is_described_whole) || api == Api::Ollama,
        })
    }

    fn table_of(&self, provider: &str) -> Option<&Provider> {
        Some(self.tables.providers.get(provider)?.get_ref())
    }

    fn base_url(&self, built_in: &BuiltIn) -> Result<String, Refusal> {
        match built_in.address {
            Address::Fixed(url) => Ok(url.to_owned()),
            Address::Variable { name, default } => {
                Ok(self.variable(name).unwrap_or(default).into())
            }
            Address::Ollama => Ok(self.ollama_url()),
            Address::Azure => self.azure_url(),
            Address::Bedrock => self.bedrock_url(),
        }
    }

    fn azure_url(&self) -> Result<String, Refusal> {
        let Some(endpoint) = self.variable("AZURE_OPENAI_ENDPOINT") else {
            return Err(Refusal::mistake(
                "azure needs its endpoint: set AZURE_OPENAI_ENDPOINT, \
                 such as https://NAME.openai.azure.com",
            ));
        };
        // Azure's portal shows the endpoint both with and without the path.
        let mut resource = endpoint.trim_end_matches('/');
        for part in ["/v1", "/openai"] {
            resource = resource.strip_suffix(part).unwrap_or(resource);
        }
        Ok(format!("{resource}/openai/v1"))
    }

    fn bedrock_url(&self) -> Result<String, Refusal> {
        if let Some(url) = self.variable("ANTHROPIC_BEDROCK_MANTLE_BASE_URL") {
            return Ok(url.to_owned());
        }
        let region = self.variable("AWS_REGION");
        match region.or(self.variable("AWS_DEFAULT_REGION")) {
            Some(region) => Ok(format!("https://bedrock-mantle.{region}.api.aws/anthropic")),
            None => Err(Refusal::mistake(
                "bedrock needs its region: set AWS_REGION, such as us-east-1",
            )),
        }
    }

    /// The first of a provider's variables that is set, or else the one that should be.
    fn key_variable(&self, built_in: &BuiltIn) -> Option<String> {
        let variables = built_in.key_variables;
        let set = variables.iter().find(|name| self.variable(name).is_some());
        set.or(variables.first()).map(|name| name.to_string())
    }

    fn custom_headers(&self, provider: &str) -> Vec<(String, String)> {
        let written = match self.variable(ANTHROPIC_HEADERS) {
            Some(written) if provider == ANTHROPIC => written,
            _ => return Vec::new(),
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
        let own = configured.filter(|name| built_in::named(name).is_none());
        let known = text::list(built_in.chain(own));
        Refusal::Mistake(format!(
            "there is no provider {name:?}: use one of {known}, \
             or add [providers.{name}] to config.toml"
        ))
    }
}

fn check_base_url(name: &str, api: Api, url: &str) -> Result<(), Refusal> {
    let is_http = url.starts_with("http://") || url.starts_with("https://");
    if is_http || api == Api::Script {
        return Ok(());
    }
    Err(Refusal::Mistake(format!(
        "the base URL of {name}, {url:?}, must start with http:// or https://"
    )))
}

fn key_header(api: Api, key_variable: Option<&str>) -> KeyHeader {
    let is_token = matches!(key_variable, Some(ANTHROPIC_TOKEN | BEDROCK_TOKEN));
    if api == Api::Anthropic && !is_token {
        KeyHeader::Named("x-api-key")
    } else {
        KeyHeader::Bearer
    }
}
