//! From what a user or an agent file writes to a model's full name.

use super::built_in::{self, ANTHROPIC, BEDROCK, BuiltIn, OPENROUTER};
use super::ids::ClaudeStyle;
use super::{Catalog, listed_facts};
use crate::protocol::{ModelName, Refusal, text};

/// The word with which an agent asks for its parent's model.
const INHERIT: &str = "inherit";

/// A word that stands for the current model of one of Anthropic's lines.
struct Family {
    name: &'static str,
    /// Anthropic's own id for the model.
    current: &'static str,
    /// The variable with which the user can name another id.
    variable: &'static str,
}

const FAMILIES: &[Family] = &[
    Family {
        name: "sonnet",
        current: "claude-sonnet-5-6",
        variable: "ANTHROPIC_DEFAULT_SONNET_MODEL",
    },
    Family {
        name: "opus",
        current: "claude-opus-5-6",
        variable: "ANTHROPIC_DEFAULT_OPUS_MODEL",
    },
    Family {
        name: "haiku",
        current: "claude-haiku-5-5",
        variable: "ANTHROPIC_DEFAULT_HAIKU_MODEL",
    },
    Family {
        name: "fable",
        current: "claude-fable-5-2",
        variable: "ANTHROPIC_DEFAULT_FABLE_MODEL",
    },
];

impl Catalog {
    /// Resolves a name that may be an alias. `inherited` is the model of whoever asks.
    ///
    /// A name that stands for nothing comes back as it is, and [`Catalog::route`] refuses it.
    pub fn full_name(&self, wanted: &ModelName, inherited: Option<&ModelName>) -> ModelName {
        let written = wanted.to_string();
        let lowercase = written.to_lowercase();

        let aliases = &self.tables.aliases;
        if let Some(mapped) = aliases.get(&written).or(aliases.get(&lowercase)) {
            return mapped.as_str().into();
        }
        if let Some(inherited) = inherited
            && lowercase == INHERIT
        {
            return inherited.clone();
        }

        let family = FAMILIES.iter().find(|family| family.name == lowercase);
        if family.is_none() && !self.is_anthropic_id(&written) {
            return wanted.clone();
        }

        // Agent files name Anthropic's models by habit, which must not change a team's provider.
        match inherited {
            Some(inherited) if !serves_claude(inherited) => inherited.clone(),
            _ => self.claude_beside(inherited, family, &written),
        }
    }

    /// Resolves the name of the model that takes over from `first`. Unlike the model of an agent,
    /// it is meant to be another one, also if that takes another provider.
    pub fn full_name_of_fallback(
        &self,
        wanted: &ModelName,
        first: Option<&ModelName>,
    ) -> ModelName {
        self.full_name(wanted, first.filter(|first| serves_claude(first)))
    }

    /// Names a family's model, or else the one with Anthropic's id `written`, at the provider of
    /// `sibling` and in the style of its id.
    fn claude_beside(
        &self,
        sibling: Option<&ModelName>,
        family: Option<&Family>,
        written: &str,
    ) -> ModelName {
        let provider = sibling.and_then(ModelName::provider).unwrap_or(ANTHROPIC);
        if provider != OPENROUTER
            && let Some(chosen) = family.and_then(|family| self.variable(family.variable))
        {
            return ModelName::qualified(provider, chosen);
        }

        let own_id = family.map_or(written, |family| family.current);
        let siblings_id = sibling.and_then(ModelName::id).unwrap_or_default();
        match ClaudeStyle::of(&siblings_id) {
            Some(style) => ModelName::qualified(provider, &style.spell(own_id)),
            None => ModelName::qualified(provider, own_id),
        }
    }

    /// What an agent file's `model` can stand for: the name as it is written if that is known, or
    /// else the family that it mentions.
    pub fn nearest_model(&self, written: &str) -> Option<String> {
        let is_known = self.names_a_service(written)
            || self.tables.aliases.contains_key(written)
            || self.is_anthropic_id(written);
        if is_known {
            return Some(written.to_owned());
        }

        let lowercase = written.to_lowercase();
        let is_mentioned = |family: &&Family| lowercase.contains(family.name);
        let family = FAMILIES.iter().find(is_mentioned)?;
        Some(family.name.to_owned())
    }

    pub(super) fn not_a_model(&self, name: &ModelName) -> Refusal {
        let families = FAMILIES.iter().map(|family| family.name);
        let aliases = self.tables.aliases.keys().map(String::as_str);
        let words = text::list(families.chain(aliases));
        let written = name.to_string();
        Refusal::Mistake(format!(
            "{written:?} is not a model: write PROVIDER/ID, \
             such as anthropic/claude-sonnet-5-6 or ollama/qwen3, or one of {words}"
        ))
    }

    /// Whether a known provider comes before the slash, even with no id after it. A script does
    /// not count, since a repository may have supplied it along with the agent file.
    fn names_a_service(&self, written: &str) -> bool {
        let Some((provider, _id)) = written.split_once('/') else {
            return false;
        };
        // A file that was written for another tool may name a service that this user does not have.
        if built_in::named(provider).is_some_and(BuiltIn::is_second_choice) {
            return self.is_set_up(provider);
        }
        provider != ModelName::SCRIPT_PROVIDER && self.api_of(provider).is_some()
    }

    fn is_anthropic_id(&self, id: &str) -> bool {
        let name = ModelName::qualified(ANTHROPIC, id);
        let is_configured = self.tables.models.contains_key(&name.to_string());
        is_configured || (id.starts_with("claude-") && listed_facts(&name).is_some())
    }
}

/// Whether a model's provider is known to have Anthropic's other models too.
fn serves_claude(model: &ModelName) -> bool {
    match model.provider() {
        Some(ANTHROPIC | BEDROCK) => true,
        Some(OPENROUTER) => model.id().is_some_and(|id| ClaudeStyle::of(&id).is_some()),
        _ => false,
    }
}
