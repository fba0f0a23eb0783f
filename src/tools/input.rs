//! A tool's input: its schema, and reading what a model really sent.

use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use crate::protocol::{Tool, text};

/// Each field is its name, its JSON type and what it is for. A name that ends in `?` is optional.
pub fn schema(fields: &[(&str, &str, &str)]) -> Value {
    let (mut properties, mut required) = (Map::new(), Vec::<&str>::new());
    for (name, kind, purpose) in fields {
        let mut property = match kind.strip_suffix("[]") {
            Some(item) => json!({"type": "array", "items": {"type": item}}),
            None => json!({"type": kind}),
        };
        if !purpose.is_empty() {
            property["description"] = (*purpose).into();
        }
        properties.insert(name.trim_end_matches('?').into(), property);
        required.extend((!name.ends_with('?')).then_some(*name));
    }
    json!({"type": "object", "properties": properties, "required": required})
}

pub fn first_field_of(schema: &Value) -> Value {
    let name = schema["required"][0].as_str().unwrap_or_default();
    json!({"type": "object", "properties": {name: schema["properties"][name]}, "required": [name]})
}

pub struct Given<'a> {
    tool: Tool,
    input: &'a Value,
}

impl<'a> Given<'a> {
    pub fn new(tool: Tool, input: &'a Value) -> Self {
        Self { tool, input }
    }

    /// Models write `null` for what they leave out, and quote numbers and booleans; both are forgiven.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, String> {
        let Value::Object(fields) = self.input else {
            let written = self
                .input
                .as_str()
                .map_or_else(|| self.input.to_string(), str::to_owned);
            return Err(self.complain(&format!(
                "{} is not a JSON object",
                text::preview(&written, 200)
            )));
        };
        if let Ok(as_it_is) = T::deserialize(self.input) {
            return Ok(as_it_is);
        }
        let schema = self.schema();
        let mend = |(name, value): (&String, &Value)| {
            let wants_text = schema["properties"][name]
                .get("type")
                .is_none_or(|kind| kind == "string");
            let value = match value {
                Value::String(quoted) if !wants_text && quoted.is_empty() => Value::Null,
                Value::String(quoted) if !wants_text => {
                    serde_json::from_str(quoted).unwrap_or_else(|_| value.clone())
                }
                _ => value.clone(),
            };
            (!value.is_null()).then(|| (name.clone(), value))
        };
        serde_json::from_value(fields.iter().filter_map(mend).collect())
            .map_err(|error| self.complain(&error.to_string()))
    }

    fn schema(&self) -> Value {
        json!(
            self.tool
                .spec("", crate::protocol::ModelClass::Standard.profile())
                .schema
        )
    }

    fn complain(&self, why: &str) -> String {
        let schema = self.schema();
        let required = |name: &str| {
            schema["required"]
                .as_array()
                .is_some_and(|all| all.contains(&name.into()))
        };
        let fields =
            schema["properties"]
                .as_object()
                .into_iter()
                .flatten()
                .map(|(name, property)| {
                    format!(
                        "{name} ({}{})",
                        if required(name) { "" } else { "optional " },
                        property["type"].as_str().unwrap_or("any")
                    )
                });
        format!(
            "Bad input: {}. {} takes {}.",
            text::preview(why, 300),
            self.tool.name(),
            text::list(fields)
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug, PartialEq, serde::Deserialize)]
    struct Input {
        file_path: String,
        limit: Option<u64>,
    }

    fn parse(input: Value) -> Result<Input, String> {
        Given::new(Tool::Read, &input).parse()
    }

    #[test]
    fn quoted_numbers_and_nulls_are_forgiven() {
        assert_eq!(
            parse(json!({"file_path": "7", "limit": "7"})),
            Ok(Input {
                file_path: "7".into(),
                limit: Some(7)
            })
        );
        assert_eq!(
            parse(json!({"file_path": "a", "limit": null})),
            Ok(Input {
                file_path: "a".into(),
                limit: None
            })
        );
    }

    #[test]
    fn a_complaint_lists_the_fields() {
        let expected = "Bad input: missing field `file_path`. \
            Read takes file_path (string), offset (optional integer), limit (optional integer).";
        assert_eq!(parse(json!({"path": "a"})).unwrap_err(), expected);
    }
}
