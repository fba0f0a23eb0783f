//! The keys under which a map's results are stored.
//!
//! An item's key stands for all that its result depends on: how its agent is started, its prompt,
//! and what is in the files that it names. Keys are in the journal, so any change to the bytes that
//! are hashed here makes users pay again for results that they have.

use serde_json::{Value, json};

use super::contents::FileContents;
use crate::config::Definition;
use crate::coordinator::State;
use crate::protocol::{ModelName, SpawnRequest, TaskId};
use crate::store::fingerprint;
use crate::workflow::Item;

/// The task options that have a place in every key, whether or not they are set. Any other option
/// enters a key only if it is set, so adding one to `TaskOptions` loses no stored result.
const OPTIONS_IN_EVERY_KEY: [&str; 3] = ["isolation", "base", "check"];

/// Describes how each item's agent is started. `definition` is that of the agent's type.
pub fn shared_part(
    model: &ModelName,
    each: &SpawnRequest,
    definition: Option<&Definition>,
) -> String {
    let definition = definition.map(|known| (&known.prompt, &known.profile));

    let mut parts = vec![json!(model), json!(each.agent_type), json!(definition)];
    parts.extend(option_parts(json!(each.options), json!(each.schema)));
    Value::Array(parts).to_string()
}

/// Lists the options that are in every key, then the schema, then any other options that are set.
fn option_parts(mut options: Value, schema: Value) -> Vec<Value> {
    let mut parts = Vec::new();
    for name in OPTIONS_IN_EVERY_KEY {
        parts.push(options[name].take());
    }
    parts.push(schema);

    if let Value::Object(mut others) = options {
        others.retain(|_, value| !value.is_null());
        // The order in which the options are declared must not matter.
        others.sort_keys();
        if !others.is_empty() {
            parts.push(Value::Object(others));
        }
    }
    parts
}

/// Returns the key of one item's result.
pub async fn item_key(item: &Item, shared_part: &str, files: &FileContents<'_>) -> String {
    let mut contents = String::new();
    for word in words_of(item) {
        if let Some(id) = files.id_of(word).await {
            contents.push_str(&id);
        }
    }

    let dependencies = format!("{shared_part}\0{}\0{contents}", item.prompt);
    format!("item-{}", fingerprint(dependencies.as_bytes()))
}

/// Returns the key that takes the place of a task's, once a file that it read has changed.
pub fn next_in_line(outdated: TaskId) -> String {
    format!("item-after-{outdated}")
}

/// Returns the key under which an item was last run, of those that have taken the place of `key`.
pub fn latest_in_line(mut key: String, state: &State) -> String {
    while let Some(task) = state.by_call.get(&key)
        && let next = next_in_line(*task)
        && state.by_call.contains_key(&next)
    {
        key = next;
    }
    key
}

/// Returns the key of the task that runs the whole map.
pub fn map_key(items: &[(String, Item)], reduce: Option<&str>) -> String {
    let item_keys: Vec<&String> = items.iter().map(|(key, _)| key).collect();
    let job = json!([item_keys, reduce]).to_string();
    format!("map-{}", fingerprint(job.as_bytes()))
}

/// Returns the words of an item that may name files: the item itself, or the cells of its row.
fn words_of(item: &Item) -> Vec<&str> {
    let values = match &item.value {
        Value::Object(row) => row.values().collect(),
        word => vec![word],
    };
    let words = values.into_iter().filter_map(Value::as_str);
    words.filter(|word| !word.is_empty()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::TaskOptions;

    #[test]
    fn the_shared_part_is_what_stored_keys_were_made_from() {
        let each = SpawnRequest {
            options: TaskOptions {
                check: Some("true".into()),
                ..TaskOptions::default()
            },
            schema: Some("{}".into()),
            ..SpawnRequest::default()
        };

        let part = shared_part(&"anthropic/test".into(), &each, None);

        let expected = r#"["anthropic/test",null,null,null,null,"true","{}"]"#;
        assert_eq!(part, expected);
    }

    #[test]
    fn a_further_option_enters_the_key_only_when_it_is_set() {
        let unset = option_parts(json!({"base": "main", "attempts": null}), Value::Null);
        let set = option_parts(json!({"base": "main", "attempts": 3}), Value::Null);

        assert_eq!(json!(unset), json!([null, "main", null, null]));
        assert_eq!(
            json!(set),
            json!([null, "main", null, null, {"attempts": 3}])
        );
    }
}
