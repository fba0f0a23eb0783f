//! The JSON Schemas that results must fit.

use std::fmt::Display;
use std::sync::Arc;

use serde_json::Value;

use super::Refusal;

/// Checks a JSON Schema, and returns it without white space, as it enters the keys of a map's
/// items. `source` names the schema in a mistake.
pub fn parse_schema(text: &str, source: impl Display) -> Result<Arc<str>, Refusal> {
    let unusable = |error: &dyn Display| {
        Refusal::Mistake(format!(
            "{source} is not a JSON Schema that can be used: {error}"
        ))
    };

    let schema: Value = serde_json::from_str(text).map_err(|error| unusable(&error))?;
    jsonschema::validator_for(&schema).map_err(|error| unusable(&error))?;
    Ok(schema.to_string().into())
}
