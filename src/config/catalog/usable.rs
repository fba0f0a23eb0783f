//! Which models the keys and settings on this machine give access to.

use std::collections::BTreeSet;

use super::built_in::{self, BUILT_IN, BuiltIn, Host};
use super::{Catalog, Route, listed};
use crate::protocol::ModelName;

impl Catalog {
    /// The default model of Anthropic or else of OpenAI, if its key is set.
    pub fn first_choice_model(&self) -> Option<ModelName> {
        let mut providers = BUILT_IN.iter().filter(|known| !known.is_second_choice());
        providers.find_map(|provider| self.default_model(provider))
    }

    /// The default model of the first other provider that has its key and its address.
    pub fn second_choice_model(&self) -> Option<ModelName> {
        let providers = BUILT_IN.iter().filter(|known| known.is_second_choice());
        let mut set_up = providers.filter(|provider| self.is_set_up(provider.name));
        set_up.find_map(|provider| self.default_model(provider))
    }

    /// Whether a model is at a provider whose key may be set only for another program.
    pub fn is_second_choice(&self, model: &ModelName) -> bool {
        let provider = model.provider();
        let is_configured = provider.is_some_and(|name| self.tables.providers.contains_key(name));
        let built_in = provider.and_then(built_in::named);
        !is_configured && built_in.is_some_and(BuiltIn::is_second_choice)
    }

    /// The routes to all models that the built-in list or the settings describe, by name. Those
    /// whose provider lacks its key or its address are left out.
    pub fn usable_routes(&self) -> Vec<Route> {
        let configured = self.tables.models.keys().map(String::as_str);
        let mut names: BTreeSet<&str> = listed::names().collect();
        names.extend(configured);

        let mut routes = Vec::new();
        for name in names {
            if let Ok(route) = self.route(&name.into())
                && route.missing_key().is_none()
            {
                routes.push(route);
            }
        }
        routes
    }

    /// Each built-in provider that cannot be used here, with the variable for its key.
    pub fn providers_not_set_up(&self) -> Vec<(&'static str, &'static str)> {
        let mut providers = Vec::new();
        for provider in BUILT_IN {
            if let Some(variable) = provider.key_variables.first()
                && !self.is_set_up(provider.name)
            {
                providers.push((provider.name, *variable));
            }
        }
        providers
    }

    fn default_model(&self, provider: &BuiltIn) -> Option<ModelName> {
        let Host::Hosted { default_model } = provider.host else {
            return None;
        };
        let mut variables = provider.key_variables.iter();
        if !variables.any(|variable| self.variable(variable).is_some()) {
            return None;
        }
        Some(ModelName::qualified(provider.name, default_model))
    }
}
