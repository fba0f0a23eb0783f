//! Asks an Ollama which models it has.

use std::time::Duration;

use reqwest::RequestBuilder;
use serde_json::{Value, json};
use tracing::debug;

use super::http::Pools;
use super::json::items;
use super::{Fault, ModelError};

/// The user is waiting for the team to start, and a running Ollama answers at once.
const TIMEOUT: Duration = Duration::from_secs(2);

/// The ids of up to `max` models that an Ollama has and that can call tools, the newest first.
pub async fn ollama_models(
    pools: &Pools,
    base_url: &str,
    max: usize,
) -> Result<Vec<String>, ModelError> {
    let installed = fetch_json(pools.get(base_url, "/api/tags")?).await?;

    let mut usable = Vec::new();
    for model in items(&installed["models"]) {
        let Some(id) = model["name"].as_str() else {
            continue;
        };
        if may_call_tools(pools.post(base_url, "/api/show")?, id).await {
            usable.push(id.to_owned());
        } else {
            debug!(model = id, "passing over a model that cannot call tools");
        }
        if usable.len() == max {
            break;
        }
    }
    Ok(usable)
}

/// Only a list of capabilities that lacks tools rules a model out, as older releases give no list.
async fn may_call_tools(show: RequestBuilder, id: &str) -> bool {
    let request = show.body(json!({"model": id}).to_string());
    let details = match fetch_json(request).await {
        Ok(details) => details,
        Err(error) => {
            debug!(model = id, fault = ?error.fault, "Ollama does not describe a model");
            return true;
        }
    };

    match details["capabilities"].as_array() {
        Some(capabilities) => capabilities.contains(&"tools".into()),
        None => true,
    }
}

async fn fetch_json(request: RequestBuilder) -> Result<Value, ModelError> {
    let sent = request.timeout(TIMEOUT).send().await;
    let response = sent.map_err(ModelError::from_transport)?;
    let body = response.bytes().await.map_err(ModelError::from_transport)?;
    serde_json::from_slice(&body).map_err(|error| ModelError::new(Fault::Fatal, error.to_string()))
}
