//! When a setting counts if a project gives it.
//!
//! A project's `.swarm/config.toml` comes with the repository, so a stranger may have written it.
//! The flags, the environment and the user's own file always count.

use super::Settings;
use super::declare::Given;
use crate::config::Catalog;
use crate::protocol::ModelName;

/// What a project may do with a setting whose values are of the type `T`.
///
/// Every setting names its class, and there is no default. A setting that can run a command, widen
/// a permission or send data somewhere must not be [`TrustClass::Always`].
pub enum TrustClass<T> {
    /// Any value counts.
    Always,
    /// A value counts if the function says that it allows no more than the user has chosen. Any
    /// other value counts only after `--trust`.
    IfNarrowing(fn(&T, &UserConfig) -> bool),
    /// No value counts until `--trust`.
    AfterTrust,
    /// One part of a value counts only after `--trust`, and the rest always does.
    PartAfterTrust {
        /// The name by which the user is told of the part.
        part: &'static str,
        /// Removes the part, and says whether it was there.
        remove: fn(&mut T) -> bool,
    },
    /// A project that gives a value is refused with this reason, even after `--trust`.
    Never { reason: &'static str },
}

/// The defaults under the user's own `config.toml`, against which a project's values are judged.
pub struct UserConfig<'a> {
    pub settings: &'a Settings,
    pub catalog: &'a Catalog,
}

impl<T> TrustClass<T> {
    /// Removes what needs trust from what a project gives for the setting `name`. It returns the
    /// name of what it removed, if anything.
    pub fn enforce<G: Given<Value = T>>(
        &self,
        name: &'static str,
        given: &mut G,
        user: &UserConfig,
    ) -> Option<&'static str> {
        let values = given.values();
        if values.is_empty() {
            return None;
        }

        match self {
            Self::Always => None,
            Self::IfNarrowing(narrows) if values.iter().all(|value| narrows(value, user)) => None,
            Self::IfNarrowing(_) | Self::AfterTrust | Self::Never { .. } => {
                *given = G::default();
                Some(name)
            }
            Self::PartAfterTrust { part, remove } => {
                let mut removed = None;
                for value in given.values_mut() {
                    if remove(value) {
                        removed = Some(*part);
                    }
                }
                removed
            }
        }
    }
}

impl UserConfig<'_> {
    /// Whether a project may choose this model without trust.
    ///
    /// A script's replies are the repository's own. A model of another provider would send the
    /// user's files to a service other than the one that they chose.
    pub fn accepts_model(&self, model: &ModelName) -> bool {
        if model.is_script() {
            return false;
        }
        let projects_name = self.catalog.full_name(model, None);
        let Some(own_model) = &self.settings.model else {
            return !self.catalog.is_second_choice(&projects_name);
        };

        let own_name = self.catalog.full_name(own_model, None);
        own_name.provider() == projects_name.provider()
    }
}
