//! The models that a team may call, each looked up once.

use std::collections::HashMap;
use std::sync::Arc;

use crate::config::{Catalog, Model, NO_MODEL, Price, Settings};
use crate::model::{Script, Target};
use crate::protocol::{AgentSpec, Api, ModelName, Refusal};

pub struct Route {
    pub target: Target,
    pub provider: String,
    pub max_output: u64,
    pub price: Option<Price>,
    lacks_key: bool,
}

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

    /// The route to a model by its full name, or with `None` to the team's.
    pub fn local(
        &mut self,
        model: Option<&ModelName>,
        settings: &Settings,
    ) -> Result<Arc<Route>, Refusal> {
        let route = self.remote(model, settings)?;
        match route
            .target
            .key_variable
            .as_ref()
            .filter(|_| route.lacks_key)
        {
            Some(variable) => Err(Refusal::Mistake(format!(
                "{} needs a key: set {variable}",
                route.target.name
            ))),
            None => Ok(route),
        }
    }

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

    /// For calls that a node makes, with a key of its own.
    pub fn remote(
        &mut self,
        model: Option<&ModelName>,
        settings: &Settings,
    ) -> Result<Arc<Route>, Refusal> {
        let name = model
            .or(settings.model.as_ref())
            .ok_or_else(|| Refusal::mistake(NO_MODEL))?;
        let route = match self.known.get(name) {
            Some(route) => route.clone(),
            None => Arc::new(route_to(name, self.catalog.model(name)?)),
        };
        self.known
            .entry(name.to_owned())
            .or_insert_with(|| route.clone());
        if settings.max_cost.is_some() && route.price.is_none() {
            return Err(Refusal::Mistake(format!(
                "--max-cost needs the price of {name}: set input_price and output_price (dollars per million tokens) \
                 under [models.\"{name}\"] in config.toml, or use --max-tokens"
            )));
        }
        Ok(route)
    }

    /// Finds out before a team starts whether its model can be used.
    pub fn check(&mut self, settings: &Settings) -> Result<(), Refusal> {
        let route = self.local(None, settings)?;
        if route.target.api == Api::Script {
            Script::load(&route.target.id).map_err(Refusal::Mistake)?;
        }
        Ok(())
    }
}

fn route_to(name: &ModelName, model: Model) -> Route {
    let Model {
        provider,
        id,
        api,
        base_url,
        key,
        key_variable,
        lacks_key,
        headers,
        context_window,
        class,
        max_output,
        price,
    } = model;
    let target = Target {
        name: name.clone(),
        class,
        id,
        api,
        base_url,
        key,
        key_variable,
        headers,
        context_window,
    };
    Route {
        target,
        provider,
        max_output,
        price,
        lacks_key,
    }
}
