//! JSON in which a key that is given twice loses nothing.
//!
//! People paste a second `"deny"` or `"hooks"` below the first. A plain parser would keep only one.

use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

/// Parses an object. The values of a repeated key add up if they are lists or objects.
pub fn parse_object(text: &str) -> serde_json::Result<Map<String, Value>> {
    // This finds every mistake at its true line, and bounds the depth of what follows.
    serde_json::from_str::<Map<String, Value>>(text)?;
    merged_object(text)
}

fn merged_object(text: &str) -> serde_json::Result<Map<String, Value>> {
    let Entries(entries) = serde_json::from_str(text)?;
    let mut object = Map::new();
    for (key, raw) in entries {
        let value = if raw.get().starts_with('{') {
            Value::Object(merged_object(raw.get())?)
        } else {
            serde_json::from_str(raw.get())?
        };
        merge(object.entry(key).or_insert(Value::Null), value);
    }
    Ok(object)
}

fn merge(earlier: &mut Value, later: Value) {
    match (earlier, later) {
        (Value::Array(items), Value::Array(more)) => items.extend(more),
        (Value::Object(object), Value::Object(more)) => {
            for (key, value) in more {
                merge(object.entry(key).or_insert(Value::Null), value);
            }
        }
        (earlier, later) => *earlier = later,
    }
}

/// The entries of an object as they are written.
struct Entries<'a>(Vec<(String, &'a RawValue)>);

impl<'de> Deserialize<'de> for Entries<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Entries(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Entries<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(entry) = map.next_entry()? {
            self.0.push(entry);
        }
        Ok(self)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn lists_under_a_repeated_key_add_up() {
        let text =
            r#"{"p": {"deny": [1], "mode": "a", "deny": [2]}, "p": {"deny": [3], "mode": "b"}}"#;

        let object = Value::Object(parse_object(text).unwrap());

        assert_eq!(object, json!({"p": {"deny": [1, 2, 3], "mode": "b"}}));
    }
}
