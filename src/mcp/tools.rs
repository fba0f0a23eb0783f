//! Turning the tools that a server lists into tools that a model's API accepts.

use serde_json::{Map, Value};

use crate::protocol::{MCP_PREFIX, McpTool, ToolSpec, mcp_name, text};

const MAX_DESCRIPTION_BYTES: usize = 4000;

/// A server's tool as models are offered it.
pub struct OfferedTool {
    pub tool: McpTool,
    /// The name to call it by. The one that models see may be shortened or spelled differently.
    pub name_on_server: String,
}

/// Describes each of a server's tools for models, under a name that no other of them has.
pub fn offer(server: &str, listed: Vec<rmcp::model::Tool>) -> Vec<OfferedTool> {
    let mut offered = Vec::new();
    for tool in listed {
        let full_name = format!("{MCP_PREFIX}{server}__{}", tool.name);
        let name = mcp_name(&full_name, |name| find(&offered, name).is_some());

        offered.push(OfferedTool {
            tool: describe(server, name, &tool),
            name_on_server: tool.name.into_owned(),
        });
    }
    offered
}

/// Finds a tool by the name that models know it by.
pub fn find<'a>(tools: &'a [OfferedTool], name: &str) -> Option<&'a OfferedTool> {
    tools.iter().find(|offered| offered.tool.spec.name == name)
}

fn describe(server: &str, name: String, tool: &rmcp::model::Tool) -> McpTool {
    let description = tool.description.as_deref().unwrap_or(&tool.name);
    let description = text::keep_ends(description, MAX_DESCRIPTION_BYTES, "it was too long");
    let schema = with_plain_root(Map::clone(&tool.input_schema));
    let hints = tool.annotations.as_ref();

    McpTool {
        server: server.to_owned(),
        spec: ToolSpec {
            name,
            description: description.into_owned(),
            schema: schema.into(),
        },
        read_only: hints.is_some_and(|hints| hints.read_only_hint == Some(true)),
        is_always_loaded: false,
    }
}

/// Makes the root of a schema a plain object, in which the properties of its alternatives are
/// optional.
///
/// Model APIs refuse a whole request over a schema with any other root. Nothing is lost by the
/// looser schema, since the server still checks the input against its own.
fn with_plain_root(mut schema: Map<String, Value>) -> Value {
    let mut properties = Map::new();
    add_missing_properties(&mut properties, schema.get("properties"));

    for keyword in ["anyOf", "oneOf", "allOf"] {
        let Some(Value::Array(subschemas)) = schema.shift_remove(keyword) else {
            continue;
        };
        for subschema in &subschemas {
            add_missing_properties(&mut properties, subschema.get("properties"));
        }
    }

    schema.insert("type".into(), "object".into());
    schema.insert("properties".into(), properties.into());
    schema.into()
}

fn add_missing_properties(properties: &mut Map<String, Value>, more: Option<&Value>) {
    let Some(Value::Object(more)) = more else {
        return;
    };
    for (name, property) in more {
        properties.entry(name).or_insert_with(|| property.clone());
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn alternatives_at_the_root_of_a_schema_become_optional_properties() {
        let schema = json!({
            "anyOf": [
                {"properties": {"id": {"type": "integer"}}, "required": ["id"]},
                {"properties": {"url": {}}},
            ],
        });

        assert_eq!(
            with_plain_root(schema.as_object().unwrap().clone()),
            json!({"type": "object", "properties": {"id": {"type": "integer"}, "url": {}}})
        );
    }
}
