//! Finds a model for a user who has named none and set no key.

use std::time::Duration;

use reqwest::RequestBuilder;
use serde_json::{Value, json};
use tracing::debug;

use super::http::Pools;
use super::json::items;
use super::{Fault, ModelError};

/// The user is waiting for the team to start, and a running Ollama answers at once.
const TIMEOUT: Duration = Duration::from_secs(2);

/// The id of the newest model that an Ollama has and that can call tools.
pub async fn newest_ollama_model(
    pools: &Pools,
    base_url: &str,
) -> Result<Option<String>, ModelError> {
    let installed = fetch_json(pools.get(base_url, "/api/tags")?).await?;

    // Ollama lists the newest first.
    for model in items(&installed["models"]) {
        let Some(id) = model["name"].as_str() else {
            continue;
        };
        let request = pools.post(base_url, "/api/show")?;
        if may_call_tools(request, id).await {
            return Ok(Some(id.to_owned()));
        }
        debug!(model = id, "passing over a model that cannot call tools");
    }
    Ok(None)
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
