//! What the catalog makes of names, and of the ids of real models.

use super::Quirk::*;
use super::*;
use crate::protocol::Usage;

/// Providers that speak each API at an address of their own.
const PROVIDERS: &str = r#"
providers.lab = { api = "openai-chat", base_url = "http://127.0.0.1:1/v1" }
providers.azure = { api = "openai-chat", base_url = "https://example.openai.azure.com/v1" }
providers.bedrock = { api = "anthropic", base_url = "http://127.0.0.1:1", api_key_env = "K" }
"#;

fn catalog(variables: &[(&str, &str)]) -> Catalog {
    let mut environment = Environment::new();
    for (name, value) in variables {
        environment.insert(name.to_string(), value.to_string());
    }
    Catalog::new(environment).unwrap()
}

fn configured(toml: &str) -> Catalog {
    let mut catalog = catalog(&[]);
    catalog.extend(ConfigFile::parse(toml, "", str::parse).unwrap().tables);
    catalog
}

fn route(catalog: &Catalog, name: &str) -> Route {
    catalog.route(&name.into()).unwrap()
}

#[test]
fn real_models_have_their_quirks() {
    let old_gpt: &[Quirk] = &[
        CallsMaxEffortXhigh,
        RefusesEncryptedReasoning,
        TakesCacheKey,
    ];
    let expected: &[(&str, &[Quirk])] = &[
        ("anthropic/claude-sonnet-5-6", &[]),
        ("anthropic/claude-opus-5-6", &[]),
        ("anthropic/claude-haiku-5-5", &[]),
        ("anthropic/claude-sonnet-4-6", &[LacksXhighEffort]),
        ("anthropic/claude-haiku-4-5", &[RefusesEffort]),
        ("anthropic/claude-sonnet-4-5-20250929", &[RefusesEffort]),
        ("bedrock/us.anthropic.claude-haiku-4-5", &[RefusesEffort]),
        ("bedrock/deepseek-chat", &[]),
        ("openai/gpt-6.1-sol", &[TakesCacheKey, TakesCacheBreakpoint]),
        ("openai/o3", &[CallsMaxEffortXhigh, TakesCacheKey]),
        ("openai/gpt-4.1", old_gpt),
        ("openai/gpt-4o-mini", old_gpt),
        ("lab/gpt-5", &[NeedsMaxCompletionTokens]),
        ("lab/gpt-4o", &[NeedsMaxCompletionTokens]),
        ("lab/o4-mini", &[NeedsMaxCompletionTokens]),
        ("azure/my-deployment", &[NeedsMaxCompletionTokens]),
        ("lab/gpt-oss-120b", &[]),
        ("lab/openai/gpt-5", &[]),
        ("lab/olmo-2", &[]),
        ("lab/gemini-2.5-pro", &[NeedsThoughtSignature]),
        ("lab/anthropic/claude-haiku-4.5", &[TakesCacheMarks]),
        ("lab/deepseek-reasoner", &[NeedsReasoningContent]),
        ("lab/deepseek-ai/DeepSeek-V3", &[NeedsReasoningContent]),
        ("ollama/deepseek-r1:8b", &[]),
        ("ollama/qwen3", &[]),
    ];

    let catalog = configured(PROVIDERS);
    for (name, quirks) in expected {
        assert_eq!(route(&catalog, name).target.quirks, *quirks, "{name}");
    }
}

#[test]
fn real_models_have_their_sizes() {
    let catalog = configured(PROVIDERS);

    for (name, context_window, max_output) in [
        ("anthropic/claude-sonnet-5-6", 1_000_000, 32_000),
        ("anthropic/claude-haiku-4-5", 200_000, 32_000),
        ("anthropic/claude-haiku-4-5@20251001", 200_000, 32_000),
        (
            "anthropic/anthropic.claude-opus-5-6-v1:0",
            1_000_000,
            32_000,
        ),
        ("anthropic/unlisted", 128_000, 32_000),
        ("openai/gpt-6.1-sol", 1_050_000, 32_000),
        ("openai/gpt-4o-2099-01-01", 128_000, 16_384),
        ("lab/deepseek-chat", 128_000, 32_000),
        ("ollama/qwen3", 16_384, 4096),
        ("script/replies.yaml", 128_000, 32_000),
    ] {
        let route = route(&catalog, name);
        assert_eq!(route.target.context_window, context_window, "{name}");
        assert_eq!(route.max_output, max_output, "{name}");
    }
}

#[test]
fn only_an_ollama_model_with_a_small_context_is_small() {
    let catalog = configured(
        "models.'ollama/big'.context_window = 16_385\n\
         models.'openai/tiny'.context_window = 4096",
    );
    let class = |name| route(&catalog, name).target.class;

    assert_eq!(class("ollama/qwen3"), ModelClass::Small);
    assert_eq!(class("ollama/big"), ModelClass::Standard);
    assert_eq!(class("openai/tiny"), ModelClass::Standard);
}

#[test]
fn local_models_are_free_and_unlisted_ones_have_no_price() {
    let catalog = catalog(&[]);
    let price = |name| route(&catalog, name).price;

    assert_eq!(price("ollama/qwen3"), Some(Price::default()));
    assert_eq!(price("script/replies.yaml"), Some(Price::default()));
    assert_eq!(price("openai/unlisted"), None);
}

#[test]
fn a_family_name_follows_the_parent_on_another_provider_unless_mapped() {
    let haiku_under = |catalog: &Catalog, parent: &str| {
        let name = catalog.full_name(&"haiku".into(), Some(&parent.into()));
        name.to_string()
    };
    let plain = catalog(&[]);
    let mapped = configured("aliases.haiku = 'lab/small'");

    let current = "anthropic/claude-haiku-5-5";
    assert_eq!(haiku_under(&plain, "anthropic/x"), current);
    assert_eq!(haiku_under(&plain, "lab/big"), "lab/big");
    assert_eq!(haiku_under(&mapped, "lab/big"), "lab/small");
}

#[test]
fn openai_speaks_responses_at_home_and_for_the_models_that_need_it() {
    let api = |variables| route(&catalog(variables), "openai/x").target.api;
    let key = ("OPENAI_API_KEY", "k");
    let at_home = [key, ("OPENAI_BASE_URL", "https://api.openai.com/v1/")];
    let elsewhere = [("OPENAI_BASE_URL", "http://127.0.0.1:8000/v1")];
    let by_default = [key];

    assert_eq!(api(&by_default), Api::OpenaiResponses);
    assert_eq!(api(&at_home), Api::OpenaiResponses);
    assert_eq!(api(&elsewhere), Api::OpenaiChat);

    let api_elsewhere = |name| route(&catalog(&elsewhere), name).target.api;
    assert_eq!(api_elsewhere("openai/gpt-4o"), Api::OpenaiChat);
    assert_eq!(api_elsewhere("openai/gpt-5.4-mini"), Api::OpenaiResponses);
    assert_eq!(api_elsewhere("openai/gpt-5-codex"), Api::OpenaiResponses);
}

#[test]
fn a_stand_in_for_openai_needs_no_key() {
    let at_home = route(&catalog(&[]), "openai/x");
    let own_server = catalog(&[("OPENAI_BASE_URL", "http://127.0.0.1:8000/v1")]);

    assert_eq!(at_home.missing_key(), Some("OPENAI_API_KEY"));
    assert_eq!(route(&own_server, "openai/x").missing_key(), None);
}

#[test]
fn anthropic_gets_a_key_in_its_own_header_and_a_token_as_a_bearer() {
    let key = ("ANTHROPIC_API_KEY", "key");
    let token = ("ANTHROPIC_AUTH_TOKEN", "token");

    let with_both = route(&catalog(&[key, token]), "anthropic/x").target;
    let with_token = route(&catalog(&[token]), "anthropic/x").target;

    assert_eq!(with_both.key.as_deref(), Some("key"));
    assert_eq!(with_both.key_header, KeyHeader::Named("x-api-key"));
    assert_eq!(with_token.key.as_deref(), Some("token"));
    assert_eq!(with_token.key_header, KeyHeader::Bearer);
}

#[test]
fn ollama_host_in_each_of_its_forms() {
    assert_eq!(catalog(&[]).ollama_url(), "http://127.0.0.1:11434");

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
    let haiku = route(&catalog(&[]), "anthropic/claude-haiku-5-5");
    let micro_dollars = |input| {
        let usage = Usage {
            input,
            cache_read: 50_000,
            cache_write: 40_000,
            output: 1000,
        };
        (haiku.price.unwrap().of(usage).usd * 1e6).round()
    };

    assert_eq!(micro_dollars(10_000), 7000.0);
    assert_eq!(micro_dollars(20_000), 40_000.0);
}

#[test]
fn a_copy_of_a_key_is_a_secret_too() {
    let catalog = catalog(&[
        ("OPENAI_API_KEY", "sk-0123456789ab"),
        ("AUTH", "Bearer sk-0123456789ab"),
        ("PATH", "/bin"),
    ]);

    let secrets = catalog.secret_variables();

    assert!(secrets.contains("AUTH"));
    assert!(!secrets.contains("PATH"));
}

#[test]
fn every_listed_model_has_its_facts() {
    let names: Vec<&str> = listed::names().collect();

    assert!(names.contains(&"anthropic/claude-sonnet-5-6"));
    for name in names {
        assert!(listed::facts(name).is_some(), "{name}");
    }
}

#[test]
fn a_key_alone_gives_each_hosted_provider_a_priced_model_and_is_a_secret() {
    for provider in built_in::BUILT_IN {
        if matches!(provider.host, built_in::Host::Local) {
            continue;
        }
        let variable = provider.key_variables[0];
        let catalog = catalog(&[
            (variable, "key"),
            ("AZURE_OPENAI_ENDPOINT", "https://lab.example/openai/v1/"),
            ("AWS_REGION", "eu-west-1"),
        ]);

        let model = catalog
            .first_choice_model()
            .or(catalog.second_choice_model())
            .unwrap();
        let route = catalog.route(&model).unwrap();

        assert_eq!(model.provider(), Some(provider.name));
        assert_eq!(route.target.key.as_deref(), Some("key"));
        assert!(route.price.is_some() && route.target.is_hosted, "{model}");
        assert!(catalog.secret_variables().contains(variable));
    }
}

#[test]
fn azure_and_bedrock_make_their_address_or_say_what_it_takes() {
    let set_up = catalog(&[
        ("AZURE_OPENAI_ENDPOINT", "https://lab.example/"),
        ("AWS_DEFAULT_REGION", "eu-west-1"),
    ]);
    let refusal = |name: &str| catalog(&[]).route(&name.into()).err().unwrap().to_string();
    let bedrock = route(&set_up, "bedrock/m").target;

    assert_eq!(
        route(&set_up, "azure/m").target.base_url,
        "https://lab.example/openai/v1"
    );
    assert_eq!(
        bedrock.base_url,
        "https://bedrock-mantle.eu-west-1.api.aws/anthropic"
    );
    assert_eq!(bedrock.key_header, KeyHeader::Bearer);
    assert!(refusal("azure/m").contains("AZURE_OPENAI_ENDPOINT"));
    assert!(refusal("bedrock/m").contains("AWS_REGION"));
}

#[test]
fn a_table_that_describes_its_provider_whole_gets_no_key_that_it_does_not_name() {
    let key_with = |table: &str| {
        let mut catalog = catalog(&[("GROQ_API_KEY", "key")]);
        let toml = format!("[providers.groq]\nbase_url = 'http://127.0.0.1:1'\n{table}");
        catalog.extend(ConfigFile::parse(&toml, "", str::parse).unwrap().tables);
        route(&catalog, "groq/m").target.key
    };

    assert_eq!(key_with("").as_deref(), Some("key"));
    assert_eq!(key_with("api = 'openai-chat'"), None);
}

#[test]
fn a_family_name_follows_the_style_of_the_teams_id() {
    let haiku_under = |catalog: &Catalog, parent: &str| {
        catalog
            .full_name(&"haiku".into(), Some(&parent.into()))
            .to_string()
    };
    let plain = catalog(&[]);
    let chosen = catalog(&[("ANTHROPIC_DEFAULT_HAIKU_MODEL", "small")]);

    for (parent, haiku) in [
        (
            "anthropic/anthropic.claude-opus-5-6",
            "anthropic/anthropic.claude-haiku-5-5",
        ),
        (
            "bedrock/eu.anthropic.claude-opus-5-5",
            "bedrock/eu.anthropic.claude-haiku-5-5",
        ),
        (
            "openrouter/anthropic/claude-opus-5.6",
            "openrouter/anthropic/claude-haiku-5.5",
        ),
        ("openrouter/z-ai/glm-5.4", "openrouter/z-ai/glm-5.4"),
    ] {
        assert_eq!(haiku_under(&plain, parent), haiku);
    }
    assert_eq!(haiku_under(&chosen, "anthropic/x"), "anthropic/small");
}
