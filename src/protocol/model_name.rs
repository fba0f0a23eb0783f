//! The name of a model, parsed once where it enters the program.

use std::convert::Infallible;
use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// A model as a user, an agent file or a tool call names it.
///
/// Any text is a name and prints back as it was written. Only the catalog knows whether it stands
/// for a model.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub enum ModelName {
    /// `provider/id`. The id may hold further slashes.
    Qualified { provider: String, id: String },
    /// `script/FILE`: replies that are played from a file.
    Script(PathBuf),
    /// A word with no provider, such as `sonnet`, which the catalog resolves.
    Alias(String),
}

impl ModelName {
    /// The provider whose "models" are files of replies.
    pub const SCRIPT_PROVIDER: &str = "script";

    pub fn qualified(provider: &str, id: &str) -> Self {
        Self::Qualified {
            provider: provider.to_owned(),
            id: id.to_owned(),
        }
    }

    /// Who serves the model. An alias has no provider until it is resolved.
    pub fn provider(&self) -> Option<&str> {
        match self {
            Self::Qualified { provider, .. } => Some(provider),
            Self::Script(_) => Some(Self::SCRIPT_PROVIDER),
            Self::Alias(_) => None,
        }
    }

    /// What the provider calls the model. An alias has no id until it is resolved.
    pub fn id(&self) -> Option<String> {
        match self {
            Self::Qualified { id, .. } => Some(id.clone()),
            Self::Script(file) => Some(file.display().to_string()),
            Self::Alias(_) => None,
        }
    }

    pub fn is_script(&self) -> bool {
        matches!(self, Self::Script(_))
    }

    /// Makes a script's path absolute, so that a coordinator in another folder finds it again.
    pub fn anchored(self, folder: &Path) -> Self {
        match self {
            Self::Script(file) => Self::Script(folder.join(file)),
            other => other,
        }
    }
}

impl From<&str> for ModelName {
    fn from(written: &str) -> Self {
        match written.split_once('/') {
            None | Some((_, "")) => Self::Alias(written.to_owned()),
            Some((Self::SCRIPT_PROVIDER, file)) => Self::Script(file.into()),
            Some((provider, id)) => Self::qualified(provider, id),
        }
    }
}

impl From<String> for ModelName {
    fn from(written: String) -> Self {
        written.as_str().into()
    }
}

impl FromStr for ModelName {
    type Err = Infallible;

    fn from_str(written: &str) -> Result<Self, Infallible> {
        Ok(written.into())
    }
}

impl From<ModelName> for String {
    fn from(name: ModelName) -> Self {
        name.to_string()
    }
}

impl fmt::Display for ModelName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Qualified { provider, id } => write!(f, "{provider}/{id}"),
            Self::Script(file) => write!(f, "{}/{}", Self::SCRIPT_PROVIDER, file.display()),
            Self::Alias(word) => f.write_str(word),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn the_provider_ends_at_the_first_slash() {
        assert_eq!(
            ModelName::from("router/lab/big"),
            ModelName::qualified("router", "lab/big")
        );
        assert_eq!(
            ModelName::from("script//a/b.yaml"),
            ModelName::Script("/a/b.yaml".into())
        );
        assert_eq!(ModelName::from("sonnet").provider(), None);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_name_prints_as_it_was_written(written in "(script)?[a/. ]{0,6}") {
            prop_assert_eq!(ModelName::from(written.as_str()).to_string(), written);
        }
    }
}
