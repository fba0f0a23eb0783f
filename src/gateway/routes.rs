//! The models that a team may call, each looked up once.

use std::collections::HashMap;
use std::sync::Arc;

use tracing::debug;

use crate::config::{Catalog, NO_MODEL, Route, Settings};
use crate::model::Script;
use crate::protocol::{AgentSpec, Api, ModelName, Refusal};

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

    /// Finds out before a team starts whether its model can be used. This reads a script's file.
    pub fn check(&mut self, settings: &Settings) -> Result<(), Refusal> {
        let route = self.local(None, settings)?;
        if route.target.api == Api::Script {
            Script::load(&route.target.id).map_err(Refusal::Mistake)?;
        }
        Ok(())
    }

    fn look_up(&mut self, name: &ModelName) -> Result<Arc<Route>, Refusal> {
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
