//! The models that a team may call, each looked up once.

use std::collections::HashMap;
use std::sync::Arc;

use tracing::debug;

use crate::config::{Catalog, NO_MODEL, Route, Settings};
use crate::model::Script;
use crate::protocol::{AgentSpec, Api, ModelLimits, ModelName, Refusal};

/// Gives out the route to a model, or says why the team cannot use that model.
///
/// A model is named by its full name, and `None` stands for the team's own.
pub struct Routes {
    catalog: Catalog,
    known: HashMap<ModelName, Arc<Route>>,
}

impl Routes {
    pub fn new(catalog: Catalog) -> Self {
        Self {
            catalog,
            known: HashMap::new(),
        }
    }

    pub fn catalog(&self) -> &Catalog {
        &self.catalog
    }

    /// The route for an agent's calls, wherever they are made.
    pub fn for_agent(
        &mut self,
        agent: &AgentSpec,
        settings: &Settings,
    ) -> Result<Arc<Route>, Refusal> {
        if agent.is_remote() {
            self.remote(agent.model.as_ref(), settings)
        } else {
            self.local(agent.model.as_ref(), settings)
        }
    }

    /// The route for calls that this process makes, so it must have the key.
    pub fn local(
        &mut self,
        model: Option<&ModelName>,
        settings: &Settings,
    ) -> Result<Arc<Route>, Refusal> {
        let route = self.remote(model, settings)?;
        if let Some(variable) = route.missing_key() {
            let name = &route.target.name;
            return Err(Refusal::Mistake(format!(
                "{name} needs a key: set {variable}"
            )));
        }
        Ok(route)
    }

    /// The route for calls that a node makes, with a key of its own.
    pub fn remote(
        &mut self,
        model: Option<&ModelName>,
        settings: &Settings,
    ) -> Result<Arc<Route>, Refusal> {
        let Some(name) = model.or(settings.model.as_ref()) else {
            return Err(Refusal::mistake(NO_MODEL));
        };

        let route = self.look_up(name)?;
        if settings.max_cost.is_some() && route.price.is_none() {
            return Err(Refusal::Mistake(format!(
                "--max-cost needs the price of {name}: set input_price and output_price \
                 (dollars per million tokens) under [models.\"{name}\"] in config.toml, \
                 or use --max-tokens"
            )));
        }
        Ok(route)
    }

    /// The route that takes over an agent's calls while its own model refuses them.
    ///
    /// A remote agent has none, since its node may lack the key.
    pub fn fallback(&mut self, agent: &AgentSpec, settings: &Settings) -> Option<Arc<Route>> {
        let fallback = settings.fallback_model.as_ref()?;
        let own_model = agent.model.as_ref().or(settings.model.as_ref());
        if agent.is_remote() || own_model == Some(fallback) {
            return None;
        }
        let route = self.local(Some(fallback), settings);
        // This was checked at the start, unless the team came up with no model to call.
        route
            .inspect_err(|refusal| debug!(%refusal, "the fallback cannot be used"))
            .ok()
    }

    /// What the catalog says that a model takes, whatever has been learnt since.
    pub fn listed_limits(&self, name: &ModelName) -> Result<ModelLimits, Refusal> {
        Ok(self.catalog.route(name)?.limits())
    }

    /// Reckons with these limits for a model from now on, and returns its new route.
    pub fn set_limits(
        &mut self,
        name: &ModelName,
        limits: ModelLimits,
    ) -> Result<Arc<Route>, Refusal> {
        let mut route = self.catalog.route(name)?;
        route.target.context_window = limits.context_window;
        route.max_output = limits.max_output;

        let route = Arc::new(route);
        self.known.insert(name.clone(), Arc::clone(&route));
        Ok(route)
    }

    /// Finds out before a team starts whether its models can be used. This reads a script's file.
    pub fn check(&mut self, settings: &Settings) -> Result<(), Refusal> {
        self.check_model(None, settings)?;
        if let Some(fallback) = &settings.fallback_model {
            self.check_model(Some(fallback), settings)
                .map_err(|refusal| Refusal::Mistake(format!("--fallback-model: {refusal}")))?;
        }
        Ok(())
    }

    fn check_model(
        &mut self,
        model: Option<&ModelName>,
        settings: &Settings,
    ) -> Result<(), Refusal> {
        let route = self.local(model, settings)?;
        if route.target.api == Api::Script {
            Script::load(&route.target.id).map_err(Refusal::Mistake)?;
        }
        Ok(())
    }

    /// The route to a model as it is now, with all that has been learnt of its limits.
    pub fn look_up(&mut self, name: &ModelName) -> Result<Arc<Route>, Refusal> {
        if let Some(route) = self.known.get(name) {
            return Ok(Arc::clone(route));
        }

        let route = Arc::new(self.catalog.route(name)?);
        debug!(
            model = %name,
            api = ?route.target.api,
            class = ?route.target.class,
            context_window = route.target.context_window,
            is_priced = route.price.is_some(),
            "looked up a model"
        );
        self.known.insert(name.clone(), Arc::clone(&route));
        Ok(route)
    }
}
