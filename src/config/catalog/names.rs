//! From what a user or an agent file writes to a model's full name.

use super::Catalog;
use super::providers::{ANTHROPIC, ANTHROPIC_KEY, ANTHROPIC_TOKEN, OPENAI_KEY};
use crate::protocol::{ModelName, Refusal, text};

const ANTHROPIC_DEFAULT: &str = "anthropic/claude-sonnet-5-6";
const OPENAI_DEFAULT: &str = "openai/gpt-6.1-sol";
/// The word with which an agent asks for its parent's model.
const INHERIT: &str = "inherit";

/// A word that stands for the current model of one of Anthropic's lines.
struct Family {
    name: &'static str,
    current: &'static str,
}

const FAMILIES: &[Family] = &[
    Family {
        name: "sonnet",
        current: ANTHROPIC_DEFAULT,
    },
    Family {
        name: "opus",
        current: "anthropic/claude-opus-5-6",
    },
    Family {
        name: "haiku",
        current: "anthropic/claude-haiku-5-5",
    },
    Family {
        name: "fable",
        current: "anthropic/claude-fable-5-2",
    },
];

/// Each key variable with the model that it makes the default. The first one that is set counts.
const DEFAULTS_BY_KEY: &[(&str, &str)] = &[
    (ANTHROPIC_KEY, ANTHROPIC_DEFAULT),
    (ANTHROPIC_TOKEN, ANTHROPIC_DEFAULT),
    (OPENAI_KEY, OPENAI_DEFAULT),
];

impl Catalog {
    /// The default model of the provider whose key is set.
    pub fn keyed_default(&self) -> Option<ModelName> {
        for &(variable, model) in DEFAULTS_BY_KEY {
            if self.variable(variable).is_some() {
                return Some(model.into());
            }
        }
        None
    }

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
        let anthropic_model = match family {
            Some(family) => ModelName::from(family.current),
            None if self.is_anthropic_id(&written) => ModelName::qualified(ANTHROPIC, &written),
            None => return wanted.clone(),
        };
        // Agent files name Anthropic's models by habit, which must not change a team's provider.
        match inherited {
            Some(inherited) if inherited.provider() != Some(ANTHROPIC) => inherited.clone(),
            _ => anthropic_model,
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
             such as {ANTHROPIC_DEFAULT} or ollama/qwen3, or one of {words}"
        ))
    }

    /// Whether a known provider comes before the slash, even with no id after it. A script does
    /// not count, since a repository may have supplied it along with the agent file.
    fn names_a_service(&self, written: &str) -> bool {
        let Some((provider, _id)) = written.split_once('/') else {
            return false;
        };
        provider != ModelName::SCRIPT_PROVIDER && self.provider(provider).is_some()
    }

    fn is_anthropic_id(&self, id: &str) -> bool {
        let name = ModelName::qualified(ANTHROPIC, id);
        self.tables.models.contains_key(&name.to_string())
    }
}
